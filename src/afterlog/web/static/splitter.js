// Two panes side by side, with a divider that can be dragged or moved with the arrow keys.

import { clamp, drag, h } from "./dom.js";
import { getPreference, setPreference } from "./preferences.js";

export function splitPanes(left, right) {
  const divider = h(".splitter", {
    role: "separator",
    tabindex: 0,
    "aria-label": "Width of the detail pane",
    "aria-orientation": "vertical",
    onpointerdown: (down) => {
      const { right: end, width } = element.getBoundingClientRect();
      down.preventDefault();
      drag(down, (event) => resize(((end - event.clientX) / width) * 100));
    },
    onkeydown: (event) =>
      resize(Number(divider.ariaValueNow) + ({ ArrowLeft: 3, ArrowRight: -3 }[event.key] ?? 0)),
  });
  const element = h(".panes", left, divider, right);
  const resize = (percent) => {
    divider.ariaValueNow = clamp(percent, 20, 70).toFixed(1);
    element.style.setProperty("--pane", `${divider.ariaValueNow}%`);
    setPreference("pane", divider.ariaValueNow);
  };
  resize(Number(getPreference("pane")) || 34);
  return element;
}
