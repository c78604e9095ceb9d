"""Splitting a database of sessions, so that import treats each session as a file of its own.

Each then has its own progress, project and settings, and one that fails holds up no other.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from afterlog.formats.base import FormatError
from afterlog.formats.source import read_head
from afterlog.importing import progress, registry
from afterlog.importing.find import DATABASE_SUFFIXES, Candidate, Part


def split_databases(files: list[Candidate]) -> Iterator[Candidate]:
    """Yield the files, with each database of sessions replaced by its sessions."""
    for file in files:
        parts = None
        if (file.named or file.path.endswith(DATABASE_SUFFIXES)) and os.path.isfile(file.path):
            with suppress(OSError, FormatError):  # reading the file reports the same error
                parts = _parts_of(file.path, progress.file_stamp(file.path, ("-wal",)))
        yield from [file] if parts is None else (file._replace(part=part) for part in parts)


@lru_cache(maxsize=8)
def _parts_of(path: str, stamp: progress.Stamp) -> list[Part] | None:
    """List a file's sessions. With `stamp` in the cache's key, a watch lists them once a change."""
    with open(path, "rb") as file:
        if file.read(6) != b"SQLite":
            return None
    key = registry.detect_format(Path(path), read_head(Path(path)))
    file_format = registry.load_format(key) if key else None
    if not (key and file_format and file_format.list_parts):
        return None
    return [Part(name, key, state) for name, state in file_format.list_parts(Path(path)).items()]
