// The messages of the Conversation tab: prompts, replies, tool calls, edits and sub-agents.

import { api } from "./api.js";
import { h, withState } from "./dom.js";
import { dateTime, integer, plural } from "./format.js";
import { containsHighlight } from "./highlight.js";
import { icon } from "./icons.js";
import { markdown, nodes } from "./markdown.js";
import { spanLink } from "./summary.js";
import { fields, text } from "./values.js";
import { copyButton, errorBanner, kindIcon, moreButton, note, tag } from "./widgets.js";

const PREVIEW_LINES = 18;
const LONG = { characters: 1500, lines: 20 };
const DIFF_TAGS = { "+": "ins", "-": "del", "@": "div.hunk" };
const RUN_FIELDS = ["agent", "stage"];
const DIFF_FIELDS = ["patch", "lines_added", "lines_removed"];

/** Render one message of a run. */
export function message(run, entry) {
  const draw = { prompt, reply, notice, injected, tool: toolCall, agent: subAgent }[entry.kind];
  const attributes = { "data-key": `${entry.kind} ${entry.span}`, "data-entry": entry.kind };
  return h(".entry", attributes, draw(entry, run));
}

export const lineCounts = ({ added, removed, deleted, lower_bound }) =>
  h(
    "span.line-counts",
    { title: lower_bound ? "Not every edit shows its lines" : null },
    lower_bound && !deleted && (added + removed > 0 ? "≥" : "?"),
    added > 0 && h("span.added", `+${integer(added)}`),
    removed > 0 && h("span.removed", `−${integer(removed)}`),
    deleted && h("span.removed", "deleted"),
  );

const prompt = ({ turn, start, span, text: source, nodes: tree }) =>
  h(
    ".prompt",
    h(
      "header",
      h("h2", `Turn ${turn}`),
      spanLink(span, dateTime(start, 60_000)),
      copyButton(source, "Copy the prompt"),
    ),
    clamped(source, tree),
  );

/** Render Markdown of which, if it is long, only the start shows until the reader asks for all. */
function clamped(source, tree) {
  const isLong = source.length > LONG.characters || source.split("\n").length > LONG.lines;
  return withState(containsHighlight(source), (isWhole, setWhole) =>
    h(
      ".clamped",
      { "data-cut": isLong && !isWhole },
      markdown(tree),
      isLong && moreButton(isWhole ? "Show less" : "Show all", () => setWhole(!isWhole)),
    ),
  );
}

const reply = ({ span, text: source, nodes: tree }) => [
  markdown(tree),
  h(".reply-tools", spanLink(span, "Step"), copyButton(source, "Copy the reply")),
];

const notice = ({ text: words, line, status, span }, run, label) =>
  fold(
    { status, summary: () => [icon(status ?? "event"), label, h("span.one-line", line)] },
    () => [text(words), stepLink(span)],
  );

const injected = (entry, run) => notice(entry, run, h("b", "Instructions"));

function toolCall(call, run) {
  const { span, status, edits, has_span, values } = call;
  const load = async () => (has_span ? api.step(run, span) : {});
  const shownElsewhere = edits.length ? [...RUN_FIELDS, ...DIFF_FIELDS] : RUN_FIELDS;
  const body = ({ data = [], artifacts = [], error }) => [
    fields([
      ...data.filter(([key]) => !shownElsewhere.includes(key)),
      ...values,
      ...artifacts.map(({ name, value }) => [name, value]),
      ...(error && error !== call.error ? [["error", error]] : []),
    ]),
    stepLink(span),
  ];
  const summary = () => callLine(call, "tool", edits.length === 1 && lineCounts(edits[0]));
  return [
    fold({ status, summary, load, version: `${status} ${call.duration}` }, body),
    failure(call),
    edits.map((edit) => diff(edit, edits.length > 1 || !call.request.includes(edit.path))),
  ];
}

function subAgent(call, run) {
  const { span, status, task, task_nodes, answer, pages, tool_calls, spent } = call;
  const load = () => Promise.all(pages.map((_, index) => api.messages(run, index + 1, span)));
  const steps = {
    summary: () => [icon("step"), h("b.one-line", "Its own messages")],
    load,
    version: String(pages),
  };
  const body = () => [
    task && labelled("Task", clamped(task, task_nodes)),
    pages.length > 0 && fold(steps, (loaded) => loaded.flat().map((entry) => message(run, entry))),
    labelled("Answer", answer.length ? markdown(answer) : note("None was recorded.")),
    stepLink(span),
  ];
  const summary = () =>
    callLine(
      call,
      "agent",
      tool_calls > 0 && h("span.optional", plural(tool_calls, "tool call")),
      spent && h("b", spent),
    );
  return [fold({ status, summary }, body), failure(call)];
}

const callLine = ({ name, request, status, check, duration }, kind, ...remarks) => [
  status && status !== "ok"
    ? h("span.status", { "data-status": status, title: status }, icon(status))
    : kindIcon(kind),
  h("b.name", name),
  h("span.one-line", { title: request }, request),
  check && tag(check, check === "passed" ? "ok" : "error"),
  remarks,
  duration && h("span.took", duration),
];

const failure = ({ error, status }) => error && h("p.call-error", { "data-status": status }, error);

const labelled = (label, content) => h(".labelled", h("h3", label), content);

const stepLink = (span) => h("p.step-link", spanLink(span, "Open in the timeline"));

/**
 * Render a line, `summary()`, that opens. Its body is `draw(await load())`, which waits until
 * it is open, and is loaded again when `version` changes.
 */
function fold({ status, summary, load = async () => true, version = "" }, draw) {
  return withState({}, (state, setState) => {
    const reload = async () => {
      setState({ ...state, version });
      setState({ version, content: await load().catch((error) => error) });
    };
    const { content } = state;
    if (content && state.version !== version) queueMicrotask(reload);
    return h(
      "details.call",
      { "data-status": status, ontoggle: ({ target }) => target.open && reload() },
      h("summary", summary(), icon("chevron")),
      content && h(".call-body", content instanceof Error ? errorBanner(content) : draw(content)),
    );
  });
}

function diff(edit, isNamed) {
  const { lines, path } = edit;
  if (!lines.length && !isNamed) return null;
  const line = ([sign, code]) => h(DIFF_TAGS[sign] ?? "div", nodes(code));
  return withState(lines.length <= PREVIEW_LINES + 6, (isWhole, setWhole) =>
    h(
      "figure.edit",
      isNamed && h("figcaption", icon("artifact"), h("span.one-line", path), lineCounts(edit)),
      lines.length > 0 && h("pre", (isWhole ? lines : lines.slice(0, PREVIEW_LINES)).map(line)),
      !isWhole && moreButton(`Show all ${plural(lines.length, "line")}`, () => setWhole(true)),
    ),
  );
}
