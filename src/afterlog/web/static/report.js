// A run's report: what took the time, and what failed.

import { checkTag } from "./detail-facts.js";
import { h, redraw, withState } from "./dom.js";
import { integer } from "./format.js";
import { renderBackticks, spanLink } from "./summary.js";
import { barColumn, card, kindIcon, moreButton, note, table, tag } from "./widgets.js";

const MAX_NAMES = 5;
const FIRST_ROWS = 10;

export class Report {
  element = h(".scrollable", { tabindex: -1 });

  show(run, { data, report }) {
    redraw(this.element, report ? reportView(report, data.rows) : note("Working it out…"));
  }
}

function reportView(report, rows) {
  const checks = rows.filter((row) => row.check_kinds);
  const { verbs, stages, agents, slowest, critical_path, critical_steps, failures, rules } = report;
  const countNamed = (rows) => rows.filter((row) => row.name).length;
  const pathNote =
    critical_steps > critical_path.length
      ? `The longest ${critical_path.length} of ${integer(critical_steps)} steps, in order`
      : "What the end waited for";
  return h(
    ".card-grid",
    failures.length > 0 &&
      wide(
        card(
          "Failures",
          note("By what would fix them"),
          causeTable(failures, (cause, text) => spanLink(cause.span, text)),
        ),
      ),
    checks.length > 0 && wide(checkCard(checks)),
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

/** Render a table of which only the first rows show, until the reader asks for all. */
const longTable = (label, columns, rows) =>
  withState(false, (isWhole, setWhole) =>
    h(
      ".long-table",
      table(label, columns, isWhole ? rows : rows.slice(0, FIRST_ROWS)),
      rows.length > FIRST_ROWS &&
        moreButton(isWhole ? "Show fewer" : `Show all ${integer(rows.length)}`, () =>
          setWhole(!isWhole),
        ),
    ),
  );

function counts(tally) {
  const all = Object.entries(tally);
  if (all.length === 1) return all[0][0];
  const named = all.slice(0, MAX_NAMES).map(([name, count]) => `${name} ×${integer(count)}`);
  return named.join(", ") + (all.length > MAX_NAMES ? ` and ${all.length - MAX_NAMES} more` : "");
}

/** Render a table of failure causes. `link(cause, text)` returns the link to a cause's example. */
export function causeTable(causes, link) {
  const describe = (cause) => {
    // One message that no named cause fits says more than its template does.
    const isOnlyMessage =
      cause.cause === cause.example || (cause.count === 1 && /[<…]/.test(cause.cause));
    const places = counts(cause.commands) || counts(cause.verbs);
    return [
      h(
        "p",
        h("b", link(cause, isOnlyMessage ? cause.example : cause.cause)),
        " ",
        h("span.muted", `in ${places}`),
      ),
      !isOnlyMessage && h("p.example", link(cause, cause.example)),
      counts(cause.rules) && h("p.muted", `Rules: ${counts(cause.rules)}`),
      cause.advice && h("p.advice", renderBackticks(cause.advice)),
    ];
  };
  const columns = [
    ["Count", (cause) => integer(cause.count), ".number"],
    ["Cause", describe, ".grow.wraps"],
    ...(causes.some((cause) => cause.runs > 1)
      ? [["Runs", (cause) => integer(cause.runs), ".number"]]
      : []),
    ["Lost", (cause) => cause.lost_ms > 0 && cause.formatted.lost_ms, ".number"],
  ];
  return h(".causes", longTable("Failures", columns, causes));
}

/** Render the steps that ran tests, a linter, a type checker or a build, the latest first. */
function checkCard(rows) {
  const describe = ({ id, name, argument, result, failure }) => [
    h("p", spanLink(id, argument ?? name)),
    h("p.muted", failure ?? result),
  ];
  const columns = [
    ["Result", (row) => checkTag(row.check)],
    ["Kind", (row) => row.check_kinds.join(", "), ".muted.optional"],
    ["Step", describe, ".clipped.grow"],
    ["Time", (row) => row.duration, ".number"],
  ];
  return card(
    "Checks",
    note("The latest first"),
    h(".checks", longTable("Checks", columns, rows.toReversed())),
  );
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
  return card(title, null, longTable(title, columns, rows));
}

function stepTable(label, steps) {
  const name = (step) => [
    kindIcon(step.kind),
    spanLink(step.span, step.name),
    " ",
    step.status !== "ok" && [tag(step.status, step.status), " "],
    step.likely_permission_wait && [tag("likely waiting for permission", "warning"), " "],
    h(
      "span.muted",
      step.output_tokens ? `${step.formatted.output_tokens} tokens out` : step.argument,
    ),
  ];
  const time = ["Time", (step) => step.formatted.duration_ms, ".number"];
  return longTable(
    label,
    [["Step", name, ".clipped.grow"], time, barColumn(steps, (step) => step.duration_ms)],
    steps,
  );
}
