// Small components that several pages use.

import { h, percent, redraw, withState } from "./dom.js";
import { age, dateTime, integer } from "./format.js";
import { icon } from "./icons.js";
import { setParams } from "./router.js";

export const status = (name) =>
  h("span.status", { "data-status": name, title: name }, icon(name), name);

export const kindIcon = (kind) => h("span.kind", { "data-kind": kind, title: kind }, icon(kind));

export const tag = (text, tone) => h("span.tag", { "data-tone": tone }, text);

export const sideLetter = (letter) => h("span.letter", { "data-side": letter }, letter);

export const note = (...text) => h("p.note", text);

export const emptyState = (title, ...body) => h(".empty", h("h2", title), body);

export const errorBanner = (error) =>
  h(".error-banner", { role: "alert" }, icon("warning"), h("span", error.message));

export const card = (title, aside, ...body) =>
  h("section.card", { "data-key": title }, h("header", h("h2", title), aside), body);

export const iconButton = (name, label, onclick) =>
  h("button.plain", { type: "button", title: label, "aria-label": label, onclick }, icon(name));

export function copyButton(text, label = "Copy") {
  // Browsers offer the clipboard only on loopback, over HTTPS and from a file.
  if (!navigator.clipboard) return null;
  return withState(false, (copied, setCopied) =>
    iconButton(copied ? "check" : "copy", label, async () => {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(() => setCopied(false), 1200);
    }),
  );
}

export const command = (line) =>
  h(".command", h("code", line), copyButton(line, "Copy the command"));

/** Render a button that is on or off. `initial` holds until it is pressed. */
export const toggle = (label, initial, onchange) =>
  withState(initial, (pressed, setPressed) => {
    const onclick = () => {
      setPressed(!pressed);
      onchange(!pressed);
    };
    return h("button.toggle", { type: "button", "aria-pressed": pressed, onclick }, label);
  });

export const moreButton = (label, onclick) => h("button.more", { type: "button", onclick }, label);

/** Render a button that gives way to `draw()` when it is pressed. */
export const showOnRequest = (label, draw) =>
  withState(false, (shown, show) =>
    h(".contents", shown ? draw() : moreButton(label, () => show(true))),
  );

/** Render a menu. `options` are [value, label] pairs, to which a missing `value` is added. */
export function menu(label, value = "", options, onchange) {
  const known = options.some(([option]) => option === value)
    ? options
    : [...options, [value, value]];
  return h(
    "select",
    { "aria-label": label, "data-key": label, onchange: (event) => onchange(event.target.value) },
    known.map(([option, text]) => h("option", { value: option, selected: option === value }, text)),
  );
}

/** Render a menu that sets one URL parameter. */
export const paramSelect = (param, label, value, options) =>
  menu(label, value, options, (chosen) => setParams({ [param]: chosen }));

/** Render how long ago something was. `updateAges` keeps it true. */
export const ageOf = (time) => h("time.age", { datetime: time, title: dateTime(time) }, age(time));

export function updateAges() {
  for (const time of document.querySelectorAll("time.age")) redraw(time, age(time.dateTime));
}

/** Render a box that scrolls, with the keyboard too. */
export const scrollBox = (label, ...children) =>
  h(".scroll-box", { tabindex: 0, role: "group", "aria-label": label }, children);

/**
 * Render a table. A column is [title, function from a row to its cell, classes such as `.number`],
 * and then "ascending" or "descending" if the rows are sorted by it. If rows come and go,
 * `keyOf(row)` tells them apart.
 */
export function table(label, columns, rows, keyOf) {
  const head = columns.map(([title, , classes = "", sorted]) =>
    h(`th${classes}`, { scope: "col", "aria-sort": sorted || null }, title),
  );
  const cells = (row) =>
    columns.map(([, cell, classes = "", sorted]) =>
      h(`td${classes}`, { "data-sorted": Boolean(sorted) }, cell(row)),
    );
  return h(
    "table",
    { "aria-label": label },
    h("thead", h("tr", head)),
    h(
      "tbody",
      rows.map((row) => h("tr", { "data-key": keyOf?.(row) }, cells(row))),
    ),
  );
}

/** Return a table column that shows `amount(row)` as a small bar. */
export function barColumn(rows, amount, kind) {
  const max = rows.reduce((highest, row) => Math.max(highest, amount(row)), 0);
  const bar = (row) =>
    h("span", {
      "data-kind": kind ?? row.kind,
      style: { width: percent(amount(row) / max || 0) },
    });
  return [h("span.visually-hidden", "As a bar"), (row) => h("span.meter", bar(row)), ".optional"];
}

/** Render the first `batchSize` items, and a button that renders the next batch. */
export const showInBatches = (items, batchSize, draw, from = 0) =>
  withState(batchSize, (shown, setShown) => {
    const remaining = items.length - from - shown;
    return h(
      ".contents",
      items.slice(from, from + shown).map((item, index) => draw(item, from + index)),
      remaining > 0 &&
        moreButton(`Show more (${integer(remaining)} left)`, () => setShown(shown + batchSize)),
    );
  });
