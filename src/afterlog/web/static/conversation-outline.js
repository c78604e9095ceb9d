// The list beside a conversation: its turns, what it changed, and the command that resumes it.

import { h, withState } from "./dom.js";
import { integer } from "./format.js";
import { externalLink } from "./markdown.js";
import { lineCounts } from "./messages.js";
import { command, showInBatches } from "./widgets.js";

const ROWS_PER_BATCH = 200;

/** Render the outline. `go` has the functions `toTurn` and `toMessage`. */
export function conversationOutline(outline, currentTurn, go) {
  const { turns, files, commits, pull_requests, resume } = outline;
  const turnRow = (turn) =>
    row(
      {
        title: turn.text,
        "aria-current": turn.turn === currentTurn ? "true" : null,
        onclick: () => go.toTurn(turn),
      },
      h("i", turn.turn),
      h("span.one-line", turn.text),
    );
  // Each press goes to the next of the messages.
  const changeRow = (at, title, ...content) =>
    withState(0, (presses, setPresses) => {
      const onclick = () => {
        setPresses(presses + 1);
        go.toMessage(at[presses % at.length]);
      };
      return row({ title, onclick, disabled: !at.length }, content);
    });
  const fileRow = (file) => changeRow(file.at, file.path, filePath(file.path), lineCounts(file));
  const commitRow = ({ at, id, subject }) =>
    changeRow(at, subject, h("code", id.slice(0, 7)), h("span.one-line", subject));
  const pullRow = ({ url, number, repository }) =>
    h("p", externalLink(url, number && repository ? `${repository}#${number}` : url));
  return [
    list("Turns", turns, turnRow),
    list("Changed files", files, fileRow),
    list("Commits", commits, commitRow),
    list("Pull requests", pull_requests, pullRow),
    resume && section("Resume", null, command(resume)),
  ];
}

const row = (attributes, ...content) =>
  h("button.outline-row", { type: "button", ...attributes }, content);

function filePath(path) {
  const cut = path.lastIndexOf("/");
  const folder = path.slice(0, Math.max(cut, 0));
  return h("span.one-line", path.slice(cut + 1), " ", h("span.muted", folder));
}

const list = (title, items, draw) =>
  items.length > 0 &&
  section(title, h("span.total", integer(items.length)), showInBatches(items, ROWS_PER_BATCH, draw));

const section = (title, total, body) =>
  h(
    "details",
    { open: matchMedia("(min-width: 901px)").matches, "data-key": title },
    h("summary", title, total),
    h(".outline-rows", body),
  );
