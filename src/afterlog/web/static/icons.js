// Line icons on a 16 by 16 grid.

import { setAttributes } from "./dom.js";

const RING = "M8 2.25a5.75 5.75 0 1 0 0 11.5a5.75 5.75 0 0 0 0-11.5Z";
const PATHS = {
  logo: "M2 3.5h7M5 8h9M8 12.5h3",
  agent:
    "M4.5 5h7A1.5 1.5 0 0 1 13 6.5v5a1.5 1.5 0 0 1-1.5 1.5h-7A1.5 1.5 0 0 1 3 11.5v-5A1.5 1.5 0 0 1 4.5 5ZM8 5V2.5M6 8.5v1M10 8.5v1",
  step: "M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5Z",
  model: "M8 2c.5 3.5 2.5 5.5 6 6c-3.5.5-5.5 2.5-6 6c-.5-3.5-2.5-5.5-6-6c3.5-.5 5.5-2.5 6-6Z",
  tool: "M8 2l5.2 3v6L8 14l-5.2-3V5ZM8 8v6M8 8l5.2-3M8 8L2.8 5",
  command: "M3 4.5L6.5 8L3 11.5M8.5 12H13",
  wait: "M4.5 2.5h7v2L8 8l3.5 3.5v2h-7v-2L8 8L4.5 4.5Z",
  attempt: "M13 8a5 5 0 1 1-1.6-3.7L13 6M13 2.8V6H9.8",
  event: "M8 4.5L11.5 8L8 11.5L4.5 8Z",
  ok: `${RING}M5.7 8.2l1.6 1.6l3-3.4`,
  error: `${RING}M6 6l4 4M10 6l-4 4`,
  cancelled: `${RING}M4 12l8-8`,
  running: "M8 2.25A5.75 5.75 0 1 1 2.25 8",
  crashed: "M9 1.8L3.5 9H8l-1 5.2L12.5 7H8Z",
  unfinished: `${RING}M5.5 8h.01M8 8h.01M10.5 8h.01`,
  warning: "M8 2.5l6 10.5H2ZM8 6.8v2.7M8 11.3h.01",
  chevron: "M6.5 4.5L10 8l-3.5 3.5",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9ZM10.4 10.4L13.5 13.5",
  copy: "M6 6h7.5v7.5H6ZM3.5 10h-1V2.5H10v1",
  check: "M3.5 8.5l3 3l6-7",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  artifact: "M4 2.5h5l3 3v8H4ZM9 2.5v3h3",
  compare: "M2.5 3h4v10h-4ZM9.5 3h4v10h-4Z",
  swap: "M3 5.5h10L10.5 3M13 10.5H3L5.5 13",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 4v8M13.5 4v8M5 8h6",
  close: "M4 4l8 8M12 4l-8 8",
  theme: `${RING}M8 2.25v11.5M8 5.5l2.4-2.4M8 9l4.6-4.2M8 12.2l5.6-4.7`,
  help: `${RING}M6.3 6.5a1.75 1.75 0 1 1 2.5 1.6c-.5.25-.8.6-.8 1.1M8 11.2h.01`,
};

/** Return the SVG icon with this name. An unknown name gets the icon of a step. */
export function icon(name) {
  const svg = svgElement("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true });
  svg.append(svgElement("path", { d: Object.hasOwn(PATHS, name) ? PATHS[name] : PATHS.step }));
  return svg;
}

export const svgElement = (tag, attributes) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
