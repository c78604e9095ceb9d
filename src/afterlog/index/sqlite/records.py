"""Listing records in time order. The index says which blocks of the files to read."""

import heapq
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from afterlog.index.base import RecordFilter, without_times
from afterlog.index.blocks import ending_checksum, read_block, without_pruned
from afterlog.index.sqlite import files, runs
from afterlog.index.sqlite.schema import IN_LIST, column, to_json
from afterlog.model.records import StoredRecord
from afterlog.model.rows import RunFilter, Span
from afterlog.model.times import from_datetime, now
from afterlog.storage import lines, paths
from afterlog.storage.lines import Line

FORWARDS, BACKWARDS = 1, -1

_FOREVER = 2**62
_CACHED_RUNS = 1024


class FileMovedError(Exception):
    """A file was renamed or deleted while it was being listed."""


class Block(NamedTuple):
    """A row of `blocks`, with its file. Blocks sort in file order."""

    path: str
    offset: int
    length: int
    id: int
    first_us: int
    last_us: int
    scope: str
    types: str


class Position(NamedTuple):
    """How far a follower has read. It stays valid when the index is rebuilt.

    `files` maps each path to its indexed length and the checksum of its last bytes. A file that was
    renamed since can only be resumed by time, so `newest_us` is that of the newest record.
    """

    files: Mapping[str, tuple[int, int]] = {}
    newest_us: int = 0


def current_position(db: sqlite3.Connection, previous: Position) -> Position:
    """Return the position at the end of the index, or `previous` itself if nothing is new."""
    query = "SELECT path, indexed_bytes, ending_checksum FROM files WHERE suffix = ?"
    ends = {row[0]: row[1:] for row in db.execute(query, [paths.EVENTS_SUFFIX])}
    if ends == previous.files:
        return previous
    (newest_us,) = column(db, "SELECT max(last_us) FROM blocks WHERE last_us <= ?", now())
    return Position(ends, max(newest_us or 0, previous.newest_us))


def resuming(listing: "Listing", relist: Callable[[], "Listing"], direction: int) -> Iterator[Line]:
    """Yield a listing's records. If a file moves, go on from the same instant in a new listing."""
    instant, yielded = -2 * _FOREVER, set[bytes]()
    while True:
        try:
            for line in listing.in_time_order(direction):
                time = from_datetime(line[1].ts) * direction
                if time > instant:
                    instant, yielded = time, set()
                if time == instant and (identity := _identity(line)) not in yielded:
                    yielded.add(identity)
                    yield line
            return
        except FileMovedError:
            listing = relist()


def last(newest_first: Iterator[Line], count: int) -> list[Line]:
    """Return the newest `count` records, oldest first."""
    return list(islice(newest_first, min(count, _FOREVER)))[::-1]


