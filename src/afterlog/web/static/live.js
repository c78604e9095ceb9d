// Live updates from the server.

import { api } from "./api.js";

const RETRY_MS = 2000;

/**
 * Call `onChange` with the ids of the runs that changed, or with null if any may have. A hidden tab
 * disconnects, because a browser allows only six connections to one server.
 */
export function listenForChanges(onChange, onConnection) {
  let controller = null;
  let missed = document.hidden ? null : []; // at first the page has only just loaded
  const connect = async () => {
    controller?.abort();
    if (document.hidden) return;
    const { signal } = (controller = new AbortController());
    while (!signal.aborted) {
      try {
        for await (const [event, data] of serverSentEvents(await api.stream(signal))) {
          if (event === "ready") {
            onConnection(true);
            onChange(missed);
          }
          if (event === "change") onChange(data.runs);
        }
      } catch {
        // However the stream ended, reconnect.
      }
      missed = null;
      if (!signal.aborted) onConnection(false);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  };
  document.addEventListener("visibilitychange", connect);
  connect();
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
