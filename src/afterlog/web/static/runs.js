// The list of runs, with its filters and the search.

import { api } from "./api.js";
import { h, redraw, setChildren } from "./dom.js";
import { age, dateTime, integer } from "./format.js";
import { icon } from "./icons.js";
import { href, runHref, setParams } from "./router.js";
import { hitList } from "./search.js";
import { command, emptyState, paramSelect, scopeSelect, status, table, tag } from "./widgets.js";

const PAGE_SIZE = 100;
const DEBOUNCE_MS = 150;
const STATUSES = ["running", "ok", "error", "crashed", "cancelled", "unfinished"];
const KINDS = ["model", "tool", "command", "step", "attempt", "wait", "agent", "event", "artifact"];
const PERIODS = [
  ["", "Any time"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];

export class RunsPage {
  isRunning = false;
  #params = {};
  #limit = PAGE_SIZE;
  #agents = new Set();
  #debounce = null;
  #search = h("input", {
    type: "search",
    placeholder: "Search prompts, replies, tool calls and errors",
    "aria-label": "Search",
    oninput: () => {
      clearTimeout(this.#debounce);
      this.#debounce = setTimeout(
        () => this.element.isConnected && setParams({ q: this.#search.value.trim() }),
        DEBOUNCE_MS,
      );
    },
    onkeydown: (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      this.#moveFocus(1);
    },
  });
  #filters = h(".filters");
  #compareBanner = h(".compare-banner", { role: "status" });
  #list = h(".list");
  element = h(
    ".page",
    h(
      ".page-head",
      h("h1", "Runs"),
      h("label.field.search", icon("search"), this.#search, h("kbd", "/")),
      this.#filters,
    ),
    this.#compareBanner,
    this.#list,
  );
  keys = {
    "/": () => this.#search.select(),
    j: () => this.#moveFocus(1),
    k: () => this.#moveFocus(-1),
    x: () => document.activeElement.closest("tr")?.querySelector("input").click(),
  };

  async load(params) {
    const { q, scope, agent, since, status, kind } = (this.#params = params);
    if (document.activeElement !== this.#search) this.#search.value = q ?? "";
    document.title = `${q ? "Search" : "Runs"} · afterlog`;
    const [about, { items, more }] = await Promise.all([
      api.about(),
      q
        ? api.search({ q, scope, agent, since, kind }, this.#limit)
        : api.runs({ scope, agent, since, status }, this.#limit),
    ]);
    if (params !== this.#params) return;
    for (const run of items) for (const name of run.agents ?? []) this.#agents.add(name);
    this.isRunning = items.some((run) => run.status === "running");
    this.#drawFilters(about.scopes);
    this.#drawCompareBanner(items);
    const showMore = () => {
      this.#limit += PAGE_SIZE;
      return this.load(this.#params);
    };
    redraw(
      this.#list,
      items.length ? (q ? hitList(items) : this.#table(items)) : noResults(params, about),
      more &&
        h("button.more", { type: "button", "data-key": "more", onclick: showMore }, "Show more"),
    );
  }

  #drawFilters(scopes) {
    const { q, scope, agent, since, status, kind } = this.#params;
    const options = (all, names) => [["", all], ...names.map((name) => [name, name])];
    // Redraw only on a change, since redrawing closes an open menu.
    const state = JSON.stringify([this.#params, scopes, this.#agents.size]);
    if (this.#filters.dataset.state === state) return;
    this.#filters.dataset.state = state;
    redraw(
      this.#filters,
      scopeSelect(scope, scopes),
      (agent || this.#agents.size > 0) &&
        paramSelect("agent", "Agent", agent, options("All agents", [...this.#agents].sort())),
      q
        ? paramSelect("kind", "Kind", kind, options("Any kind", KINDS))
        : paramSelect("status", "Status", status, options("Any status", STATUSES)),
      paramSelect("since", "Period", since, PERIODS),
    );
  }

  #drawCompareBanner(runs) {
    const { pick } = this.#params;
    const name = runs.find((run) => run.id === pick)?.name;
    const cancel = h(
      "button",
      { type: "button", onclick: () => setParams({ pick: null }) },
      "Cancel",
    );
    setChildren(
      this.#compareBanner,
      pick && [
        icon("compare"),
        h("span", "Pick a run to compare with ", h("b", name ?? pick)),
        cancel,
      ],
    );
  }

  #table(runs) {
    const { pick } = this.#params;
    const picked = (run) => {
      if (pick && pick !== run.id) location.hash = href(["compare", pick, run.id]);
      else setParams({ pick: pick ? null : run.id });
    };
    const checkbox = (run) =>
      h("input", {
        type: "checkbox",
        checked: run.id === pick,
        "aria-label": `Compare ${run.name}`,
        tabindex: -1,
        onchange: () => picked(run),
      });
    const name = (run) => [
      h(
        "a.title",
        {
          href: pick ? href(["compare", pick, run.id]) : runHref(run.id),
          "data-key": run.id,
          title: run.name,
        },
        run.name,
      ),
      run.error && h("span.reason", run.error),
    ];
    const columns = [
      [h("span.visually-hidden", "Compare"), checkbox, ".pick"],
      ["Status", (run) => status(run.status), ".state"],
      ["Run", name, ".run"],
      ["Scope", (run) => run.scope, ".muted.scope.optional"],
      ["Model", (run) => run.model, ".muted.model.optional"],
      ["Tool calls", (run) => run.tool_calls > 0 && integer(run.tool_calls), ".number.optional"],
      [
        "Failed",
        (run) => run.tool_errors > 0 && tag(integer(run.tool_errors), "error"),
        ".number.failed.optional",
      ],
      [
        "Failed checks",
        (run) => run.failed_checks > 0 && tag(integer(run.failed_checks), "error"),
        ".number.checks.optional",
      ],
      ["Tokens", (run) => run.formatted.tokens, ".number.optional"],
      ["Cost", (run) => run.formatted.cost_usd, ".number.cost"],
      ["Duration", (run) => run.formatted.wall_ms, ".number"],
      [
        "Started",
        (run) => h("time", { datetime: run.start, title: dateTime(run.start) }, age(run.start)),
        ".number.muted.started",
      ],
    ];
    return table("Runs", columns, runs, (run) => run.id);
  }

  #moveFocus(offset) {
    const links = [...this.#list.querySelectorAll("a[data-key]")];
    links[links.indexOf(document.activeElement) + offset]?.focus();
  }
}

function noResults({ q, scope, agent, since, status, kind }, about) {
  const store = h("code", about.store);
  const clear =
    (scope || agent || since || (q ? kind : status)) &&
    h("a", { href: href(["runs"], { q }) }, "Clear the filters");
  if (q)
    return emptyState(
      "Nothing matches",
      h("p", "No recorded text in ", store, ` holds “${q}”.`),
      clear,
    );
  if (clear)
    return emptyState("No run fits", h("p", "No run in ", store, " passes these filters."), clear);
  const suggestion = (title, line) => h("li", h("span", title), command(line));
  return emptyState(
    "No runs yet",
    h("p", "This page watches ", store, " and shows each run as it starts."),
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
