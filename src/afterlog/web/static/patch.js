// Update the page in place, so that a live update disturbs nothing that the reader has opened.

const listeners = new WeakMap(); // an element, to its listener for each type of event
const widgets = new WeakMap(); // an element made by `withState`, to its `state` and `draw`

/** Set an element's listener for one type of event, in a way that a patch can replace. */
export function listen(element, type, listener) {
  listeners.set(element, { ...listeners.get(element), [type]: listener });
  element.addEventListener(type, dispatch);
}

function dispatch(event) {
  listeners.get(this)?.[event.type]?.(event);
}

/**
 * Return an element with a state of its own, such as whether it is expanded, that outlives redraws.
 * `draw(state, setState)` returns one element, always of the same tag and classes.
 */
export function withState(state, draw) {
  const widget = { state, draw };
  widget.element = drawWidget(widget);
  widgets.set(widget.element, widget);
  return widget.element;
}

function drawWidget(widget) {
  return widget.draw(widget.state, (state) => {
    widget.state = state;
    patchElement(widget.element, drawWidget(widget));
  });
}

/** Make the children of `parent` look like those of `model`, which is used up. */
export function patchChildren(parent, model) {
  const focused = document.activeElement;
  const reusable = Map.groupBy([...parent.childNodes].reverse(), identity);
  const pairs = [...model.childNodes].map((node) => [reusable.get(identity(node))?.pop(), node]);
  for (const unused of [...reusable.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const [kept, node] of pairs) {
    if (kept && kept === next) next = next.nextSibling;
    else parent.insertBefore(kept ?? node, next);
    if (kept) patch(kept, node);
  }
  // An element that changes places loses the focus. One that is gone leaves it to its pane.
  if (focused !== document.activeElement)
    (focused?.isConnected ? focused : parent.closest("[tabindex]"))?.focus({ preventScroll: true });
}

const identity = (node) =>
  `${node.nodeName} ${node.getAttribute?.("class")} ${node.dataset?.key} ${widgets.has(node)}`;

function patch(node, model) {
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
  } else if (widgets.has(node)) {
    const widget = Object.assign(widgets.get(node), { draw: widgets.get(model).draw });
    patchElement(node, drawWidget(widget));
  } else patchElement(node, model);
}

function patchElement(element, model) {
  const { value, checked } = model;
  for (const name of new Set([...element.getAttributeNames(), ...model.getAttributeNames()])) {
    const text = model.getAttribute(name);
    // Once it is drawn, only the reader opens and closes a <details>.
    if (name === "open" || text === element.getAttribute(name)) continue;
    if (text === null) element.removeAttribute(name);
    else if (name === "style")
      element.style.cssText = text; // the policy forbids the attribute
    else element.setAttribute(name, text);
  }
  listeners.delete(element);
  for (const pair of Object.entries(listeners.get(model) ?? {})) listen(element, ...pair);
  patchChildren(element, model);
  if (element instanceof HTMLInputElement) element.checked = checked;
  const isBeingTyped = element instanceof HTMLInputElement && element === document.activeElement;
  if (element.matches("input, select") && !isBeingTyped && element.value !== value)
    element.value = value;
}
