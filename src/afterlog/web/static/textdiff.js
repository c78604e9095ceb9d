// Two texts side by side, from lines that the server has already aligned.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { card, note, showInBatches } from "./widgets.js";

const CONTEXT_LINES = 3;
const LINES_PER_BATCH = 500;
const STATES = {
  same: "The same in both",
  added: "Only on the right",
  missing: "Only on the left",
};

export function textDiff({ name, state, lines }) {
  const total = (op) => lines.filter((line) => line.op === op).length;
  const [added, removed] = [total("+"), total("-")];
  const counts =
    added + removed
      ? [h("span.added", `+${added}`), " ", h("span.removed", `−${removed}`)]
      : "Only the line endings differ";
  const rows = blocks(lines).flatMap((block, index, all) =>
    block[0].op === " " ? unchanged(block, index > 0, index < all.length - 1) : changed(block),
  );
  return card(name, note(STATES[state] ?? counts), h(".diff", renderRows(rows)));
}

// A row is a function that creates its element, so that hidden rows cost nothing.
const renderRows = (rows) => showInBatches(rows, LINES_PER_BATCH, (make) => make());

/** Group consecutive lines into changed and unchanged blocks. */
function blocks(lines) {
  const groups = [];
  lines.forEach((line, index) => {
    if (index === 0 || (line.op === " ") !== (lines[index - 1].op === " ")) groups.push([]);
    groups.at(-1).push(line);
  });
  return groups;
}

function unchanged(lines, afterChange, beforeChange) {
  const rows = lines.map(
    (line) => () => h(".line", halfRow(line.a, line.text), halfRow(line.b, line.text)),
  );
  const from = afterChange ? CONTEXT_LINES : 0;
  const to = rows.length - (beforeChange ? CONTEXT_LINES : 0);
  if (to - from < 4) return rows;
  const open = (event) => event.currentTarget.replaceWith(...renderRows(rows.slice(from, to)));
  const fold = () =>
    h("button.more", { type: "button", onclick: open }, plural(to - from, "unchanged line"));
  return [...rows.slice(0, from), fold, ...rows.slice(to)];
}

function changed(lines) {
  const [removed, added] = ["-", "+"].map((op) => lines.filter((line) => line.op === op));
  const side = (line, other, tag) =>
    line
      ? halfRow(line.a ?? line.b, markChange(line.text, other?.text), tag)
      : halfRow("", "", "span.absent");
  return Array.from(
    { length: Math.max(removed.length, added.length) },
    (_, index) => () =>
      h(
        ".line",
        side(removed[index], added[index], "del"),
        side(added[index], removed[index], "ins"),
      ),
  );
}

const halfRow = (number, text, tag = "span") =>
  h(`${tag}.half`, h("span.line-number", number), h("code", text));

/** Mark the words between the prefix and the suffix that two lines share. */
function markChange(text, other) {
  if (other === undefined) return text;
  const [words, otherWords] = [text, other].map((line) => line.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const limit = Math.min(words.length, otherWords.length);
  let [start, end] = [0, 0];
  while (start < limit && words[start] === otherWords[start]) start++;
  while (end < limit - start && words.at(-1 - end) === otherWords.at(-1 - end)) end++;
  if (!start && !end) return text;
  const piece = (from, to) => words.slice(from, to).join("");
  return [piece(0, start), h("mark", piece(start, words.length - end)), piece(words.length - end)];
}
