// One agent's context window, call by call: stacked by kind, with misses and compactions marked.

import { clamp, h, percent, redraw } from "./dom.js";
import { dateTime, integer } from "./format.js";
import { svgElement } from "./icons.js";
import { spanHref } from "./summary.js";

/** The kinds of item, in the order in which they are stacked. */
export const KINDS = {
  start: "Instructions, tools and first prompt",
  summary: "Summaries",
  prompt: "Prompts",
  reply: "Replies",
  result: "Tool results",
  unexplained: "Unexplained",
};

export const swatch = (kind) => h("span.swatch", { "data-item": kind });

export function windowChart({ columns, levels, calls, ticks }) {
  const top = levels.at(-1)[0];
  const middle = (index) => ({ left: percent((index + 0.5) / columns.length) });
  const mark = (kind, index, span, title) =>
    h("a.chart-mark", {
      "data-mark": kind,
      href: spanHref(span),
      title,
      tabindex: -1,
      style: middle(index),
    });
  const indexAt = ({ currentTarget, clientX }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    const index = Math.floor(((clientX - left) / width) * columns.length);
    return clamp(index, 0, columns.length - 1);
  };
  const point = (event) => {
    const index = indexAt(event);
    redraw(event.currentTarget.lastChild, pointer(columns, index));
  };
  return h(
    ".plot.window-plot",
    levels.map(([level, label]) =>
      h(".gridline", { style: { bottom: percent(level / top) } }, h("span", label)),
    ),
    areas(columns, top),
    ticks.map((call) =>
      h("span.day", { style: { left: percent((call - 0.5) / calls) } }, integer(call)),
    ),
    columns.map(({ compacted, miss }, index) => [
      compacted && mark("compaction", index, compacted, "After a compaction"),
      miss && mark("miss", index, miss.span, `Cache miss: ${miss.explanation}`),
    ]),
    h(
      ".pointer-area",
      {
        onpointermove: point,
        onpointerleave: ({ currentTarget }) => redraw(currentTarget.lastChild),
        onclick: (event) => (location.hash = spanHref(columns[indexAt(event)].span)),
      },
      h("div"),
    ),
  );
}

/** Draw each kind as a stepped area up to its running total, the tallest first. */
function areas(columns, top) {
  const totals = columns.map(() => 0);
  const paths = Object.keys(KINDS).flatMap((kind) => {
    if (!columns.some(({ kinds }) => kinds[kind])) return [];
    const steps = columns.map(
      ({ kinds }, index) => `V${top - (totals[index] += kinds[kind]?.tokens ?? 0)}h1`,
    );
    return svgElement("path", { "data-item": kind, d: `M0 ${top}${steps.join("")}V${top}Z` });
  });
  const box = { viewBox: `0 0 ${columns.length} ${top}`, preserveAspectRatio: "none" };
  const svg = svgElement("svg", { ...box, role: "img", "aria-label": "Tokens in each call" });
  svg.append(...paths.reverse());
  return svg;
}

function pointer(columns, index) {
  const { call, start, kinds, miss, compacted, formatted } = columns[index];
  const [from, to] = [index / columns.length, (index + 1) / columns.length];
  const line = (mark, label, figure) => h("p", mark, h("span", label), h("b", figure));
  return [
    h(".cursor", { style: { left: percent(from), width: percent(to - from) } }),
    h(
      ".tooltip",
      { style: from < 0.5 ? { left: percent(to) } : { right: percent(1 - from) } },
      line(h("b", `Call ${integer(call)}`), dateTime(start, 60_000), formatted.tokens),
      Object.entries(KINDS)
        .reverse()
        .map(([kind, label]) => kinds[kind] && line(swatch(kind), label, kinds[kind].formatted.tokens)),
      formatted.cost_usd && line(h("span.swatch"), "Cost", formatted.cost_usd),
      compacted && line(markSwatch("compaction"), "After a compaction"),
      miss && line(markSwatch("miss"), `Miss: ${miss.explanation}`, miss.formatted.extra_usd),
    ),
  ];
}

export const markSwatch = (kind) => h("span.swatch", { "data-mark": kind });
