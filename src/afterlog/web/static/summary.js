// The top of a run's page: its facts, its symptoms, and the bar that splits its time.

import { h, withState } from "./dom.js";
import { embedded } from "./embedded.js";
import { showExportDialog } from "./export.js";
import { dateTime, integer, plural } from "./format.js";
import { icon } from "./icons.js";
import { currentRoute, href, runHref } from "./router.js";
import { copyButton, moreButton, showInBatches, status } from "./widgets.js";

const SYMPTOMS_PER_BATCH = 3;
const MIN_SHARE = 0.005;

export const spanHref = (span) => href(currentRoute().path, { span });

/** Return a link to a span of the open run. */
export const spanLink = (span, ...text) => h("a", { href: spanHref(span), "data-key": span }, text);

export function runHeading(run) {
  const scope = embedded
    ? run.scope
    : h("a", { href: href(["runs"], { scope: run.scope }), "data-key": "scope" }, run.scope);
  const facts = [scope, dateTime(run.start, 60_000), run.agents.slice(0, 3).join(", "), run.model];
  const figures = {
    Duration: run.formatted.wall_ms,
    Spans: integer(run.spans),
    "Tool calls": run.tool_calls > 0 && integer(run.tool_calls),
    "Failed checks":
      run.failed_checks > 0 &&
      h("a.reason", { href: runHref(run.id, { tab: "report" }) }, integer(run.failed_checks)),
    Tokens: run.formatted.tokens,
    Cost: run.formatted.cost_usd,
  };
  return [
    h(
      ".identity",
      h("h1", { title: run.name }, run.name),
      h(
        "p.run-facts",
        status(run.status),
        facts.map((fact) => fact && h("span", fact)),
        h("span", h("code", run.formatted.id), copyButton(run.id, "Copy the run's id")),
      ),
    ),
    figureList(figures),
    !embedded && actions(run),
  ];
}

function actions(run) {
  return h(
    ".actions",
    h(
      "a.button",
      { href: href(["runs"], { pick: run.id }), title: "Compare with another run" },
      icon("compare"),
      "Compare",
    ),
    h(
      "button",
      {
        type: "button",
        title: "Save this run as one HTML file",
        "data-key": "export",
        onclick: () => showExportDialog(run),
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
  if (!symptoms.length) return null;
  return showInBatches(symptoms, SYMPTOMS_PER_BATCH, ({ symptom, message, spans }) =>
    h(
      ".symptom",
      { "data-key": symptom, "data-tone": severe.includes(symptom) ? "error" : "warning" },
      h("strong", icon("warning"), symptom),
      h("p", renderBackticks(message)),
      spans.length > 0 && evidenceButton(spans),
    ),
  );
}

/** Return a button that steps through the spans that show a symptom. */
const evidenceButton = (spans) =>
  withState(-1, (index, setIndex) => {
    const next = () => {
      setIndex((index + 1) % spans.length);
      location.hash = spanHref(spans[(index + 1) % spans.length]);
    };
    if (spans.length === 1) return moreButton("Show the span", next);
    if (index < 0) return moreButton(`Show ${plural(spans.length, "span")}`, next);
    return moreButton([`Span ${index + 1} of ${integer(spans.length)}`, icon("chevron")], next);
  });

/** Render a sentence, with the parts in backticks as code. */
export const renderBackticks = (sentence) =>
  sentence.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

export function timeSplit({ time_ms, wall_ms, idle_ms, lost_share, formatted }) {
  if (time_ms.model === null) return [h("ul.legend", h("li", "Model time is unknown"))];
  const fraction = (part) => part.ms / (wall_ms - idle_ms);
  return [
    h(
      ".split-bar",
      { "aria-hidden": true },
      formatted.time_split
        .filter((part) => fraction(part) >= MIN_SHARE)
        .map((part) =>
          h("span", { "data-kind": part.kind, style: { flex: 100 * fraction(part) } }),
        ),
    ),
    h(
      "ul.legend",
      { "aria-label": "Where the time went" },
      formatted.time_split.map(({ kind, label, time, percent }) =>
        h("li", h("span.swatch", { "data-kind": kind }), label, h("b", time), percent),
      ),
      idle_ms > 0 && h("li", "and", h("b", formatted.idle_ms), "idle between turns"),
      lost_share >= MIN_SHARE &&
        h("li.lost", h("b", formatted.lost_share), "lost to failed or repeated work"),
    ),
  ];
}
