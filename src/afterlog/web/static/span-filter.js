// Which of a run's rows to show: those that hold some text, the failures, and the events.

import { api } from "./api.js";
import { h, redraw } from "./dom.js";
import { embedded } from "./embedded.js";
import { integer } from "./format.js";
import { finder, phrasePattern } from "./highlight.js";
import { icon } from "./icons.js";
import { isComposing } from "./keys.js";

const TYPING_PAUSE_MS = 150;
const SHOW_ALL = { text: "", failures: false, events: true };

export class SpanFilter {
  /** A RegExp for the text in the box, or null. */
  pattern = null;
  #data = null;
  #options = { ...SHOW_ALL };
  #excerpts = new Map(); // from the server: a row's id, to the text before, of and after its match
  #search = null; // a promise, until the server has answered for the text in the box
  #answeredText = ""; // what the excerpts are for
  #hasStepped = false;
  #input = h("input", {
    type: "search",
    placeholder: "Filter spans",
    maxlength: 1000,
    "aria-label": "Filter spans",
    oninput: (event) => this.#set({ text: event.target.value.trim() }),
    onkeydown: (event) => this.#onKey(event),
  });
  #count = h("span.count", { role: "status" });
  #toggles = h(".contents");
  elements = [h("label.field", icon("search"), this.#input, this.#count), this.#toggles];

  /** `onChange()` is called when other rows pass. The keys move the selection of `tree`. */
  constructor(tree, onChange) {
    Object.assign(this, { tree, onChange });
  }

  get isSearching() {
    return this.#options.text !== this.#answeredText;
  }

  /** A function that tells whether a row passes, or null if all do. */
  get predicate() {
    const { text, failures, events } = this.#options;
    if (!text && !failures && events) return null;
    return (row) =>
      (events || row.kind !== "event") &&
      (!failures || row.failure) &&
      (!text || this.#excerpts.has(row.id) || this.#showsMatch(row));
  }

  focus() {
    this.#input.select();
  }

  setData(data) {
    this.#data = data;
    this.#drawToggles();
    if (!this.#search) this.#startSearch();
  }

  clear() {
    this.#input.value = "";
    this.#set(SHOW_ALL);
  }

  /** Return a row's match as it was recorded, which may differ from the box in case or accents. */
  matchIn(row) {
    return this.pattern && (this.#excerpts.get(row.id)?.[1] ?? this.#options.text);
  }

  /** Return the text before, of and after a row's match, unless the row shows it anyway. */
  hiddenMatch(row) {
    return this.pattern && !this.#showsMatch(row) && this.#excerpts.get(row.id);
  }

  /** Say how many rows hold the text. Call it when the tree has been filtered. */
  drawCount() {
    const count = this.pattern && integer(this.tree.rows.filter(this.predicate).length);
    redraw(this.#count, this.pattern && (this.isSearching ? "…" : count));
  }

  #showsMatch({ name, argument, result, failure, kind }) {
    const isKind = kind === this.#options.text.toLowerCase();
    return isKind || this.pattern.test([name, argument, result, failure].join(" "));
  }

  #set(changes) {
    const hasNewText = "text" in changes && changes.text !== this.#options.text;
    Object.assign(this.#options, changes);
    if (hasNewText) {
      this.pattern = phrasePattern(this.#options.text);
      this.#hasStepped = false;
      this.#startSearch();
      this.tree.suspendFolds(Boolean(this.pattern));
    }
    this.#drawToggles();
    this.onChange();
    if (hasNewText && this.pattern) this.tree.element.scrollTop = 0;
    else if (this.tree.selected) this.tree.reveal(this.tree.selected);
  }

  /** Ask which rows hold the text in their values. The rows themselves have only the start. */
  #startSearch() {
    const { text } = this.#options;
    const ask = async () => {
      await new Promise((resolve) => setTimeout(resolve, TYPING_PAUSE_MS));
      if (search !== this.#search) return;
      const { rows } = await findRows(this.#data, text).catch((error) => {
        if (search === this.#search) this.#search = null; // so that the next update tries again
        throw error;
      });
      if (search !== this.#search) return;
      this.#setExcerpts(text, rows);
      this.onChange();
    };
    if (!text) return this.#setExcerpts(text, []);
    const search = (this.#search = ask());
  }

  #setExcerpts(text, rows) {
    this.#excerpts = new Map(rows.map(([id, ...excerpt]) => [id, excerpt]));
    [this.#answeredText, this.#search] = [text, null];
  }

  #drawToggles() {
    const { rows } = this.#data;
    const toggle = (name, label) => {
      const isOn = this.#options[name];
      const onclick = () => this.#set({ [name]: !isOn });
      const attributes = { type: "button", "data-key": name, "aria-pressed": isOn, onclick };
      return h("button.toggle", attributes, label);
    };
    redraw(
      this.#toggles,
      rows.some((row) => row.failure) && toggle("failures", "Error path"),
      rows.some((row) => row.kind === "event") && toggle("events", "Events"),
    );
  }

  #onKey(event) {
    if (isComposing(event)) return;
    if (event.key === "Enter") this.#step(event.shiftKey ? -1 : 1);
    else if (event.key === "ArrowDown") this.tree.focus();
    else if (event.key === "Escape") {
      this.#input.value = "";
      this.#set({ text: "" });
      this.tree.focus();
    } else return;
    event.preventDefault();
  }

  /** Select the likeliest match and, on later calls, the next or the previous one. */
  async #step(direction) {
    await this.#search;
    const { tree, pattern, predicate } = this;
    if (!pattern) return;
    if (this.#hasStepped) return tree.seek(predicate, direction);
    this.#hasStepped = true;
    const matches = tree.rows.filter(predicate);
    const isCall = (row) => row.kind === "tool" || row.kind === "command";
    const preferences = [
      (row) => row.depth && pattern.test(row.name),
      (row) => isCall(row) && this.#showsMatch(row),
      isCall,
      (row) => row.depth,
    ];
    tree.select(preferences.map((test) => matches.find(test)).find(Boolean) ?? matches[0]);
  }
}

const findRows = (data, text) =>
  embedded ? savedMatches(data, text) : api.matches(data.run.id, text);

/** Answer as `api.matches` does in an exported file, which has no server but all the values. */
async function savedMatches({ run, rows }, text) {
  const holdsText = finder(phrasePattern(text));
  const spans = rows.filter((row) => row.kind !== "event");
  const steps = await Promise.all(spans.map((row) => api.step(run.id, row.id)));
  const values = ({ error, findings, data, chat, artifacts }) => [
    error,
    findings,
    data,
    chat.map(({ parts }) => parts.map((part) => part.value)),
    artifacts,
  ];
  const matches = steps.flatMap((step) => [
    holdsText(values(step)) && step,
    ...step.events.filter((event) => holdsText(event.data)),
  ]);
  return { rows: matches.filter(Boolean).map(({ id }) => [id, "…", text, "…"]) };
}
