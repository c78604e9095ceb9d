"""Bringing the index up to date with the files, from their new bytes."""

import gc
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afterlog.index import tables
from afterlog.index.changes import Changes, changes
from afterlog.index.database import OutdatedError, transaction
from afterlog.index.progress import stamp
from afterlog.storage import paths, state


def unread(db: sqlite3.Connection, store: Path) -> Changes:
    """Raises OutdatedError."""
    return changes(db, store, paths.EVENTS_SUFFIX)


def is_current(db: sqlite3.Connection, store: Path, seen: Changes) -> bool:
    return not seen.files and tables.meta(db, "state") == _state_stamp(store)


def catch_up(db: sqlite3.Connection, store: Path, seen: Changes | None) -> None:
    """`seen` is what the caller found before it had the lock."""
    with transaction(db), no_collection():
        pruned = _pruned_now(db, store)
        changed = seen if seen and seen.still_hold(db) else unread(db, store)
        if changed.files:
            from afterlog.index.intake import take_in

            take_in(db, store, changed.files, pruned)
            changed.save(db)


@contextmanager
def no_collection() -> Iterator[None]:
    """Records hold no cycles, so looking for them among so many new objects is wasted time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _pruned_now(db: sqlite3.Connection, store: Path) -> dict[str, int]:
    pruned = tables.pruned_runs(db)
    if (latest := _state_stamp(store)) != tables.meta(db, "state"):
        before, pruned = pruned, state.pruned_runs(store)
        if pruned != before and tables.last_block(db):
            raise OutdatedError(paths.STATE)
        tables.set_meta(db, "state", latest)
        tables.set_meta(db, "pruned", tables.packed(pruned))
    return pruned


def _state_stamp(store: Path) -> str | None:
    try:
        return str(stamp((store / paths.STATE).stat()))
    except (FileNotFoundError, NotADirectoryError):
        return None
