"""Where a store has been pushed, so that `delete` and `redact` can say who has a copy."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from afterlog.model.ids import hash_text
from afterlog.storage import paths


def record_push(store: Path, location: str) -> None:
    """Record a push to a location, which must hold no credentials. Its time is the file's time."""
    with suppress(OSError):  # a read-only store can be pushed too
        (store / paths.PUSHED).mkdir(mode=0o700, exist_ok=True)
        with open(
            store / paths.PUSHED / hash_text(location)[:16], "wb", opener=paths.private_opener
        ) as file:
            file.write(location.encode(errors="replace"))


def pushed_since(store: Path, at_us: int) -> Iterator[str]:
    """Yield the locations that the store was pushed to after this time."""
    slack_us = 2_000_000  # file systems round their times
    for file in sorted((store / paths.PUSHED).glob("*")):
        if file.stat().st_mtime_ns // 1000 + slack_us >= at_us:
            yield file.read_text(errors="replace")
