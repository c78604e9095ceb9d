// The time axis above the waterfall, and its grid lines behind the rows.

import { clamp, drag, h, percent, redraw } from "./dom.js";
import { clock, day } from "./format.js";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const STEPS = [
  ...[0.001, 0.01, 0.1, 1, 10, 100].flatMap((unit) => [unit, 2 * unit, 5 * unit]),
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((times) => times * unit)),
  ...[1, 2, 3, 6, 12].map((times) => times * HOUR),
  ...[1, 2, 7, 30, 365].map((times) => times * DAY),
];
const LABEL_PIXELS = 58;
const IDLE_LABEL_PIXELS = 29;

export class Axis {
  element = h(".axis", { "aria-hidden": true, onpointerdown: (event) => this.#brush(event) });
  lines = h(".axis-lines");

  constructor(scale, onZoom) {
    Object.assign(this, { scale, onZoom });
  }

  /** Return a pointer event's position along the axis, from 0 (left) to 1 (right). */
  placeOf(event) {
    const { left, width } = this.element.getBoundingClientRect();
    return clamp((event.clientX - left) / width, 0, 1);
  }

  /** Draw the ticks and the idle periods. `runStart` is in milliseconds since the epoch. */
  draw(runStart) {
    const { scale } = this;
    const pixels = this.element.clientWidth;
    const idle = scale.segments.filter((segment) => segment.isIdle);
    const bands = idle.map(({ start, end, text }) => {
      const [left, right] = [scale.place(start), scale.place(end)];
      return { left, right, label: (right - left) * pixels >= IDLE_LABEL_PIXELS && text };
    });
    const labelled = bands.filter((band) => band.label);
    const ticks = pixels ? this.#ticks(runStart, pixels, labelled) : [];
    const band = ({ left, right, label }, ...children) =>
      h(
        "span.idle",
        { "data-labelled": Boolean(label), ...horizontalStyle(left, right) },
        children,
      );
    redraw(
      this.element,
      ticks.map(([place, label]) => h("span.tick", { style: { left: percent(place) } }, label)),
      labelled.map((idlePeriod) => band(idlePeriod, idlePeriod.label)),
      scale.isZoomed && h("span.window", horizontalStyle(...scale.window)),
    );
    redraw(
      this.lines,
      ticks.map(([place]) => h("span.tick", { style: { left: percent(place) } })),
      bands.map((idlePeriod) => band(idlePeriod)),
    );
  }

  /**
   * Return [position, label] for each tick. A label is the elapsed time, or the time of day where
   * elapsed times would be too long to tell apart. No label runs into one of the `labelled` bands.
   */
  #ticks(runStart, pixels, labelled) {
    const { scale } = this;
    const [first, last] = [scale.timeAt(0), scale.timeAt(1)];
    const minStep = (scale.width * LABEL_PIXELS) / pixels;
    const byClock = last > HOUR || (last > MINUTE && minStep <= SECOND / 2);
    const labelScale = byClock && minStep < SECOND ? 1.4 : 1;
    const step =
      STEPS.find((size) => size >= minStep * labelScale && (size >= 1 || !byClock)) ?? minStep;
    const offset = byClock ? runStart - new Date(runStart).getTimezoneOffset() * MINUTE : 0;
    const labelWidth = (LABEL_PIXELS * 0.7 * labelScale) / pixels;
    const ticks = [];
    let lastDay = day(runStart);
    for (const { start, end, isIdle } of scale.segments) {
      if (isIdle) continue;
      const obstacle = labelled.find((band) => band.left >= scale.place(start))?.left ?? 1;
      const lastPlace = Math.min(1, obstacle) - labelWidth;
      for (let n = Math.ceil((Math.max(start, first) + offset) / step); ; n++) {
        const time = n * step - offset;
        if (time > end || scale.place(time) > lastPlace) break;
        if (scale.place(time) < ticks.at(-1)?.[0] + labelWidth) continue;
        const today = day(runStart + time);
        const label = today === lastDay && step < DAY ? clock(runStart + time, step) : today;
        ticks.push([scale.place(time), byClock ? label : elapsed(time)]);
        lastDay = today;
      }
    }
    return ticks;
  }

  /** Let the user drag along the axis to select a range, and zoom to it. */
  #brush(down) {
    const start = this.placeOf(down);
    const selection = h("span.brush");
    let range = [start, start];
    const move = (event) => {
      range = [start, this.placeOf(event)].sort((a, b) => a - b);
      Object.assign(this.lines.appendChild(selection).style, horizontalStyle(...range).style);
    };
    drag(down, move, () => {
      if (range[1] - range[0] > 0.01) this.scale.frame(...range);
      this.onZoom();
    });
  }
}

/** Return the attributes of an element that spans two positions, clipped to the axis. */
export function horizontalStyle(left, right) {
  const [from, to] = [clamp(left, 0, 1), clamp(right, 0, 1)];
  return { style: { left: percent(from), width: percent(to - from) } };
}

/** Label a tick, which is at a round time of an hour at most. */
function elapsed(ms) {
  const seconds = Math.round(ms / SECOND) % 60;
  if (ms >= MINUTE) return `${Math.floor(ms / MINUTE)}m${seconds ? `${seconds}s` : ""}`;
  if (!ms) return "0";
  return ms >= SECOND ? `${Number((ms / SECOND).toFixed(6))}s` : `${Number(ms.toFixed(3))}ms`;
}
