"""The live stream, as server-sent events. The store is watched only while someone listens."""

from collections.abc import AsyncIterator, Iterator
from threading import Event
from typing import Literal

import anyio
import msgspec
from starlette.concurrency import run_in_threadpool

from afterlog.model.errors import AfterlogError
from afterlog.operations.store import Store
from afterlog.web.parameters import RunId, Text

_POLL_SECONDS = 0.4
_POLLS_PER_HEARTBEAT = 40


def stream(
    store: Store,
    *,
    run: RunId | None = None,
    scope: Text | None = None,
    send: Literal["changes", "records"] = "changes",
) -> Iterator[bytes]:
    """Server-sent events: `ready`, and then a `change` whenever runs have changed.

    A change is `{"runs": [id, ...]}`. With `send=records`, each new record comes before it, as a
    `record`. When runs have been deleted, there is a `removed`.
    """
    changes = store.watch(run=run, scope=scope)

    def messages() -> Iterator[bytes]:
        yield _message("ready", {})
        for change in changes:
            records = change.records() if send == "records" else ()
            events = [_message("record", record) for record in records]
            if change.runs:
                events.append(_message("change", {"runs": change.runs}))
            if change.removed:
                events.append(_message("removed", {}))
            yield b"".join(events)

    return messages()


async def poll(messages: Iterator[bytes], closing: Event) -> AsyncIterator[bytes]:
    """Yield the messages as they come, until `closing` is set, holding no thread in between.

    A heartbeat keeps proxies from hanging up.
    """
    idle_polls = 0
    while not closing.is_set():
        try:
            message = await run_in_threadpool(next, messages)
        except (AfterlogError, OSError) as error:
            yield _message("problem", {"message": str(error).encode(errors="replace").decode()})
            return
        idle_polls = 0 if message else idle_polls + 1
        if idle_polls % _POLLS_PER_HEARTBEAT == 0:
            yield message or b":\n\n"
        await anyio.sleep(_POLL_SECONDS)


def _message(event: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event.encode(), msgspec.json.encode(data))
