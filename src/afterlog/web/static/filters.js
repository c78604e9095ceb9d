// The filters that Runs, Search and Trends share. Each is a parameter of the URL.

import { ConditionForm, conditionChips } from "./conditions.js";
import { h, redraw } from "./dom.js";
import { periodControls } from "./period.js";
import { pushParams } from "./router.js";
import { menu } from "./widgets.js";

/** Return the parameters that select runs on every page. */
export const sharedFilters = ({ scope, agent, host, since, until, where }) => ({
  scope,
  agent,
  host,
  since: since === "all" ? undefined : since,
  until,
  where,
});

/** Render a menu that sets one parameter to one of `names`. `all` is what to call none. */
export const filterMenu = (params, name, label, all, names) =>
  menu(label, params[name], [["", all], ...names.map((one) => [one, one])], (value) =>
    pushParams({ [name]: value, rows: null }),
  );

export class FilterBar {
  #allTime;
  #controls = h(".filters");
  #form = new ConditionForm();
  element = h(".filter-bar", this.#controls, this.#form.element);

  /** `allTime` is the `since` that stands for no limit, on a page that has one by default. */
  constructor(allTime) {
    this.#allTime = allTime;
  }

  /** `choices` is the server's answer of that name. `others` are the page's own controls. */
  draw(filters, choices, ...others) {
    const { scopes, agents, days } = choices;
    redraw(
      this.#controls,
      periodControls(filters, days, this.#allTime),
      filterMenu(filters, "scope", "Scope", "All scopes", scopes),
      (filters.agent || agents.length > 0) &&
        filterMenu(filters, "agent", "Agent", "All agents", agents),
      filters.host && filterMenu(filters, "host", "Host", "All hosts", []),
      others,
      conditionChips(filters.where),
      this.#form.button(choices),
    );
  }
}
