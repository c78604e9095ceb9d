// One run: what is wrong with it, where its time went, and its timeline, attempts and report.

import { api } from "./api.js";
import { Attempts, seriesOf } from "./attempts.js";
import { Detail } from "./detail.js";
import { h, refill } from "./dom.js";
import { shortId } from "./format.js";
import { reportView } from "./report.js";
import { change, href, withParams } from "./router.js";
import { saved } from "./saved.js";
import { panes } from "./splitter.js";
import { runHeading, symptomList, timeSplit } from "./summary.js";
import { Waterfall } from "./waterfall.js";
import { note } from "./widgets.js";

export class RunPage {
  #id;
  #params = {};
  #first = null;
  #data = null;
  #report = null;
  #symptoms = "";
  #parts = {
    heading: h("header.run-head"),
    symptoms: h(".symptoms"),
    split: h(".split"),
    tabs: h("nav.tabs", { "aria-label": "Views of the run" }),
  };
  #waterfall = new Waterfall((row) => change(this.#addressOf(row)));
  #detail = new Detail();
  #attempts = new Attempts();
  #views = {
    timeline: panes(this.#waterfall.element, this.#detail.element),
    attempts: this.#attempts.element,
    report: h(".scrolls"),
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
      ...(!saved && { c: () => (location.hash = href(["runs"], { pick: this.#id })) }),
      ...(this.#tab === "timeline" && this.#waterfall.keys),
    };
  }

  get #tab() {
    return Object.hasOwn(this.#views, this.#params.tab) ? this.#params.tab : "timeline";
  }

  async load(params) {
    const first = !this.#first;
    this.#params = params;
    await (this.#first ??= this.#fetchRows());
    this.#draw(true);
    if (!first) return;
    if (this.#tab === "timeline") this.#waterfall.tree.focus();
    await this.#fetchAnalysis();
  }

  /** A command that a session ran is a run of its own, so any change may concern an open call. */
  async refresh(changed) {
    if (changed && !changed.includes(this.#id) && this.#data?.rows.every(hasEnded)) return;
    await (this.#first = this.#fetchRows());
    this.#draw(false);
    await this.#fetchAnalysis();
  }

  async #fetchRows() {
    const { run } = (this.#data = await api.waterfall(this.#id));
    this.#id = run.id;
    this.element.hidden = false;
    if (this.element.isConnected) document.title = `${run.name || shortId(run.id)} · afterlog`;
    refill(this.#parts.heading, runHeading(run));
    this.#waterfall.setData(this.#data);
  }

  /** Asked for after the rows, which are on screen sooner that way. */
  async #fetchAnalysis() {
    const [why, report] = await Promise.all([api.why(this.#id), api.report(this.#id)]);
    this.#report = report;
    if (this.#symptoms !== (this.#symptoms = JSON.stringify(why)))
      refill(this.#parts.symptoms, symptomList(why));
    refill(this.#parts.split, timeSplit(report));
    if (this.#tab !== "timeline") this.#draw(false);
  }

  /** `moved` says that the address changed, so the selection is to be brought into sight. */
  #draw(moved) {
    const series = seriesOf(this.#data.rows);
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
    refill(
      this.#parts.tabs,
      tab("timeline", "Timeline"),
      tab("attempts", "Attempts", series.flat().length),
      tab("report", "Report"),
    );
    for (const [name, view] of Object.entries(this.#views)) view.hidden = name !== this.#tab;
    if (this.#tab === "timeline") this.#drawSelection(moved);
    if (this.#tab === "attempts") this.#attempts.show(this.#data, this.#report, this.#params);
    if (this.#tab === "report")
      refill(this.#views.report, this.#report ? reportView(this.#report) : note("Working it out…"));
  }

  /** With none in the address, a run that went wrong opens at its last failure. */
  #drawSelection(moved) {
    const { tree } = this.#waterfall;
    const { span, event } = this.#params;
    const { rows, run } = this.#data;
    const failed = ["error", "crashed"].includes(run.status) && rows.findLast((one) => one.failure);
    const named = span && (tree.find(span) ?? rows.find((one) => one.id.startsWith(span)));
    const row = tree.find(event) ?? (span ? named : (!moved && tree.selected) || failed || rows[0]);
    if (!row) return this.#detail.showProblem(new Error(`This run has no span ${span}.`));
    if (moved) this.#waterfall.reveal(row);
    this.#detail.show(this.#id, row.kind === "event" ? tree.parent(row) : row, event);
  }

  #addressOf(row) {
    const isEvent = row.kind === "event";
    return {
      span: (isEvent ? this.#waterfall.tree.parent(row) : row).id,
      event: isEvent && row.id,
      find: null,
    };
  }
}

const hasEnded = (row) => row.status !== "running" && row.status !== "unfinished";
