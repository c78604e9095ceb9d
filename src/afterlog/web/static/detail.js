// The detail pane beside the waterfall, which shows one span in full.

import { api } from "./api.js";
import { facts } from "./detail-facts.js";
import { sections } from "./detail-sections.js";
import { h, redraw, setChildren } from "./dom.js";
import { highlight } from "./highlight.js";
import { runHref } from "./router.js";
import { attemptNumber } from "./waterfall.js";
import { errorBanner, kindIcon, sideLetter, status } from "./widgets.js";

export class Detail {
  element = h("aside.detail", { "aria-label": "Span", tabindex: 0 });
  #request = null;
  #busy = false;
  #place = null;

  /** `letter` says which of two compared runs the pane is for. */
  constructor(letter) {
    this.letter = letter;
    if (letter) this.element.ariaLabel = `Span in ${letter}`;
  }

  /**
   * Fetch and show a span, opened at its `event`, or at the text to `find` in its `field`. Requests
   * go one at a time, so a held arrow key skips the spans that it passes.
   */
  async show(run, row, { event, find, field } = {}) {
    this.#request = { run, row, event, find, field };
    if (this.#busy) return;
    this.#busy = true;
    for (let request; request !== this.#request;) {
      request = this.#request;
      const step = await api.step(request.run, request.row.id).catch((error) => error);
      if (request === this.#request) this.#draw(step, request);
    }
    this.#busy = false;
  }

  showProblem(error) {
    this.#place = null;
    setChildren(this.element, errorBanner(error));
  }

  #draw(step, { run, row, event, find, field }) {
    if (step instanceof Error) return this.showProblem(step);
    const place = JSON.stringify([step.id, event, find, field]);
    const isUpdate = place === this.#place;
    this.#place = place;
    (isUpdate ? redraw : setChildren)(
      this.element,
      heading(run, row, step, this.letter),
      facts(step),
      sections(row, step, event),
    );
    if (!isUpdate) this.#scrollToMatch(field);
  }

  /** Scroll to the open event, or to the first match in a field such as `output[80].name`. */
  #scrollToMatch(field = "") {
    const key = CSS.escape(field.split(/[.[]/)[0]);
    const places = [".event[open] mark", ".event[open]", `[data-field="${key}"] mark`, "mark"];
    const target = places.map((place) => this.element.querySelector(place)).find(Boolean);
    const { top, height } = this.element.getBoundingClientRect();
    this.element.scrollTop = 0;
    if (target) this.element.scrollTop = target.getBoundingClientRect().top - top - height / 2;
  }
}

function heading(run, row, step, letter) {
  const isRetry = row.attempt > 1 || (step.kind === "command" && step.findings && !letter);
  const compare = runHref(run, { tab: "attempts", series: step.id });
  return h(
    "header",
    { "data-field": "name" },
    letter ? sideLetter(letter) : kindIcon(step.kind),
    h("h2", highlight(step.name), row.attempt && h("span.number", attemptNumber(row))),
    isRetry && h("a", { href: compare }, "What changed?"),
    letter && h("a", { href: runHref(run, { span: step.id }) }, "Open in its run"),
    status(step.shown_status),
  );
}
