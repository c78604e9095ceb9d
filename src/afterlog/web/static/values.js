// Render recorded values in the shapes that the server sends: text, fields, items, images, bytes.

import { download, h, withState } from "./dom.js";
import { plural } from "./format.js";
import { containsHighlight, findHighlight, highlight } from "./highlight.js";
import { copyButton, iconButton, showInBatches, showOnRequest } from "./widgets.js";

const SHORT_TEXT = 72;
const PREVIEW_CHARACTERS = 900;
const PREVIEW_LINES = 14;
const CHARACTERS_BEFORE_MATCH = 120;
const ITEMS_PER_BATCH = 50;
const MAX_INLINE_ITEMS = 200;
const OPEN_LEVELS = 4;

export function value(content, level = 0) {
  if (typeof content === "string") return text(content);
  if ("literal" in content) return h("span.literal", content.literal);
  if ("base64" in content) return binary(content);
  if (content.items?.length <= MAX_INLINE_ITEMS && content.items.every(isInline)) {
    return h(
      ".words",
      content.items.map((item) => h("span.word", highlight(item.literal ?? item))),
    );
  }
  const pairs = content.fields ?? content.items.map((item, index) => [index + 1, item]);
  if (level < OPEN_LEVELS || containsHighlight(content)) return fields(pairs, level);
  const label = plural(pairs.length, content.fields ? "field" : "item");
  return showOnRequest(label, () => fields(pairs, 0));
}

export const fields = (pairs, level = 0) =>
  h(
    ".fields",
    showInBatches(pairs, ITEMS_PER_BATCH, (pair) => field(pair, level)),
  );

/**
 * Render text. Long text starts as a preview of its start, or of the search match. `draw` turns
 * text into child nodes.
 */
export function text(fullText, draw = highlight) {
  const head = (text) => text.slice(0, PREVIEW_CHARACTERS).split("\n", PREVIEW_LINES).join("\n");
  const match = findHighlight(fullText);
  const isPastPreview = match && match.index + match[0].length > head(fullText).length;
  let start = head(fullText);
  if (isPastPreview) {
    const lineStart = fullText.lastIndexOf("\n", match.index) + 1;
    const from = Math.max(match.index - CHARACTERS_BEFORE_MATCH, lineStart);
    start = `…${head(fullText.slice(from))}`;
  }
  const isLong = fullText.length - start.length >= 200;
  return withState(false, (expanded, expand) =>
    h(
      ".text",
      h("pre", draw(isLong && !expanded ? `${start}…` : fullText)),
      copyButton(fullText),
      isLong &&
        h(
          "button.more",
          { type: "button", "aria-expanded": expanded, onclick: () => expand(!expanded) },
          expanded ? "Show less" : `Show all ${plural(fullText.length, "character")}`,
        ),
    ),
  );
}

export function downloadButton(name, content) {
  if (typeof content !== "string" && !content.base64) return null;
  return iconButton("download", `Download ${name}`, () => {
    const data = content.base64
      ? Uint8Array.from(atob(content.base64), (byte) => byte.charCodeAt(0))
      : content;
    download(name, data);
  });
}

const isInline = (content) =>
  typeof content === "string"
    ? content.length <= SHORT_TEXT && !content.includes("\n")
    : "literal" in content;

function field([key, content], level) {
  if (!isInline(content)) return h(".pair", h("span.key", key), value(content, level + 1));
  return h(
    ".pair.inline",
    h("span.key", key),
    typeof content === "string" ? h("span.word", highlight(content)) : value(content),
  );
}

function binary({ base64, image, formatted }) {
  if (!image) return h("span.literal", `${formatted.size} of binary data`);
  const picture = h("img", {
    src: `data:${image};base64,${base64}`,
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
