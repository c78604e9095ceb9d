// Routing. All state is in the URL's fragment, such as `#/runs/ID?span=ID`, so the viewer works
// under any path prefix and from a file.

export function currentRoute() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const params = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { path: path.split("/").filter(Boolean), params };
}

export const href = (path, params = {}) => `#/${path.join("/")}${queryString(params)}`;

export const runHref = (run, params) => href(["runs", run], params);

/** Return the current URL with some parameters changed. */
export function withParams(changes) {
  const { path, params } = currentRoute();
  return href(path, { ...params, ...changes });
}

/** Change parameters of the current URL, without adding a history entry. */
export const setParams = (changes) => location.replace(withParams(changes));

export function queryString(params) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return query && `?${query}`;
}
