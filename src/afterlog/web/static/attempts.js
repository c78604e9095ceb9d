// The attempts of a run: which rules fired in each, and any two side by side.

import { api } from "./api.js";
import { artifact } from "./detail.js";
import { h, redraw } from "./dom.js";
import { plural } from "./format.js";
import { setParams } from "./router.js";
import { renderBackticks, spanLink } from "./summary.js";
import { textDiff } from "./textdiff.js";
import { card, emptyState, errorBanner, note, paramSelect, status, table, tag } from "./widgets.js";

const MAX_SPANS_WITH_IMAGES = 8;

/** Group a run's attempt rows by series, each in attempt order. */
function attemptSeries(rows) {
  const series = Map.groupBy(
    rows.filter((row) => row.attempt),
    (row) => row.series,
  );
  return [...series.values()].map((attempts) => attempts.sort((a, b) => a.attempt - b.attempt));
}

export const countAttempts = ({ rows }) => rows.filter((row) => row.attempt).length;

/** The Attempts tab: a table of one series, above a diff of two of its attempts. */
export class Attempts {
  #overview = h(".cards");
  #diff = h(".cards");
  #pairKey = null;
  element = h(".scrollable", { tabindex: -1 }, this.#overview, this.#diff);

  async show(run, { data: { rows }, report, params }) {
    const series = attemptSeries(rows);
    const attempts =
      series.find(([first]) => first.series === params.series) ??
      series.find((candidate) => candidate.length > 1) ??
      series[0];
    if (!attempts)
      return redraw(
        this.#overview,
        emptyState(
          "No attempts",
          h(
            "p",
            "Wrap each try in ",
            h("code", "afterlog.attempt()"),
            " to see what changed from one to the next.",
          ),
        ),
      );
    const byNumber = (number) => attempts.find((row) => row.attempt === Number(number));
    const b = byNumber(params.b) ?? attempts[1] ?? attempts[0];
    const a = byNumber(params.a) ?? byNumber(b.attempt - 1) ?? b;
    redraw(this.#overview, overview(series, attempts, report, a, b));
    const pairKey = JSON.stringify([a, b]);
    if (pairKey === this.#pairKey) return;
    this.#pairKey = pairKey;
    const view = a === b ? null : await sideBySide(run, rows, a, b).catch(errorBanner);
    if (pairKey === this.#pairKey) redraw(this.#diff, view);
  }
}

function overview(series, attempts, report, a, b) {
  const [{ name, series: id }] = attempts;
  const ids = new Set(attempts.map((row) => row.id));
  const reported = report?.series.find((candidate) =>
    candidate.attempts.some((attempt) => ids.has(attempt.span)),
  );
  const outcomes = new Map(reported?.attempts.map((attempt) => [attempt.span, attempt]));
  const radioColumn = (side, chosen) => (row) =>
    h("input", {
      type: "radio",
      name: side,
      checked: row === chosen,
      "aria-label": `Attempt ${row.attempt} on the ${side === "a" ? "left" : "right"}`,
      "data-key": `${side}${row.attempt}`,
      onchange: () => setParams({ series: id, a: a.attempt, b: b.attempt, [side]: row.attempt }),
    });
  const columns = [
    ["Left", radioColumn("a", a), ".choice"],
    ["Right", radioColumn("b", b), ".choice"],
    ["Attempt", (row) => spanLink(row.id, `Attempt ${row.attempt}`)],
    ["Status", (row) => status(row.status ?? "ok")],
    ["Time", (row) => row.duration, ".number"],
    ["Findings", (row) => findings(row, outcomes.get(row.id)), ".grow.tags"],
  ];
  const options = series.map((candidate, index) => [
    candidate[0].series,
    `${index + 1}. ${candidate[0].name}, ${plural(candidate.length, "attempt")}`,
  ]);
  return card(
    name,
    series.length > 1
      ? paramSelect("series", "Series", id, options)
      : note(plural(attempts.length, "attempt")),
    reported?.not_converging &&
      h(
        "p.verdict",
        tag("not converging", "warning"),
        h("span", renderBackticks(reported.not_converging)),
      ),
    h(".attempt-list", table("Attempts", columns, attempts)),
  );
}

/** Render an attempt's findings. In a long series, only the latest attempts have an `outcome`. */
function findings(row, outcome) {
  if (!outcome && row.findings != null) return plural(row.findings, "finding");
  if (!outcome?.findings) return h("span.muted", row.failure ?? (outcome && "not checked"));
  const { still, returned, fixed, unchecked } = outcome;
  const fired = [...new Set(outcome.findings.map(({ rule }) => rule))];
  const ruleState = (rule) => {
    if (returned.includes(rule)) return "came back";
    return still.includes(rule) ? "still" : "new";
  };
  return [
    fired.length ? fired.map((rule) => ruleTag(ruleState(rule), rule)) : tag("clean", "ok"),
    fixed.map((rule) => ruleTag("fixed", rule)),
    unchecked.map((rule) => ruleTag("not checked", rule)),
  ];
}

const RULE_TONES = { fixed: "ok", still: "warning", "not checked": "warning" };
const ruleTag = (ruleState, rule) =>
  tag([h("i", ruleState), rule], RULE_TONES[ruleState] ?? "error");

/** Fetch the image artifacts of an attempt and of the first few spans inside it. */
async function imagesOf(run, rows, attempt) {
  const start = rows.indexOf(attempt);
  const end = rows.findIndex((row, index) => index > start && row.depth <= attempt.depth);
  const withArtifacts = rows.slice(start, end < 0 ? undefined : end).filter((row) => row.artifacts);
  const steps = await Promise.all(
    withArtifacts.slice(0, MAX_SPANS_WITH_IMAGES).map((row) => api.step(run, row.id)),
  );
  return steps.flatMap((step) => step.artifacts).filter((item) => item.value.image);
}

async function sideBySide(run, rows, left, right) {
  const [{ a, b, texts, fixed, still, new: added, returned, unchecked }, ...images] =
    await Promise.all([
      api.attempts(run, left.series, left.attempt, right.attempt),
      imagesOf(run, rows, left),
      imagesOf(run, rows, right),
    ]);
  const ruleState = (rule) => {
    if (fixed?.includes(rule)) return "fixed";
    if (still?.includes(rule)) return "still";
    if (returned?.includes(rule)) return "came back";
    if (unchecked?.includes(rule)) return "not checked";
    return added?.includes(rule) && "new";
  };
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
      attempt.findings?.map(({ rule, message }) =>
        h(
          "p.finding",
          ruleState(rule) ? ruleTag(ruleState(rule), rule) : tag(rule, "warning"),
          message,
        ),
      ),
      !attempt.findings?.length && note(attempt.findings ? "Checked, and clean." : "Not checked."),
      images[index].map(artifact),
    );
  return [
    h("section.card.sides", [a, b].map(side)),
    texts.length
      ? texts.map(textDiff)
      : note("Neither attempt recorded a brief, an answer or an artifact."),
  ];
}
