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

_PAUSE_SECONDS = 0.4
_PAUSES_TO_HEARTBEAT = 40


def stream(
    store: Store,
    *,
    run: RunId | None = None,
    scope: Text | None = None,
    send: Literal["changes", "records"] = "changes",
) -> Iterator[bytes]:
    """Server-sent events: `ready`, and then a `change` whenever runs have changed.

    A change is `{"runs": [id, ...]}`. With `send=records`, each new record comes before it, as a
    `record`.
    """
    changes = store.changes(run=run, scope=scope)

    def messages() -> Iterator[bytes]:
        yield _message("ready", {})
        for change in changes:
            records = change.records() if send == "records" else ()
            told = [_message("record", record) for record in records]
            if change.runs:
                told.append(_message("change", {"runs": change.runs}))
            yield b"".join(told)

    return messages()


async def paced(messages: Iterator[bytes], closing: Event) -> AsyncIterator[bytes]:
    """No thread is held between two looks. The heartbeat keeps proxies from hanging up."""
    quiet = 0
    while not closing.is_set():
        try:
            news = await run_in_threadpool(next, messages)
        except (AfterlogError, OSError) as error:
            yield _message("problem", {"message": str(error).encode(errors="replace").decode()})
            return
        quiet = 0 if news else quiet + 1
        if quiet % _PAUSES_TO_HEARTBEAT == 0:
            yield news or b":\n\n"
        await anyio.sleep(_PAUSE_SECONDS)


def _message(event: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event.encode(), msgspec.json.encode(data))
