// The body of the detail pane: a span's outcome, values, artifacts and events.

import { chat } from "./chat.js";
import { FACT_FIELDS } from "./detail-facts.js";
import { h } from "./dom.js";
import { clock, integer, plural } from "./format.js";
import { containsHighlight, highlight } from "./highlight.js";
import { icon } from "./icons.js";
import { renderBackticks } from "./summary.js";
import {
  fields,
  hasSaveButton,
  saveButton,
  showUpToMatch,
  suffixOf,
  text,
  value,
} from "./values.js";
import { note, showInBatches, showOnRequest, tag } from "./widgets.js";

const FIELD_SECTIONS = {
  prompt: "Prompt",
  command: "Command",
  input: "Input",
  output: "Output",
  traceback: "Traceback",
};

export function sections(row, step, eventId) {
  const { task, answer } = step.sub_agent ?? {};
  const isShownAbove = ([key, content]) =>
    (FACT_FIELDS.includes(key) && typeof content === "string") ||
    (key === "limit" && row.limit) ||
    (Object.hasOwn(FIELD_SECTIONS, key) && [task, answer].includes(content));
  const data = new Map(step.data.filter((pair) => !isShownAbove(pair)));
  const rest = [...data].filter(([key]) => !Object.hasOwn(FIELD_SECTIONS, key));
  const eventIndex = step.events.findIndex((event) => event.id === eventId);
  return [
    outcome(step),
    step.findings &&
      section(
        "Findings",
        step.findings.length ? step.findings.map(finding) : note("Checked, and clean."),
        "findings",
      ),
    task && valueSection("Task", task),
    answer ? valueSection("Answer", answer) : task && section("Answer", note("None was recorded.")),
    step.chat.length > 0 && section("Conversation", chat(step.chat)),
    Object.entries(FIELD_SECTIONS).map(
      ([key, title]) => data.has(key) && valueSection(title, data.get(key)),
    ),
    step.tools.length > 0 && section("Tools offered", tools(step.tools), "tools"),
    step.artifacts.length > 0 &&
      section("Artifacts", showUpToMatch(step.artifacts, 20, artifact), "artifact"),
    step.events.length > 0 && section("Events", events(step.events, eventIndex)),
    rest.length > 0 && section("Data", fields(rest)),
  ];
}

/** `field` is what a search calls this part of a span, so that its hit can open here. */
const section = (title, body, field, action) =>
  h(
    "section",
    { "data-key": title, "data-field": field },
    h("header", h("h3", title), action),
    body,
  );

function valueSection(title, content) {
  const name = title.toLowerCase();
  const save = !hasSaveButton(content) && saveButton(`${name}.${suffixOf(content)}`, content);
  return section(title, value(content), name, save);
}

function outcome({ status, shown_status, error, failure }) {
  return [
    status === "crashed" &&
      h(".outcome", { "data-status": "crashed" }, "In flight when its process died."),
    error &&
      h(
        ".outcome",
        { "data-status": shown_status === "ok" ? "" : status, "data-field": "error" },
        text(error),
      ),
    failure && h("p.advice", h("b", failure.cause), h("span", renderBackticks(failure.advice))),
  ];
}

const finding = ({ rule, message }) =>
  h("p.finding", tag(highlight(rule), "warning"), h("span", highlight(message)));

/** Render the tools that a model was offered, each of which opens to its definition. */
function tools(list) {
  const tool = ([name, definition]) =>
    h(
      "details.tool",
      { open: containsHighlight(definition) },
      h("summary", h("code", name)),
      value(definition),
    );
  if (list.length <= 5 || containsHighlight(list)) return list.map(tool);
  return showOnRequest(`Show ${plural(list.length, "tool")}`, () => list.map(tool));
}

export function artifact({ name, formatted, value: content }) {
  const caption = h(
    "figcaption",
    icon("artifact"),
    h("span.name", highlight(name)),
    h("span", formatted.size),
    saveButton(name, content),
  );
  return h(
    "figure.artifact",
    caption,
    content.image === null ? content.text && text(content.text) : value(content),
    content.base64 === null && note("Get it with afterlog artifact."),
  );
}

/** Render a span's events. If the selected one is far down, start shortly before it. */
function events(list, selected) {
  const from = selected < 100 ? 0 : selected - 50;
  const event = ({ id, ts, type, text: summary, data }, index) =>
    h(
      "details.event",
      { open: index === selected, "data-key": id },
      h(
        "summary",
        h("time", clock(ts, 1)),
        h("span", h("code", highlight(type)), " ", highlight(summary)),
      ),
      data ? value(data) : note("It has no fields."),
    );
  return [
    from > 0 && note(`After ${integer(from)} earlier ones:`),
    showInBatches(list, 100, event, from),
  ];
}
