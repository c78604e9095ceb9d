"""Listing records as they are stored. The index says which blocks of the files to read."""

import heapq
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from afterlog.index import tables
from afterlog.index.base import RecordFilter
from afterlog.index.blocks import ending, read_block, visible
from afterlog.model.records import StoredRecord
from afterlog.model.rows import RunFilter, Span
from afterlog.model.times import from_datetime, now
from afterlog.storage import lines
from afterlog.storage.lines import Line

if TYPE_CHECKING:
    from afterlog.index.text import Sieve

_FOREVER = 2**62
_RUNS_HELD = 1024

_Files = Mapping[str, tuple[int, int]]


class MovedError(Exception):
    """A file was renamed or deleted while it was being listed."""


class Position(NamedTuple):
    """An index's last block. For another index, how far each file was read and its `ending`.

    A pair that was renamed since then is known only by time: `newest_us` is the latest seen.
    """

    identity: str = ""
    block: int = 0
    files: _Files = {}
    newest_us: int = 0


class _Block(NamedTuple):
    path: str
    offset: int
    length: int
    id: int
    first_us: int
    last_us: int
    scope: str
    loose: bool
    types: str


def position(db: sqlite3.Connection, before: Position) -> Position:
    """`before` itself, if nothing has been read since."""
    present = tables.meta(db, "identity"), tables.last_block(db)
    if present == before[:2]:
        return before
    seen = before.block if present[0] == before.identity else 0
    query = "SELECT max(last_us) FROM blocks WHERE id > ? AND last_us <= ?"
    newest = tables.column(db, query, seen, now())[0] or 0
    return Position(*present, _files(db), max(newest, before.newest_us))


def resumed(
    first: Iterator[Line], again: Callable[[], Iterator[Line]], direction: int
) -> Iterator[Line]:
    """Lines in time order. If a file moves, it goes on from the same instant in a new listing."""
    listing, instant, given = first, -_FOREVER * 2, set[bytes]()
    while True:
        try:
            for line in listing:
                when = from_datetime(line[1].ts) * direction
                if when > instant:
                    instant, given = when, set()
                if when == instant and (identity := _identity(line)) not in given:
                    given.add(identity)
                    yield line
            return
        except MovedError:
            listing = again()


