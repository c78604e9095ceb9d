"""Sending the whole store to ClickHouse or to an OTLP receiver."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from afterlog.config.settings import Privacy
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.operations.context import StoreContext

if TYPE_CHECKING:
    from afterlog.model.sending import Pushed, Sender

PATIENCE_SECONDS = 60.0
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0
_PAUSE_SECONDS = 1.0

OnWait = Callable[[str, float], None]
"""Called with why the server is away, and the seconds until the next try."""


def push(
    context: StoreContext,
    url: str,
    *,
    patience: float = PATIENCE_SECONDS,
    on_wait: OnWait | None = None,
) -> "Pushed":
    """Send what is new. It gives up once the server has been away for `patience` seconds."""
    if not patience >= 0:
        raise UsageError(f"The time to keep trying must be 0 seconds or more, not {patience}.")
    with closing(_sender(context, url, following=False)) as sender:
        return _persist(sender, context.path, patience, on_wait)


def keep_pushing(
    context: StoreContext, url: str, *, on_wait: OnWait | None = None
) -> "Iterator[Pushed]":
    """Push now, and again whenever there is more. It never ends, and never gives up."""
    with closing(_sender(context, url, following=True)) as sender:
        while True:
            began = time.process_time()
            pushed = _persist(sender, context.path, float("inf"), on_wait)
            worked = time.process_time() - began
            yield pushed
            # A long run is summed up again each time, which must not take a whole core.
            time.sleep(min(max(_PAUSE_SECONDS, 3 * worked), _LONGEST_WAIT))


def _sender(context: StoreContext, url: str, following: bool) -> "Sender":
    from afterlog.config.addresses import Address
    from afterlog.index.clickhouse.engine import SCHEMES

    address = Address(url)
    if address.scheme in SCHEMES:
        from afterlog.index.clickhouse.sender import ClickHouseSender

        return ClickHouseSender(context.path, url)
    if address.scheme in ("http", "https"):
        from afterlog.operations.otlp_sender import OtlpSender

        return OtlpSender(context, address, following)
    raise UsageError(
        f"afterlog cannot push to {address.scheme}://. Use clickhouse://, clickhouses:// or "
        "chdb://, or http:// or https:// for OTLP."
    )


def _persist(sender: "Sender", store: Path, patience: float, on_wait: OnWait | None) -> "Pushed":
    """Waits double, with jitter so that many hosts do not come back at once."""
    import random

    from afterlog.model.sending import Pushed, UnavailableError
    from afterlog.storage.masking.masker import masker_for
    from afterlog.storage.pushed import note

    pushed, wait, deadline = Pushed(to=sender.location), _FIRST_WAIT, None
    while True:
        try:
            for part in sender.send():
                note(store, masker_for(Privacy()).text(sender.location))
                pushed.add(part)
                wait, deadline = _FIRST_WAIT, None
            return pushed
        except UnavailableError as error:
            deadline = deadline or time.monotonic() + patience
            left = deadline - time.monotonic()
            if left <= (error.seconds or 0):
                raise AfterlogError(f"{error} Nothing is lost: push again to go on.") from None
            seconds = error.seconds or min(wait * random.SystemRandom().uniform(0.5, 1), left)
            if on_wait:
                on_wait(str(error), seconds)
            time.sleep(seconds)
            wait = min(2 * wait, _LONGEST_WAIT)
