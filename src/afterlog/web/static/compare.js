// Two runs in one aligned tree.

import { api } from "./api.js";
import { StepPane } from "./compare-step.js";
import { h, percent, redraw } from "./dom.js";
import { dateTime, integer } from "./format.js";
import { icon } from "./icons.js";
import { href, runHref, setParams } from "./router.js";
import { comparedFacts } from "./run-facts.js";
import { splitPanes } from "./splitter.js";
import { figureList } from "./summary.js";
import { Tree } from "./tree.js";
import { kindIcon, sideLetter, status, tag, toggle } from "./widgets.js";

// A row shows these changes in columns or tags of their own.
const SHOWN_APART = new Set(["added", "missing", "status", "model", "time", "tokens"]);
const MARKS = { added: "+", missing: "−", changed: "~", same: "" };

/** The page that compares two runs, step by step. */
export class ComparePage {
  #ids;
  #diff = null;
  #longest = 0;
  #view = null;
  #heading = h("header.pair-head");
  #counts = h(".counts");
  #pane = new StepPane();
  #tree = new Tree({
    label: "Steps of both runs",
    draw: (step, handle) => stepElement(step, handle, this.#longest),
    onSelect: (step) => setParams({ step: step.id }),
    onOpen: ({ a, b }) => (location.hash = runHref(this.#ids[b ? 1 : 0], { span: (b ?? a).span })),
  });
  #panes = splitPanes(
    h(
      ".waterfall.aligned",
      h(
        ".toolbar",
        this.#counts,
        toggle("Changes only", false, (only) => this.#tree.filter(only ? isChanged : null)),
      ),
      h(
        ".tree-head.columns",
        h("span", "Step"),
        h("span.usage", "Tokens"),
        h("span.duration", "Time"),
        h("span.track", "A above B"),
      ),
      h(".tree-body", this.#tree.element),
    ),
    this.#pane.element,
  );
  element = h(".run-page", { hidden: true }, this.#heading, this.#panes);
  keys = {
    ...this.#tree.keys,
    n: () => this.#tree.seek(isChanged, 1),
    p: () => this.#tree.seek(isChanged, -1),
  };

  constructor(...ids) {
    this.#ids = ids;
  }

  async load(params) {
    const first = !this.#diff;
    if (first) await this.refresh(null);
    const step = this.#tree.find(params.step) ?? this.#tree.rows[this.#diff.first_divergence ?? 0];
    this.#tree.reveal(step);
    this.#view = params.view;
    this.#showStep();
    if (params.step) this.#panes.scrollIntoView({ block: "nearest" });
    if (first) this.#tree.focus();
  }

  async refresh(changed) {
    if (this.#diff && changed && !this.#ids.some((id) => changed.includes(id))) return;
    const { a, b, steps, first_divergence } = (this.#diff = await api.diff(...this.#ids));
    const swap = h(
      "a.button",
      {
        href: href(["compare", b.id, a.id]),
        title: "Swap",
        "aria-label": "Swap",
        "data-key": "swap",
      },
      icon("swap"),
    );
    this.#ids = [a.id, b.id];
    if (this.element.isConnected)
      document.title = `${a.formatted.id} and ${b.formatted.id} · afterlog`;
    // Scale the bars to the longest leaf step that is not a wait, or they would all be slivers.
    const work = steps.filter((step) => step.kind !== "wait");
    const leaves = work.flatMap((step) => [step.a, step.b]).filter((side) => side && !side.inside);
    this.#longest = leaves.reduce((most, side) => Math.max(most, side.duration_ms), 0);
    this.element.hidden = false;
    redraw(
      this.#heading,
      h("h1.visually-hidden", "Two runs compared"),
      runCard("A", a, b),
      swap,
      runCard("B", b, a),
    );
    redraw(this.#counts, changeCounts(this.#diff));
    this.#tree.setRows(
      steps.map((step, index) =>
        Object.assign(step, { id: String(index), first: index === first_divergence }),
      ),
    );
    this.#showStep();
  }

  #showStep() {
    const [a, b] = this.#ids;
    if (this.#tree.selected) this.#pane.show({ a, b }, this.#tree.selected, this.#view);
  }
}

const isChanged = (step) => step.changes.length > 0;

function changeOf(step) {
  if (!step.a) return "added";
  if (!step.b) return "missing";
  return isChanged(step) ? "changed" : "same";
}

function runCard(letter, run, other) {
  const name = h("a", { href: runHref(run.id), title: run.name, "data-key": letter }, run.name);
  const facts = h(
    "p.run-facts",
    status(run.status),
    h("span", dateTime(run.start)),
    h("span", h("code", run.formatted.id)),
  );
  return h(
    ".run-card",
    h(".identity", h("h2", sideLetter(letter), name), facts, comparedFacts(run, other)),
    figureList({
      Duration: run.formatted.wall_ms,
      Spans: integer(run.spans),
      Tokens: run.formatted.tokens,
      Cost: run.formatted.cost_usd,
    }),
  );
}

function changeCounts({ first_divergence, added, missing, changed }) {
  const totals = [
    [added, "added", "ok"],
    [missing, "missing", "error"],
    [changed, "changed", "warning"],
  ];
  const jump = () => setParams({ step: String(first_divergence) });
  return [
    first_divergence === null
      ? h("span", "Both runs took the same steps, with the same outcomes.")
      : h("button", { type: "button", "data-key": "first", onclick: jump }, "First divergence"),
    totals.map(([total, word, tone]) => total > 0 && tag(`${integer(total)} ${word}`, tone)),
  ];
}

function stepElement(step, handle, longest) {
  const { a, b, changes } = step;
  const sides = [a, b].filter(Boolean);
  const kind = changeOf(step);
  const both = (format) => [...new Set(sides.map(format))].join(" → ");
  const bar = (side, letter) =>
    h("span.length", {
      "data-side": side ? letter : null,
      "data-overflows": side?.duration_ms > longest,
      style: { width: percent(Math.min(1, side?.duration_ms / longest) || 0) },
    });
  const latest = sides.at(-1);
  const parts = changes.filter((part) => !SHOWN_APART.has(part));
  return h(
    ".row.columns",
    { "data-change": kind, "data-first": step.first },
    h(
      "span.label",
      h("span.sign", { "aria-label": kind, role: "img" }, MARKS[kind]),
      handle,
      kindIcon(step.kind),
      h("span.name", step.name),
      sides.some((side) => side.status !== "ok") &&
        tag(
          both((side) => side.status),
          latest.status,
        ),
      parts.length > 0 && h("span.parts", tag(`other ${parts.join(", ")}`, "warning")),
      h(
        "span.argument",
        step.kind === "model"
          ? both((side) => side.model)
          : latest.argument !== step.name && latest.argument,
      ),
    ),
    h(
      "span.usage",
      { "data-differs": changes.includes("tokens") },
      sides.some((side) => side.tokens) && both((side) => side.formatted.tokens || "?"),
    ),
    h(
      "span.duration",
      { "data-differs": changes.includes("time") },
      both((side) => side.formatted.duration_ms),
    ),
    h("span.track", bar(a, "A"), bar(b, "B")),
  );
}
