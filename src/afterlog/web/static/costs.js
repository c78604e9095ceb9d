// What cost most: the dearest runs, or the dearest scopes, models or values of a label.

import { withCondition } from "./conditions.js";
import { h } from "./dom.js";
import { integer } from "./format.js";
import { href, runHref } from "./router.js";
import { barColumn, note, scrollBox, table } from "./widgets.js";

/** Render a `cost_list`. Each row leads to its run, or to its runs among those of `filters`. */
export function costTable({ by, rows, omitted }, filters) {
  if (!rows.length) return h(".blank", note("No model was called in this period."));
  const title = `Cost by ${by}`;
  const linkTo = (key) => {
    if (by === "run") return runHref(key);
    if (by === "model") return null; // `model=` would miss the runs that mostly used another
    const where = withCondition(filters.where, `${by}=${key ?? ""}`);
    const narrowed = by === "scope" ? { scope: key } : { where };
    return href(["runs"], { ...filters, ...narrowed, sort: "cost" });
  };
  const name = ({ key, name }) =>
    h("a", { href: linkTo(key), title: name ?? key }, name || (key ?? h("span.muted", "(none)")));
  const columns = [
    [h("span.capitalized", by), name, ".clipped.grow"],
    ["Calls", (row) => integer(row.calls), ".number.muted.calls"],
    ["Tokens", (row) => row.tokens, ".number.muted.tokens"],
    ["Cost", (row) => row.cost, ".number"],
    ["Share", (row) => row.percent, ".number.muted"],
    barColumn(rows, (row) => row.amount ?? 0, "cost"),
  ];
  return scrollBox(
    title,
    table(title, columns, rows, (row) => row.key),
    omitted > 0 && by !== "run" && h(".blank", note(`And ${integer(omitted)} that cost less.`)),
  );
}
