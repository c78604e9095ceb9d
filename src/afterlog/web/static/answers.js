// The answers that a page about many runs has from the server. Each is drawn as soon as it comes.

import { api } from "./api.js";

export class Answers {
  #slots = new Map(); // a name, to what `get` returns and the `key` of its latest request
  #draw;

  constructor(draw) {
    this.#draw = draw;
  }

  /** Return `{ value, error, isOutdated }`. An outdated value answers an earlier request. */
  get(name) {
    return this.#slots.get(name) ?? {};
  }

  /**
   * Fetch the `requests` that changed or, with `again`, all of them. Each is the arguments of
   * `api.list`, or else false. They go one at a time, so put the quickest first: the server is no
   * faster with several, and one that the reader has replaced meanwhile is never sent.
   */
  async load(requests, again) {
    let previous = null;
    for (const [name, request] of Object.entries(requests)) {
      const slot = this.#slotFor(name, request);
      if (!request) continue;
      const ready = Promise.all([previous, slot.fetched?.catch(() => {})]);
      const fetch = () => (again || slot.isOutdated) && this.#fetch(name, slot, request);
      slot.fetched = previous = ready.then(fetch);
    }
    this.#draw();
    await previous;
  }

  #slotFor(name, request) {
    const [before, key] = [this.get(name), JSON.stringify(request)];
    if (!request) this.#slots.delete(name);
    else if (before.key !== key)
      this.#slots.set(name, { key, value: before.value, isOutdated: true });
    return this.get(name);
  }

  async #fetch(name, slot, request) {
    if (this.get(name) !== slot) return;
    let value, error;
    try {
      value = await api.list(...request);
    } catch (failure) {
      // A request that was refused concerns only its own part of the page.
      if (failure.status !== 400 && failure.status !== 404) throw failure;
      error = failure;
    }
    Object.assign(slot, { value, error, isOutdated: false });
    if (this.get(name) === slot) this.#draw();
  }
}
