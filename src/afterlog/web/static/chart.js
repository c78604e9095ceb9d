// A stacked bar chart by day, with the same figures as a table.

import { h, percent, setChildren, withState } from "./dom.js";
import { date, day } from "./format.js";
import { card, note, table, toggle } from "./widgets.js";

const MAX_LABELS = 7;

/**
 * Render a chart card. `days` are dates such as `2027-01-02`. Each of `series` has a `label`, a
 * `kind` for its colour, and `of(day)` for its value. `format` turns a value into text. `steps` are
 * the possible distances between grid lines, smallest first.
 */
export function chart(spec) {
  const { title, total, days, series, format, emptyText } = spec;
  const used = days.filter((key) => series.some((item) => item.of(key) > 0));
  if (!used.length) return card(title, null, h(".chart.blank", note(emptyText)));
  const withLegend = withState([], (hidden, setHidden) =>
    h(
      ".chart",
      plot({ ...spec, series: series.filter((item) => !hidden.includes(item.label)) }),
      h(
        ".series",
        series.map((item) =>
          toggle([swatch(item), h("span", { title: item.label }, item.label)], true, (on) =>
            setHidden(
              on ? hidden.filter((label) => label !== item.label) : [...hidden, item.label],
            ),
          ),
        ),
      ),
    ),
  );
  const columns = series.map((item) => [
    item.label,
    (key) => item.of(key) > 0 && format(item.of(key)),
    ".number",
  ]);
  return card(
    title,
    h("b.grand-total", total),
    withLegend,
    h(
      "details.as-table",
      h("summary", "As a table"),
      table(title, [["Day", (key) => date(noon(key))], ...columns], used),
    ),
  );
}

function plot({ title, total, days, series, format, steps }) {
  const sum = (key) => series.reduce((amount, item) => amount + (item.of(key) ?? 0), 0);
  const highest = Math.max(steps[0], ...days.map(sum));
  const step = steps.find((size) => highest / size <= 4) ?? highest / 4;
  const lines = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
  const top = lines.at(-1);
  const tooltipOf = (event) => event.currentTarget.closest(".plot").lastChild;
  const labelEvery = Math.ceil(days.length / MAX_LABELS);

  const column = (key, index) => {
    const parts = series.filter((item) => item.of(key) > 0);
    const showTooltip = (event) => {
      const tooltip = tooltipOf(event);
      const place = (index + 0.5) / days.length;
      tooltip.hidden = !parts.length;
      Object.assign(
        tooltip.style,
        place < 0.5
          ? { left: percent((index + 1) / days.length), right: "" }
          : { left: "", right: percent(1 - index / days.length) },
      );
      setChildren(
        tooltip,
        h("b", date(noon(key))),
        parts.map((item) =>
          h("p", swatch(item), h("span", item.label), h("b", format(item.of(key)))),
        ),
      );
    };
    const bars = parts.map((item) =>
      h("span", { "data-kind": item.kind, style: { flex: (100 * item.of(key)) / sum(key) } }),
    );
    const label = (days.length - 1 - index) % labelEvery === 0 && h("span.day", day(noon(key)));
    return h(
      ".column",
      { onpointerenter: showTooltip },
      bars.length > 0 && h(".stack", { style: { height: percent(sum(key) / top) } }, bars),
      label,
    );
  };
  return h(
    ".plot",
    {
      role: "img",
      "aria-label": `${title}: ${total}. The table that follows has the figures.`,
      onpointerleave: (event) => (tooltipOf(event).hidden = true),
    },
    lines.map((level) =>
      h(
        ".gridline",
        { style: { bottom: percent(level / top) } },
        h("span", level ? trimZeros(format(level)) : 0),
      ),
    ),
    days.map(column),
    h(".tooltip", { hidden: true }),
  );
}

const trimZeros = (text) => text.replace(/\.0+(?!\d)|(?<=[a-z])00[a-z]$/, "");

const swatch = ({ kind }) => h("span.swatch", { "data-kind": kind });

/** A date with no time would be read as UTC, and could show as the day before. */
const noon = (key) => `${key}T12:00`;
