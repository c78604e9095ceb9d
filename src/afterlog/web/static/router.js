// Routing. All state is in the URL's fragment, such as `#/runs/ID?span=ID`, so the viewer works
// under any path prefix and from a file.

/** Return the `path` as a list, and the `params`. Of those, `where` is a list, and the rest text. */
export function currentRoute() {
  const [path, ...rest] = location.hash.slice(1).split("?");
  const query = new URLSearchParams(rest.join("?"));
  const params = Object.fromEntries([...query].filter(([, value]) => value));
  if (params.where) params.where = query.getAll("where").filter(Boolean);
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

/** Change parameters of the current URL, in a way that Back undoes. */
export const pushParams = (changes) => goTo(withParams(changes));

/** Follow a link at once. Setting `location` would leave the next key press to the old page. */
export function goTo(link) {
  if (link === location.hash) return;
  history.pushState(null, "", link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function queryString(params) {
  const pairs = Object.entries(params).flatMap(([name, value]) =>
    [value].flat().map((item) => [name, item]),
  );
  const query = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return query && `?${query}`;
}
