// A virtualised tree: only the rows in view are in the DOM.

import { clamp, h, redraw, setAttributes } from "./dom.js";
import { icon } from "./icons.js";

const ROW_HEIGHT = 26;
const OVERSCAN_ROWS = 4;
const MAX_INDENT = 12;

export class Tree {
  rows = [];
  #indexes = new Map(); // a row's id, to its index in `rows`
  #parents = [];
  #visible = []; // the indexes of the rows that are neither folded away nor filtered out
  #folded = new Set();
  #suspendedFolds = null;
  #matches = null;
  #predicate = null;
  #selectedId = null;
  #height = 0;
  #canvas = h(".tree-rows");

  /**
   * Rows are in tree order, each with an `id` and a `depth`. `draw(row, handle)` returns a row's
   * element.
   */
  constructor({ label, draw, onSelect, onOpen }) {
    Object.assign(this, { draw, onSelect, onOpen });
    this.element = h(".tree", { role: "tree", "aria-label": label, tabindex: 0 }, this.#canvas);
    setAttributes(this.element, {
      onscroll: () => this.paint(),
      onkeydown: (event) => this.#onKey(event),
      onclick: (event) => this.#onClick(event),
    });
    new ResizeObserver(() => this.#onResize()).observe(this.element);
  }

  get selected() {
    return this.find(this.#selectedId);
  }

  get isEmpty() {
    return !this.#visible.length;
  }

  /** The keys that work wherever the focus is. */
  get keys() {
    const step = (delta) => () => {
      this.focus();
      this.#move(delta);
    };
    return { j: step(1), k: step(-1) };
  }

  find(id) {
    return this.rows[this.#indexes.get(id)];
  }

  parent(row) {
    return this.rows[this.#parents[this.#indexes.get(row.id)]];
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  /**
   * Replace the rows. The selected row, or else the first in view, keeps its place on the screen.
   * Otherwise a tree that was scrolled to the end follows the new rows.
   */
  setRows(rows) {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    const isAtEnd = scrollTop > 0 && scrollTop + clientHeight >= scrollHeight - 1;
    const offset = this.#position() * ROW_HEIGHT - scrollTop;
    const isSelectedInView = offset > -ROW_HEIGHT && offset < clientHeight && this.selected?.depth;
    const before = isSelectedInView ? this.#position() : Math.floor(scrollTop / ROW_HEIGHT);
    const anchor = this.rows[this.#visible[before]]?.id;
    const lastAtDepth = [];
    this.rows = rows;
    this.#indexes = new Map(rows.map((row, index) => [row.id, index]));
    this.#parents = rows.map((row, index) => {
      lastAtDepth[row.depth] = index;
      return lastAtDepth[row.depth - 1] ?? -1;
    });
    this.filter(this.#predicate);
    const after = this.#position(anchor);
    if (anchor && after >= 0 && after !== before)
      this.element.scrollTop = scrollTop + (after - before) * ROW_HEIGHT;
    else if (isAtEnd && !isSelectedInView) this.element.scrollTop = this.element.scrollHeight;
    this.paint();
  }

  /** Show only the rows that pass `predicate`, and their ancestors. Null shows all. */
  filter(predicate) {
    this.#predicate = predicate;
    this.#matches = predicate && this.rows.map((row) => Boolean(predicate(row)));
    for (let index = this.rows.length - 1; predicate && index > 0; index--) {
      if (this.#matches[index]) this.#matches[this.#parents[index]] = true;
    }
    this.#layOut();
  }

  foldAll(folded) {
    this.#folded = new Set(folded ? this.rows.filter((row) => row.depth).map((row) => row.id) : []);
    this.#layOut();
  }

  /** Unfold all rows for a while, so that no match is hidden. False folds them again. */
  suspendFolds(isSuspended) {
    if (isSuspended === Boolean(this.#suspendedFolds)) return;
    [this.#folded, this.#suspendedFolds] = isSuspended
      ? [new Set(), this.#folded]
      : [this.#suspendedFolds, null];
  }

  isFilteredOut(row) {
    return !this.#passesFilter(this.#indexes.get(row.id));
  }

  /** Select a row as the reader would. */
  select(row) {
    if (!row) return;
    this.reveal(row);
    this.onSelect(row);
  }

  /** Select a row, unfold its ancestors and scroll to it. */
  reveal(row) {
    this.#selectedId = row.id;
    let unfolded = false;
    for (let ancestor = this.parent(row); ancestor; ancestor = this.parent(ancestor)) {
      unfolded = this.#folded.delete(ancestor.id) || unfolded;
    }
    if (unfolded) this.#layOut();
    const top = this.#position() * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.element;
    const nearest = clamp(scrollTop, top + ROW_HEIGHT - clientHeight, top);
    const far = Math.abs(nearest - scrollTop) > 2 * ROW_HEIGHT;
    if (top >= 0) this.element.scrollTop = far ? top - clientHeight / 3 : nearest;
    this.paint();
  }

  /** Select the next row that passes `predicate`, wrapping around. `direction` is 1 or -1. */
  seek(predicate, direction) {
    const total = this.rows.length;
    const from = this.#indexes.get(this.#selectedId) ?? 0;
    for (let step = 1; step <= total; step++) {
      const index = (from + direction * step + total) % total;
      if (predicate(this.rows[index]) && this.#passesFilter(index))
        return this.select(this.rows[index]);
    }
  }

  #passesFilter(index) {
    return !this.#matches || this.#matches[index];
  }

  #hasChildren(index) {
    return this.#parents[index + 1] === index;
  }

  #position(id = this.#selectedId) {
    return this.#visible.indexOf(this.#indexes.get(id));
  }

  #layOut() {
    let foldedAt = Infinity;
    this.#visible = [];
    this.rows.forEach((row, index) => {
      if (row.depth > foldedAt || !this.#passesFilter(index)) return;
      foldedAt = this.#folded.has(row.id) ? row.depth : Infinity;
      this.#visible.push(index);
    });
    this.#canvas.style.height = `${this.#visible.length * ROW_HEIGHT}px`;
    this.paint();
  }

  /** Draw the rows that are in view. */
  paint() {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - OVERSCAN_ROWS);
    const end = Math.min(
      this.#visible.length,
      Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + OVERSCAN_ROWS,
    );
    const elements = Array.from({ length: end - first }, (_, n) => this.#rowElement(first + n));
    const active = elements.find((element) => element.ariaSelected === "true")?.id;
    redraw(this.#canvas, elements);
    setAttributes(this.element, { "aria-activedescendant": active });
  }

  #rowElement(position) {
    const index = this.#visible[position];
    const row = this.rows[index];
    const parent = this.#hasChildren(index);
    const indent = { "--depth": Math.min(row.depth, MAX_INDENT) };
    return setAttributes(
      this.draw(row, h("span.handle", { style: indent }, parent && icon("chevron"))),
      {
        id: `row-${index}`,
        role: "treeitem",
        "data-key": row.id,
        "aria-selected": row.id === this.#selectedId,
        "aria-level": row.depth + 1,
        "aria-expanded": parent ? !this.#folded.has(row.id) : null,
        style: { top: `${position * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` },
      },
    );
  }

  #move(delta) {
    this.select(
      this.rows[this.#visible[clamp(this.#position() + delta, 0, this.#visible.length - 1)]],
    );
  }

  /** Fold or unfold a row, and return whether that changed anything. */
  #fold(row, folded) {
    if (!this.#hasChildren(this.#indexes.get(row.id)) || this.#folded.has(row.id) === folded)
      return false;
    if (folded) this.#folded.add(row.id);
    else this.#folded.delete(row.id);
    this.#layOut();
    return true;
  }

  /** Keep a visible selection in view when the tree's height changes. */
  #onResize() {
    const offset = this.#position() * ROW_HEIGHT - this.element.scrollTop;
    if (this.selected && offset >= 0 && offset < this.#height) this.reveal(this.selected);
    this.#height = this.element.clientHeight;
    this.paint();
  }

  #onClick(event) {
    const element = event.target.closest("[role=treeitem]");
    if (!element) return;
    const row = this.rows[element.id.slice("row-".length)];
    if (event.target.closest(".handle") && this.#fold(row, !this.#folded.has(row.id))) return;
    if (event.detail === 2) this.onOpen(row);
    else this.select(row);
  }

  #onKey(event) {
    const row = this.selected;
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT);
    const moves = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      Home: -Infinity,
      End: Infinity,
    };
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    if (event.key in moves) this.#move(moves[event.key]);
    else if (row && event.key === "ArrowLeft")
      this.#fold(row, true) || this.select(this.parent(row));
    else if (row && event.key === "ArrowRight") this.#fold(row, false) || this.#move(1);
    else if (row && event.key === "Enter") this.onOpen(row);
    else return;
    event.preventDefault();
  }
}
