// A run's spans and events as a tree, each with a bar that shows when it ran.

import { Axis, horizontalStyle } from "./axis.js";
import { clamp, h, setAttributes } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./icons.js";
import { Scale } from "./scale.js";
import { Tree } from "./tree.js";
import { iconButton, kindIcon, tag, toggle } from "./widgets.js";

export class Waterfall {
  #scale = new Scale();
  #axis = new Axis(this.#scale, () => this.#redraw());
  #data = null;
  #options = { text: "", events: true, failures: false, shorten: true };
  #filter = h("input", {
    type: "search",
    placeholder: "Filter spans",
    "aria-label": "Filter spans",
    oninput: (event) => this.#setOptions({ text: event.target.value.trim().toLowerCase() }),
    onkeydown: (event) => event.key === "Enter" && this.tree.keys.j(),
  });
  #toggles = {
    failures: toggle("Error path", false, (failures) => this.#setOptions({ failures })),
    events: toggle("Events", true, (events) => this.#setOptions({ events })),
    shorten: toggle("Shorten idle", true, (shorten) => this.#setOptions({ shorten })),
  };
  #noMatches = h("p.note.no-matches", { hidden: true }, "No span fits the filter.");

  constructor(onSelect) {
    const draw = (row, handle) => rowElement(row, handle, this.#scale);
    this.tree = new Tree({ label: "Spans", draw, onSelect, onOpen: () => this.keys.z() });
    const zoom = (name, label, key) => iconButton(name, label, this.keys[key]);
    this.element = h(
      ".waterfall",
      h(
        ".toolbar",
        h("label.field", icon("search"), this.#filter),
        Object.values(this.#toggles),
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
      "/": () => this.#filter.select(),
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
    this.#toggles.failures.hidden = !data.rows.some((row) => row.failure);
    this.#toggles.events.hidden = !data.rows.some((row) => row.kind === "event");
    this.#toggles.shorten.hidden = !data.idle.length;
    this.#setOptions({});
    this.tree.setRows(data.rows);
    this.#noMatches.hidden = !this.tree.isEmpty;
  }

  /** Select a row, and bring both it and its bar into view. */
  reveal(row) {
    const [left, right] = [this.#scale.place(row.start), this.#scale.place(row.end)];
    this.tree.reveal(row);
    if (left <= 1 && right >= 0) return;
    this.#scale.pan(left - 0.25);
    this.#redraw();
  }

  #setOptions(changes) {
    const { text, events, failures, shorten } = Object.assign(this.#options, changes);
    const passes = (row) =>
      (events || row.kind !== "event") &&
      (!failures || row.failure) &&
      (!text ||
        `${row.name} ${row.argument ?? ""} ${row.result ?? ""} ${row.failure ?? ""} ${row.kind}`
          .toLowerCase()
          .includes(text));
    this.#scale.setRun(this.#data.run.wall_ms, shorten ? this.#data.idle : []);
    this.tree.filter(text || failures || !events ? passes : null);
    this.#noMatches.hidden = !this.tree.isEmpty;
    this.#drawAxis();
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

function rowElement(row, handle, scale) {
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
      h("span.name", row.name),
      badges(row, status),
      row.argument && h("span.argument", row.argument),
      row.result && h("span.argument", `→ ${row.result}`),
      status === "error" && row.failure && h("span.failure", row.failure),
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
