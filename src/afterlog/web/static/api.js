// The HTTP API. URLs are relative, so the viewer works under any path prefix.

import { embedded } from "./embedded.js";
import { queryString } from "./router.js";
import { withToken } from "./token.js";

const MAX_PAGE_SIZE = 200;
const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;

const tracePath = (run, ...rest) => ["traces", run, ...rest].join("/");

export const api = {
  list: getList,
  waterfall: (run, first) => get(tracePath(run, "waterfall"), { first }),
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

/**
 * Fetch one of the answers of web/lists. If it has pages, join them until the list under `key` has
 * `limit` items.
 */
async function getList(name, params, key, limit) {
  if (!key) return get(`viewer/${name}`, { ...params, tz });
  const items = [];
  let page = { next_offset: 0 };
  while (page.next_offset !== null && items.length < limit) {
    const size = Math.min(limit - items.length, MAX_PAGE_SIZE);
    page = await getList(name, { ...params, offset: page.next_offset, limit: size });
    items.push(...page[key]);
  }
  return { ...page, [key]: items };
}

/** Return the response, or throw an error that has its `status`. */
async function request(url, signal) {
  const response = await withToken((token) => {
    // With this header, an answer has its figures as text too, under `formatted`.
    const headers = { "Afterlog-Formatted": 1, ...(token && { Authorization: `Bearer ${token}` }) };
    return fetch(`api/${url}`, { headers, signal });
  }).catch(() => {
    throw new Error("The server does not answer. Start it again with afterlog serve.");
  });
  if (response.ok) return response;
  const { status } = response;
  const { message = `The server answered ${status}.` } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(message), { status });
}
