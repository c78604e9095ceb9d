// Helpers that build DOM elements. A string always becomes a text node: nothing parses HTML.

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
  const nodes = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) nodes.append(child);
    else if (child || child === 0) nodes.append(showControlCharacters(String(child)));
  }
  element.replaceChildren(nodes);
  return element;
}

/** Set attributes, `on...` listeners and a `style` object. Null removes an attribute. */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) element.removeAttribute(name);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (typeof value === "boolean" && !name.startsWith("aria-"))
      element.toggleAttribute(name, value);
    else element.setAttribute(name, value);
  }
  return element;
}

/** Replace an element's children, and restore the focus to the child with the same `data-key`. */
export function redraw(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  setChildren(element, children);
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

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

/** Replace control characters with visible symbols, so that text cannot hide or reorder itself. */
function showControlCharacters(text) {
  return text.replace(COLOUR_CODE, "").replace(CONTROL, (character) => {
    const code = character.charCodeAt(0);
    return code < 32 ? String.fromCharCode(0x2400 + code) : "\ufffd";
  });
}

// A click is lost if its target is redrawn between press and release, as a live update would do.
const LONGEST_CLICK_MS = 500;

let pressed = null;

addEventListener("pointerdown", () => {
  pressed = new Promise((resolve) => {
    addEventListener("click", resolve, { once: true, capture: true });
    setTimeout(resolve, LONGEST_CLICK_MS);
  }).then(() => new Promise((resolve) => setTimeout(resolve)));
});

/** Return a promise that resolves once any click in progress has been handled. */
export const clickHandled = () => pressed;
