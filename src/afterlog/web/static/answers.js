// The answers that a page about many runs has from the server. Each is drawn as soon as it comes.

import { api } from "./api.js";

export class Answers {
  #slots = new Map(); // a name, to its latest request as `key`, and what `get` returns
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
   * `api.list`, or else false. Rejects if the server cannot be used at all.
   */
  async load(requests, again) {
    const fetches = Object.entries(requests).map(([name, request]) => {
      if (request) return this.#fetch(name, request, again);
      this.#slots.delete(name);
    });
    this.#draw();
    await Promise.all(fetches);
  }

  async #fetch(name, request, again) {
    const key = JSON.stringify(request);
    const isSame = () => this.get(name).key === key;
    if (isSame()) {
      await this.get(name).fetched;
      if (!again || !isSame()) return;
    }
    const before = this.get(name);
    const slot = isSame() ? { ...before } : { key, value: before.value, isOutdated: true };
    this.#slots.set(name, slot);
    const settle = (result) => {
      if (this.#slots.get(name) !== slot) return;
      this.#slots.set(name, { key, ...result });
      this.#draw();
    };
    slot.fetched = api.list(...request).then(
      (value) => settle({ value }),
      (error) => {
        // A request that was refused concerns only its own part of the page.
        if (error.status === 400 || error.status === 404) return settle({ error });
        slot.key = null;
        throw error;
      },
    );
    await slot.fetched;
  }
}
