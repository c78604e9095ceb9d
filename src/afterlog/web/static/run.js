// One run: its heading, what is wrong with it, where its time went, and a tab for each view of it.

import { api } from "./api.js";
import { Attempts, countAttempts } from "./attempts.js";
import { Context } from "./context.js";
import { Conversation } from "./conversation.js";
import { h, redraw } from "./dom.js";
import { embedded } from "./embedded.js";
import { Report } from "./report.js";
import { href, withParams } from "./router.js";
import { moreFacts } from "./run-facts.js";
import { runHeading, symptomList, timeSplit } from "./summary.js";
import { Timeline } from "./timeline.js";

const callsModel = ({ run }) => run.model_calls + run.model_calls_without_usage > 0;

// A view is created when its tab is first opened. It has an `element` and `show(run, { data,
// report, params, navigated })`, and may have `focus()` and `keys`. While its tab is open, `show`
// is called after each navigation and each live update. `report` is null until it has come.
//
// A tab may also have `isOffered(data)`, `opensFirst(data)` and `total(data, report)`. With
// `needsReport`, its view is shown again when the report comes.
const TABS = {
  conversation: {
    label: "Conversation",
    View: Conversation,
    isOffered: (data) => data.is_session || callsModel(data),
    opensFirst: (data) => data.is_session,
  },
  timeline: { label: "Timeline", View: Timeline },
  context: { label: "Context", View: Context, isOffered: callsModel },
  attempts: { label: "Attempts", View: Attempts, total: countAttempts },
  report: { label: "Report", View: Report, needsReport: true },
};

const FIRST_ROWS = 2000; // of a longer run, these are drawn while the rest are fetched

export class RunPage {
  #id;
  #params = {};
  #rowsFetched = null;
  #data = null;
  #report = null;
  #views = {};
  #view = null;
  #heading = h("header.run-head");
  #symptoms = h(".symptoms");
  #split = h(".split");
  #tabs = h("nav.tabs", { "aria-label": "Views of the run" });
  element = h(
    ".run-page",
    { hidden: true },
    h(".run-top", this.#heading, this.#symptoms, this.#split),
    this.#tabs,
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
      ...Object.fromEntries(this.#offeredTabs.map((tab, index) => [index + 1, open(tab)])),
      ...(!embedded && { c: () => (location.hash = href(["runs"], { pick: this.#id })) }),
      ...this.#view?.keys,
    };
  }

  get #offeredTabs() {
    return Object.keys(TABS).filter((name) => TABS[name].isOffered?.(this.#data) ?? true);
  }

  /** The tab that the URL names. Without one, a link to a span opens the timeline. */
  get #tab() {
    const { tab, span, event } = this.#params;
    const offered = this.#offeredTabs;
    if (offered.includes(tab)) return tab;
    const first = !span && !event && offered.find((name) => TABS[name].opensFirst?.(this.#data));
    return first || "timeline";
  }

  async load(params) {
    const isFirstLoad = !this.#rowsFetched;
    const opensAtTop = !embedded && !params.span && !params.event;
    this.#params = params;
    await (this.#rowsFetched ??= this.#fetchRows(opensAtTop && FIRST_ROWS));
    await this.#draw(true);
    if (isFirstLoad) await (this.#data.is_cut ? this.refresh(null) : this.#fetchAnalysis());
  }

  /**
   * Reload if this run changed. A command run by a session is its own run, so any change may affect
   * an open span.
   */
  async refresh(changed) {
    if (changed && !changed.includes(this.#id) && this.#data?.rows.every(hasEnded)) return;
    await (this.#rowsFetched = this.#fetchRows());
    await this.#draw(false);
    await this.#fetchAnalysis();
  }

  async #fetchRows(first) {
    const { run } = (this.#data = await api.waterfall(this.#id, first));
    this.#id = run.id;
    this.element.hidden = false;
    if (this.element.isConnected) document.title = `${run.name || run.formatted.id} · afterlog`;
    redraw(this.#heading, runHeading(run), moreFacts(this.#data));
  }

  /** Fetch the symptoms and the report. This follows the open view, so that it appears sooner. */
  async #fetchAnalysis() {
    const [why, report] = await Promise.all([api.why(this.#id), api.report(this.#id)]);
    this.#report = report;
    redraw(this.#symptoms, symptomList(why));
    redraw(this.#split, timeSplit(report));
    await (TABS[this.#tab].needsReport ? this.#draw(false) : this.#drawTabs());
  }

  async #draw(navigated) {
    const before = this.#view;
    const view = (this.#view = this.#views[this.#tab] ??= new TABS[this.#tab].View());
    this.#drawTabs();
    if (view !== before) {
      if (before) before.element.hidden = true;
      if (!this.element.contains(view.element)) this.element.append(view.element);
      view.element.hidden = false;
      // A symptom's button keeps the focus, so that it can step through its spans.
      if (!this.#symptoms.contains(document.activeElement))
        (view.focus ? view : view.element).focus({ preventScroll: true });
    }
    const state = { data: this.#data, report: this.#report, params: this.#params, navigated };
    await view.show(this.#id, state);
  }

  #drawTabs() {
    const link = (tab) => {
      const total = TABS[tab].total?.(this.#data, this.#report);
      return h(
        "a",
        {
          href: withParams({ tab }),
          "data-key": tab,
          "aria-current": tab === this.#tab ? "page" : null,
        },
        TABS[tab].label,
        total > 0 && h("span.total", total),
      );
    };
    redraw(this.#tabs, this.#offeredTabs.map(link));
  }
}

const hasEnded = (row) => row.status !== "running" && row.status !== "unfinished";
