// A stacked bar chart over the calendar, with the same figures as a table.

import { h, percent, withState } from "./dom.js";
import { date, day, month, noon } from "./format.js";
import { note, table, toggle } from "./widgets.js";

const MAX_LABELS = 6;
const MAX_BARS_WITH_FIGURES = 8;

/** For each kind of period: the heading of its column, its name, and its label on the axis. */
const PERIODS = {
  day: ["Day", (since) => date(noon(since)), (since) => day(noon(since))],
  week: ["Week", (since) => `Week of ${date(noon(since))}`, (since) => day(noon(since))],
  month: ["Month", month, (since) => month(since, "short")],
};

/** Render a chart that web/lists/charts.py made. `linkTo(column)` is where a column leads. */
export function chart(title, data, linkTo) {
  const { per, series, columns, has_gaps } = data;
  const [heading, name] = PERIODS[per];
  const withLegend = withState([], (hidden, setHidden) => {
    const legendEntry = (item) =>
      toggle([swatch(item), h("span", { title: item.label }, item.label)], true, (on) =>
        setHidden(on ? hidden.filter((label) => label !== item.label) : [...hidden, item.label]),
      );
    const keyed = (item) => h(".contents", { "data-key": item.label }, legendEntry(item));
    const shown = [...series.keys()].filter((index) => !hidden.includes(series[index].label));
    return h(
      ".chart",
      plot(title, data, shown, linkTo),
      has_gaps && note(`Only each ${per} that has a figure is shown.`),
      series[0].kind !== "cost" && h(".series", series.map(keyed)),
    );
  });
  const tableColumns = [
    [heading, (column) => h("a", { href: linkTo(column) }, name(column.since))],
    ...series.map(({ label }, index) => [label, (column) => column.texts[index], ".number"]),
  ];
  const used = columns.filter((column) => column.texts.some(Boolean));
  return [
    withLegend,
    h(
      "details.as-table",
      h("summary", "As a table"),
      table(title, tableColumns, used, (column) => column.since),
    ),
  ];
}

/** Render the plot of the series whose indexes are in `shown`. */
function plot(title, { per, total, series, columns, scales }, shown, linkTo) {
  const [, name, axisLabel] = PERIODS[per];
  const sum = (column) => shown.reduce((amount, index) => amount + column.amounts[index], 0);
  const highest = columns.reduce((most, column) => Math.max(most, sum(column)), 0);
  const { step, labels } =
    scales.find((scale) => scale.step * (scale.labels.length - 1) >= highest) ?? scales.at(-1);
  const lines = labels.slice(0, Math.max(1, Math.ceil(highest / step)) + 1);
  const top = Math.max(step * (lines.length - 1), highest);
  const labelEvery = Math.ceil(columns.length / MAX_LABELS);
  const hasFigures = series.length === 1 && columns.length <= MAX_BARS_WITH_FIGURES;

  const drawColumn = (column, place) => {
    const { since, amounts, texts } = column;
    const parts = shown.filter((index) => texts[index]);
    const bar = (index) =>
      amounts[index] > 0 &&
      h("span", {
        "data-kind": series[index].kind,
        style: { flex: (100 * amounts[index]) / sum(column) },
      });
    const line = (index) =>
      h("p", swatch(series[index]), h("span", series[index].label), h("b", texts[index]));
    const side = place < columns.length / 2 ? "right" : "left";
    return h(
      "a.column",
      { href: parts.length ? linkTo(column) : null, tabindex: -1 },
      sum(column) > 0 &&
        h(".stack", { style: { height: percent(sum(column) / top) } }, parts.map(bar)),
      hasFigures &&
        texts[0] &&
        h("span.bar-figure", { style: { bottom: percent(sum(column) / top) } }, texts[0]),
      (columns.length - 1 - place) % labelEvery === 0 && h("span.day", axisLabel(since)),
      parts.length > 0 &&
        h(".tooltip", { "data-side": side }, h("b", name(since)), parts.map(line)),
    );
  };
  return h(
    ".plot",
    { role: "img", "aria-label": `${title}: ${total}. The table that follows has the figures.` },
    lines.map((label, index) =>
      h(".gridline", { style: { bottom: percent((index * step) / top) } }, h("span", label)),
    ),
    columns.map(drawColumn),
  );
}

const swatch = ({ kind }) => h("span.swatch", { "data-kind": kind });
