"""How far each source was imported, kept in the store's state file."""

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
    """`source` is a hash, since a path is text that masks may apply to.

    `elsewhere` marks a session that was passed over because it belongs to another project.
    `runs` has the first and last few of its runs, to tell whether the store has lost them.
    """

    source: str
    stamp: Stamp
    format: str
    bookmark: Bookmark | None = None
    elsewhere: bool = False
    runs: list[str] | None = None


def load(store: Path) -> dict[str, Progress]:
    """Call it with the import lock held: it drops replaced lines once they are most of the file."""
    entries = list(state.read(store, Progress))
    latest = {entry.source: entry for entry in entries}
    if len(entries) > 2 * len(latest) + _SPARE_LINES:
        state.replace(store, Progress, latest.values())
    return latest


def forget_bookmarks(store: Path, is_secret: Callable[[str], bool]) -> None:
    """Drop the bookmarks that hold a secret. Their files are read from the start when they grow."""
    entries, found = list(state.read(store, Progress)), False
    for entry in entries:
        if entry.bookmark and is_secret(bytes(entry.bookmark.state).decode(errors="replace")):
            entry.bookmark, found = None, True
    if found:
        state.replace(store, Progress, {entry.source: entry for entry in entries}.values())


def sample(runs: Iterable[str]) -> list[str]:
    """Another program's own kind of id is text that masks may apply to, so it is left out."""
    unique = list(dict.fromkeys(filter(is_run_id, runs)))
    del unique[_SAMPLED_RUNS:-_SAMPLED_RUNS]
    return unique


def key_of(path: str) -> str:
    return hash_text(path)[:24]


def stamp_of(path: str, companions: tuple[str, ...] = ()) -> Stamp:
    """What shows, without reading it, that a file has changed."""
    status = os.stat(path)
    stamp: Stamp = (status.st_size, status.st_mtime_ns)
    for ending in companions:
        with suppress(FileNotFoundError):
            stamp += stamp_of(path + ending)
    return stamp
