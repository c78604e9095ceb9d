// The HTTP API. URLs are relative, so the viewer works under any path prefix.

import { embedded } from "./embedded.js";
import { getPreference, setPreference } from "./preferences.js";
import { queryString } from "./router.js";

const MAX_PAGE_SIZE = 200;
const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;
const token = embedded ? null : takeToken();

const tracePath = (run, ...rest) => ["traces", run, ...rest].join("/");

export const api = {
  about: () => get("about"),
  runs: (filters, limit) => getPages("traces", "runs", filters, limit),
  search: (filters, limit) => getPages("search", "hits", filters, limit),
  waterfall: (run) => get(tracePath(run, "waterfall")),
  step: (run, span) => get(tracePath(run, "waterfall", span)),
  conversation: (run) => get(tracePath(run, "conversation")),
  messages: async (run, page, agent) =>
    (await get(tracePath(run, "conversation", "messages"), { page, agent })).messages,
  context: (run) => get(tracePath(run, "windows")),
  why: (run) => get(tracePath(run, "why")),
  report: (run) => get(tracePath(run, "report")),
  matches: (run, text) => get(tracePath(run, "matches"), { text }),
  series: (run) => get(tracePath(run, "series")),
  attemptPair: (run, series, a, b) => get(tracePath(run, "series", "pair"), { series, a, b }),
  stepWords: (run, span, other_run, other_span) =>
    get(tracePath(run, "waterfall", span, "words"), { other_run, other_span }),
  diff: (a, b) => get("diff", { a, b }),
  days: (filters) => get("report/days", { ...filters, tz }),
  rules: (filters) => get("report/rules", filters),
  scopeReport: (filters) => get("report", { ...filters, limit: 10 }),
  cost: (by, filters) => get("cost", { by, ...filters, tz }),
  exportContents: (run) => get(tracePath(run, "export", "contents")),
  exportHtml: async (run, content) =>
    (await request(`${tracePath(run, "export")}?format=html&content=${content}`)).blob(),
  stream: (signal) => request("stream", signal),
};

/** Fetch JSON from the server, or in an exported file, look it up in the embedded responses. */
async function get(path, params = {}) {
  const url = path + queryString(params);
  if (!embedded) return (await request(url)).json();
  if (url in embedded.answers) return embedded.answers[url];
  throw new Error(
    "This file does not hold that. Run afterlog serve on its store to see everything.",
  );
}

/** Fetch the first `limit` items of a paged list. `more` says whether there are others. */
async function getPages(path, key, filters, limit) {
  const items = [];
  let offset = 0;
  while (offset !== null && items.length < limit) {
    const page = await get(path, {
      ...filters,
      offset,
      limit: Math.min(limit - items.length, MAX_PAGE_SIZE),
    });
    items.push(...page[key]);
    offset = page.next_offset;
  }
  return { items, more: offset !== null };
}

async function request(url, signal) {
  // With this header, an answer has its figures as text too, under `formatted`.
  const headers = { "Afterlog-Formatted": 1, ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${url}`, { headers, signal }).catch(() => {
    throw new Error("The server does not answer. Start it again with afterlog serve.");
  });
  if (response.ok) return response;
  const error = await response.json().catch(() => ({}));
  throw new Error(error.message ?? `The server answered ${response.status}.`);
}

/**
 * Return the access token, and remove it from the URL so that links and screenshots don't leak it.
 */
function takeToken() {
  const url = new URL(location);
  const name = `token:${url.pathname}`;
  const fromUrl = url.searchParams.get("token");
  if (!fromUrl) return getPreference(name);
  setPreference(name, fromUrl);
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  return fromUrl;
}
