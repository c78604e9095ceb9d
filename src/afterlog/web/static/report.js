// A run's report: what took the time, and what failed.

import { h, redraw } from "./dom.js";
import { integer, plural } from "./format.js";
import { spanLink } from "./summary.js";
import { barColumn, card, kindIcon, note, table, tag } from "./widgets.js";

const MAX_ROWS = 30;

export class Report {
  element = h(".scrollable", { tabindex: -1 });

  show(run, { report }) {
    redraw(this.element, report ? reportView(report) : note("Working it out…"));
  }
}

function reportView(report) {
  const { verbs, stages, agents, slowest, critical_path, critical_steps, failures, rules } = report;
  const countNamed = (rows) => rows.filter((row) => row.name).length;
  const pathNote =
    critical_steps > critical_path.length
      ? `The longest ${critical_path.length} of ${integer(critical_steps)} steps`
      : "What the end waited for";
  return h(
    ".card-grid",
    failures.length > 0 &&
      wide(
        card(
          "Failures",
          null,
          causeTable(failures, (cause, text) => spanLink(cause.span, text)),
        ),
      ),
    groupCard("By verb or tool", verbs),
    slowest.length > 0 &&
      card("Slowest steps", note("By their own time"), stepTable("Slowest steps", slowest)),
    countNamed(stages) > 0 && groupCard("By stage", stages),
    countNamed(agents) > 1 && groupCard("By agent", agents),
    rules.length > 0 && card("Rules", null, ruleTable(rules)),
    critical_path.length > 0 &&
      card("Critical path", note(pathNote), stepTable("Critical path", critical_path)),
  );
}

export const wide = (element) => {
  element.classList.add("wide");
  return element;
};

/** Render a table of failure causes. `link(cause, text)` returns the link to a cause's example. */
export function causeTable(causes, link) {
  const verbs = (cause) => Object.keys(cause.verbs).join(", ");
  const columns = [
    [
      "Cause",
      (cause) =>
        h("span", { title: [cause.cause, cause.advice].filter(Boolean).join("\n") }, cause.cause),
      ".clipped.cause",
    ],
    ["Count", (cause) => integer(cause.count), ".number"],
    ["Runs", (cause) => integer(cause.runs), ".number.optional"],
    ["Lost", (cause) => cause.formatted.lost_ms, ".number.optional"],
    ["In", verbs, ".clipped.muted.verbs.optional"],
    ["Latest example", (cause) => link(cause, cause.example), ".clipped.grow"],
  ];
  return table("Failures", columns, causes.slice(0, MAX_ROWS));
}

export function ruleTable(rules) {
  const countColumn = (title, key) => [
    title,
    (rule) => h(rule[key] ? "span" : "span.muted", integer(rule[key])),
    ".number",
  ];
  const name = (rule) => [
    h("code", rule.rule),
    " ",
    !rule.fired && tag("never fired"),
    " ",
    h("span.muted", rule.about),
  ];
  const columns = [
    countColumn("Fired", "fired"),
    countColumn("Fixed", "fixed"),
    countColumn("Still fired", "still"),
    countColumn("Came back", "returned"),
  ];
  return table("Rules", [["Rule", name, ".clipped.grow"], ...columns], rules);
}

function groupCard(title, rows) {
  if (!rows.length) return null;
  const columns = [
    [
      "Name",
      (row) => [
        row.kind && kindIcon(row.kind),
        row.name ?? "(none)",
        " ",
        row.failures > 0 && tag(`${row.failures} failed`, "error"),
      ],
      ".clipped.grow",
    ],
    ["Calls", (row) => integer(row.calls), ".number"],
    ["Median", (row) => row.formatted.median_ms, ".number.muted.optional"],
    ["p95", (row) => row.formatted.p95_ms, ".number.muted.optional"],
    ["Total", (row) => row.formatted.total_ms, ".number"],
    barColumn(rows, (row) => row.total_ms),
  ];
  const overflowNote =
    rows.length > MAX_ROWS && note(`The longest ${MAX_ROWS} of ${plural(rows.length, "row")}`);
  return card(title, overflowNote, table(title, columns, rows.slice(0, MAX_ROWS)));
}

function stepTable(label, steps) {
  const name = (step) => [
    kindIcon(step.kind),
    spanLink(step.span, step.name),
    " ",
    h("span.muted", step.argument),
  ];
  const time = ["Time", (step) => step.formatted.duration_ms, ".number"];
  return table(
    label,
    [["Step", name, ".clipped.grow"], time, barColumn(steps, (step) => step.duration_ms)],
    steps,
  );
}
