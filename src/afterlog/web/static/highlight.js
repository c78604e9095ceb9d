// Highlight a search match in the detail pane. A result's link carries the text as `find`.

import { h } from "./dom.js";
import { currentRoute } from "./router.js";

/**
 * Return the RegExp match of the highlighted text. Any whitespace matches, since snippets collapse
 * it.
 */
export function findHighlight(text) {
  const words = currentRoute().params.find?.match(/\S+/g);
  const escaped = words?.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  return escaped && new RegExp(escaped.join("\\s+"), "i").exec(text);
}

/**
 * Return whether the highlighted text is anywhere in a value, which must then not start collapsed.
 */
export const containsHighlight = (value) =>
  typeof value === "string"
    ? Boolean(findHighlight(value))
    : Object.values(value ?? {}).some(containsHighlight);

/** Return the text as children for `h`, with the match in a `mark` element. */
export function highlight(text) {
  const match = findHighlight(text);
  if (!match) return text;
  return [
    text.slice(0, match.index),
    h("mark", match[0]),
    text.slice(match.index + match[0].length),
  ];
}
