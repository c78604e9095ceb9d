// One run: what is wrong with it, where its time went, and its timeline, attempts and report.

import { api } from "./api.js";
import { Attempts, attemptSeries } from "./attempts.js";
import { Detail } from "./detail.js";
import { h, redraw } from "./dom.js";
import { embedded } from "./embedded.js";
import { reportView } from "./report.js";
import { href, setParams, withParams } from "./router.js";
import { splitPanes } from "./splitter.js";
import { runHeading, symptomList, timeSplit } from "./summary.js";
import { Waterfall } from "./waterfall.js";
import { note } from "./widgets.js";

export class RunPage {
  #id;
  #params = {};
  #rowsFetched = null;
  #data = null;
  #report = null;
  #parts = {
    heading: h("header.run-head"),
    symptoms: h(".symptoms"),
    split: h(".split"),
    tabs: h("nav.tabs", { "aria-label": "Views of the run" }),
  };
  #waterfall = new Waterfall((row) => setParams(this.#paramsFor(row)));
  #detail = new Detail();
  #attempts = new Attempts();
  #views = {
    timeline: splitPanes(this.#waterfall.element, this.#detail.element),
    attempts: this.#attempts.element,
    report: h(".scrollable"),
  };
  element = h(
    ".run-page",
    { hidden: true },
    h(".run-top", this.#parts.heading, this.#parts.symptoms, this.#parts.split),
    this.#parts.tabs,
    Object.values(this.#views),
  );

  constructor(id) {
    this.#id = id;
  }

  get isRunning() {
    return this.#data?.run.status === "running";
  }

  get keys() {
    if (!this.#data) return {};
    const open = (tab) => () => (location.hash = withParams({ tab }));
    return {
      1: open(null),
      2: open("attempts"),
      3: open("report"),
      ...(!embedded && { c: () => (location.hash = href(["runs"], { pick: this.#id })) }),
      ...(this.#tab === "timeline" && this.#waterfall.keys),
    };
  }

  get #tab() {
    return Object.hasOwn(this.#views, this.#params.tab) ? this.#params.tab : "timeline";
  }

  async load(params) {
    const isFirstLoad = !this.#rowsFetched;
    this.#params = params;
    await (this.#rowsFetched ??= this.#fetchRows());
    this.#draw(true);
    if (!isFirstLoad) return;
    if (this.#tab === "timeline") this.#waterfall.tree.focus();
    await this.#fetchAnalysis();
  }

  /**
   * Reload if this run changed. A command run by a session is its own run, so any change may affect
   * an open span.
   */
  async refresh(changed) {
    if (changed && !changed.includes(this.#id) && this.#data?.rows.every(hasEnded)) return;
    await (this.#rowsFetched = this.#fetchRows());
    this.#draw(false);
    await this.#fetchAnalysis();
  }

  async #fetchRows() {
    const { run } = (this.#data = await api.waterfall(this.#id));
    this.#id = run.id;
    this.element.hidden = false;
    if (this.element.isConnected) document.title = `${run.name || run.formatted.id} · afterlog`;
    redraw(this.#parts.heading, runHeading(run));
    this.#waterfall.setData(this.#data);
  }

  /** Fetch the symptoms and the report. This follows the rows, so that those appear sooner. */
  async #fetchAnalysis() {
    const [why, report] = await Promise.all([api.why(this.#id), api.report(this.#id)]);
    this.#report = report;
    redraw(this.#parts.symptoms, symptomList(why));
    redraw(this.#parts.split, timeSplit(report));
    if (this.#tab !== "timeline") this.#draw(false);
  }

  /** Draw the tabs and the open view. If `navigated`, scroll the selection into view. */
  #draw(navigated) {
    const series = attemptSeries(this.#data.rows);
    const tab = (name, label, total) =>
      h(
        "a",
        {
          href: withParams({ tab: name === "timeline" ? null : name }),
          "data-key": name,
          "aria-current": name === this.#tab ? "page" : null,
        },
        label,
        total > 0 && h("span.total", total),
      );
    redraw(
      this.#parts.tabs,
      tab("timeline", "Timeline"),
      tab("attempts", "Attempts", series.flat().length),
      tab("report", "Report"),
    );
    for (const [name, view] of Object.entries(this.#views)) view.hidden = name !== this.#tab;
    if (this.#tab === "timeline") this.#drawSelection(navigated);
    if (this.#tab === "attempts") this.#attempts.show(this.#data, this.#report, this.#params);
    if (this.#tab === "report")
      redraw(this.#views.report, this.#report ? reportView(this.#report) : note("Working it out…"));
  }

  /** Show the selected span. If the URL names none, a failed run opens at what ended it. */
  #drawSelection(navigated) {
    const { tree } = this.#waterfall;
    const { span, event } = this.#params;
    const { rows, run, fatal } = this.#data;
    const failed =
      tree.find(fatal) ??
      (run.status === "crashed" && rows.findLast((candidate) => candidate.failure));
    const linked =
      span &&
      (tree.find(span) ??
        rows.find(({ id, also = [] }) => [id, ...also].some((one) => one.startsWith(span))));
    const row =
      tree.find(event) ?? (span ? linked : (!navigated && tree.selected) || failed || rows[0]);
    if (!row) return this.#detail.showProblem(new Error(`This run has no span ${span}.`));
    if (navigated) this.#waterfall.reveal(row);
    this.#detail.show(this.#id, row.kind === "event" ? tree.parent(row) : row, event);
  }

  #paramsFor(row) {
    const isEvent = row.kind === "event";
    return {
      span: (isEvent ? this.#waterfall.tree.parent(row) : row).id,
      event: isEvent && row.id,
      find: null,
    };
  }
}

const hasEnded = (row) => row.status !== "running" && row.status !== "unfinished";
