// Draw the nodes that the server makes of Markdown and code. Only the names below become elements.

import { h } from "./dom.js";
import { highlight } from "./highlight.js";

const PLAIN = "p blockquote ul li em strong s code br hr thead tbody tr".split(" ");

const cell = (tag) => (children, align) => h(tag, { "data-align": align }, children);
const heading = (level) => (children) =>
  h("p.heading", { role: "heading", "aria-level": level + 2 }, children);

const ELEMENTS = new Map([
  ...PLAIN.map((tag) => [tag, (children) => h(tag, children)]),
  ...[1, 2, 3, 4, 5, 6].map((level) => [`h${level}`, heading(level)]),
  ["plain", (children) => h("p.verbatim", children)],
  ["pre", (children) => h("pre", children)],
  ["token", (children, colour) => h("span", { "data-token": colour }, children)],
  ["ol", (children, start) => h("ol", { start }, children)],
  ["table", (children) => h(".table-box", h("table", children))],
  ["th", cell("th")],
  ["td", cell("td")],
  ["a", (children, address) => externalLink(address, children)],
  ["image", (children, address) => inertLink(address, "[image: ", children, "]")],
]);

export const nodes = (tree) =>
  tree.map((node) =>
    typeof node === "string" ? highlight(node) : ELEMENTS.get(node[0])(nodes(node[1]), node[2]),
  );

export const markdown = (tree) => h(".markdown", nodes(tree));

const inertLink = (address, ...text) => h("span.inert-link", { title: address }, text);

/**
 * Return a link to a recorded address. Only http(s) can be followed, and then its real host is in
 * sight, whatever its text claims.
 */
export function externalLink(address, text) {
  const url = /^https?:\/\//i.test(address) && URL.canParse(address) && new URL(address);
  if (!url) return inertLink(address, text);
  const options = { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" };
  const link = h("a", options, text);
  const showsHost = `${link.textContent}/`.startsWith(`${url.origin}/`);
  return [link, !showsHost && h("span.host", ` (${url.host})`)];
}
