// Two texts side by side, from lines that the server has already aligned.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { card, note, showInBatches, showOnRequest } from "./widgets.js";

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
  const fold = () =>
    showOnRequest(plural(to - from, "unchanged line"), () => renderRows(rows.slice(from, to)));
  return [...rows.slice(0, from), fold, ...rows.slice(to)];
}

function changed(lines) {
  const [removed, added] = ["-", "+"].map((op) => lines.filter((line) => line.op === op));
  const side = (line, tag) =>
    line ? halfRow(line.a ?? line.b, markWords(line), tag) : halfRow("", "", "span.absent");
  return Array.from(
    { length: Math.max(removed.length, added.length) },
    (_, index) => () => h(".line", side(removed[index], "del"), side(added[index], "ins")),
  );
}

const halfRow = (number, text, tag = "span") =>
  h(`${tag}.half`, h("span.line-number", number), h("code", text));

/** Return a changed line's text, with the words that the other side lacks marked. */
const markWords = ({ text, words }) =>
  words?.map((piece) => (piece.op === " " ? piece.text : h("mark", piece.text))) ?? text;