class Listing:
    """The records that match a filter. The database is used only while the listing is created.

    Args:
        spans: Loads a run's spans, for records that inherit their `source`.
        between: List only what was indexed between these two positions.
        prefilter: Given a block and its text, returns the lines that are worth parsing.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        store: Path,
        spans: Callable[[str], list[Span]],
        select: RecordFilter,
        *,
        between: tuple[Position, Position] | None = None,
        prefilter: Callable[[Block, bytes], bytes] | None = None,
    ) -> None:
        where = select.where
        self._store, self._select, self._prefilter = store, select, prefilter
        self._start = between[0] if between else Position()
        self._pruned = files.pruned_runs(db)
        self._since = -_FOREVER if where.since_us is None else where.since_us
        self._until = _FOREVER if where.until_us is None else where.until_us
        self._is_wanted_type = cache(
            lambda name: not select.types or any(fnmatchcase(name, glob) for glob in select.types)
        )
        self._includes_runless = cache(lambda scope: runs.includes_events_without_run(where, scope))
        self._span_sources = lru_cache(_CACHED_RUNS)(
            lambda run: {span.id: span.source for span in spans(run or "")}
        )
        self._runs = _matching_runs(db, where)
        self._blocks = sorted(self._select_blocks(db, between))

    def in_time_order(self, direction: int) -> Iterator[Line]:
        """Yield the records, holding in memory only the blocks that overlap the current time."""
        starts = [b.first_us if direction == FORWARDS else -b.last_us for b in self._blocks]
        schedule = sorted((start, number) for number, start in enumerate(starts))
        heap: list[tuple[int, int, int, Line]] = []
        instant, yielded = None, set[bytes]()
        for start, number in [*schedule, (2 * _FOREVER, None)]:
            while heap and heap[0][0] < start:
                time, _, _, line = heapq.heappop(heap)
                if time != instant:
                    instant, yielded = time, set()
                if (identity := _identity(line)) not in yielded:
                    yielded.add(identity)
                    yield line
            if number is not None:
                for position, (time, line) in enumerate(self._read(self._blocks[number])):
                    order = (time * direction, number * direction, position * direction)
                    heapq.heappush(heap, (*order, line))

    def _select_blocks(
        self, db: sqlite3.Connection, between: tuple[Position, Position] | None
    ) -> Iterable[Block]:
        query = """SELECT path, offset, length, blocks.id, first_us, last_us, scope, types
                   FROM blocks JOIN files ON files.id = file WHERE last_us >= ? AND first_us < ?"""
        parameters: list[object] = [self._since, self._until]
        if self._runs is not None:
            query += f" AND blocks.id IN (SELECT block FROM segments WHERE run {IN_LIST})"
            runless = [""] if any(map(self._includes_runless, _scopes(db))) else []
            parameters.append(to_json([*self._runs, *runless]))
        offsets = _resume_offsets(self._store, *between) if between else None
        if offsets is not None:
            query += f" AND path {IN_LIST}"
            parameters.append(to_json(list(offsets)))
        for block in map(Block._make, db.execute(query, parameters)):
            if self._select.types and not any(
                map(self._is_wanted_type, msgspec.json.decode(block.types))
            ):
                continue
            seen = offsets[block.path] - block.offset if offsets else 0
            if seen <= 0:
                yield block
            elif seen < block.length:
                yield block._replace(offset=block.offset + seen, length=block.length - seen)

    def _read(self, block: Block) -> Iterator[tuple[int, Line]]:
        """Yield the matching records of a block, each with its time."""
        text = read_block(self._store, block.path, block.offset, block.length)
        if len(text) < block.length:
            raise FileMovedError(block.path)
        if self._prefilter and not (text := self._prefilter(block, text)):
            return
        since = self._since
        if self._start.files and _was_renamed(block.path, self._start):
            since = max(since, self._start.newest_us + 1)
        for line in without_pruned(lines.parse(text)[0], self._pruned):
            if self._is_wanted_type(line[1].type) and self._matches(line[1], block.scope):
                time = from_datetime(line[1].ts)
                if since <= time < self._until:
                    yield time, line

    def _matches(self, record: StoredRecord, scope: str) -> bool:
        if self._runs is not None and not (
            record.run in self._runs if record.run else self._includes_runless(scope)
        ):
            return False
        if glob := self._select.source:
            source = record.source or self._span_sources(record.run).get(record.span or "") or ""
            return fnmatchcase(source, glob) or fnmatchcase(source.rpartition("/")[2], glob)
        return True


def skipped_lines(db: sqlite3.Connection, where: RunFilter) -> dict[str, int]:
    """See `Index.skipped`. An unreadable line names no run or time, so its file stands for it."""
    counts = dict(db.execute("SELECT path, skipped_lines FROM files WHERE skipped_lines"))
    if counts and where.scopes is not None:
        folders = set(map(paths.scope_folder, where.scopes))
        counts = {path: n for path, n in counts.items() if path.partition("/")[0] in folders}
    run_ids = None if where.runs is None else to_json(where.runs)
    conditions = {
        f"blocks.id IN (SELECT block FROM segments WHERE run {IN_LIST})": run_ids,
        "ifnull(last_us >= ?, 1)": where.since_us,
        "ifnull(first_us < ?, 1)": where.until_us,
    }
    for condition, value in conditions.items():
        if counts and value is not None:
            query = f"""SELECT path FROM files WHERE skipped_lines
                        AND id IN (SELECT file FROM blocks WHERE {condition})"""
            counts = {path: counts[path] for path in column(db, query, value) if path in counts}
    return counts


def _identity(line: Line) -> bytes:
    return (line[1].id or "").encode() or line[0]


def _scopes(db: sqlite3.Connection) -> list[str]:
    return column(db, "SELECT key FROM scopes")


def _matching_runs(db: sqlite3.Connection, where: RunFilter) -> set[str] | None:
    """Return the ids of the runs that match apart from the time range, or None if all do."""
    if without_times(where) == RunFilter():
        return None
    condition, parameters = runs.matching(without_times(where))
    return set(column(db, f"SELECT id FROM runs WHERE {condition}", *parameters))


def _was_renamed(path: str, since: Position) -> bool:
    """Return whether a file is a pair that was closed and renamed with a `~` after `since`."""
    return "~" in path.partition("/")[2] and path not in since.files


def _resume_offsets(store: Path, start: Position, end: Position) -> dict[str, int]:
    """Return the offset at which the new bytes start, for each file that has any."""
    offsets = {}
    for path, file_end in end.files.items():
        if file_end != start.files.get(path):
            offset, checksum = start.files.get(path, (0, 0))
            # A file that was pruned and started again under the same name is all new.
            offsets[path] = offset if ending_checksum(store, path, offset) == checksum else 0
    return offsets
