// The top of a run's page: its facts, its symptoms, and the bar that splits its time.

import { api } from "./api.js";
import { download, h, setChildren } from "./dom.js";
import { embedded } from "./embedded.js";
import {
  cost,
  dateTime,
  duration,
  integer,
  percentage,
  plural,
  runDuration,
  shortId,
  tokens,
} from "./format.js";
import { icon } from "./icons.js";
import { currentRoute, href } from "./router.js";
import { copyButton, showInBatches, status } from "./widgets.js";

export const TIME_CATEGORIES = { model: "Model", tool: "Tools", wait: "Waiting", other: "Other" };
const SYMPTOMS_PER_BATCH = 3;
const MIN_SHARE = 0.005;

const spanHref = (span) => href(currentRoute().path, { span });

/** Return a link to a span of the open run. */
export const spanLink = (span, ...text) => h("a", { href: spanHref(span), "data-key": span }, text);

export function runHeading(run) {
  const scope = embedded
    ? run.scope
    : h("a", { href: href(["runs"], { scope: run.scope }), "data-key": "scope" }, run.scope);
  const facts = [scope, dateTime(run.start, 60_000), run.agents.slice(0, 3).join(", "), run.model];
  const figures = {
    Duration: runDuration(run),
    Spans: integer(run.spans),
    "Tool calls": run.tool_calls > 0 && integer(run.tool_calls),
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
    !embedded && actions(run),
  ];
}

function actions({ id }) {
  const save = async () => download(`afterlog-${shortId(id)}.html`, await api.exportHtml(id));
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
  return showInBatches(symptoms, SYMPTOMS_PER_BATCH, ({ symptom, message, spans }) =>
    h(
      ".symptom",
      { "data-tone": severe.includes(symptom) ? "error" : "warning" },
      h("strong", icon("warning"), symptom),
      h("p", renderBackticks(message)),
      spans.length > 0 && evidenceButton(spans),
    ),
  );
}

/** Return a button that steps through the spans that show a symptom. */
function evidenceButton(spans) {
  let index = -1;
  const next = () => {
    index = (index + 1) % spans.length;
    location.hash = spanHref(spans[index]);
    if (spans.length > 1)
      setChildren(button, `Span ${index + 1} of ${integer(spans.length)}`, icon("chevron"));
  };
  const label = spans.length > 1 ? `Show ${plural(spans.length, "span")}` : "Show the span";
  const button = h("button.more", { type: "button", onclick: next }, label);
  return button;
}

/** Render a sentence, with the parts in backticks as code. */
export const renderBackticks = (sentence) =>
  sentence.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

/** Return a report's time by category and its `total`, without the idle time between turns. */
export const activeTime = ({ wall_ms, time_ms, idle_ms }) => ({
  ...time_ms,
  wait: time_ms.wait - idle_ms,
  total: wall_ms - idle_ms,
});

export function timeSplit(report) {
  const { idle_ms, lost_share } = report;
  if (report.time_ms.model === null) return [h("ul.legend", h("li", "Model time is unknown"))];
  const time = activeTime(report);
  const categories = Object.keys(TIME_CATEGORIES).filter((category) => time[category] > 0);
  const fraction = (category) => time[category] / time.total;
  const amounts = (category) => [h("b", duration(time[category])), percentage(fraction(category))];
  return [
    h(
      ".split-bar",
      { "aria-hidden": true },
      categories
        .filter((category) => fraction(category) >= MIN_SHARE)
        .map((category) =>
          h("span", { "data-kind": category, style: { flex: 100 * fraction(category) } }),
        ),
    ),
    h(
      "ul.legend",
      { "aria-label": "Where the time went" },
      categories.map((category) =>
        h(
          "li",
          h("span.swatch", { "data-kind": category }),
          TIME_CATEGORIES[category],
          amounts(category),
        ),
      ),
      idle_ms > 0 && h("li", "and", h("b", duration(idle_ms)), "idle between turns"),
      lost_share >= MIN_SHARE &&
        h("li.lost", h("b", percentage(lost_share)), "lost to failed or repeated work"),
    ),
  ];
}
