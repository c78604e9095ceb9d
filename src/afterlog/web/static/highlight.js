// Mark the text that the reader looked for. A link to a match carries that text as `find`.

import { h, withoutColours } from "./dom.js";
import { currentRoute } from "./router.js";

const MAX_MARKS = 200;
let linked = { hash: null, pattern: null };

/**
 * Return a RegExp for a phrase, or null if it has no words. Any white space matches, since snippets
 * collapse it, and so do the escapes of JSON.
 */
export function phrasePattern(phrase) {
  const escape = (word) => word.replace(/[$()*+.?[\\\]^{|}"]/g, escapeCharacter);
  const words = phrase?.match(/\S+/g)?.map(escape);
  return words ? new RegExp(words.join("(?:\\s|\\\\[nrt])+"), "i") : null;
}

const escapeCharacter = (character) =>
  '"\\'.includes(character) ? `\\\\?\\${character}` : `\\${character}`;

function linkedPattern() {
  if (linked.hash !== location.hash)
    linked = { hash: location.hash, pattern: phrasePattern(currentRoute().params.find) };
  return linked.pattern;
}

/** Return the first RegExp match in a text that has no colour codes, if there is one. */
export const findHighlight = (text) => linkedPattern()?.exec(text);

/** Return whether a match is anywhere in a value, which must then not start collapsed. */
export const containsHighlight = (value) =>
  Boolean(linkedPattern()) && finder(linkedPattern())(value);

/** Return a function that tells whether a value holds a match. It reads a shared part only once. */
export function finder(pattern) {
  const known = new Map();
  const holds = (value) => {
    if (typeof value === "string") return pattern.test(withoutColours(value));
    if (!(value instanceof Object)) return false;
    if (!known.has(value))
      known.set(value, "base64" in value ? holds(value.text) : Object.values(value).some(holds));
    return known.get(value);
  };
  return holds;
}

/** Return a text as children for `h`, with each match in a `mark` element. */
export function highlight(text, pattern = linkedPattern()) {
  if (!pattern || !text) return text;
  const plain = withoutColours(String(text));
  const pieces = plain.split(new RegExp(`(${pattern.source})`, "i"));
  const rest = pieces.splice(2 * MAX_MARKS).join("");
  return [...pieces.map((piece, index) => (index % 2 ? h("mark", piece) : piece)), rest];
}