class Listing:
    """One query. It takes all that it needs from the database when it is made.

    With `after`, it lists only what came later: a position holds even across a rebuild.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        store: Path,
        spans: Callable[[str], list[Span]],
        select: RecordFilter,
        *,
        after: Position | None = None,
        sieve: "Sieve | None" = None,
    ) -> None:
        where = select.where
        self._store, self._select, self._sieve = store, select, sieve
        self._after = after
        self._pruned = tables.pruned_runs(db)
        self._since = -_FOREVER if where.since_us is None else where.since_us
        self._until = _FOREVER if where.until_us is None else where.until_us
        self._wanted_type = cache(
            lambda name: not select.types or any(fnmatchcase(name, glob) for glob in select.types)
        )
        self._runs = _runs_in(db, where)
        query = """SELECT path, offset, length, blocks.id, first_us, last_us, scope, blocks.loose,
                   types FROM blocks JOIN files ON files.id = file
                   WHERE last_us >= ? AND first_us < ? AND blocks.id > ?"""
        seen = after.block if after and after.identity == tables.meta(db, "identity") else 0
        values: list[object] = [self._since, self._until, seen]
        if sieve:
            query += f" AND blocks.id IN {tables.EACH}"
            values.append(tables.packed(list(sieve.reach)))
        found: Iterable[_Block] = map(_Block._make, db.execute(query, values))
        if after and not seen:
            found = _later(found, store, after.files, _files(db))
        if self._runs is not None:
            held = _blocks_of(db, self._runs, seen)
            found = (b for b in found if b.id in held or (b.loose and self._takes_loose(b.scope)))
        if select.types:
            found = (b for b in found if any(map(self._wanted_type, msgspec.json.decode(b.types))))
        self._blocks = sorted(found)
        self._sources = lru_cache(_RUNS_HELD)(
            lambda run: {span.id: span.source for span in spans(run or "")}
        )

    def lines(self, tail: int | None = None) -> Iterator[Line]:
        if tail is None:
            return self.oldest()
        return reversed([line for _, line in zip(range(tail), self.newest(), strict=False)])

    def oldest(self) -> Iterator[Line]:
        return self._in_order(1)

    def newest(self) -> Iterator[Line]:
        return self._in_order(-1)

    def _in_order(self, direction: int) -> Iterator[Line]:
        """Forwards or backwards in time, holding only the blocks that overlap the present."""
        edges = [b.first_us if direction > 0 else -b.last_us for b in self._blocks]
        waiting: list[tuple[int, int, int, Line]] = []
        instant, seen = None, set[bytes]()
        for edge, rank in [*sorted(zip(edges, count())), (_FOREVER * 2, None)]:
            while waiting and waiting[0][0] < edge:
                when, _, _, line = heapq.heappop(waiting)
                if when != instant:
                    instant, seen = when, set()
                if (identity := _identity(line)) not in seen:
                    seen.add(identity)
                    yield line
            if rank is not None:
                for place, (when, line) in enumerate(self._matches(self._blocks[rank])):
                    order = (when * direction, rank * direction, place * direction)
                    heapq.heappush(waiting, (*order, line))

    def _matches(self, block: _Block) -> Iterator[tuple[int, Line]]:
        text = read_block(self._store, block.path, block.offset, block.length)
        if len(text) < block.length:
            raise MovedError(block.path)
        since = self._since
        if (after := self._after) and after.identity and _is_renamed(block.path, after):
            since = max(since, after.newest_us + 1)
        if self._sieve and not (text := self._sieve.narrow(block.id, text)):
            return
        for line in visible(lines.parse(text)[0], self._pruned):
            if self._wanted_type(line[1].type) and self._wanted(line[1], block.scope):
                when = from_datetime(line[1].ts)
                if since <= when < self._until:
                    yield when, line

    def _wanted(self, record: StoredRecord, scope: str) -> bool:
        if self._runs is not None and not (
            record.run in self._runs if record.run else self._takes_loose(scope)
        ):
            return False
        if glob := self._select.source:
            source = record.source or self._sources(record.run).get(record.span or "") or ""
            return fnmatchcase(source, glob) or fnmatchcase(source.rpartition("/")[2], glob)
        return True

    def _takes_loose(self, scope: str) -> bool:
        """Whether to list this scope's events that are outside any run."""
        where = self._select.where
        by_run = where.runs is not None or where.sessions is not None or where.agent or where.host
        return not by_run and (where.scopes is None or scope in where.scopes)


def _identity(line: Line) -> bytes:
    return (line[1].id or "").encode() or line[0]


def _runs_in(db: sqlite3.Connection, where: RunFilter) -> set[str] | None:
    timeless = msgspec.structs.replace(where, since_us=None, until_us=None)
    if timeless == RunFilter():
        return None
    condition, parameters = tables.run_conditions(timeless)
    return set(tables.column(db, f"SELECT id FROM run_rows WHERE {condition}", *parameters))


def _is_renamed(path: str, since: Position) -> bool:
    return "~" in path.partition("/")[2] and path not in since.files


def _files(db: sqlite3.Connection) -> _Files:
    return {row[0]: row[1:] for row in db.execute("SELECT path, done, ending FROM files")}


def _later(blocks: Iterable[_Block], store: Path, before: _Files, now: _Files) -> Iterator[_Block]:
    """A file that was pruned and begun again under the same name is all new."""
    starts = {
        path: done
        for path, (done, ended) in before.items()
        if now.get(path) == (done, ended) or ending(store, path, done) == ended
    }
    for block in blocks:
        seen = max(0, starts.get(block.path, 0) - block.offset)
        if seen < block.length:
            yield block._replace(offset=block.offset + seen, length=block.length - seen)


def _blocks_of(db: sqlite3.Connection, runs: set[str], after: int) -> set[int]:
    query = f"SELECT block FROM run_blocks WHERE run IN {tables.EACH} AND block > ?"
    return set(tables.column(db, query, tables.packed(list(runs)), after))
