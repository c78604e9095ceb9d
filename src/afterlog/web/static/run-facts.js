// The line under a run's name: its scores, labels and work in git, and notes on its cost.

import { h } from "./dom.js";
import { embedded } from "./embedded.js";
import { integer } from "./format.js";
import { href, runHref } from "./router.js";
import { showOnRequest } from "./widgets.js";

const FIRST_SHOWN = 3;
const IDS = ["commit", "session", "replay_of"]; // labels that tell a reader nothing at a glance
const LOWER_BOUND = "the cost is a lower bound";

export function moreFacts({ run, heading }) {
  const { labels, branches, commits, pull_requests, limits, stated, lower_bound } = heading;
  const commit = ({ id, subject, span }) =>
    h("a", { href: runHref(run.id, { span, tab: "timeline" }), title: subject }, id.slice(0, 7));
  const facts = [
    heading.replay_of && fact("replay of", recordedRun(run, ...heading.replay_of), "replay of"),
    scoreFacts(run),
    fact(
      "branch",
      branches.map((name) => runsWith("branch", name)),
      "branches",
    ),
    fact("commit", commits.map(commit)),
    fact("pull request", pull_requests.map(pullRequest)),
    labels.map(([key, value, shown]) =>
      fact(key === "commit" ? "began at" : key, [runsWith(key, value, shown)]),
    ),
    fact("plan limit used", limits, "plan limits used"),
    fact(LOWER_BOUND, lower_bound, LOWER_BOUND),
    stated.length > 0 &&
      fact("stated by the agent", [h("span", { title: stated.join("\n") }, stated[0])]),
  ];
  return factList(facts);
}

/** Return what tells a run apart from one that it is compared with: scores, and other labels. */
export function comparedFacts(run, other) {
  const labels = Object.entries(run.labels).filter(
    ([key, value]) => !IDS.includes(key) && value !== other.labels[key],
  );
  return factList([
    scoreFacts(run),
    labels.map(([key, value]) => fact(key, [runsWith(key, value)])),
  ]);
}

const factList = (facts) => facts.flat().some(Boolean) && h("dl.more-facts", facts);

const scoreFacts = (run) =>
  Object.entries(run.formatted.scores).map(([name, score]) => fact(name, [h("b", score)]));

function fact(name, values, plural = `${name}s`) {
  if (!values.length) return null;
  const list = (items) => items.map((item) => h("dd", item));
  const rest = values.slice(FIRST_SHOWN);
  return h(
    "div",
    { "data-key": name },
    h("dt", values.length > 1 ? plural : name),
    list(values.slice(0, FIRST_SHOWN)),
    rest.length > 0 && showOnRequest(`${integer(rest.length)} more`, () => list(rest)),
  );
}

/** Return a link to the runs that have a label. An exported file has no other runs. */
function runsWith(key, value, shown = value) {
  if (embedded) return shown;
  const where = `${key}=${value}`;
  return h("a", { href: href(["runs"], { where }), title: `All runs with ${where}` }, shown);
}

function recordedRun(run, id, shortId) {
  if (embedded) return [shortId];
  const link = (path, text) => h("a", { href: href(path) }, text);
  return [link(["runs", id], shortId), link(["compare", id, run.id], "compare with it")];
}

function pullRequest({ url, number }) {
  const name = number ? `#${number}` : url;
  if (!/^https?:\/\//.test(url)) return name;
  return h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, name);
}
