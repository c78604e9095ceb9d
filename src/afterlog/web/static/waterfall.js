// A run's spans and events as a tree, each with a bar that shows when it ran.

import { Axis, horizontalStyle } from "./axis.js";
import { clamp, h, setAttributes } from "./dom.js";
import { plural } from "./format.js";
import { highlight } from "./highlight.js";
import { icon } from "./icons.js";
import { Scale } from "./scale.js";
import { SpanFilter } from "./span-filter.js";
import { Tree } from "./tree.js";
import { iconButton, kindIcon, tag, toggle } from "./widgets.js";

export class Waterfall {
  #scale = new Scale();
  #axis = new Axis(this.#scale, () => this.#redraw());
  #data = null;
  #filter;
  #shortensIdle = true;
  #shorten = toggle("Shorten idle", true, (isOn) => {
    this.#shortensIdle = isOn;
    this.#setScale();
    this.#redraw();
  });
  #noMatches = h("p.note.no-matches", { hidden: true }, "No span fits the filter.");

  /** `onSelect(row, match)` gets the text that the filter found in the row, if there is any. */
  constructor(onSelect) {
    const draw = (row, handle) => rowElement(row, handle, this.#scale, this.#filter);
    this.tree = new Tree({
      label: "Spans",
      draw,
      onSelect: (row) => onSelect(row, this.#filter.matchIn(row)),
      onOpen: () => this.keys.z(),
    });
    this.#filter = new SpanFilter(this.tree, () => this.#applyFilter());
    const zoom = (name, label, key) => iconButton(name, label, this.keys[key]);
    this.element = h(
      ".waterfall",
      h(
        ".toolbar",
        this.#filter.elements,
        this.#shorten,
        toggle("Fold all", false, (folded) => this.tree.foldAll(folded)),
        h(
          ".zoom",
          zoom("minus", "Zoom out", "-"),
          zoom("plus", "Zoom in", "+"),
          zoom("fit", "Show the whole run", "0"),
        ),
      ),
      h(
        ".tree-head.columns",
        h("span", "Span"),
        h("span.usage", "Spent"),
        h("span.duration", "Time"),
        this.#axis.element,
      ),
      h(".tree-body", h(".backdrop.columns", this.#axis.lines), this.tree.element, this.#noMatches),
    );
    this.element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    new ResizeObserver(() => this.#data && this.#drawAxis()).observe(this.#axis.element);
  }

  get keys() {
    const { tree } = this;
    const scale = this.#scale;
    const andRedraw = (action) => () => {
      action();
      this.#redraw();
    };
    const middle = () =>
      tree.selected?.depth ? clamp(scale.place(tree.selected.start), 0, 1) : 0.5;
    const zoomIn = andRedraw(() => scale.zoom(2, middle()));
    return {
      ...tree.keys,
      "/": () => this.#filter.focus(),
      n: () => tree.seek((row) => row.failure, 1),
      p: () => tree.seek((row) => row.failure, -1),
      "+": zoomIn,
      "=": zoomIn,
      "-": andRedraw(() => scale.zoom(0.5, middle())),
      0: andRedraw(() => scale.showAll()),
      z: andRedraw(() => scale.show(tree.selected.start, tree.selected.end)),
      "[": andRedraw(() => scale.pan(-0.25)),
      "]": andRedraw(() => scale.pan(0.25)),
    };
  }

  setData(data) {
    this.#data = data;
    this.#shorten.hidden = !data.idle.length;
    this.#filter.setData(data);
    this.#setScale();
    this.#drawAxis();
    this.tree.setRows(data.rows);
    this.#drawMatchCount();
  }

  /** Select a row, and bring both it and its bar into view. */
  reveal(row) {
    const [left, right] = [this.#scale.place(row.start), this.#scale.place(row.end)];
    if (row !== this.tree.selected && this.tree.isFilteredOut(row)) this.#filter.clear();
    this.tree.reveal(row);
    if (left <= 1 && right >= 0) return;
    this.#scale.pan(left - 0.25);
    this.#redraw();
  }

  #setScale() {
    this.#scale.setRun(this.#data.run.wall_ms, this.#shortensIdle ? this.#data.idle : []);
  }

  #applyFilter() {
    this.tree.filter(this.#filter.predicate);
    this.#drawMatchCount();
  }

  #drawMatchCount() {
    this.#filter.drawCount();
    this.#noMatches.hidden = !this.tree.isEmpty || this.#filter.isSearching;
  }

  #drawAxis() {
    this.#axis.draw(Date.parse(this.#data.run.start));
  }

  #redraw() {
    this.#drawAxis();
    this.tree.paint();
  }

  /** Zoom or pan with the wheel. A pinch gesture arrives as a wheel event with Ctrl. */
  #onWheel(event) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
    if (event.ctrlKey || event.metaKey) {
      this.#scale.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 100), this.#axis.placeOf(event));
    } else if (
      this.#scale.isZoomed &&
      (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY))
    ) {
      this.#scale.pan(sideways / this.#axis.element.clientWidth);
    } else return;
    event.preventDefault();
    this.#redraw();
  }
}

/** Format an attempt's number, such as "2 of 3". */
export const attemptNumber = (row) => `${row.attempt}${row.limit ? ` of ${row.limit}` : ""}`;

function rowElement(row, handle, scale, filter) {
  const mark = (text) => highlight(text, filter.pattern);
  const [before, match, after] = filter.hiddenMatch(row) || [];
  const { status = "ok", kind } = row;
  const isPropagated = status === "error" && !row.failure;
  return h(
    ".row.columns",
    {
      "data-kind": kind,
      "data-status": status,
      "data-propagated": isPropagated,
      "data-failure": Boolean(row.failure),
    },
    h(
      "span.label",
      { title: [row.name, row.argument, row.result, row.failure].filter(Boolean).join("\n") },
      handle,
      kindIcon(row.failure ? status : kind),
      h("span.name", mark(row.name)),
      badges(row, status),
      row.argument && h("span.argument", mark(row.argument)),
      match
        ? h("span.argument.match", before, h("mark", match), after)
        : row.result && h("span.argument.result", "→ ", mark(row.result)),
      status === "error" && row.failure && h("span.failure", mark(row.failure)),
    ),
    h("span.usage", row.spent),
    h("span.duration", row.duration),
    h("span.track", placeBar(h(kind === "event" ? "span.point" : "span.bar"), row, scale)),
  );
}

function badges(row, status) {
  return [
    row.attempt && h("span.number", attemptNumber(row)),
    status === "error"
      ? h("span.visually-hidden", "error")
      : status !== "ok" && tag(status, status),
    row.is_replayed && tag("replayed"),
    row.check === "passed" && tag("passed", "ok"),
    row.findings != null &&
      (row.findings ? tag(plural(row.findings, "finding"), "warning") : tag("clean", "ok")),
    row.failures_inside && h("span.inside", tag(`${row.failures_inside} failed`, "error")),
    row.artifacts &&
      h("span.has-artifacts", { title: plural(row.artifacts, "artifact") }, icon("artifact")),
  ];
}

function placeBar(bar, row, scale) {
  const [left, right] = [scale.place(row.start), scale.place(row.end)];
  return setAttributes(bar, {
    hidden: right < 0 || left > 1.0001,
    ...horizontalStyle(left, right),
  });
}
