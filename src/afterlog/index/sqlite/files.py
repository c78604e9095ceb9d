"""Indexing the new bytes of the trace files: which blocks they form, and whose records they are."""

import os
import sqlite3
import zlib
from collections.abc import Container, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple

from afterlog.index import json_search
from afterlog.index.blocks import (
    check_utf8_path,
    ending_checksum,
    is_complete_line,
    is_event,
    is_pruned,
    read_block,
)
from afterlog.index.merging import gc_paused
from afterlog.index.sqlite import runs
from afterlog.index.sqlite.schema import OutdatedError, get_setting, set_setting, to_json
from afterlog.model.times import from_datetime
from afterlog.storage import lines, paths, state
from afterlog.storage.content import content_in
from afterlog.storage.lines import Line

_MAX_INTEGER = 2**63 - 1
_MAX_PARSED_BYTES = 32 * 1024 * 1024
"""This much of the new records stays in memory for merging. The rest is read a second time."""

FileStat = tuple[int, int, int]
"""A file's size, modification time and inode."""


class _Block(NamedTuple):
    id: int
    file: int
    offset: int
    text: bytes


class _Segment(NamedTuple):
    run: str
    offset: int
    length: int
    records: list[Line]


def is_up_to_date(db: sqlite3.Connection, store: Path) -> bool:
    """Return whether `index_events` would have nothing to do. Raise OutdatedError."""
    same_state = get_setting(db, "state file") == _state_file_stat(store)
    return same_state and not changed_files(db, store, paths.EVENTS_SUFFIX)


def changed_files(db: sqlite3.Connection, store: Path, suffix: str) -> dict[str, FileStat]:
    """Return the files with this suffix that are new or changed, without opening any.

    Raise OutdatedError if an indexed file is gone.
    """
    query = "SELECT path, size, mtime_ns, inode FROM files WHERE suffix = ?"
    indexed = {row[0]: row[1:] for row in db.execute(query, [suffix])}
    present = {path: _file_stat(stat) for path, stat in paths.pair_files(store, suffix)}
    if gone := indexed.keys() - present.keys():
        raise OutdatedError(gone.pop())
    return {path: stat for path, stat in present.items() if stat != indexed.get(path)}


def pruned_runs(db: sqlite3.Connection) -> dict[str, int]:
    """Return the time up to which each pruned run's records are hidden."""
    return dict(get_setting(db, "pruned runs", {}))


def index_events(db: sqlite3.Connection, store: Path) -> None:
    """Index the new lines of the events files, and merge each run that they belong to again."""
    pruned = _update_pruned_runs(db, store)
    changed_runs: dict[str, None] = {}
    parsed: dict[tuple[int, int], list[Line]] = {}
    parsed_bytes = 0
    with gc_paused():
        for block in _new_blocks(db, store, paths.EVENTS_SUFFIX):
            parsed_bytes += len(block.text)
            for segment in _index_records(db, block, pruned):
                changed_runs[segment.run] = None
                if parsed_bytes <= _MAX_PARSED_BYTES:
                    parsed[block.id, segment.offset] = segment.records
        runs.update(db, store, [run for run in changed_runs if run], parsed)


def index_content(db: sqlite3.Connection, store: Path) -> None:
    """Index the new lines of the content files. This is put off until some content is needed."""
    for block in _new_blocks(db, store, paths.CONTENT_SUFFIX):
        rows, offset = [], block.offset
        for line in block.text.split(b"\n"):
            if key_and_start := content_in(line):
                key, start = key_and_start
                rows.append((key, block.file, offset + start, len(line) - start))
            offset += len(line) + 1
        # The first copy is kept: what a line cites is written before it, so no chain can loop.
        db.executemany("INSERT OR IGNORE INTO content VALUES (?, ?, ?, ?)", rows)
        _save_folded_lines(db, block)


def _file_stat(stat: os.stat_result) -> FileStat:
    return stat.st_size, stat.st_mtime_ns & _MAX_INTEGER, stat.st_ino & _MAX_INTEGER


def _state_file_stat(store: Path) -> list[int] | None:
    try:
        return list(_file_stat((store / paths.STATE).stat()))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _update_pruned_runs(db: sqlite3.Connection, store: Path) -> dict[str, int]:
    """Return the pruned runs. Raise OutdatedError if the index may still hold one of them."""
    stat = _state_file_stat(store)
    if stat != get_setting(db, "state file"):
        pruned = state.pruned_runs(store)
        if pruned != pruned_runs(db) and db.execute("SELECT 1 FROM blocks LIMIT 1").fetchone():
            raise OutdatedError(paths.STATE)
        set_setting(db, "state file", stat)
        set_setting(db, "pruned runs", pruned)
    return pruned_runs(db)


