// Map a run's milliseconds to horizontal positions in the waterfall, with idle periods shortened.

import { clamp } from "./dom.js";

const IDLE_SHARE = 0.11;
const ALL_IDLE_SHARE = 0.3;
const MIN_WIDTH_MS = 0.01;

export class Scale {
  /**
   * The busy and idle periods in order: `start` and `end` in time, `from` and `to` along the axis.
   */
  #segments = [];
  #length = 1;
  #low = 0;
  #high = 1;

  get isZoomed() {
    return this.#low > 0 || this.#high < this.#length;
  }

  get width() {
    return this.#high - this.#low;
  }

  /** The visible range, as two fractions of the whole axis. */
  get window() {
    return [this.#low / this.#length, this.#high / this.#length];
  }

  /** The segments that are visible. */
  get segments() {
    return this.#segments.filter((segment) => segment.to > this.#low && segment.from < this.#high);
  }

  /** Set the run's duration and idle periods. If zoomed in, keep the same time range visible. */
  setRun(wall, idle) {
    const visible = this.isZoomed && [this.timeAt(0), this.timeAt(1)];
    const busy = Math.max(
      idle.length ? 1 : MIN_WIDTH_MS,
      idle.reduce((rest, [start, end]) => rest - (end - start), wall),
    );
    const idleLength = busy * Math.min(IDLE_SHARE, ALL_IDLE_SHARE / idle.length);
    const edges = [
      0,
      ...idle.flatMap((period) => period.slice(0, 2)),
      Math.max(wall, MIN_WIDTH_MS),
    ];
    this.#length = 0;
    this.#segments = edges.slice(1).map((end, index) => {
      const [start, from, isIdle] = [edges[index], this.#length, index % 2 === 1];
      this.#length += isIdle ? idleLength : end - start;
      const text = isIdle ? idle[(index - 1) / 2][2] : null;
      return { start, end, from, to: this.#length, isIdle, text };
    });
    if (visible) this.#setRange(...visible.map((time) => this.#offsetOf(time)));
    else this.showAll();
  }

  /** Return a time's position: 0 at the left edge and 1 at the right. */
  place(time) {
    return (this.#offsetOf(time) - this.#low) / this.width;
  }

  /** Return the time at a position. It is the inverse of `place`. */
  timeAt(place) {
    const offset = this.#low + place * this.width;
    const { start, end, from, to } = this.#segmentAt("from", offset);
    return start + ((offset - from) / (to - from || 1)) * (end - start);
  }

  showAll() {
    this.#setRange(0, this.#length);
  }

  show(start, end) {
    const [low, high] = [this.#offsetOf(start), this.#offsetOf(end)];
    const margin = (high - low) * 0.04 || this.#length / 200;
    this.#setRange(low - margin, high + margin);
  }

  /** Zoom so that two positions become the edges. */
  frame(left, right) {
    this.#setRange(this.#low + left * this.width, this.#low + right * this.width);
  }

  zoom(factor, around) {
    const part = Math.max(1 / factor, MIN_WIDTH_MS / this.width);
    this.frame(around * (1 - part), around * (1 - part) + part);
  }

  pan(by) {
    this.frame(by, 1 + by);
  }

  #setRange(low, high) {
    const width = clamp(high - low, MIN_WIDTH_MS, this.#length);
    this.#low = clamp(low, 0, this.#length - width);
    this.#high = this.#low + width;
  }

  #offsetOf(time) {
    const { start, end, from, to } = this.#segmentAt("start", time);
    return from + ((time - start) / (end - start || 1)) * (to - from);
  }

  /** Return the last segment whose `key` is at most `value`. */
  #segmentAt(key, value) {
    let [low, high] = [0, this.#segments.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#segments[middle][key] <= value) low = middle;
      else high = middle - 1;
    }
    return this.#segments[low];
  }
}
