// Preferences in localStorage, such as the theme. Storage may be denied, as in a sandboxed frame.

import { setAttributes } from "./dom.js";

const root = document.documentElement;

export function getPreference(name) {
  try {
    return localStorage.getItem(`afterlog.${name}`);
  } catch {
    return null;
  }
}

export function setPreference(name, value) {
  try {
    if (value == null) localStorage.removeItem(`afterlog.${name}`);
    else localStorage.setItem(`afterlog.${name}`, value);
  } catch {
    // The choice still holds until the page is closed.
  }
}

export const restoreTheme = () => setAttributes(root, { "data-theme": getPreference("theme") });

/** Toggle light and dark. Choosing the system's own theme goes back to following the system. */
export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  const choice = next === system ? null : next;
  setAttributes(root, { "data-theme": choice });
  setPreference("theme", choice);
}
