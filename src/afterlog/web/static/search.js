// Search: its box, and its hits, grouped by run.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { icon } from "./icons.js";
import { isComposing } from "./keys.js";
import { currentRoute, pushParams, runHref, setParams, withParams } from "./router.js";
import { ageOf, emptyState, kindIcon, menu, showInBatches } from "./widgets.js";

const DEBOUNCE_MS = 200;
const HITS_PER_BATCH = 5;
const KINDS = [
  ["", "Anywhere"],
  ["prompt", "In prompts"],
  ["reply", "In replies"],
  ["tool", "In tool calls"],
  ["model", "In model calls"],
  ["command", "In commands"],
  ["agent", "In agents"],
  ["step", "In steps"],
  ["attempt", "In attempts"],
  ["wait", "In waits"],
  ["event", "In events"],
  ["artifact", "In artifacts"],
];

/** The box that sets `q` as the reader types. Enter or the down arrow calls `onEnter`; Escape clears it. */
export class SearchBox {
  #query = ""; // what the URL was last known to have
  #timer = null;
  #input;

  constructor(onEnter) {
    const later = (event) => {
      clearTimeout(this.#timer);
      if (!event.isComposing) this.#timer = setTimeout(() => this.#search(), DEBOUNCE_MS);
    };
    this.#input = h("input", {
      type: "search",
      placeholder: "Search prompts, replies, tool calls and errors",
      "aria-label": "Search",
      oninput: later,
      oncompositionend: later,
      onkeydown: (event) => {
        if (isComposing(event) || !["Enter", "ArrowDown", "Escape"].includes(event.key)) return;
        if (event.key === "Escape") this.#input.value = "";
        this.#search();
        if (event.key === "Escape") return;
        event.preventDefault();
        onEnter();
      },
    });
    this.element = h("label.field.search", icon("search"), this.#input, h("kbd", "/"));
  }

  focus() {
    this.#input.select();
  }

  /** Show the URL's text if it has changed, as by Back. Otherwise leave what is being typed. */
  show(query = "") {
    if (query !== this.#query) this.#input.value = this.#query = query;
  }

  /** Starting or ending a search is a step for Back, and each letter in between is not. */
  #search() {
    const q = this.#input.value.trim();
    if (q === this.#query || !this.element.isConnected) return;
    const { run, kind } = q ? currentRoute().params : {};
    const change = q && this.#query ? setParams : pushParams;
    this.#query = q;
    change({ q, run, kind, rows: null });
  }
}

export const kindMenu = ({ kind }) =>
  menu("Kind", kind, KINDS, (value) => pushParams({ kind: value, rows: null }));

export function hitCount({ hits, next_offset }) {
  const runs = new Set(hits.map((hit) => hit.run).filter(Boolean)).size;
  if (!runs) return null;
  return `Found in ${plural(runs, "run")}${next_offset === null ? "" : " so far"}`;
}

/** Render the reason why there are no hits. `clear(text)` returns a link without the filters. */
export function noHits(query, hidden, store, clear) {
  if (hidden)
    return emptyState(
      "The filters hide every match",
      h("p", `“${query}” was recorded, but not where the filters look.`),
      clear("Search without the filters"),
    );
  return emptyState(
    "Nothing matches",
    h("p", "No recorded text in ", h("code", store), ` holds “${query}”.`),
    query.includes(" ") && h("p", "The words must be together, in this order."),
  );
}

export function hitList({ hits, per_run }, params) {
  return [...Map.groupBy(hits, (hit) => hit.run)].map(([run, runHits]) => {
    const [{ run_name, scope, ts }] = runHits;
    const name = run ? h("a", { href: runHref(run), tabindex: -1 }, run_name) : "Outside any run";
    const all = h("a", { href: withParams({ run, rows: null }) }, "All matches");
    return h(
      "section.card.hits",
      { "data-key": run },
      h(
        "header",
        h("h2", { title: run_name }, name),
        h("span.muted.optional", scope),
        ageOf(ts),
        run && runHits.length === per_run && all,
      ),
      params.run ? runHits.map(hitLine) : showInBatches(runHits, HITS_PER_BATCH, hitLine),
    );
  });
}

function hitLine(hit) {
  const { run, span, event, field, artifact, attempt, turn } = hit;
  // The span is for a run that has prompts but no conversation, since no model answered.
  const target = turn ? { tab: "conversation", turn, span } : { span, event, field };
  const link = {
    href: run && runHref(run, { ...target, find: hit.match }),
    "data-key": [run, span, event, field, artifact].join(),
  };
  const place = [attempt && `attempt ${attempt}`, artifact ?? field].filter(Boolean).join(" · ");
  const name = turn ? `Turn ${turn}` : hit.name;
  return h(
    "a.hit",
    link,
    h("span.place", kindIcon(hit.kind), h("span.name", name), h("span.muted", place)),
    h("span.snippet", hit.before, h("mark", hit.match), hit.after),
  );
}
