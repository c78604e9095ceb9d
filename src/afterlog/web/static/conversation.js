// The Conversation tab: a run as one scrolling transcript, beside its turns and changed files.

import { api } from "./api.js";
import { conversationOutline } from "./conversation-outline.js";
import { h, redraw } from "./dom.js";
import { findHighlight } from "./highlight.js";
import { icon } from "./icons.js";
import { message } from "./messages.js";
import { currentRoute, setParams } from "./router.js";
import { resumeScrolling } from "./whole-page.js";
import { emptyState } from "./widgets.js";

// These load at once, so that the browser's search finds them. Later pages load when in sight.
const EAGER_PAGES = 40;
const NEAR_THE_END_PX = 24;
const READING_LINE_PX = 64; // the message that is this far below the top is the one being read

export class Conversation {
  #run = null;
  #outline = null;
  #pages = []; // each has an `element` and, once it is asked for, a `checksum` and `loaded`
  #currentTurn = null;
  #linkedTurn = null;
  #messages = h("div");
  #end = h(".transcript-end");
  #side = h("nav.outline", { "aria-label": "Turns and changes" });
  #toEnd = h(
    "button.to-end",
    { type: "button", title: "Go to the end", hidden: true, onclick: () => this.#goToEnd() },
    icon("chevron"),
  );
  #transcript = h(
    "article.transcript",
    { tabindex: 0, "aria-label": "Conversation" },
    this.#messages,
    this.#end,
  );
  #inSight = new IntersectionObserver(
    (entries) =>
      entries
        .filter((entry) => entry.isIntersecting)
        .forEach(({ target }) => this.#load(Number(target.dataset.page))),
    { scrollMargin: "100%" },
  );
  element = h(".conversation.whole-page", this.#side, this.#transcript, this.#toEnd);
  keys = {
    j: () => this.#goToTurn(this.#outline?.turns.find(({ at }) => at > this.#position)),
    k: () => this.#goToTurn(this.#outline?.turns.findLast(({ at }) => at < this.#position)),
  };

  focus() {
    resumeScrolling(this.element, () => this.#outline && this.#showPosition());
    this.#transcript.focus({ preventScroll: true });
  }

  /** Show a run, or bring it up to date. A reader who is at its end stays at its end. */
  async show(run) {
    const outline = await api.conversation(run);
    const hasGrown = String(outline.pages) !== String(this.#outline?.pages);
    const isFollowing = hasGrown && this.#pages.length > 0 && this.#isAtEnd;
    [this.#run, this.#outline] = [run, outline];
    this.#fitPages();
    this.#drawOutline();
    redraw(this.#end, !outline.pages.length && nothingSaid());
    await Promise.all(
      this.#pages.map((page, index) => (!index || page.loaded) && this.#load(index)),
    );
    const { turn, find } = currentRoute().params; // as they are now: a key may have changed them
    if (turn && turn !== this.#linkedTurn && this.element.isConnected) await this.#open(turn, find);
    else if (isFollowing) await this.#goToEnd();
    this.#showPosition();
    if (hasGrown) this.#loadAhead();
  }

  get #isAtEnd() {
    const { bottom, height } = this.#end.getBoundingClientRect();
    return height > 0 && bottom <= innerHeight + NEAR_THE_END_PX;
  }

  /** The number of the message that is being read, from 0. */
  get #position() {
    const line = this.element.parentElement.getBoundingClientRect().top + READING_LINE_PX;
    const isBelowLine = (element) => element.getBoundingClientRect().bottom > line;
    const index = this.#pages.findIndex(({ element }) => isBelowLine(element));
    const entries = [...(this.#pages[index]?.element.children ?? [])];
    return Math.max(index, 0) * this.#outline.page_size + Math.max(entries.findIndex(isBelowLine), 0);
  }

  #drawOutline() {
    const go = {
      toTurn: (turn) => this.#goToTurn(turn),
      toMessage: (at) => this.#goToMessage(at),
    };
    redraw(this.#side, conversationOutline(this.#outline, this.#currentTurn, go));
  }

  #showPosition() {
    this.#toEnd.hidden = this.#isAtEnd;
    const position = this.#position;
    const current = this.#outline.turns.findLast(({ at }) => at <= position)?.turn;
    if (current === this.#currentTurn) return;
    this.#currentTurn = current;
    this.#drawOutline();
    const row = this.#side.querySelector("[aria-current]");
    const list = row?.closest(".outline-rows");
    if (row && !list.matches(":hover")) list.scrollTop = row.offsetTop - list.clientHeight / 2;
  }

  #fitPages() {
    const count = this.#outline.pages.length;
    for (const { element } of this.#pages.splice(count)) element.remove();
    while (this.#pages.length < count) {
      const element = h("section.message-page", { "data-page": this.#pages.length });
      this.#pages.push({ element });
      this.#inSight.observe(this.#messages.appendChild(element));
    }
  }

  /** Fetch and draw a page, unless it is as it was. Return a promise of its messages. */
  #load(index) {
    const [page, checksum] = [this.#pages[index], this.#outline.pages[index]];
    if (!page || page.checksum === checksum) return page?.loaded;
    const draw = (entries) => entries.map((entry) => message(this.#run, entry));
    page.checksum = checksum;
    return (page.loaded = api.messages(this.#run, index + 1).then(
      (entries) => {
        if (page.checksum === checksum) redraw(page.element, draw(entries));
        return entries;
      },
      (error) => {
        page.checksum = null;
        throw error;
      },
    ));
  }

  async #loadAhead() {
    for (let index = 1; index < EAGER_PAGES && this.element.isConnected; index++) {
      await this.#load(index);
      await new Promise((resolve) => setTimeout(resolve)); // or an exported file would never pause
    }
  }

  /** Follow a link to a turn. One from a search goes to the first match in that turn. */
  async #open(number, find) {
    const { turns, pages, page_size: size } = this.#outline;
    this.#linkedTurn = number;
    const start = turns[number - 1]?.at;
    const end = turns[Number(number)]?.at ?? pages.length * size;
    for (let at = number === "1" ? 0 : start; find && at < end; at++) {
      const entry = (await this.#load(Math.floor(at / size)))[at % size];
      if (!entry?.nodes || !findHighlight(entry.text)) continue;
      const element = await this.#goToMessage(at);
      return element.querySelector("mark")?.scrollIntoView({ block: "nearest" });
    }
    if (start >= 0) await this.#goToMessage(start);
  }

  async #goToTurn(turn) {
    if (!turn) return;
    this.#linkedTurn = String(turn.turn);
    setParams({ turn: turn.turn });
    await this.#goToMessage(turn.at);
  }

  async #goToMessage(at) {
    const size = this.#outline.page_size;
    const index = Math.floor(at / size);
    await Promise.all([index - 1, index, index + 1].map((near) => this.#load(near)));
    const entry = this.#pages[index].element.children[at % size];
    entry.scrollIntoView();
    entry.animate({ backgroundColor: ["var(--selected)", "transparent"] }, 1200);
    this.#transcript.focus({ preventScroll: true });
    return entry;
  }

  async #goToEnd() {
    await Promise.all([2, 1].map((back) => this.#load(this.#pages.length - back)));
    this.#end.scrollIntoView({ block: "end" });
  }
}

const nothingSaid = () =>
  emptyState("No conversation", "This run has no recorded prompts, replies or tool calls.");
