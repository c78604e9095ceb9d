// The page that lists runs or, with `q`, the hits of a search.

import { Answers } from "./answers.js";
import { chip } from "./conditions.js";
import { h, redraw, setAttributes } from "./dom.js";
import { FilterBar, filterMenu, sharedFilters } from "./filters.js";
import { integer, plural } from "./format.js";
import { icon } from "./icons.js";
import { href, setParams } from "./router.js";
import { runTable, sortMenu, sortParams } from "./run-table.js";
import { hitCount, hitList, kindMenu, noHits, SearchBox } from "./search.js";
import { command, emptyState, errorBanner, moreButton, note } from "./widgets.js";

const PAGE_SIZE = 100;
const STATUSES = ["running", "ok", "error", "crashed", "cancelled", "unfinished"];

export class RunsPage {
  keepsPlace = true;
  #params = {};
  #loaded = null;
  #answers = new Answers(() => this.#draw());
  #search = new SearchBox(() => this.#focusFirstResult());
  #filters = new FilterBar();
  #count = h("p.match-count");
  #compareBanner = h(".compare-banner", { role: "status" });
  #list = h(".list");
  element = h(
    ".page",
    h(".page-head", h("h1", "Runs"), this.#count, this.#search.element),
    this.#filters.element,
    this.#compareBanner,
    this.#list,
  );
  keys = {
    "/": () => this.#search.focus(),
    j: () => this.#moveFocus(1),
    k: () => this.#moveFocus(-1),
    x: () => document.activeElement.closest("tr")?.querySelector("input")?.click(),
  };

  get isRunning() {
    return this.#answers.get("runs").value?.runs.some((run) => run.status === "running");
  }

  refresh() {
    return this.load(this.#params, true);
  }

  load(params, again) {
    const { q, status, kind, run } = (this.#params = params);
    const filters = { ...sharedFilters(params), status };
    document.title = `${q ? "Search" : "Runs"} · afterlog`;
    this.#search.show(q);
    const requests = {
      choices: ["choices"],
      runs: !q && ["run_list", { ...filters, ...sortParams(params) }, "runs", this.#limit],
      hits: q && ["hit_list", { ...filters, q, kind, run }, "hits", this.#limit],
    };
    return (this.#loaded = this.#answers.load(requests, again));
  }

  get #limit() {
    return Math.max(PAGE_SIZE, parseInt(this.#params.rows) || 0);
  }

  #draw() {
    const params = this.#params;
    const { value: choices } = this.#answers.get("choices");
    const { value, error, isOutdated } = this.#answers.get(params.q ? "hits" : "runs");
    if (choices) this.#drawFilters(choices, value);
    this.#drawCompareBanner(value?.runs);
    setAttributes(this.#list, { "aria-busy": Boolean(isOutdated) });
    redraw(this.#count, value && !isOutdated && this.#countText(value));
    if (!value)
      return redraw(this.#list, error ? errorBanner(error) : h(".blank", note("Looking…")));
    const rows = value.runs ?? value.hits;
    const showMore = () => setParams({ rows: this.#limit + PAGE_SIZE });
    redraw(
      this.#list,
      rows.length > 0 && (params.q ? hitList(value, params) : runTable(rows, params)),
      !rows.length && !isOutdated && choices && this.#noResults(value, choices),
      value.next_offset !== null && moreButton("Show more", showMore),
    );
  }

  #countText(answer) {
    if (answer.hits) return hitCount(answer);
    const shown = answer.runs.length < answer.total && `, ${integer(answer.runs.length)} shown`;
    return [plural(answer.total, "run"), shown];
  }

  #drawFilters(choices, answer) {
    const params = this.#params;
    this.#filters.draw(
      sharedFilters(params),
      choices,
      filterMenu(params, "status", "Status", "Any status", STATUSES),
      params.q ? kindMenu(params) : sortMenu(params, choices.scores),
      params.q && params.run && chip(`In ${answer?.hits[0]?.run_name ?? "one run"}`, { run: null }),
    );
  }

  #drawCompareBanner(runs = []) {
    const { pick } = this.#params;
    const name = runs.find((run) => run.id === pick)?.name;
    const cancel = h(
      "button",
      { type: "button", onclick: () => setParams({ pick: null }) },
      "Cancel",
    );
    redraw(
      this.#compareBanner,
      pick && [
        icon("compare"),
        h("span", "Pick a run to compare with ", h("b", name ?? pick)),
        cancel,
      ],
    );
  }

  #noResults(answer, { store, days }) {
    const { q, pick } = this.#params;
    const clear = (text) => h("a", { href: href(["runs"], { q, pick }) }, text);
    if (q) return noHits(q, answer.hidden, store, clear);
    if (!days.length) return firstSteps(store);
    const reason = h("p", "No run in ", h("code", store), " passes these filters.");
    return emptyState("No run fits", reason, clear("Clear the filters"));
  }

  get #links() {
    return [...this.#list.querySelectorAll("a[data-key][href]")];
  }

  async #focusFirstResult() {
    await this.#loaded;
    if (this.#search.element.contains(document.activeElement)) this.#links[0]?.focus();
  }

  /** Focus the next or previous row. From elsewhere, start at the first row that is in sight. */
  #moveFocus(offset) {
    const links = this.#links;
    const index = links.indexOf(document.activeElement);
    const { top } = this.element.parentElement.getBoundingClientRect();
    const inSight = () => links.find((link) => link.getBoundingClientRect().top > top);
    (index < 0 ? inSight() : links[index + offset])?.focus();
  }
}

function firstSteps(store) {
  const suggestion = (title, line) => h("li", h("span", title), command(line));
  return emptyState(
    "No runs yet",
    h("p", "This page watches ", h("code", store), " and shows each run as it starts."),
    h(
      "ul.suggestions",
      suggestion("Bring in your coding agents' sessions", "afterlog import"),
      suggestion("Record any command", "afterlog run -- make test"),
      suggestion("Record from Python", 'with afterlog.span("my task", kind="agent"): ...'),
      suggestion(
        "Send OpenTelemetry traces",
        `export OTEL_EXPORTER_OTLP_ENDPOINT=${new URL(".", location).href.slice(0, -1)}`,
      ),
    ),
  );
}
