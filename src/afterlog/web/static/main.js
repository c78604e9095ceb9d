// The entry point: the top bar, and routing from the URL to a page.
//
// A page is created from the URL's path. It has an `element`, `keys`, and `load(params)` to fetch
// and draw. For live updates, its `refresh(changedRuns)` is called if it has one, or else `load`.

import { ComparePage } from "./compare.js";
import { h, setAttributes, setChildren } from "./dom.js";
import { embedded } from "./embedded.js";
import { icon } from "./icons.js";
import { listenForKeys, showHelp } from "./keys.js";
import { listenForChanges } from "./live.js";
import { restoreTheme, switchTheme } from "./preferences.js";
import { currentRoute, href } from "./router.js";
import { RunPage } from "./run.js";
import { RunsPage } from "./runs.js";
import { TrendsPage } from "./trends.js";
import { errorBanner, iconButton } from "./widgets.js";

const RUNNING_REFRESH_MS = 2000;
const REST_RATIO = 9; // so following a large run takes a tenth of a core

const main = h("main", { tabindex: -1 });
const alerts = h(".alerts");
const connection = h("span.connection", { role: "status" });
const links = {
  runs: h("a", { href: href(["runs"]) }, "Runs"),
  trends: h("a", { href: href(["trends"]) }, "Trends"),
};
let page = null;
let pagePath = null;
let pendingChanges = null; // the runs that changed while a refresh was under way

function pageFor([section, ...ids]) {
  if (embedded) return new RunPage(embedded.run);
  if (section === "trends") return new TrendsPage();
  if (section === "compare" && ids.length === 2) return new ComparePage(...ids);
  return section === "runs" && ids.length ? new RunPage(ids[0]) : new RunsPage();
}

async function navigate() {
  const { path, params } = currentRoute();
  if (String(path) !== pagePath) {
    [page, pagePath] = [pageFor(path), String(path)];
    for (const [name, link] of Object.entries(links)) {
      setAttributes(link, {
        "aria-current": (name === "trends") === (path[0] === "trends") ? "page" : null,
      });
    }
    setChildren(alerts);
    setChildren(main, page.element).focus();
  }
  await showingErrors((target) => target.load(params));
}

/** Run one of the page's requests, and show its error if it fails. */
async function showingErrors(work) {
  const target = page;
  const failure = await work(target).then(() => null, errorBanner);
  if (target === page) setChildren(alerts, failure);
}

/**
 * Refresh the page. Refreshes go one at a time with a pause after each, so a busy store cannot
 * swamp it.
 */
async function refresh(runs) {
  const busy = pendingChanges !== null;
  (pendingChanges ??= []).push(runs);
  while (!busy && pendingChanges.length) {
    const changed = pendingChanges.includes(null) ? null : pendingChanges.flat();
    const began = performance.now();
    pendingChanges = [];
    await showingErrors(
      (target) => target.refresh?.(changed) ?? target.load(currentRoute().params),
    );
    await new Promise((resolve) => setTimeout(resolve, (performance.now() - began) * REST_RATIO));
  }
  if (!busy) pendingChanges = null;
}

function topBar() {
  return h(
    "header.top",
    h(
      embedded ? "span.brand" : "a.brand",
      { href: embedded ? null : href(["runs"]) },
      icon("logo"),
      "afterlog",
    ),
    embedded
      ? h("span.muted", "An exported run")
      : h("nav", { "aria-label": "Pages" }, Object.values(links)),
    h(
      ".tools",
      connection,
      iconButton("theme", "Light or dark", switchTheme),
      iconButton("help", "Keyboard", showHelp),
    ),
  );
}

const goTo = (path, params) => () => (location.hash = href(path, params));
const globalKeys = embedded ? {} : { r: goTo(["runs"]), t: goTo(["trends"]), "/": goTo(["runs"]) };

restoreTheme();
setChildren(document.body, topBar(), alerts, main);
listenForKeys(() => ({ ...globalKeys, d: switchTheme, "?": showHelp, ...page.keys }));
addEventListener("hashchange", navigate);
addEventListener("unhandledrejection", ({ reason }) => setChildren(alerts, errorBanner(reason)));
await navigate();
if (!embedded) {
  listenForChanges(refresh, (live) =>
    setChildren(setAttributes(connection, { "data-live": live }), live ? "Live" : "Offline"),
  );
  // A running span's duration grows even when nothing is written.
  setInterval(() => !document.hidden && page.isRunning && refresh(null), RUNNING_REFRESH_MS);
}
