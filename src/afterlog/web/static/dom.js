// Helpers that build DOM elements. A string always becomes a text node: nothing parses HTML.

import { listen, patchChildren } from "./patch.js";

export { withState } from "./patch.js";

const COLOUR_CODE = /\x1b\[[\d;]*m/g;
const CONTROL = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g;

/**
 * Create an element: `h("a.muted", { href, onclick }, "text", child)`. False and null children are
 * skipped.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) setAttributes(element, children.shift());
  return setChildren(element, children);
}

/** Replace an element's children with nodes, strings or nested arrays of them, and return it. */
export function setChildren(element, ...children) {
  element.replaceChildren(toFragment(children));
  return element;
}

/** Set attributes, `on...` listeners and a `style` object. Null removes an attribute. */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) element.removeAttribute(name);
    else if (name.startsWith("on")) listen(element, name.slice(2), value);
    else if (name === "style")
      for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (typeof value === "boolean" && !name.startsWith("aria-"))
      element.toggleAttribute(name, value);
    else element.setAttribute(name, value);
  }
  return element;
}

/**
 * Make an element's children look like `children`, and keep the nodes that are there already, with
 * their focus, selection, scroll position and state. A node is kept for the next of the same tag,
 * classes and `data-key`. The new nodes may be thrown away, so their listeners must not hold them.
 */
export const redraw = (element, ...children) => patchChildren(element, toFragment(children));

/** Track a drag from its pointerdown event: call `move` as it moves, and `done` when it ends. */
export function drag(event, move, done) {
  const target = event.currentTarget;
  const dragging = new AbortController();
  const { signal } = dragging;
  target.setPointerCapture(event.pointerId);
  target.addEventListener("pointermove", move, { signal });
  target.addEventListener("lostpointercapture", () => dragging.abort(), { signal });
  signal.addEventListener("abort", () => done?.());
}

/** Have the browser save `content` as a file. */
export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const percent = (fraction) => `${fraction * 100}%`;

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export const withoutColours = (text) => text.replace(COLOUR_CODE, "");

function toFragment(children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) fragment.append(child);
    else if (child || child === 0) fragment.append(showControlCharacters(String(child)));
  }
  return fragment;
}

/** Replace control characters with visible symbols, so that text cannot hide or reorder itself. */
function showControlCharacters(text) {
  return withoutColours(text).replace(CONTROL, (character) => {
    const code = character.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });
}
