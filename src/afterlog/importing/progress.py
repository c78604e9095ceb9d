"""How far each file has been imported. This is kept in the store's state file."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.formats.source import Bookmark
from afterlog.model.ids import hash_text, is_run_id
from afterlog.storage import state

Stamp = tuple[int, ...]

_SPARE_LINES = 2000
_SAMPLED_RUNS = 4


class Progress(msgspec.Struct, tag="import", omit_defaults=True, gc=False):
    """The saved progress of one file. The field names are stored.

    Attributes:
        source: A hash of the file's path, since the path may hold a secret.
        stamp: Its size and modification time when it was read.
        format: The key of its format.
        bookmark: Where to resume reading.
        elsewhere: It was skipped because its session belongs to another project.
        runs: Its first and last few runs, to tell whether the store has lost them.
        revision: That of the reader which read it from its start.
    """

    source: str
    stamp: Stamp
    format: str
    bookmark: Bookmark | None = None
    elsewhere: bool = False
    runs: list[str] | None = None
    revision: int = 0


WORKTREES_JOINED = Progress("worktrees joined", (), "")
"""An entry for no file. It says that the store's scopes are no longer named after worktrees."""


def load(store: Path) -> dict[str, Progress]:
    """Return the latest progress of each file, by key.

    The import lock must be held: this rewrites the state file once most of its lines are outdated.
    """
    entries = list(state.read(store, Progress))
    latest = {entry.source: entry for entry in entries}
    if len(entries) > 2 * len(latest) + _SPARE_LINES:
        state.replace(store, Progress, latest.values())
    return latest


def forget_bookmarks(store: Path, is_secret: Callable[[str], bool]) -> None:
    """Drop the bookmarks that hold a secret. Their files are read from the start when they grow."""
    entries, changed = list(state.read(store, Progress)), False
    for entry in entries:
        if entry.bookmark and is_secret(bytes(entry.bookmark.state).decode(errors="replace")):
            entry.bookmark, changed = None, True
    if changed:
        state.replace(store, Progress, {entry.source: entry for entry in entries}.values())


def sample(runs: Iterable[str]) -> list[str]:
    """Return the first and last few run IDs.

    IDs not in our format may be secret, and are dropped.
    """
    unique = list(dict.fromkeys(filter(is_run_id, runs)))
    del unique[_SAMPLED_RUNS:-_SAMPLED_RUNS]
    return unique


def progress_key(path: str) -> str:
    """Return the key under which a file's progress is saved."""
    return hash_text(path)[:24]


def file_stamp(path: str, companions: tuple[str, ...] = ()) -> Stamp:
    """Return the size and modification time of a file and of its companion files."""
    status = os.stat(path)
    stamp: Stamp = (status.st_size, status.st_mtime_ns)
    for suffix in companions:
        with suppress(FileNotFoundError):
            stamp += file_stamp(path + suffix)
    return stamp
