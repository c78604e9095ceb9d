// The Context tab: what filled the window over time, what each part cost, and what to change.

import { api } from "./api.js";
import { h, redraw, withState } from "./dom.js";
import { clock, day, integer, plural } from "./format.js";
import { wide } from "./report.js";
import { figureList, spanLink } from "./summary.js";
import { resumeScrolling } from "./whole-page.js";
import { barColumn, card, emptyState, moreButton, note, table } from "./widgets.js";
import { KINDS, markSwatch, swatch, windowChart } from "./window-chart.js";

const FIRST_ROWS = 10;
const FIRST_SOURCES = 5;
const TOTALS = {
  tools: "By tool",
  files: "By file",
  servers: "By MCP server",
  unused_tools: "Tools that were paid for and never called",
};

export class Context {
  element = h(".context.scrollable.whole-page", { tabindex: 0 }, note("Working it out…"));

  focus() {
    resumeScrolling(this.element);
    this.element.focus({ preventScroll: true });
  }

  /** Show a run, or bring it up to date. */
  async show(run) {
    const report = await api.context(run);
    const isKnown = report.charts.length > 0 || report.items.length > 0;
    redraw(this.element, isKnown ? contextView(report) : noUsage());
  }
}

const noUsage = () =>
  emptyState("No window to explain", "No model call in this run reported its usage.");

const noSizes = () => h(".blank", note("No model call in this run reported the size of its prompt."));

function contextView(report) {
  const { sources, items, cache_misses, charts } = report;
  // With no price at all, a column of $0.00 would read as free.
  const cost = (title, key) =>
    report.cost_usd > 0 ? [[title, (row) => row.formatted[key], ".number"]] : [];
  const itemColumns = [
    ["Item", itemName, ".clipped.grow"],
    ["Tokens", (item) => (item.estimated ? "~" : "") + item.formatted.tokens, ".number"],
    ["Calls", (item) => item.calls > 0 && integer(item.calls), ".number.muted.optional"],
    ...cost("Cost", "cost_usd"),
  ];
  const missColumns = [
    ["Cause", (miss) => spanLink(miss.span, miss.explanation), ".clipped.grow"],
    ["When", (miss) => `${day(miss.start)}, ${clock(miss.start, 60_000)}`, ".muted.optional"],
    ["Tokens", (miss) => miss.formatted.tokens, ".number"],
    ...cost("Extra", "extra_usd"),
  ];
  const totalColumns = [
    ["Name", (total) => h("span", { title: total.name }, total.name), ".clipped.grow"],
    ["Items", (total) => integer(total.items), ".number.muted.optional"],
    ["Tokens", (total) => total.formatted.tokens, ".number"],
    ...cost("Cost", "cost_usd"),
  ];
  const estimateNote = items.some((item) => item.estimated) && "~ marks an estimated share";
  return h(
    ".cards",
    charts.length > 0 ? wide(windowCard(report)) : wide(card("Context window", null, noSizes())),
    sourcesCard(sources),
    tableCard("Dearest items", estimateNote, itemColumns, items),
    tableCard("Cache misses", "Beyond what hits would have cost", missColumns, cache_misses),
    Object.entries(TOTALS).map(([key, title]) => tableCard(title, "", totalColumns, report[key])),
    charts.length > 1 && wide(otherWindows(report)),
  );
}

function windowCard({ charts: [chart], formatted, ...report }) {
  const has = (test) => chart.columns.some(test);
  const figures = {
    Cost: report.cost_usd > 0 && formatted.cost_usd,
    "Model calls": integer(report.calls),
    "Largest window": formatted.peak_tokens,
    "Cache misses": integer(report.misses),
    "Extra for misses": report.extra_usd > 0 && formatted.extra_usd,
    Compactions: integer(report.compactions),
  };
  const legend = [
    Object.entries(KINDS).map(
      ([kind, label]) => has(({ kinds }) => kinds[kind]) && h("li", swatch(kind), label),
    ),
    has(({ miss }) => miss) && h("li", markSwatch("miss"), "Cache miss"),
    has(({ compacted }) => compacted) && h("li", markSwatch("compaction"), "Compaction"),
  ];
  return card(
    "Context window",
    h("p.note.optional", "Tokens in each call", report.conversations > 1 && " of the main agent"),
    figureList(figures),
    h(".chart", windowChart(chart), h("ul.legend", legend)),
  );
}

function otherWindows({ charts: [, ...charts], conversations }) {
  const draw = ({ span, name, task, formatted, ...chart }) =>
    h(
      "figure.chart",
      { "data-key": span },
      h(
        "figcaption",
        { title: `${name} ${task}` },
        spanLink(span, h("b", name), " ", task),
        note(plural(chart.calls, "call"), formatted.cost_usd && ` · ${formatted.cost_usd}`),
      ),
      windowChart(chart),
    );
  const isCut = conversations - 1 > charts.length;
  return card(
    "Sub-agents' windows",
    note(isCut ? `The dearest ${charts.length} of ${integer(conversations - 1)}` : "Each to its own scale"),
    h(".small-charts", charts.map(draw)),
  );
}

function sourcesCard(sources) {
  const columns = [
    ["Source", (source) => [h("p", source.title), note(source.advice)], ".advice.grow"],
    ["Cost", (source) => source.formatted.cost_usd, ".number"],
    ["Share", (source) => source.formatted.share, ".number.muted"],
    barColumn(sources, (source) => source.cost_usd, "cost"),
  ];
  return tableCard("Where the money went", null, columns, sources, FIRST_SOURCES);
}

function itemName({ kind, tool, span, name }) {
  const isNamedByKind = kind === "start" || kind === "summary";
  const label = [!isNamedByKind && h("span.muted", tool ?? kind, " "), name];
  return h("span", { title: name }, swatch(kind), span ? spanLink(span, label) : label);
}

function tableCard(title, aside, columns, rows, first = FIRST_ROWS) {
  if (!rows.length) return null;
  const body = withState(false, (isWhole, setWhole) =>
    h(
      "div",
      table(title, columns, isWhole ? rows : rows.slice(0, first)),
      !isWhole &&
        rows.length > first &&
        moreButton(`Show ${rows.length - first} more`, () => setWhole(true)),
    ),
  );
  return card(title, aside && note(aside), body);
}
