// The Timeline tab: the waterfall, beside the detail of the span that the URL names.

import { Detail } from "./detail.js";
import { setParams } from "./router.js";
import { splitPanes } from "./splitter.js";
import { Waterfall } from "./waterfall.js";

export class Timeline {
  #data = null;
  #waterfall = new Waterfall((row, find) => setParams({ ...this.#idsOf(row), find, field: null }));
  #detail = new Detail();
  element = splitPanes(this.#waterfall.element, this.#detail.element);

  get keys() {
    return this.#waterfall.keys;
  }

  focus() {
    this.#waterfall.tree.focus();
  }

  show(run, { data, params, navigated }) {
    const { span, event } = params;
    if (data !== this.#data) this.#waterfall.setData((this.#data = data));
    const { tree } = this.#waterfall;
    const row =
      tree.find(event) ??
      (span ? this.#rowOf(span) : (!navigated && tree.selected) || this.#openingRow);
    if (!row) return this.#detail.showProblem(new Error(`This run has no span ${span}.`));
    if (navigated) this.#waterfall.reveal(row);
    // On a small screen the heading scrolls away, to make room for the detail.
    if (navigated && span) this.element.scrollIntoView({ block: "nearest" });
    const shown = row.kind === "event" ? tree.parent(row) : row;
    // A call that was reported twice has one row, and a link may name its other report.
    const id = shown.also?.find((other) => other === span) ?? shown.id;
    this.#detail.show(run, { ...shown, id }, params);
  }

  /** Return the row of a span, given its id or the start of it. */
  #rowOf(span) {
    const isMatch = ({ id, also = [] }) => [id, ...also].some((full) => full.startsWith(span));
    return this.#waterfall.tree.find(span) ?? this.#data.rows.find(isMatch);
  }

  /** The row to select if the URL names none. A failed run opens at what ended it. */
  get #openingRow() {
    const { rows, run, fatal } = this.#data;
    const inFlight = run.status === "crashed" && rows.findLast((row) => row.failure);
    return this.#waterfall.tree.find(fatal) ?? (inFlight || rows[0]);
  }

  #idsOf(row) {
    const isEvent = row.kind === "event";
    return {
      span: (isEvent ? this.#waterfall.tree.parent(row) : row).id,
      event: isEvent && row.id,
    };
  }
}
