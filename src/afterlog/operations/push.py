"""Sending the whole store to ClickHouse or to an OTLP receiver."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from afterlog.config.addresses import Address
from afterlog.config.settings import Privacy
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.pushing import Pushed, Sender, UnavailableError
from afterlog.operations.context import StoreContext
from afterlog.storage.masking.masker import masker_for
from afterlog.storage.pushed import record_push

PATIENCE_SECONDS = 60.0
_FIRST_WAIT, _MAX_WAIT = 0.5, 30.0
_PAUSE_SECONDS = 1.0

OnWait = Callable[[str, float], None]
"""Called with why the server is unavailable, and the seconds until the next try."""


def push(
    context: StoreContext,
    url: str,
    *,
    patience: float = PATIENCE_SECONDS,
    on_wait: OnWait | None = None,
) -> Pushed:
    """Send what is new. Give up once the server has been unavailable for `patience` seconds."""
    if not patience >= 0:
        raise UsageError(f"The time to keep trying must be 0 seconds or more, not {patience}.")
    with closing(_open_sender(context, url, following=False)) as sender:
        return _send_with_retries(sender, context.path, patience, on_wait)


def keep_pushing(
    context: StoreContext, url: str, *, on_wait: OnWait | None = None
) -> Iterator[Pushed]:
    """Push now, and again whenever there is more. It never ends, and never gives up."""
    with closing(_open_sender(context, url, following=True)) as sender:
        while True:
            began = time.process_time()
            pushed = _send_with_retries(sender, context.path, float("inf"), on_wait)
            cpu_seconds = time.process_time() - began
            yield pushed
            # A long run is summed up again each time, which must not take a whole core.
            time.sleep(min(max(_PAUSE_SECONDS, 3 * cpu_seconds), _MAX_WAIT))


def _open_sender(context: StoreContext, url: str, following: bool) -> Sender:
    # Each sender needs an optional extra.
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


def _send_with_retries(
    sender: Sender, store: Path, patience: float, on_wait: OnWait | None
) -> Pushed:
    """Send all that is new, with exponential backoff. Jitter keeps hosts from retrying at once."""

    pushed, wait, deadline = Pushed(to=sender.location), _FIRST_WAIT, None
    while True:
        try:
            for part in sender.send():
                record_push(store, masker_for(Privacy()).text(sender.location))
                pushed.add(part)
                wait, deadline = _FIRST_WAIT, None
            return pushed
        except UnavailableError as error:
            deadline = deadline or time.monotonic() + patience
            remaining = deadline - time.monotonic()
            if remaining <= (error.seconds or 0):
                raise AfterlogError(f"{error} Nothing is lost: push again to go on.") from None
            seconds = error.seconds or min(wait * random.SystemRandom().uniform(0.5, 1), remaining)
            if on_wait:
                on_wait(str(error), seconds)
            time.sleep(seconds)
            wait = min(2 * wait, _MAX_WAIT)
