// Live updates from the server.

import { api } from "./api.js";

const RETRY_MS = 2000;
const REST_RATIO = 9; // so following a large run takes a tenth of a core
const MAX_REST_MS = 60_000;

/**
 * Call `onChange` with the ids of the runs that changed, or with null if any may have. A hidden tab
 * disconnects, because a browser allows only six connections to one server.
 */
export function listenForChanges(onChange, onConnection) {
  let controller = null;
  let mayHaveMissed = document.hidden;
  const connect = async () => {
    controller?.abort();
    if (document.hidden) return;
    const { signal } = (controller = new AbortController());
    while (!signal.aborted) {
      try {
        for await (const [event, data] of serverSentEvents(await api.stream(signal))) {
          if (event === "ready") {
            onConnection(true);
            onChange(mayHaveMissed ? null : []);
          }
          if (event === "change") onChange(data.runs);
          if (event === "removed") onChange(null);
        }
      } catch {
        // However the stream ended, reconnect.
      }
      mayHaveMissed = true;
      if (!signal.aborted) onConnection(false);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}

/**
 * Return a function like `onChange` that calls `refresh` one call at a time, with a rest after each,
 * so that a busy store cannot swamp the page. Changes that come meanwhile are joined. The first call
 * waits for the promise `loaded`.
 */
export function paced(refresh, loaded) {
  let pending = null;
  return async (runs) => {
    if (pending) return pending.push(runs);
    pending = [runs];
    await loaded;
    while (pending.length) {
      const changed = pending.includes(null) ? null : pending.flat();
      const began = performance.now();
      pending = [];
      await refresh(changed);
      const rest = Math.min((performance.now() - began) * REST_RATIO, MAX_REST_MS);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    pending = null;
  };
}

/**
 * Yield [event, data] pairs. EventSource is not used, since it cannot send the token in a header.
 */
async function* serverSentEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let read; !(read = await reader.read()).done;) {
    const complete = (buffer + read.value).split("\n\n");
    buffer = complete.pop();
    for (const message of complete) {
      const match = /^event: (\w+)\ndata: (.*)$/s.exec(message);
      if (match) yield [match[1], JSON.parse(match[2])];
    }
  }
}
