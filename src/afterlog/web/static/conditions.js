// Conditions on labels, scores and cost, as `--where` takes them: those in force, and a form.

import { api } from "./api.js";
import { h, redraw } from "./dom.js";
import { icon } from "./icons.js";
import { currentRoute, pushParams } from "./router.js";
import { iconButton, menu } from "./widgets.js";

const OPERATORS = [
  ["=", "is"],
  ["!=", "is not"],
  ["<", "is below"],
  ["<=", "is at most"],
  [">", "is above"],
  [">=", "is at least"],
];

/** Return a list of conditions with one more. */
export const withCondition = (where = [], condition) => [...new Set([...where, condition])];

/** Render each condition, with a button that removes it. */
export const conditionChips = (where = []) =>
  where.map((condition) =>
    chip(condition, { where: where.filter((other) => other !== condition) }),
  );

/** Render a filter that is in force. Its button makes these `changes` to the URL. */
export const chip = (text, changes) =>
  h(
    "span.filter-chip",
    { "data-key": text },
    h("span", { title: text }, text),
    iconButton("close", `Remove ${text}`, () => pushParams({ ...changes, rows: null })),
  );

/** A button, and the form that it opens, which adds a condition. */
export class ConditionForm {
  #choices = null;
  #draft = null;
  #suggestions = [];
  element = h("form.condition", {
    hidden: true,
    "aria-label": "Add a filter",
    onsubmit: (event) => {
      event.preventDefault();
      const { key, operator, value } = this.#draft;
      const where = withCondition(currentRoute().params.where, key + operator + value.trim());
      this.#close();
      pushParams({ where, rows: null });
    },
    onkeydown: (event) => event.key === "Escape" && !event.isComposing && this.#close(),
  });

  button(choices) {
    this.#choices = choices;
    const onclick = () => {
      if (this.#draft) return this.#close();
      this.#chooseKey(this.#keys[0]);
      this.element.querySelector("select").focus();
    };
    return h("button.add-filter", { type: "button", onclick }, icon("plus"), "Label or score");
  }

  get #keys() {
    return [
      ...new Set([
        ...ownLabelsFirst(this.#choices.labels),
        ...this.#choices.scores,
        "cost",
        "file",
      ]),
    ];
  }

  #close() {
    this.#draft = null;
    this.element.hidden = true;
    this.element.parentElement.querySelector(".add-filter").focus();
  }

  async #chooseKey(key) {
    const operator = key === "cost" ? ">" : this.#choices.scores.includes(key) ? "<" : "=";
    const draft = (this.#draft = { key, operator, value: "" });
    this.#suggestions = [];
    this.#draw();
    const suggestions = await api.list("label_values", { label: key });
    if (draft !== this.#draft) return;
    this.#suggestions = suggestions;
    this.#draw();
  }

  #draw() {
    const draft = this.#draft;
    const isNumber = draft.key === "cost" || /[<>]/.test(draft.operator);
    const input = h("input", {
      type: isNumber ? "number" : "text",
      step: "any",
      required: isNumber,
      value: draft.value,
      list: "label-values",
      autocomplete: "off",
      placeholder: { cost: "US dollars", file: "A path that it edited" }[draft.key] ?? "Value",
      "aria-label": "Value",
      oninput: (event) => (draft.value = event.target.value),
    });
    const keys = this.#keys.map((key) => [key, key]);
    this.element.hidden = false;
    redraw(
      this.element,
      menu("Label or score", draft.key, keys, (key) => this.#chooseKey(key)),
      menu("Operator", draft.operator, OPERATORS, (operator) => {
        draft.operator = operator;
        this.#draw();
      }),
      h("label.field", input),
      h(
        "datalist",
        { id: "label-values" },
        this.#suggestions.map((value) => h("option", { value })),
      ),
      h("button", "Add"),
      iconButton("close", "Cancel", () => this.#close()),
    );
  }
}

/** The labels that afterlog sets by itself. Those that the user chose say more. */
export const AUTOMATIC_LABELS = ["agent", "model", "branch", "name", "commit", "session"];

export const ownLabelsFirst = (labels) =>
  labels.toSorted((a, b) => AUTOMATIC_LABELS.indexOf(a) - AUTOMATIC_LABELS.indexOf(b));