def _new_blocks(db: sqlite3.Connection, store: Path, suffix: str) -> Iterator[_Block]:
    """Yield the blocks that are not indexed yet, adding them to `blocks` and updating `files`."""
    split = lines.blocks if suffix == paths.EVENTS_SUFFIX else _content_blocks
    for path, stat in sorted(changed_files(db, store, suffix).items()):
        file, position, checksum = _resume_point(db, store, path, suffix, stat)
        try:
            handle = open(store / paths.TRACES / path, "rb")  # noqa: SIM115
        except FileNotFoundError:
            raise OutdatedError(path) from None
        with handle:
            handle.seek(position)
            for offset, text in split(handle):
                insert = "INSERT INTO blocks (file, offset, length) VALUES (?, ?, ?)"
                block_id = db.execute(insert, [file, offset, len(text)]).lastrowid or 0
                yield _Block(block_id, file, offset, text)
                position, checksum = offset + len(text), zlib.crc32(text, checksum)
                if position >= stat[0]:  # a busy writer must not keep a reader here for ever
                    break
        db.execute(
            """UPDATE files SET size = ?, mtime_ns = ?, inode = ?,
               indexed_bytes = ?, checksum = ?, ending_checksum = ? WHERE id = ?""",
            [*stat, position, checksum, ending_checksum(store, path, position), file],
        )


def _resume_point(
    db: sqlite3.Connection, store: Path, path: str, suffix: str, stat: FileStat
) -> tuple[int, int, int]:
    """Return a file's id, how many of its bytes are indexed, and their checksum.

    Raise OutdatedError if those bytes have changed. A new modification time alone proves nothing:
    a copy has one, and so has a file in the middle of a write.
    """
    scope = paths.folder_scope(check_utf8_path(store, path).partition("/")[0])
    insert = "INSERT OR IGNORE INTO files (path, suffix, scope) VALUES (?, ?, ?)"
    db.execute(insert, [path, suffix, scope])
    query = """SELECT id, size, inode, indexed_bytes, checksum, ending_checksum
               FROM files WHERE path = ?"""
    file, old_size, old_inode, indexed, checksum, old_ending = db.execute(query, [path]).fetchone()
    size, _, inode = stat
    if size > old_size and inode == old_inode:  # it looks like an append, so check only the end
        is_intact = ending_checksum(store, path, indexed) == old_ending
    else:
        is_intact = _checksum(store, path, indexed) == checksum
    if not is_intact:
        raise OutdatedError(path)
    return file, indexed, checksum


def _checksum(store: Path, path: str, length: int) -> int:
    checksum = 0
    for offset in range(0, length, lines.BLOCK_BYTES):
        text = read_block(store, path, offset, min(lines.BLOCK_BYTES, length - offset))
        checksum = zlib.crc32(text, checksum)
    return checksum


def _content_blocks(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield blocks of whole lines, however long, with their offsets."""
    offset = file.tell()
    while text := file.read(lines.BLOCK_BYTES):
        text += file.readline()
        last_line = text.rfind(b"\n") + 1
        if not text.endswith(b"\n") and not is_complete_line(
            text[last_line:]
        ):  # still being written
            if last_line:
                yield offset, text[:last_line]
            return
        yield offset, text
        offset += len(text)


def _index_records(
    db: sqlite3.Connection, block: _Block, pruned: Mapping[str, int]
) -> list[_Segment]:
    """Index one block of an events file, and return its segments."""
    records, skipped = lines.parse(block.text)
    hidden = {text for text, record in records if is_pruned(record, pruned)} if pruned else set()
    segments = list(_segments(block, records, hidden))
    db.executemany(
        "INSERT INTO segments VALUES (?, ?, ?, ?, ?)",
        [
            (run, block.id, offset, length, any(is_event(record) for _, record in own_records))
            for run, offset, length, own_records in segments
        ],
    )
    _save_folded_lines(db, block, hidden)
    if shown := [record for segment in segments for _, record in segment.records]:
        times = [record.ts for record in shown]
        types = to_json(sorted({record.type for record in shown}))
        db.execute(
            "UPDATE blocks SET first_us = ?, last_us = ?, types = ? WHERE id = ?",
            [from_datetime(min(times)), from_datetime(max(times)), types, block.id],
        )
    if skipped or not all(segment.run for segment in segments):
        update = """UPDATE files SET skipped_lines = skipped_lines + ?, has_lines_without_run = 1
                    WHERE id = ?"""
        db.execute(update, [skipped, block.file])
    return segments


def _segments(block: _Block, records: list[Line], hidden: set[bytes]) -> Iterator[_Segment]:
    """Split a block's records into series of one run each, leaving out the `hidden` lines."""

    def run_of(line: Line) -> str | None:
        return None if hidden and line[0] in hidden else line[1].run or ""

    text, end = block.text, 0

    def find_next(line: bytes) -> int:
        # A record usually follows one newline. Testing for that is quicker than a search.
        return end + 1 if text.startswith(line, end + 1) else text.index(line, end)

    for run, group in groupby(records, run_of):
        own_records = list(group)
        start = find_next(own_records[0][0])
        for line, _ in own_records:
            end = find_next(line) + len(line)
        if run is not None:
            yield _Segment(run, block.offset + start, end - start, own_records)


def _save_folded_lines(
    db: sqlite3.Connection, block: _Block, hidden: Container[bytes] = ()
) -> None:
    if not json_search.may_need_folding(block.text):
        return
    folded = [
        b"" if hidden and line.strip() in hidden else json_search.folded_if_different(line)
        for line in block.text.split(b"\n")
    ]
    if any(folded):
        db.execute("INSERT INTO folded_blocks VALUES (?, ?)", [block.id, b"\n".join(folded)])
