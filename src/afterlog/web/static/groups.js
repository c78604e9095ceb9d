// Groups of runs side by side, as `afterlog compare` gives them.

import { ownLabelsFirst, withCondition } from "./conditions.js";
import { h } from "./dom.js";
import { href, pushParams, withParams } from "./router.js";
import { menu, note, scrollBox, table, tag } from "./widgets.js";

const LABELS_OFFERED = 6;

/** Render the labels to group by: links to the first few, and a menu of the others. */
export function groupChoices(labels, chosen) {
  const keys = ownLabelsFirst(labels);
  const choose = (key) => ({ compare: key, baseline: null, group: null });
  const link = (key) =>
    h(
      "a.choice",
      { href: withParams(choose(key !== chosen && key)), "aria-current": key === chosen },
      key,
    );
  const others = keys.slice(LABELS_OFFERED);
  const options = [["", "Another label"], ...others.map((key) => [key, key])];
  return h(
    "nav.choices",
    { "aria-label": "Compare by" },
    keys.slice(0, LABELS_OFFERED).map(link),
    others.length > 0 &&
      menu("Another label", others.includes(chosen) ? chosen : "", options, (key) =>
        pushParams(choose(key)),
      ),
  );
}

/** Render every group's main figures, and then one group beside the baseline. */
export function groupsView({ by, groups, overview, pairs, notes }, params, filters) {
  if (!groups.length) return h(".blank", note(`No run in this period has the label ${by}.`));
  const runsLink = (group) => {
    const where = withCondition(filters.where, `${by}=${group}`);
    return h("a", { href: href(["runs"], { ...filters, where }), title: group }, group);
  };
  const columns = [
    [by, (index) => runsLink(groups[index]), ".clipped.group"],
    ...overview.map(({ title, values }) => [title, (index) => values[index], ".number"]),
  ];
  const pair = pairs.find(({ group }) => group === params.group) ?? largest(pairs);
  return [
    groups.length !== 2 &&
      scrollBox(
        "Groups",
        table("Groups", columns, [...groups.keys()], (index) => groups[index]),
      ),
    pair && pairView(pair, groups, runsLink),
    h(
      ".group-notes",
      notes.map((text) => note(text)),
    ),
  ];
}

const largest = (pairs) => pairs.toSorted((a, b) => b.runs - a.runs)[0];

function pairView({ group, rows, conclusions, diff }, groups, runsLink) {
  const [baseline, ...others] = groups;
  const options = (names) => names.map((name) => [name, name]);
  const isClear = ({ verdict }) => verdict === "higher" || verdict === "lower";
  const verdict = (row) =>
    isClear(row) ? tag(row.verdict, "accent") : h("span.optional", row.verdict);
  const columns = [
    ["Figure", (row) => row.title, ".figure-name"],
    [runsLink(baseline), (row) => row.values[0], ".number.group"],
    [runsLink(group), (row) => row.values[1], ".number.group"],
    ["Difference", (row) => row.difference, ".number.optional"],
    ["95% interval", (row) => row.interval, ".number.muted.optional"],
    [h("span.visually-hidden", "Verdict"), verdict, ".muted"],
  ];
  const chooseBaseline = (name) =>
    pushParams({ baseline: name, group: name === group ? baseline : group });
  return [
    h(
      ".group-pair",
      h(
        "p.filters",
        menu("Group", group, options(others), (name) => pushParams({ group: name })),
        "against",
        menu("Baseline", baseline, options(groups), chooseBaseline),
        diff && h("a", { href: href(["compare", ...diff]) }, "Open a typical run of each"),
      ),
      conclusions.map((sentence) => h("p.conclusion", sentence)),
    ),
    table("Differences", columns, rows, (row) => row.title),
  ];
}
