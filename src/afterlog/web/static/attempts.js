// The Attempts tab: which rules fired in each attempt of a series, and any two side by side.

import { api } from "./api.js";
import { artifact } from "./detail-sections.js";
import { h, redraw } from "./dom.js";
import { embedded } from "./embedded.js";
import { dateTime, plural } from "./format.js";
import { runHref, setParams } from "./router.js";
import { renderBackticks } from "./summary.js";
import { textDiff } from "./textdiff.js";
import { card, emptyState, errorBanner, menu, note, status, table, tag } from "./widgets.js";

const RULE_TONES = { fixed: "ok", still: "warning", "not checked": "warning" };

/** Count the attempts in the run's own series, leaving out what was only tried once. */
export const countAttempts = (data, report) =>
  report?.series.reduce((sum, { count }) => sum + (count > 1 ? count : 0), 0);

export class Attempts {
  #listing = null;
  #pairKey = null;
  #overview = h(".cards", note("Working it out…"));
  #pair = h(".cards");
  element = h(".scrollable.attempts", { tabindex: -1 }, this.#overview, this.#pair);

  /** `params.series` is the id of any attempt. `a` and `b` are numbers in that one's series. */
  async show(run, { params }) {
    const listing = (this.#listing = api.series(run));
    const { series: all } = await listing;
    if (listing !== this.#listing) return;
    if (!all.length) return redraw(this.#overview, noAttempts());
    const isNamed = (attempt) => attempt.is_here && attempt.span === params.series;
    const series =
      all.find(({ attempts }) => attempts.some(isNamed)) ??
      all.find(({ count }) => count > 1) ??
      all[0];
    const { attempts } = series;
    const own = attempts.find(isNamed) ?? attempts.find((attempt) => attempt.is_here);
    const b = attempts[params.b - 1] ?? attempts[Math.max(own.attempt - 1, 1)] ?? own;
    const a = attempts[params.a - 1] ?? attempts[b.attempt - 2] ?? attempts[1] ?? b;
    redraw(this.#overview, overview(run, all, series, a, b));
    await this.#showPair(run, series, a, b);
  }

  async #showPair(run, series, a, b) {
    const pairKey = JSON.stringify([series.count > 1, a, b]);
    if (pairKey === this.#pairKey) return;
    this.#pairKey = pairKey;
    const view =
      a === b
        ? sameAttempt(series, a)
        : await api.attemptPair(run, series.id, a.attempt, b.attempt).then(sideBySide, errorBanner);
    // Another pair starts afresh, with its unchanged lines folded.
    const key = { "data-key": [series.id, a.attempt, b.attempt] };
    if (pairKey === this.#pairKey) redraw(this.#pair, h(".contents", key, view));
  }
}

const noAttempts = () =>
  emptyState(
    "No attempts",
    h(
      "p",
      renderBackticks(
        "Wrap each try in `afterlog.attempt()` to see what changed from one to the next.",
      ),
    ),
    h(
      "p",
      renderBackticks(
        "Commands of one name under `afterlog run` count too, once one of them reports findings.",
      ),
    ),
  );

const sameAttempt = ({ count }, { attempt }) =>
  h(
    "p.hint",
    count > 1
      ? `Attempt ${attempt} is on both sides. Pick another on the left or the right to see what changed.`
      : `${embedded ? "This file holds" : "There is"} only one attempt, so there is nothing to compare it with.`,
  );

function overview(run, all, series, a, b) {
  const { id, name, count, attempts, not_converging } = series;
  const radioColumn = (side, chosen) => (row) =>
    h("input", {
      type: "radio",
      name: side,
      checked: row === chosen,
      "aria-label": `Attempt ${row.attempt} on the ${side === "a" ? "left" : "right"}`,
      onchange: () => setParams({ series: id, a: a.attempt, b: b.attempt, [side]: row.attempt }),
    });
  const link = ({ is_here, run: ownRun, span, attempt }) =>
    h("a", { href: runHref(is_here ? run : ownRun, { span }) }, `Attempt ${attempt}`);
  const when = (row) => (row.is_here ? "this run" : dateTime(row.start));
  const isAcrossRuns = attempts.some((row) => !row.is_here);
  const columns = [
    ["Left", radioColumn("a", a), ".choice"],
    ["Right", radioColumn("b", b), ".choice"],
    ["Attempt", link],
    ...(isAcrossRuns ? [["Run", when, ".muted.optional"]] : []),
    ["Status", (row) => status(row.status)],
    ["Time", (row) => row.formatted.duration_ms, ".number"],
    ["Findings", findings, ".grow.tags"],
  ];
  return card(
    name,
    all.length > 1
      ? seriesMenu(all, id)
      : note(plural(count, "attempt"), isAcrossRuns && ` in ${series.scope}`),
    not_converging &&
      h("p.verdict", tag("not converging", "warning"), h("span", renderBackticks(not_converging))),
    h(
      ".attempt-list",
      table("Attempts", columns, attempts, (row) => row.attempt),
    ),
  );
}

const seriesMenu = (all, chosen) =>
  menu(
    "Series",
    chosen,
    all.map(({ id, name, count }, index) => [
      id,
      `${index + 1}. ${name}, ${plural(count, "attempt")}`,
    ]),
    (series) => setParams({ series, a: null, b: null }),
  );

function findings({ findings, rules, error }) {
  if (!findings) return h("span.muted", error ?? "not checked");
  return [
    !findings.length && tag("clean", "ok"),
    rules.map(([state, rule]) => ruleTag(state, rule)),
  ];
}

const ruleTag = (state, rule) => tag([h("i", state), rule], RULE_TONES[state] ?? "error");

function sideBySide({ sides, images, rules, texts }) {
  const states = new Map(rules);
  const finding = ({ rule, message }) =>
    h(
      "p.finding",
      states.has(rule) ? ruleTag(states.get(rule), rule) : tag(rule, "warning"),
      message,
    );
  const side = (attempt, index) =>
    h(
      "div",
      h(
        "h2",
        `Attempt ${attempt.number}`,
        status(attempt.status),
        h("span.muted", attempt.formatted.duration_ms),
      ),
      attempt.error && h("p.reason", attempt.error),
      attempt.findings?.map(finding),
      !attempt.findings?.length && note(attempt.findings ? "Checked, and clean." : "Not checked."),
      images[index].map(artifact),
    );
  return [
    h("section.card.sides", sides.map(side)),
    texts.length
      ? texts.map(textDiff)
      : note("Neither attempt recorded a brief, an answer or an artifact."),
  ];
}
