// The Trends page: cost, time and failures over the calendar, what cost most, and groups compared.

import { Answers } from "./answers.js";
import { chart } from "./chart.js";
import { ownLabelsFirst } from "./conditions.js";
import { costTable } from "./costs.js";
import { h, redraw } from "./dom.js";
import { FilterBar, sharedFilters } from "./filters.js";
import { date, integer, month, noon } from "./format.js";
import { groupChoices, groupsView } from "./groups.js";
import { causeTable, ruleTable, wide } from "./report.js";
import { href, pushParams, runHref, withParams } from "./router.js";
import { figureList } from "./summary.js";
import { card, emptyState, errorBanner, menu, note } from "./widgets.js";

const DEFAULT_PERIOD = "30d";
const DEAREST_RUNS = 10;
const COST_ROWS = 100;
const PERIODS = ["day", "week", "month"].map((name) => [name, `By ${name}`]);

export class TrendsPage {
  keepsPlace = true;
  keys = {};
  #params = {};
  #filters = {};
  #answers = new Answers(() => this.#draw());
  #filterBar = new FilterBar("all");
  #body = h(".cards.trends");
  element = h(".page", h(".page-head", h("h1", "Trends")), this.#filterBar.element, this.#body);

  refresh() {
    return this.load(this.#params, true);
  }

  load(params, again) {
    document.title = "Trends · afterlog";
    const { since, until, per, cost = "scope", compare, baseline } = (this.#params = params);
    const period = since || until ? {} : { since: DEFAULT_PERIOD };
    const filters = (this.#filters = sharedFilters({ ...params, ...period }));
    const requests = {
      choices: ["choices"],
      spent: ["cost_trend", { ...filters, per }],
      labels: ["cost_list", { ...filters, by: cost, limit: COST_ROWS }],
      models: ["cost_list", { ...filters, by: "model", limit: COST_ROWS }],
      runs: ["cost_list", { ...filters, by: "run", limit: DEAREST_RUNS }],
      groups: compare && ["groups", { ...filters, by: compare, baseline }],
      work: ["work_trend", { ...filters, per }],
    };
    return this.#answers.load(requests, again);
  }

  #draw() {
    const { value: choices } = this.#answers.get("choices");
    const { value: spent, error } = this.#answers.get("spent");
    if (!choices) return redraw(this.#body, error && wide(errorBanner(error)));
    const per = this.#params.per ?? spent?.cost.per ?? "day";
    const perMenu = menu("Columns", per, PERIODS, (name) => pushParams({ per: name }));
    this.#filterBar.draw(this.#filters, choices, perMenu);
    if (error) redraw(this.#body, wide(errorBanner(error)));
    else
      redraw(
        this.#body,
        spent?.runs === 0 ? noRuns(choices, this.#filters) : this.#cards(choices, per),
      );
  }

  #cards({ labels }, per) {
    const { cost = "scope", compare } = this.#params;
    const { value: work } = this.#answers.get("work");
    const groupings = ["scope", ...ownLabelsFirst(labels).filter((key) => key !== "model")];
    const costMenu = menu(
      "Group the cost by",
      cost,
      groupings.map((key) => [key, key === "scope" ? "scope (project)" : key]),
      (key) => pushParams({ cost: key }),
    );
    const allRuns = h("a", { href: this.#runsLink({ sort: "cost" }) }, "All runs by cost");
    const groups = (answer) => groupsView(answer, this.#params, this.#filters);
    return [
      wide(h(".card.headline", this.#headline())),
      wide(
        card("Compare by", groupChoices(labels, compare), compare && this.#part("groups", groups)),
      ),
      this.#chartCard("Cost", per, "spent", "cost", "No model was called in this period."),
      this.#costCard("Dearest runs", allRuns, "runs"),
      this.#costCard("Cost by", costMenu, "labels"),
      this.#costCard("Cost by model", null, "models"),
      this.#chartCard("Time", per, "work", "time", "These runs took no time."),
      this.#chartCard("Failure causes", per, "work", "failures", "Nothing failed in this period."),
      work?.causes.length > 0 &&
        wide(card("Causes of failure", null, causeTable(work.causes, exampleLink))),
      work?.rules.length > 0 &&
        wide(
          card(
            "Rules",
            note("What became of each finding in the next attempt"),
            ruleTable(work.rules),
          ),
        ),
    ];
  }

  /** Render `draw(answer)`, or that the answer has not come yet, or why it did not. */
  #part(name, draw) {
    const { value, error, isOutdated } = this.#answers.get(name);
    const waiting = error ? errorBanner(error) : note("Working it out…");
    return h(
      ".part",
      { "aria-busy": Boolean(isOutdated) },
      value ? draw(value) : h(".blank", waiting),
    );
  }

  #headline() {
    const [spent, work] = ["spent", "work"].map((name) => this.#answers.get(name));
    const figure = ({ value, isOutdated }, read) => (value && !isOutdated ? read(value) : "…");
    return figureList({
      Cost: figure(spent, ({ cost }) => cost.total || "–"),
      Tokens: figure(spent, ({ tokens }) => tokens || "–"),
      Runs: figure(spent, ({ runs }) => h("a", { href: this.#runsLink() }, integer(runs))),
      "Failed runs": figure(work, ({ failed_runs }) => integer(failed_runs)),
      Time: figure(work, ({ time }) => time.total),
      "Lost to failed or repeated work": figure(work, ({ lost }) => lost),
    });
  }

  #chartCard(noun, per, answerName, key, emptyText) {
    const title = `${noun} by ${per}`;
    const sort = { cost: "cost", time: "duration", failures: "tool_errors" }[key];
    const linkTo = ({ since, until }) => this.#runsLink({ since, until, sort });
    const draw = ({ [key]: data }) =>
      data.columns.length ? chart(title, data, linkTo) : h(".blank", note(emptyText));
    const total = this.#answers.get(answerName).value?.[key].total;
    return card(title, h("b.grand-total", total), this.#part(answerName, draw));
  }

  #costCard(title, aside, answerName) {
    const draw = (answer) => costTable(answer, this.#filters);
    return card(title, aside, this.#part(answerName, draw));
  }

  #runsLink(changes) {
    return href(["runs"], { ...this.#filters, ...changes });
  }
}

const exampleLink = ({ run, span }, text) =>
  h("a", { href: runHref(run, { span }), title: text }, text);

function noRuns({ store, days: [, latest] }, { since, until, ...others }) {
  const show = (label, changes) => h("a", { href: withParams(changes) }, label);
  if (!latest)
    return emptyState(
      "No runs yet",
      h("p", "There is nothing to chart in ", h("code", store), "."),
      h("a", { href: href(["runs"]) }, "How to record one"),
    );
  if (Object.values(others).some(Boolean))
    return emptyState(
      "No run fits",
      h("p", "No run in this period passes these filters."),
      (since || until) && show("Show all time", { since: "all", until: null }),
      h("a", { href: href(["trends"], { since: "all" }) }, "Clear the filters"),
    );
  const itsMonth = latest.slice(0, 7);
  return emptyState(
    "No runs in this period",
    h("p", "The latest run in ", h("code", store), ` began on ${date(noon(latest))}.`),
    show(`Show ${month(itsMonth)}`, { since: itsMonth, until: itsMonth }),
    show("Show all time", { since: "all", until: null }),
  );
}
