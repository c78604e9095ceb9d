// One step of two runs: what changed in it, word by word, and each run's span in full.

import { api } from "./api.js";
import { Detail } from "./detail.js";
import { h, redraw } from "./dom.js";
import { integer, plural } from "./format.js";
import { setParams } from "./router.js";
import { moreButton, showOnRequest, sideLetter, tag } from "./widgets.js";

const CONTEXT_CHARACTERS = 160;
const MEASURES = {
  status: (side) => side.status,
  model: (side) => side.model ?? "none",
  findings: ({ findings }) => (findings ? findings.join(", ") || "clean" : "not checked"),
  time: (side) => side.formatted.duration_ms,
  tokens: (side) => (side.tokens === null ? "unknown" : integer(side.tokens)),
};

export class StepPane {
  #shown = null; // the runs and the step
  #whole = null; // the spans whose differences were fetched in full, and those differences
  #bar = h(".pair-bar");
  #changes = h("aside.detail.changes", { "aria-label": "Changes", tabindex: 0 });
  #details = { a: new Detail("A"), b: new Detail("B") };
  element = h(
    ".pair-pane",
    this.#bar,
    this.#changes,
    this.#details.a.element,
    this.#details.b.element,
  );

  /** Show a step. `view` is `changes`, `a` or `b`, and gives way if the step has no such thing. */
  show(runs, step, view) {
    const offered = ["changes", "b", "a"].filter((name) =>
      name === "changes" ? step.a && step.b && step.changes.length : step[name],
    );
    const open = offered.includes(view) ? view : offered[0];
    if (step.id !== this.#shown?.step.id) this.#changes.scrollTop = 0;
    this.#shown = { runs, step };
    redraw(this.#bar, summary(step), switches(offered, open));
    this.#changes.hidden = open !== "changes";
    for (const [side, detail] of Object.entries(this.#details))
      detail.element.hidden = open !== side;
    if (open === "changes") this.#drawChanges();
    else this.#details[open].show(runs[open], { id: step[open].span });
  }

  #drawChanges() {
    const { runs, step } = this.#shown;
    const spans = `${step.a.span} ${step.b.span}`;
    const whole = this.#whole?.spans === spans && this.#whole.differences;
    const fetchWhole = async () => {
      const { differences } = await api.stepWords(runs.a, step.a.span, runs.b, step.b.span);
      this.#whole = { spans, differences };
      this.#drawChanges();
    };
    redraw(
      this.#changes,
      h(
        ".contents",
        { "data-key": spans },
        measures(step),
        step.differences.length > 0 &&
          h("p.note.key-to-marks", h("s", "only in A"), " ", h("span", "only in B")),
        (whole || step.differences).map(difference),
        !whole &&
          step.differences.length > 0 &&
          moreButton("Show all changes, in full", fetchWhole),
      ),
    );
  }
}

function summary({ a, b, changes, first }) {
  let sentence = `Differs in ${new Intl.ListFormat("en-GB").format(changes)}.`;
  if (!changes.length) sentence = "The same in both runs.";
  if (!a || !b) sentence = `Only ${a ? "A" : "B"} has this step.`;
  return h("p", sentence, " ", first && tag("first divergence", "accent"));
}

const switches = (offered, open) =>
  h(
    ".switches",
    Object.entries({ changes: "Changes", a: "In A", b: "In B" }).map(([view, label]) =>
      h(
        "button.toggle",
        {
          type: "button",
          "aria-pressed": view === open,
          disabled: !offered.includes(view),
          onclick: () => setParams({ view: view === "changes" ? null : view }),
        },
        label,
      ),
    ),
  );

function measures({ a, b, changes }) {
  const rows = changes.filter((change) => Object.hasOwn(MEASURES, change));
  const both = (format) => [
    sideLetter("A"),
    " ",
    format(a),
    " → ",
    sideLetter("B"),
    " ",
    format(b),
  ];
  return (
    rows.length > 0 &&
    h(
      "dl.facts",
      rows.map((name) => [h("dt", name), h("dd", both(MEASURES[name]))]),
    )
  );
}

const difference = ({ field, words }) =>
  h("section", h("header", h("h3", field)), h(".text", h("pre", words.map(piece))));

/** Render words that only A has, or only B, or both. The middle of a long shared piece is folded. */
function piece({ op, text }, index, words) {
  if (op !== " ")
    return h(
      op === "-" ? "del" : "ins",
      { title: `Only in ${op === "-" ? "A" : "B"}` },
      text.trim() ? text : text.replaceAll("\n", "⏎\n"),
    );
  const from = index ? CONTEXT_CHARACTERS : 0;
  const to = text.length - (index < words.length - 1 ? CONTEXT_CHARACTERS : 0);
  if (to - from < CONTEXT_CHARACTERS * 2) return text;
  const fold = showOnRequest(plural(to - from, "unchanged character"), () => text.slice(from, to));
  return [text.slice(0, from), fold, text.slice(to)];
}
