// Search results, grouped by run.

import { h } from "./dom.js";
import { age } from "./format.js";
import { runHref } from "./router.js";
import { kindIcon, showInBatches } from "./widgets.js";

const HITS_PER_BATCH = 5;

export function hitList(hits) {
  return [...Map.groupBy(hits, (hit) => hit.run)].map(([run, runHits]) => {
    const [{ run_name, scope, ts }] = runHits;
    const name = run ? h("a", { href: runHref(run), tabindex: -1 }, run_name) : "Outside any run";
    return h(
      "section.card.hits",
      { "data-key": run },
      h("header", h("h2", name), h("span.muted", scope), h("time.muted", age(ts))),
      showInBatches(runHits, HITS_PER_BATCH, hitLine),
    );
  });
}

function hitLine(hit) {
  const { run, span, event, field, artifact, attempt } = hit;
  const link = {
    href: run && runHref(run, { span, event, find: hit.match, field }),
    "data-key": [run, span, event, field, artifact].join(),
  };
  const place = [attempt && `attempt ${attempt}`, artifact ?? field].filter(Boolean).join(" · ");
  return h(
    "a.hit",
    link,
    h("span.place", kindIcon(hit.kind), h("span.name", hit.name), h("span.muted", place)),
    h("span.snippet", hit.before, h("mark", hit.match), hit.after),
  );
}
