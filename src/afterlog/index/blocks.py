"""Blocks: the stretches of the events files that the index has read, and where they are."""

import os
import sqlite3
import zlib
from collections.abc import Mapping
from pathlib import Path

from afterlog.index.tables import EACH, column, packed
from afterlog.model.errors import AfterlogError
from afterlog.model.records import SPAN_TYPES, StoredRecord
from afterlog.model.rows import Event, RunFilter
from afterlog.model.times import from_datetime
from afterlog.storage import lines, paths
from afterlog.storage.lines import Line

ENDING_BYTES = 256


def visible(found: list[Line], pruned: Mapping[str, int]) -> list[Line]:
    """Less what is left of pruned runs."""
    if not pruned:
        return found
    return [
        (text, record)
        for text, record in found
        if record.run not in pruned or from_datetime(record.ts) > pruned[record.run or ""]
    ]


def is_event(record: StoredRecord) -> bool:
    return not (record.type in SPAN_TYPES and record.run and record.span)


def as_event(line: Line) -> Event:
    record = line[1]
    when, data = from_datetime(record.ts), record.data or {}
    place = record.run, record.span
    return Event(
        lines.record_id(line), when, record.type, *place, data, record.summary, record.source
    )


def read_block(store: Path, path: str, offset: int, length: int) -> bytes:
    try:
        fd = os.open(f"{store}/{paths.TRACES}/{path}", os.O_RDONLY)
    except FileNotFoundError:  # pruned a moment ago
        return b""
    try:
        return os.pread(fd, length, offset)
    finally:
        os.close(fd)


def ending(store: Path, path: str, done: int) -> int:
    """A checksum of the last bytes read, to see later that a file is still the same one."""
    length = min(done, ENDING_BYTES)
    return done and zlib.crc32(read_block(store, path, done - length, length))


def storable(store: Path, path: str) -> str:
    try:
        path.encode()
    except UnicodeEncodeError:
        place = store / paths.TRACES / path
        raise AfterlogError(f"The name {str(place)!r} is not UTF-8. Rename it.") from None
    return path


def skipped(db: sqlite3.Connection, where: RunFilter) -> dict[str, int]:
    """A skipped line names no run, agent or time, so only its file says whom it may concern."""
    found = dict(db.execute("SELECT path, skipped FROM files WHERE skipped"))
    if found and where.scopes is not None:
        folders = set(map(paths.scope_folder, where.scopes))
        found = {path: lost for path, lost in found.items() if path.partition("/")[0] in folders}
    runs = None if where.runs is None else packed(where.runs)
    tests = {
        f"blocks.id IN (SELECT block FROM run_blocks WHERE run IN {EACH})": runs,
        "ifnull(last_us >= ?, 1)": where.since_us,
        "ifnull(first_us < ?, 1)": where.until_us,
    }
    for test, value in tests.items():
        if found and value is not None:
            query = f"""SELECT path FROM files WHERE skipped
                        AND id IN (SELECT file FROM blocks WHERE {test})"""
            found = {path: found[path] for path in column(db, query, value) if path in found}
    return found
