// The dialog that says what an exported file will hold, and saves it.

import { api } from "./api.js";
import { download, h, setChildren } from "./dom.js";
import { errorBanner, iconButton } from "./widgets.js";

const list = (items) =>
  h(
    "ul",
    items.map((item) => h("li", item)),
  );

export async function showExportDialog(run) {
  const { always, content } = await api.exportContents(run.id);
  if (document.querySelector("dialog.export")) return; // the button was pressed twice
  const problem = h("div");
  const choice = (value, title, ...description) =>
    h(
      "label.choice-card",
      h("input", { type: "radio", name: "content", value, checked: value === "true" }),
      h("b", title),
      h(".muted", description),
    );
  const save = async ({ currentTarget: button }) => {
    const withContent = dialog.querySelector(":checked").value;
    const name = `afterlog-${run.formatted.id}${withContent === "true" ? "" : "-no-content"}.html`;
    button.disabled = true;
    try {
      download(name, await api.exportHtml(run.id, withContent));
      dialog.close();
    } catch (error) {
      setChildren(problem, errorBanner(error));
      button.disabled = false;
    }
  };
  const dialog = h(
    "dialog.export",
    { "aria-label": "Export", closedby: "any", onclose: () => dialog.remove() },
    h(
      "header",
      h("h2", "Export this run"),
      iconButton("close", "Close", () => dialog.close()),
    ),
    h("p", "One HTML file that opens in any browser, with no server."),
    choice(
      "true",
      "With content",
      "All of the run, including",
      list(content),
      "Known secrets are masked. Read it before you share it.",
    ),
    choice("false", "Without content", "Only", list(always)),
    problem,
    h("footer", h("button.primary", { type: "button", onclick: save }, "Save the file")),
  );
  document.body.appendChild(dialog).showModal();
  dialog.querySelector(":checked").focus();
}
