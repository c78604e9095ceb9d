// Render recorded values in the shapes that the server sends: text, fields, items, images, bytes.

import { download, h, withState, withoutColours } from "./dom.js";
import { plural } from "./format.js";
import { containsHighlight, findHighlight, highlight } from "./highlight.js";
import { copyButton, iconButton, showInBatches, showOnRequest } from "./widgets.js";

const SHORT_TEXT = 72;
const PREVIEW_CHARACTERS = 900;
const PREVIEW_LINES = 14;
const CHARACTERS_BEFORE_MATCH = 120;
const ITEMS_PER_BATCH = 50;
const MAX_DRAWN_ITEMS = 200; // a longer list is shown as JSON, with an item on each line
const OPEN_LEVELS = 4;

export function value(content, level = 0) {
  if (typeof content === "string") return text(content);
  if ("literal" in content) return h("span.literal", highlight(content.literal));
  if ("base64" in content) return content.image ? image(content) : bytes(content);
  const label = plural(entriesOf(content).length, content.fields ? "field" : "item");
  if (isLongList(content))
    return h("div", caption(label, saveButton("list.json", content)), text(toJson(content, "\n")));
  if (content.items?.every(isInline)) {
    return h(
      ".words",
      content.items.map((item) => h("span.word", highlight(item.literal ?? item))),
    );
  }
  const pairs = content.fields ?? content.items.map((item, index) => [index + 1, item]);
  if (level < OPEN_LEVELS || containsHighlight(content)) return fields(pairs, level);
  return showOnRequest(label, () => fields(pairs, 0));
}

export const fields = (pairs, level = 0) =>
  h(
    ".fields",
    showUpToMatch(pairs, ITEMS_PER_BATCH, (pair) => field(pair, level)),
  );

/** Render items in batches, of which the first is long enough to hold the first search match. */
export function showUpToMatch(items, batchSize, draw) {
  const batches = Math.max(1, Math.ceil((items.findIndex(containsHighlight) + 1) / batchSize));
  return showInBatches(items, batches * batchSize, draw);
}

/**
 * Render text. Long text starts as a preview of its start, or of the search match. `draw` turns
 * text into child nodes.
 */
export function text(recorded, draw = highlight) {
  const fullText = withoutColours(recorded);
  const start = preview(fullText);
  const isLong = fullText.length - start.length >= 200;
  return withState(false, (expanded, expand) => {
    const toggle = ({ currentTarget }) => {
      expand(!expanded);
      if (expanded) currentTarget.scrollIntoView({ block: "nearest" });
    };
    return h(
      ".text",
      h("pre", draw(isLong && !expanded ? `${start}…` : fullText)),
      copyButton(recorded),
      isLong &&
        h(
          "button.more",
          { type: "button", "aria-expanded": expanded, onclick: toggle },
          expanded ? "Show less" : `Show all ${plural(fullText.length, "character")}`,
        ),
    );
  });
}

function preview(fullText) {
  const head = (text) => text.slice(0, PREVIEW_CHARACTERS).split("\n", PREVIEW_LINES).join("\n");
  const match = findHighlight(fullText);
  if (!match || match.index + match[0].length <= head(fullText).length) return head(fullText);
  const lineStart = fullText.lastIndexOf("\n", match.index) + 1;
  return `…${head(fullText.slice(Math.max(match.index - CHARACTERS_BEFORE_MATCH, lineStart)))}`;
}

/** Return a button that saves a value as a file: bytes and text as they are, all else as JSON. */
export function saveButton(name, content) {
  if (content.base64 === null) return null;
  return iconButton("download", `Download ${name}`, () => {
    if (content.base64 === undefined)
      return download(name, typeof content === "string" ? content : toJson(content, "\n"));
    const data = Uint8Array.from(atob(content.base64), (byte) => byte.charCodeAt(0));
    download(name, data);
  });
}

/** Return the end of a file name that suits a value. */
export function suffixOf(content) {
  if (typeof content === "string" || content.text) return "txt";
  return "base64" in content ? (content.image?.split("/")[1] ?? "bin") : "json";
}

/** Return a value as JSON, with `gap` around each of its items. Numbers keep all their digits. */
function toJson(content, gap = "") {
  if (typeof content === "string") return JSON.stringify(content);
  if ("literal" in content) return content.literal;
  if ("base64" in content) return JSON.stringify(content.text ?? content.base64);
  const join = (entries) => gap + entries.join(`,${gap || " "}`) + gap;
  if (content.items) return `[${join(content.items.map((item) => toJson(item)))}]`;
  return `{${join(content.fields.map(([key, item]) => `${toJson(key)}: ${toJson(item)}`))}}`;
}

const entriesOf = (content) => content.fields ?? content.items ?? [];

const isLongList = (content) => entriesOf(content).length > MAX_DRAWN_ITEMS;

/** Return whether `value` draws a button that saves all of a value. */
export const hasSaveButton = (content) => isLongList(content) || content.image === null;

const isInline = (content) =>
  typeof content === "string"
    ? content.length <= SHORT_TEXT && !content.includes("\n")
    : "literal" in content;

function field([key, content], level) {
  const name = h("span.key", typeof key === "string" ? highlight(key) : key);
  const place = { "data-field": level ? null : key };
  if (!isInline(content)) return h(".pair", place, name, value(content, level + 1));
  const inline = typeof content === "string" ? h("span.word", highlight(content)) : value(content);
  return h(".pair.inline", place, name, inline);
}

const caption = (...children) => h("p.caption", children);

function bytes(content) {
  const what = content.text === null ? "binary data" : "text, as bytes";
  const save = saveButton(`bytes.${suffixOf(content)}`, content);
  return h(
    "div",
    caption(`${content.formatted.size} of ${what}`, save),
    content.text && text(content.text),
  );
}

function image({ base64, image: type, formatted }) {
  const picture = h("img", {
    src: `data:${type};base64,${base64}`,
    alt: `A recorded image, ${formatted.size}`,
  });
  const enlarge = () => {
    const close = () => dialog.close();
    const dialog = h(
      "dialog.lightbox",
      { "aria-label": "Image", onclick: close, onclose: () => dialog.remove() },
      picture.cloneNode(),
    );
    document.body.appendChild(dialog).showModal();
  };
  return h("button.picture", { type: "button", title: "Enlarge", onclick: enlarge }, picture);
}
