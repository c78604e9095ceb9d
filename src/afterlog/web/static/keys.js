// Keyboard shortcuts, and the help dialog that lists them.

import { h } from "./dom.js";
import { iconButton } from "./widgets.js";

const SHORTCUTS = {
  Anywhere: [
    ["/", "Search, or filter a run"],
    ["r", "Runs"],
    ["t", "Trends"],
    ["d", "Light or dark"],
    ["?", "This sheet"],
  ],
  "Lists and trees": [
    ["j k", "Down, up; so do the arrows"],
    ["← →", "Fold, unfold"],
    ["Home End", "First, last"],
    ["Enter", "Open"],
    ["x", "Pick a run to compare"],
  ],
  "A run": [
    ["1 2 3", "The first tab, the second, and so on"],
    ["j k", "Next, previous turn of a conversation"],
    ["n p", "Next, previous failure or change"],
    ["+ - 0", "Zoom in, out, to the whole run"],
    ["z", "Zoom to the span"],
    ["[ ]", "Earlier, later"],
    ["c", "Compare with another run"],
  ],
};

const TAKES_TEXT = "input:not([type=checkbox], [type=radio]), select, textarea";

/** Whether a key belongs to an input method. Safari sends its last one after the text is done. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** Handle key presses. `actions()` returns the current map from a key to its handler. */
export function listenForKeys(actions) {
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (isComposing(event) || event.target.closest("dialog")) return;
    if (event.target.matches(TAKES_TEXT)) {
      if (event.key === "Escape") event.target.closest("main")?.focus({ preventScroll: true });
      return;
    }
    // Arrow keys scroll the focused element, so treat them as j and k only when there is none.
    const nothingFocused = event.target.matches("body, main, .list a");
    const key = (nothingFocused && { ArrowDown: "j", ArrowUp: "k" }[event.key]) || event.key;
    const action = actions()[key];
    if (action) event.preventDefault();
    action?.();
  });
}

export function showHelp() {
  const line = ([keys, meaning]) => [
    h(
      "dt",
      keys.split(" ").map((key) => h("kbd", key)),
    ),
    h("dd", meaning),
  ];
  const dialog = h(
    "dialog.shortcuts",
    { "aria-label": "Keyboard", closedby: "any", onclose: () => dialog.remove() },
    h(
      "header",
      h("h2", "Keyboard"),
      iconButton("close", "Close", () => dialog.close()),
    ),
    Object.entries(SHORTCUTS).map(([title, lines]) =>
      h("section", h("h3", title), h("dl", lines.map(line))),
    ),
    h(
      "p.note",
      "To zoom with the mouse, drag along the time axis, double-click a span, or scroll with Ctrl.",
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
