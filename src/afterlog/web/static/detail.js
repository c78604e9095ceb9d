// The detail pane beside the waterfall, which shows one span in full.

import { api } from "./api.js";
import { chat } from "./chat.js";
import { h, redraw, setChildren } from "./dom.js";
import { clock, dateTime, integer } from "./format.js";
import { icon } from "./icons.js";
import { runHref } from "./router.js";
import { downloadButton, fields, text, value } from "./values.js";
import { attemptNumber } from "./waterfall.js";
import {
  copyButton,
  errorBanner,
  kindIcon,
  note,
  showInBatches,
  sideLetter,
  status,
  tag,
} from "./widgets.js";

const FIELD_SECTIONS = {
  prompt: "Prompt",
  command: "Command",
  input: "Input",
  output: "Output",
  traceback: "Traceback",
};
const TOKENS = { input: "in", cache_read: "cache read", cache_write: "cache write", output: "out" };

export class Detail {
  element = h("aside.detail", { "aria-label": "Span", tabindex: 0 });
  #request = null;
  #busy = false;
  #drawn = {};

  /** `letter` says which of two compared runs the pane is for. */
  constructor(letter) {
    this.letter = letter;
    if (letter) this.element.ariaLabel = `Span in ${letter}`;
  }

  /**
   * Fetch and show a span. Requests go one at a time, so a held arrow key skips the spans that it
   * passes.
   */
  async show(run, row, eventId) {
    this.#request = { run, row, eventId };
    if (this.#busy) return;
    this.#busy = true;
    for (let request; request !== this.#request;) {
      request = this.#request;
      const step = await api.step(request.run, request.row.id).catch((error) => error);
      if (request === this.#request) this.#draw(step, request);
    }
    this.#busy = false;
  }

  showProblem(error) {
    this.#drawn = {};
    setChildren(this.element, errorBanner(error));
  }

  #draw(step, { run, row, eventId }) {
    const before = this.#drawn;
    this.#drawn = { id: step.id, eventId };
    if (step instanceof Error) return this.showProblem(step);
    const isAnother = before.id !== step.id || before.eventId !== eventId;
    (isAnother ? setChildren : redraw)(
      this.element,
      heading(run, row, step, this.letter),
      facts(step),
      sections(row, step, eventId),
    );
    if (isAnother) {
      const target = this.element.querySelector("mark, .event[open]");
      const { top, height } = this.element.getBoundingClientRect();
      this.element.scrollTop = 0;
      if (target) this.element.scrollTop = target.getBoundingClientRect().top - top - height / 2;
    }
  }
}

function heading(run, row, step, letter) {
  const compare = runHref(run, { tab: "attempts", series: row.series, b: row.attempt });
  return h(
    "header",
    letter ? sideLetter(letter) : kindIcon(step.kind),
    h("h2", step.name, row.attempt && h("span.number", attemptNumber(row))),
    row.attempt > 1 && h("a", { href: compare }, "What changed?"),
    letter && h("a", { href: runHref(run, { span: step.id }) }, "Open in its run"),
    status(step.status),
  );
}

const checkResult = ({ check, check_line: line }) =>
  `${check ?? "unknown"}${line ? `: ${line}` : ""}`;

function facts(step) {
  const { usage } = step;
  const used = Object.entries(TOKENS).filter(([key]) => usage?.[key] != null);
  const tokens = used.map(([key, label]) => `${integer(usage[key])} ${label}`).join(" · ");
  const entries = {
    Started: dateTime(step.start, 1),
    Took: step.duration_ms != null && step.formatted.duration_ms,
    Check: step.check_kinds?.length > 0 && checkResult(step),
    Model: step.model,
    Tokens: tokens + (usage?.partial ? ", at least" : ""),
    Cost: step.duplicate && usage ? "counted elsewhere" : step.formatted.cost_usd,
    Agent: step.agent,
    Stage: step.stage,
    Source: step.source,
    Span: [h("code", step.id), copyButton(step.id, "Copy the span's id")],
  };
  return h(
    "dl.facts",
    Object.entries(entries).map(([name, fact]) => fact && [h("dt", name), h("dd", fact)]),
  );
}

function sections(row, step, eventId) {
  const data = new Map(step.data);
  const isShownElsewhere = (key, content) =>
    ["model", "agent", "stage"].includes(key)
      ? content === step[key]
      : key === "limit" && row.limit;
  const rest = step.data.filter(
    ([key, content]) => !Object.hasOwn(FIELD_SECTIONS, key) && !isShownElsewhere(key, content),
  );
  const eventIndex = step.events.findIndex((event) => event.id === eventId);
  return [
    step.status === "crashed" &&
      h(".outcome", { "data-status": "crashed" }, "In flight when its process died."),
    step.error && h(".outcome", { "data-status": step.status }, text(step.error)),
    step.findings &&
      section(
        "Findings",
        step.findings.length ? step.findings.map(finding) : note("Checked, and clean."),
      ),
    step.chat.length > 0 && section("Conversation", chat(step.chat)),
    Object.entries(FIELD_SECTIONS).map(
      ([key, title]) => data.has(key) && section(title, value(data.get(key))),
    ),
    step.artifacts.length > 0 && section("Artifacts", showInBatches(step.artifacts, 20, artifact)),
    step.events.length > 0 && section("Events", events(step.events, eventIndex)),
    rest.length > 0 && section("Data", fields(rest)),
  ];
}

const section = (title, body) => h("section", { "data-key": title }, h("h3", title), body);

const finding = ({ rule, message }) => h("p.finding", tag(rule, "warning"), message);

export function artifact({ name, formatted, value: content }) {
  const caption = h(
    "figcaption",
    icon("artifact"),
    h("span.name", name),
    h("span", formatted.size),
    downloadButton(name, content),
  );
  return h(
    "figure.artifact",
    caption,
    value(content),
    content.base64 === null && note("Get it with afterlog artifact."),
  );
}

/** Render a span's events. If the selected one is far down, start shortly before it. */
function events(list, selected) {
  const from = selected < 100 ? 0 : selected - 50;
  const event = ({ ts, type, text: summary, data }, index) =>
    h(
      "details.event",
      { open: index === selected },
      h("summary", h("time", clock(ts, 1)), h("span", h("code", type), " ", summary)),
      data ? value(data) : note("It has no fields."),
    );
  return [
    from > 0 && note(`After ${integer(from)} earlier ones:`),
    showInBatches(list, 100, event, from),
  ];
}
