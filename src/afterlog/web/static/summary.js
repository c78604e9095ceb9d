// The top of a run's page: its facts, its symptoms, and the bar that splits its time.

import { api } from "./api.js";
import { download, fill, h } from "./dom.js";
import {
  cost,
  duration,
  moment,
  plural,
  runDuration,
  share,
  shortId,
  tokens,
  whole,
} from "./format.js";
import { icon } from "./icons.js";
import { current, href } from "./router.js";
import { saved } from "./saved.js";
import { copyButton, inSteps, status } from "./widgets.js";

export const USES = { model: "Model", tool: "Tools", wait: "Waiting", other: "Other" };
const SYMPTOMS_AT_ONCE = 3;
const WORTH_DRAWING = 0.005;

const spanHref = (span) => href(current().path, { span });

/** A link to a span of the run that is open. */
export const spanLink = (span, ...text) => h("a", { href: spanHref(span), "data-key": span }, text);

export function runHeading(run) {
  const scope = saved
    ? run.scope
    : h("a", { href: href(["runs"], { scope: run.scope }), "data-key": "scope" }, run.scope);
  const facts = [scope, moment(run.start, 60_000), run.agents.slice(0, 3).join(", "), run.model];
  const figures = {
    Duration: runDuration(run),
    Spans: whole(run.spans),
    "Tool calls": run.tool_calls > 0 && whole(run.tool_calls),
    Tokens: tokens(run.tokens),
    Cost: cost(run),
  };
  return [
    h(
      ".identity",
      h("h1", { title: run.name }, run.name),
      h(
        "p.run-facts",
        status(run.status),
        facts.map((fact) => fact && h("span", fact)),
        h("span", h("code", shortId(run.id)), copyButton(run.id, "Copy the run's id")),
      ),
    ),
    figureList(figures),
    !saved && actions(run),
  ];
}

function actions({ id }) {
  const save = async () => download(`afterlog-${shortId(id)}.html`, await api.exported(id));
  return h(
    ".actions",
    h(
      "a.button",
      { href: href(["runs"], { pick: id }), "data-key": "compare" },
      icon("compare"),
      "Compare",
    ),
    h(
      "button",
      {
        type: "button",
        title: "Save this run as one HTML file",
        "data-key": "export",
        onclick: save,
      },
      icon("download"),
      "Export",
    ),
  );
}

export const figureList = (figures) =>
  h(
    "dl.figures",
    Object.entries(figures).map(
      ([name, figure]) => figure && h("div", h("dt", name), h("dd", figure)),
    ),
  );

export function symptomList({ symptoms, severe }) {
  return inSteps(symptoms, SYMPTOMS_AT_ONCE, ({ symptom, message, spans }) =>
    h(
      ".symptom",
      { "data-tone": severe.includes(symptom) ? "error" : "warning" },
      h("strong", icon("warning"), symptom),
      h("p", withCode(message)),
      spans.length > 0 && evidence(spans),
    ),
  );
}

/** Each press goes on to the next of the spans that show a symptom. */
function evidence(spans) {
  let at = -1;
  const next = () => {
    at = (at + 1) % spans.length;
    location.hash = spanHref(spans[at]);
    if (spans.length > 1) fill(button, `Span ${at + 1} of ${whole(spans.length)}`, icon("chevron"));
  };
  const label = spans.length > 1 ? `Show ${plural(spans.length, "span")}` : "Show the span";
  const button = h("button.more", { type: "button", onclick: next }, label);
  return button;
}

/** A sentence from the analysis, whose names are in backticks. */
export const withCode = (sentence) =>
  sentence.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h("code", piece) : piece));

/** A report's time by use and in `total`, without what lay between a session's turns. */
export const working = ({ wall_ms, time_ms, idle_ms }) => ({
  ...time_ms,
  wait: time_ms.wait - idle_ms,
  total: wall_ms - idle_ms,
});

export function timeSplit(report) {
  const { idle_ms, lost_share } = report;
  const time = working(report);
  const uses = Object.keys(USES).filter((use) => time[use] > 0);
  const part = (use) => time[use] / time.total;
  const said = (use) => [h("b", duration(time[use])), share(part(use))];
  return [
    h(
      ".split-bar",
      { "aria-hidden": true },
      uses
        .filter((use) => part(use) >= WORTH_DRAWING)
        .map((use) => h("span", { "data-kind": use, style: { flex: 100 * part(use) } })),
    ),
    h(
      "ul.legend",
      { "aria-label": "Where the time went" },
      uses.map((use) => h("li", h("span.swatch", { "data-kind": use }), USES[use], said(use))),
      idle_ms > 0 && h("li", "and", h("b", duration(idle_ms)), "idle between turns"),
      lost_share >= WORTH_DRAWING &&
        h("li.lost", h("b", share(lost_share)), "lost to failed or repeated work"),
    ),
  ];
}
