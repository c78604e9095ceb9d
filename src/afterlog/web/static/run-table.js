// The table of runs. A figure's heading sorts by it.

import { AUTOMATIC_LABELS, withCondition } from "./conditions.js";
import { h } from "./dom.js";
import { integer } from "./format.js";
import { icon } from "./icons.js";
import { goTo, href, pushParams, runHref, setParams, withParams } from "./router.js";
import { ageOf, menu, status, table, tag } from "./widgets.js";

const MAX_SCORE_COLUMNS = 3;

const failures = (count) => count > 0 && tag(integer(count), "error");

/** Each figure's `sort` parameter, title, cell, and the classes that say when it has room. */
const FIGURES = [
  ["tool_calls", "Tool calls", (run) => run.tool_calls > 0 && integer(run.tool_calls), ".medium"],
  ["tool_errors", "Failed", (run) => failures(run.tool_errors), ".medium.failed"],
  ["failed_checks", "Failed checks", (run) => failures(run.failed_checks), ".large.checks"],
  ["tokens", "Tokens", (run) => run.formatted.tokens, ".medium"],
  ["cost", "Cost", (run) => run.formatted.cost_usd, ".cost"],
  ["duration", "Duration", (run) => run.formatted.wall_ms, ".small"],
  ["start", "Started", (run) => ageOf(run.start), ".small.muted.started"],
];

const scoreFigure = (name) => [
  `score:${name}`,
  name,
  (run) => Object.hasOwn(run.scores, name) && run.formatted.scores[name],
  ".medium",
];

/** Return the URL's order as the server takes it. */
export function sortParams({ sort, order }) {
  return sort?.startsWith("score:")
    ? { sort: "score", score: sort.slice(6), order }
    : { sort, order };
}

/** Render the order as a menu, for a window that has no room for every column. */
export function sortMenu({ sort = "start" }, scores) {
  const figures = [...FIGURES, ...scores.map(scoreFigure)];
  const options = figures.map(([name, title]) => [name, `Sort: ${title}`]);
  return menu("Sort", sort, options, (name) => pushParams({ sort: name, order: null, rows: null }));
}

export function runTable(runs, params) {
  const columns = [
    [h("span.visually-hidden", "Compare"), (run) => checkbox(run, params), ".pick"],
    ["Status", (run) => status(run.status), ".state"],
    ["Run", (run) => nameCell(run, params), ".run"],
    ...[...scoresShown(runs, params).map(scoreFigure), ...FIGURES].map((figure) =>
      figureColumn(figure, params),
    ),
  ];
  return table("Runs", columns, runs, (run) => run.id);
}

/** Return the score that the list is sorted by, and the first few others that its runs have. */
function scoresShown(runs, params) {
  const { score } = sortParams(params);
  const names = [...new Set(runs.flatMap((run) => Object.keys(run.scores)))].sort();
  const shown = names.slice(0, MAX_SCORE_COLUMNS);
  return score && !shown.includes(score)
    ? [...shown.slice(0, MAX_SCORE_COLUMNS - 1), score]
    : shown;
}

function figureColumn([name, title, cell, classes], { sort = "start", order }) {
  const sorted = name === sort && (order === "asc" ? "ascending" : "descending");
  const link = withParams({ sort: name, order: sorted === "descending" && "asc", rows: null });
  const heading = h(
    "a",
    { href: link, title: `Sort by ${title}` },
    icon("chevron"),
    h("span", title),
  );
  return [heading, cell, `.number${classes}`, sorted];
}

function checkbox(run, { pick }) {
  const onchange = () =>
    pick && pick !== run.id
      ? goTo(href(["compare", pick, run.id]))
      : setParams({ pick: pick ? null : run.id });
  const label = `Compare ${run.name}`;
  const checked = run.id === pick;
  return h("input", { type: "checkbox", checked, "aria-label": label, tabindex: -1, onchange });
}

function nameCell(run, { pick, where }) {
  const link = pick ? href(["compare", pick, run.id]) : runHref(run.id);
  const labels = Object.entries(run.labels)
    .filter(([key]) => !AUTOMATIC_LABELS.includes(key))
    .map(([key, value]) => `${key}=${value}`);
  const labelLink = (label) => {
    const filtered = withParams({ where: withCondition(where, label), rows: null });
    return h("a.tag", { href: filtered, tabindex: -1, title: `Only runs with ${label}` }, label);
  };
  return [
    h("a.title", { href: link, "data-key": run.id, title: run.name }, run.name || run.formatted.id),
    h(
      "p.about-run",
      h("span.phone-only", ageOf(run.start)),
      labels.map(labelLink),
      [run.scope, run.agent, run.model].map((fact) => fact && h("span", fact)),
    ),
    run.error && h("p.about-run.reason", run.error),
  ];
}
