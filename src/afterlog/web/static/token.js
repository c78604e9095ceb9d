// The access token. It comes in the address that the server prints, and the browser keeps it.

import { h } from "./dom.js";
import { getPreference, setPreference } from "./preferences.js";

const NAME = `token:${location.pathname}`;
let fromAddress = takeFromAddress();

/**
 * Return `send(token)`'s response. A token from the address replaces the kept one only if it works,
 * so an old link cannot lock the reader out.
 */
export async function withToken(send) {
  const tried = fromAddress;
  if (tried) {
    const response = await send(tried);
    if (response.ok) setPreference(NAME, tried);
    if (response.status !== 401) return response;
    fromAddress = null;
  }
  return send(getPreference(NAME));
}

/** Render a form that takes the server's address, and opens this same page with its token. */
export function tokenForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    const text = event.currentTarget.elements.token.value.trim();
    const token = URL.canParse(text) ? new URL(text).searchParams.get("token") : text;
    location.search = new URLSearchParams({ token: token ?? text });
  };
  return h(
    "form.unlock",
    { onsubmit },
    h("h2", { role: "alert" }, "This browser does not have the server's token"),
    h("p", "Paste the address that ", h("code", "afterlog serve"), " printed, or its token."),
    h(
      "label.field",
      h("input", { name: "token", autocomplete: "off", required: true, "aria-label": "Token" }),
    ),
    h("button", "Open"),
  );
}

/** Return the token in the address, and remove it, so that links and screenshots don't leak it. */
function takeFromAddress() {
  const url = new URL(location);
  const token = url.searchParams.get("token");
  if (!token) return null;
  url.searchParams.delete("token");
  history.replaceState(null, "", url);
  return /^[!-~]+$/.test(token) ? token : null; // a header could not carry any other
}
