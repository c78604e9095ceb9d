// The Trends page: time, cost and failures by day, and the outcome of each rule.

import { api } from "./api.js";
import { chart } from "./chart.js";
import { h, redraw } from "./dom.js";
import { integer, plural } from "./format.js";
import { causeTable, ruleTable, wide } from "./report.js";
import { runHref, withParams } from "./router.js";
import { figureList } from "./summary.js";
import { barColumn, card, emptyState, note, paramSelect, scopeSelect, table } from "./widgets.js";

const PERIODS = [
  ["7d", "Last 7 days"],
  ["", "Last 30 days"],
  ["90d", "Last 90 days"],
  ["all", "All time"],
];
const REFRESH_MS = 5000;
const DAY_MS = 86_400_000;
const MAX_DAYS = 120;
const TOP_CAUSES = 5;
const ROUND_NUMBERS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].flatMap((unit) => [
  unit,
  2 * unit,
  5 * unit,
]);
const ROUND_TIMES = [
  ...ROUND_NUMBERS.slice(0, 14),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440].map((minutes) => minutes * 60_000),
  ...ROUND_NUMBERS.map((days) => days * 2 * DAY_MS),
];

export class TrendsPage {
  keys = {};
  #params = null;
  #drawn = null;
  #timer = null;
  #filters = h(".filters");
  #body = h(".cards");
  element = h(".page", h(".page-head", h("h1", "Trends"), this.#filters), this.#body);

  /** Reload after a delay, since these figures are expensive and change slowly. */
  async refresh() {
    this.#timer ??= setTimeout(() => {
      this.#timer = null;
      if (this.element.isConnected) this.load(this.#params);
    }, REFRESH_MS);
  }

  async load(params) {
    document.title = "Trends · afterlog";
    const { scope, since } = (this.#params = params);
    const filters = { scope, since: since === "all" ? null : (since ?? "30d") };
    // Ask for the days and the rules after the report, so that they reuse its cached work.
    const reportRequest = api.scopeReport(filters);
    const answers = await Promise.all([
      api.about(),
      reportRequest.then(() => api.days(filters)),
      api.cost("day", filters),
      api.cost("model", filters),
      reportRequest,
      reportRequest.then(() => api.rules(filters)),
    ]);
    if (params !== this.#params) return;
    const [about, { days }, byDay, byModel, report, { rules }] = answers;
    const filtersKey = JSON.stringify([params, about]);
    if (this.#drawn?.filtersKey !== filtersKey)
      redraw(
        this.#filters,
        scopeSelect(scope, about.scopes),
        paramSelect("since", "Period", since, PERIODS),
      );
    const json = filtersKey + JSON.stringify(answers);
    if (this.#drawn?.json === json) return;
    this.#drawn = { filtersKey, json };
    if (!days.length) return redraw(this.#body, noRuns(about, since));
    const dates = calendar(
      [...days, ...byDay.rows].map((row) => row.day),
      filters.since,
    );
    redraw(
      this.#body,
      wide(
        h(
          ".card.headline",
          headline(days, byDay.total, report),
          !dates.gapless && note("The charts leave out days with no runs."),
        ),
      ),
      charts(dates.keys, days, byDay, report),
      byModel.rows.length > 0 && card("Cost by model", null, modelTable(byModel)),
      report.failures.length > 0 &&
        wide(card("Failures", null, causeTable(report.failures, exampleLink))),
      wide(
        card(
          "Rules",
          note("What became of each finding in the next attempt"),
          rules.length
            ? ruleTable(rules)
            : h(".blank", note("No attempt in this period reported findings.")),
        ),
      ),
    );
  }
}

const exampleLink = ({ run, span }, text) =>
  h("a", { href: runHref(run, { span }), title: text }, text);

const total = (rows, key) => rows.reduce((sum, row) => sum + row[key], 0);

function noRuns(about, since) {
  const widen = since !== "all" && h("a", { href: withParams({ since: "all" }) }, "Show all time");
  return emptyState(
    "No runs in this period",
    h("p", "There is nothing to chart in ", h("code", about.store), "."),
    widen,
  );
}

/** Return every date of the period as `keys`, or only the `used` dates if that is too many. */
function calendar(used, since) {
  const keys = [...new Set(used)].sort();
  const today =
    Math.floor((Date.now() - new Date().getTimezoneOffset() * 60_000) / DAY_MS) * DAY_MS;
  const daysBack = /^(\d+)d$/.exec(since)?.[1];
  const first = Math.min(Date.parse(keys[0]), daysBack ? today - daysBack * DAY_MS : Infinity);
  const length = (Math.max(Date.parse(keys.at(-1)), daysBack ? today : 0) - first) / DAY_MS + 1;
  if (length > MAX_DAYS) return { keys, gapless: false };
  return {
    keys: Array.from({ length }, (_, index) =>
      new Date(first + index * DAY_MS).toISOString().slice(0, 10),
    ),
    gapless: true,
  };
}

function headline(days, spent, report) {
  return figureList({
    Runs: integer(report.runs),
    "Failed runs": integer(total(days, "failed_runs")),
    Time: report.formatted.active_ms,
    "Lost to failed or repeated work": report.formatted.lost_share,
    Tokens: spent.formatted.tokens,
    Cost: spent.formatted.cost_usd,
  });
}

function charts(days, totals, costs, report) {
  const [byDay, spent] = [totals, costs.rows].map(
    (rows) => new Map(rows.map((row) => [row.day, row])),
  );
  const topCauses = report.failures.slice(0, TOP_CAUSES).map(({ cause }) => cause);
  const causes = topCauses.map((cause, index) => ({
    label: cause,
    kind: `cause-${index}`,
    of: (key) => new Map(Object.entries(byDay.get(key)?.causes ?? {})).get(cause) ?? 0,
  }));
  const others = {
    label: "Others",
    kind: "other",
    of: (key) =>
      causes.reduce((rest, series) => rest - series.of(key), byDay.get(key)?.failures ?? 0),
  };
  return [
    chart({
      title: "Time by day",
      total: report.formatted.active_ms,
      days,
      series: report.formatted.time_split.map(({ kind, label }) => ({
        kind,
        label,
        of: (key) => byDay.get(key)?.formatted.time_split.find((part) => part.kind === kind)?.ms,
      })),
      format: duration,
      steps: ROUND_TIMES,
      emptyText: "These runs took no time.",
    }),
    chart({
      title: "Cost by day",
      total: costs.total.formatted.cost_usd,
      days,
      series: [{ kind: "cost", label: "Cost", of: (key) => spent.get(key)?.cost_usd }],
      format: money,
      steps: ROUND_NUMBERS.map((step) => step / 10_000),
      emptyText: "No call in this period has a known price.",
    }),
    chart({
      title: "Failure causes by day",
      total: plural(total(totals, "failures"), "failure"),
      days,
      series: report.failures.length > TOP_CAUSES ? [...causes, others] : causes,
      format: integer,
      steps: ROUND_NUMBERS,
      emptyText: "Nothing failed in this period.",
    }),
  ];
}

function modelTable({ rows }) {
  const columns = [
    ["Model", (row) => row.model ?? "(not recorded)", ".clipped.grow"],
    ["Calls", (row) => integer(row.calls + row.calls_without_usage), ".number"],
    ["Tokens", (row) => row.formatted.tokens, ".number"],
    [
      "Cost",
      (row) => row.formatted.cost_usd || h("span.muted", row.calls ? "no price" : "no usage"),
      ".number",
    ],
    barColumn(rows, (row) => row.cost_usd, "cost"),
  ];
  return h(
    ".scroll-box",
    { tabindex: 0, role: "group", "aria-label": "Cost by model" },
    table("Cost by model", columns, rows),
  );
}

// Only for the charts, which add up and label their own grid lines.
const twoDigits = (number) => String(number).padStart(2, "0");
const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" }).format;

function duration(ms) {
  if (ms == null) return "?";
  if (ms > 0 && ms < 0.1) return "<0.1ms";
  if (ms < 999.5) return `${ms.toFixed(ms > 0 && ms < 9.95 ? 1 : 0)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)}d${twoDigits(hours % 24)}h`;
  return hours ? `${hours}h${twoDigits(minutes % 60)}m` : `${minutes}m${twoDigits(seconds % 60)}s`;
}

function money(usd) {
  if (usd == null) return "";
  if (usd > 0 && usd < 0.01) return usd >= 0.00005 ? `$${usd.toFixed(4)}` : "<$0.0001";
  return dollars(usd);
}
