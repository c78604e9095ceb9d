// The time filter: a menu of recent periods and calendar months, and a range of dates.

import { h } from "./dom.js";
import { month } from "./format.js";
import { pushParams, setParams } from "./router.js";
import { menu } from "./widgets.js";

const DATE = /^\d{4}-\d\d-\d\d$/;
const MAX_MONTHS = 24;
const RECENT = [
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["90d", "Last 90 days"],
];

/**
 * Render the controls. `days` are the dates of the store's first and latest runs. `allTime` is the
 * `since` that stands for no limit on this page, if it has a limit by default.
 */
export function periodControls({ since, until }, days, allTime) {
  const choices = [
    { label: "All time", since: allTime },
    ...RECENT.map(([since, label]) => ({ label, since })),
    { label: "This month", since: "this-month", until: "this-month" },
    { label: "Last month", since: "last-month", until: "last-month" },
    ...months(days).map((name) => ({ label: month(name), since: name, until: name })),
  ];
  let chosen = choices.find(
    (choice) =>
      (choice.since === allTime ? undefined : choice.since) === since && choice.until === until,
  );
  const hasDates = !chosen && [since, until].every((end) => !end || DATE.test(end));
  const range = { label: "Date range", since: days[0] ?? addDays(Date.now(), 0) };
  const label = [since && `since ${since}`, until && `before ${until}`].filter(Boolean).join(", ");
  if (!chosen && !hasDates) choices.push((chosen = { label, since, until }));
  choices.push(range);
  const choose = (picked) => {
    const { since, until } = choices.find((choice) => choice.label === picked);
    pushParams({ since, until, rows: null });
  };
  const options = choices.map(({ label }) => [label, label]);
  // `until` is the first day that is left out, as on the command line. The box has the day before.
  const setEnds = (ends) => setParams({ since: ends.since ?? allTime, until: ends.until });
  return [
    menu("Period", (chosen ?? range).label, options, choose),
    hasDates &&
      h(
        ".dates",
        dateBox("From", since, (day) => setEnds({ since: day, until })),
        dateBox("To", until && addDays(until, -1), (day) =>
          setEnds({ since, until: day && addDays(day, 1) }),
        ),
      ),
  ];
}

/** Render a box for a date. While a year is being typed, it is too early to be valid. */
function dateBox(label, value, onchange) {
  const attributes = { type: "date", value, min: "1970-01-01", max: "9998-12-31" };
  const changed = ({ target }) => target.validity.valid && onchange(target.value || null);
  return h("label.field", label, h("input", { ...attributes, onchange: changed }));
}

/** Return a date some days later, or null if it is no date. */
const addDays = (day, count) =>
  new Date(+new Date(day) + count * 86_400_000).toJSON()?.slice(0, 10);

/** Return the months from the latest run's back to the first's, as `2027-01`. */
function months([first, latest]) {
  const names = [];
  for (let day = latest; day >= first && names.length < MAX_MONTHS;) {
    names.push(day.slice(0, 7));
    day = addDays(`${names.at(-1)}-01`, -1);
  }
  return names;
}
