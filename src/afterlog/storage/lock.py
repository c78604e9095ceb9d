"""File locks for readers and importers. Recording never takes one."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afterlog.storage import paths


@contextmanager
def locked(store: Path, name: str) -> Iterator[None]:
    """Wait for the store's lock of this name. The system frees it if its holder is killed."""
    paths.create(store)
    with open(store / f"{name}.lock", "a", opener=paths.private_opener) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a child has forked
