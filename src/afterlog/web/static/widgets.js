// Small components that several pages use.

import { h, percent, withState } from "./dom.js";
import { integer } from "./format.js";
import { icon } from "./icons.js";
import { setParams } from "./router.js";

export const status = (name) => h("span.status", { "data-status": name }, icon(name), name);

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

/** Render a menu that sets one URL parameter. `options` are [value, label] pairs. */
export function paramSelect(param, label, value = "", options) {
  const known = options.some(([option]) => option === value)
    ? options
    : [...options, [value, value]];
  return h(
    "select",
    {
      "aria-label": label,
      "data-key": param,
      onchange: (event) => setParams({ [param]: event.target.value }),
    },
    known.map(([option, text]) => h("option", { value: option, selected: option === value }, text)),
  );
}

export const scopeSelect = (value, scopes) =>
  paramSelect("scope", "Scope", value, [
    ["", "All scopes"],
    ...scopes.map((scope) => [scope, scope]),
  ]);

/**
 * Render a table. A column is [title, function from a row to its cell, classes such as `.number`].
 * If rows come and go, `keyOf(row)` tells them apart.
 */
export function table(label, columns, rows, keyOf) {
  const head = columns.map(([title, , classes = ""]) => h(`th${classes}`, { scope: "col" }, title));
  const cells = (row) => columns.map(([, cell, classes = ""]) => h(`td${classes}`, [cell(row)]));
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
