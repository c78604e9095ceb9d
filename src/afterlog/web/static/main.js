// The entry point: the top bar, and routing from the URL to a page.
//
// A page has an `element`, `keys`, and `load(params, again)` to fetch and draw. For live updates, its
// `refresh(changedRuns)` is called if it has one, or else `load`. A page that `keepsPlace` is made
// once, so that Back finds it as it was left; `again` then says that what it has may be out of date.

import { ComparePage } from "./compare.js";
import { h, redraw, setAttributes, setChildren } from "./dom.js";
import { embedded } from "./embedded.js";
import { sharedFilters } from "./filters.js";
import { icon } from "./icons.js";
import { listenForKeys, showHelp } from "./keys.js";
import { listenForChanges, paced } from "./live.js";
import { enterPlace, leavePlace } from "./places.js";
import { restoreTheme, switchTheme } from "./preferences.js";
import { currentRoute, goTo, href } from "./router.js";
import { RunPage } from "./run.js";
import { RunsPage } from "./runs.js";
import { tokenForm } from "./token.js";
import { TrendsPage } from "./trends.js";
import { errorBanner, iconButton, updateAges } from "./widgets.js";

const RUNNING_REFRESH_MS = 2000;
const AGES_REFRESH_MS = 20_000;

const main = h("main", { tabindex: -1 });
const alerts = h(".alerts");
const connection = h("span.connection", { role: "status" });
const links = { runs: h("a", "Runs"), trends: h("a", "Trends") };
const lists = { runs: new RunsPage(), trends: new TrendsPage() };
let page = null;
let pagePath = null;
let refreshPage = null;

function pageFor([section, ...ids]) {
  if (embedded) return new RunPage(embedded.run);
  if (section === "trends") return lists.trends;
  if (section === "compare" && ids.length === 2) return new ComparePage(...ids);
  return section === "runs" && ids.length ? new RunPage(ids[0]) : lists.runs;
}

async function navigate() {
  const { path, params } = currentRoute();
  const [before, address] = [page, location.hash];
  leavePlace(main);
  if (String(path) !== pagePath) [page, pagePath] = [pageFor(path), String(path)];
  const target = page;
  if (target !== before) {
    redraw(alerts);
    setChildren(main, target.element).focus();
    main.scrollTop = 0;
  }
  drawLinks(params);
  const restorePlace = target.keepsPlace ? enterPlace(main) : null;
  const loaded = showingErrors(target, () => target.load(params, target !== before));
  if (target !== before) refreshPage = paced((runs) => refresh(target, runs), loaded);
  const isRestored = restorePlace?.();
  await loaded;
  if (location.hash !== address) return;
  if (!isRestored) restorePlace?.();
  // A link that was followed may have been removed or hidden, and the focus lost with it.
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
}

async function refresh(target, runs) {
  if (target !== page) return;
  await showingErrors(target, () => target.refresh?.(runs) ?? target.load(currentRoute().params));
}

/** Run one of a page's requests, and show its error if it fails. */
async function showingErrors(target, work) {
  const error = await work().then(
    () => null,
    (failure) => failure,
  );
  if (target === page) showError(error);
}

const showError = (error) =>
  redraw(alerts, error && (error.status === 401 ? tokenForm() : errorBanner(error)));

/** Point the top bar's links at the pages. Between Runs and Trends, the filters come along. */
function drawLinks(params) {
  const current = page === lists.trends ? "trends" : "runs";
  for (const [name, link] of Object.entries(links)) {
    const filters = page.keepsPlace && name !== current ? sharedFilters(params) : {};
    setAttributes(link, {
      href: href([name], filters),
      "aria-current": name === current ? "page" : null,
    });
  }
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

const follow = (link) => () => goTo(link.getAttribute("href"));

function startSearch() {
  goTo(href(["runs"]));
  lists.runs.keys["/"]();
}

const globalKeys = embedded
  ? {}
  : { r: follow(links.runs), t: follow(links.trends), "/": startSearch };

restoreTheme();
setChildren(document.body, topBar(), alerts, main);
listenForKeys(() => ({ ...globalKeys, d: switchTheme, "?": showHelp, ...page.keys }));
addEventListener("hashchange", navigate);
addEventListener("unhandledrejection", ({ reason }) => showError(reason));
navigate();
if (!embedded) {
  listenForChanges(
    (runs) => refreshPage(runs),
    (live) =>
      setChildren(setAttributes(connection, { "data-live": live }), live ? "Live" : "Offline"),
  );
  // A running span's duration grows even when nothing is written.
  setInterval(() => !document.hidden && page.isRunning && refreshPage(null), RUNNING_REFRESH_MS);
  setInterval(updateAges, AGES_REFRESH_MS);
}
