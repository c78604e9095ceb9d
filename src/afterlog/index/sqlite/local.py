"""`LocalIndex`, which implements `Index` on SQLite.

Search and SQL are imported when first used, since most commands need neither.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from afterlog.index.base import (
    LabelGroup,
    Pricing,
    QueryContext,
    Ranking,
    RecordFilter,
    Rows,
    RowStream,
    Summary,
    UsageGroup,
)
from afterlog.index.blocks import read_block
from afterlog.index.merging import events_in, gc_paused
from afterlog.index.sqlite import figures, files, records, runs, usage
from afterlog.index.sqlite.database import Database, Job
from afterlog.index.sqlite.records import BACKWARDS, FORWARDS, Listing, Position
from afterlog.index.sqlite.schema import (
    IN_LIST,
    OutdatedError,
    check_sqlite_version,
    column,
    to_json,
)
from afterlog.model.conditions import Condition
from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, RunFilter, Span, UsageRow
from afterlog.storage import paths
from afterlog.storage.lines import Line
from afterlog.storage.liveness import liveness

if TYPE_CHECKING:
    from afterlog.model.phrase import Phrase

T = TypeVar("T")

_MAX_REFRESH_ROUNDS = 4
_RUNS_PER_PAGE = 500


class _ThreadState(threading.local):
    content_was_missing = False


class LocalIndex:
    """See `Index`. It can be shared between threads.

    Raises AfterlogError if Python's SQLite is too old.
    """

    def __init__(self, store: Path) -> None:
        check_sqlite_version()
        self.store = store
        self._database = Database(store)
        self._read = self._database.read
        self._writer_statuses: dict[Process, Status] = {}
        self._thread = _ThreadState()

    def refresh(self) -> None:
        # A writer has crashed only if it was gone before the files were read. One that went later
        # may have ended its spans in between, so finding a new dead writer means reading again.
        statuses: dict[Process, Status] = {}
        with self._database.mutex:
            self._database.open()
            for round_number in range(_MAX_REFRESH_ROUNDS):
                writers = self._read(_open_writers) - statuses.keys()
                new = {writer: liveness(writer) for writer in writers}
                statuses |= new
                if round_number and "crashed" not in new.values():
                    break
                self._database.update()
            self._writer_statuses = statuses
        self._thread.content_was_missing = False

    def rebuild(self) -> None:
        """Delete the index and build it again from the files."""
        self._database.update(rebuild=True)

    def liveness(self, writer: Process) -> Status:
        if status := self._writer_statuses.get(writer):
            return status
        # Its spans arrived during or after the refresh, so it was alive then.
        return "unfinished" if liveness(writer) == "unfinished" else "running"

    def scopes(self) -> list[str]:
        return self._read(lambda db: column(db, "SELECT key FROM scopes ORDER BY key"))

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        query = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(0x10FFFF) LIMIT ?2"
        return self._read(lambda db: column(db, query, prefix, limit))

    def runs(
        self, where: RunFilter, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        condition, parameters = runs.matching(where, status)
        query = f"SELECT body FROM runs WHERE {condition} {runs.NEWEST_FIRST} LIMIT ?"
        parameters.append(-1 if limit is None else min(limit, 2**62))
        return self._read(lambda db: list(map(runs.decode_run, column(db, query, *parameters))))

    def run_batches(self, where: RunFilter, status: Status | None = None) -> Iterator[list[Run]]:
        condition, parameters = runs.matching(where, status)
        query = f"SELECT id FROM runs WHERE {condition} {runs.NEWEST_FIRST}"
        ids = self._read(lambda db: column(db, query, *parameters))
        for start in range(0, len(ids), _RUNS_PER_PAGE):
            yield self.runs(RunFilter(runs=tuple(ids[start : start + _RUNS_PER_PAGE])))

    def ranked(self, where: RunFilter, ranking: Ranking, prices: Pricing) -> list[str]:
        needed_prices = prices if ranking.by == "cost" else None
        return self._with_figures(lambda db: figures.ranked(db, where, ranking), needed_prices)

    def count(self, where: RunFilter, status: Status | None = None) -> int:
        return self._with_figures(lambda db: figures.count(db, where, status))

    def costing(self, where: RunFilter, bounds: Sequence[Condition], prices: Pricing) -> list[str]:
        return self._with_figures(lambda db: figures.costing(db, where, bounds), prices)

    def has_key(self, key: str, *, scores: bool) -> bool:
        query = """SELECT 1 FROM labels WHERE key = ?1
                   UNION ALL SELECT 1 FROM scores WHERE key = ?1 AND ?2 LIMIT 1"""
        return bool(self._read(lambda db: column(db, query, key, scores)))

    def keys(self, *, scores: bool) -> list[str]:
        query = "SELECT key FROM labels UNION SELECT key FROM scores WHERE ? ORDER BY 1"
        return self._read(lambda db: column(db, query, scores))

    def values(self, key: str, limit: int) -> list[str]:
        query = "SELECT value FROM labels WHERE key = ? GROUP BY 1 ORDER BY -count(*), 1 LIMIT ?"
        return self._read(lambda db: column(db, query, key, limit))

    def label_groups(self, where: RunFilter, key: str, prices: Pricing) -> list[LabelGroup]:
        return self._with_figures(lambda db: figures.label_groups(db, where, key), prices)

    def open_runs(self) -> int:
        return len(self._read(lambda db: column(db, "SELECT id FROM runs WHERE is_open")))

    def spans(self, run: str) -> list[Span]:
        def load(db: sqlite3.Connection) -> list[Span]:
            return runs.merge_spans(db, run, runs.load_records(db, self.store, run)[0])

        with gc_paused():
            return self._read(load) if run else []

    def events(self, run: str) -> list[Event]:
        def load(db: sqlite3.Connection) -> list[Event]:
            return events_in(runs.load_records(db, self.store, run, only_events=True)[0])

        with gc_paused():
            return self._read(load)

    def records(self, select: RecordFilter, tail: int | None = None) -> Iterator[Line]:
        def listing() -> Listing:
            return self._read(lambda db: Listing(db, self.store, self.spans, select))

        if tail is None:
            return self._in_time_order(listing, FORWARDS)
        return iter(records.last(self._in_time_order(listing, BACKWARDS), tail))

    def follow(self, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
        start = Position()

        def list_new(db: sqlite3.Connection) -> tuple[Position, Listing | None]:
            end = records.current_position(db, start)
            if end is start:
                return end, None
            return end, Listing(db, self.store, self.spans, select, between=(start, end))

        while True:
            end, listing = self._read(list_new)
            with suppress(records.FileMovedError):  # then the next step lists the same again
                if not listing:
                    arrived = []
                elif tail is None:
                    arrived = list(listing.in_time_order(FORWARDS))
                else:
                    arrived = records.last(listing.in_time_order(BACKWARDS), tail)
                start, tail = end, None
                yield arrived
            self.refresh()

    def usage(self, where: RunFilter, per: UsageGroup = "run") -> list[UsageRow]:
        return self._read(lambda db: usage.per_group(db, where, per))

    def usage_by_label(self, where: RunFilter, key: str, prices: Pricing) -> list[UsageRow]:
        return self._read(lambda db: usage.per_label(db, where, key, prices))

    def content(self, key: str) -> bytes | None:
        def fetch(db: sqlite3.Connection) -> bytes | None:
            if line := _content_line(db, self.store, key):
                return line
            self._index_content(db)
            return _content_line(db, self.store, key)

        line = self._database.run(fetch)
        if line is None:
            self._thread.content_was_missing = True
        return line

    def versions(self, runs: Sequence[str]) -> dict[str, str]:
        return self._read(lambda db: _versions(db, runs))

    def summaries(self, kind: str, runs: Sequence[str]) -> dict[str, Summary]:
        query = f"SELECT run, key, body FROM summaries WHERE kind = ? AND run {IN_LIST}"
        rows = self._read(lambda db: db.execute(query, [kind, to_json(runs)]).fetchall())
        return {run: Summary(key, body) for run, key, body in rows}

    def save_summaries(
        self, kind: str, summaries: Mapping[str, Summary], versions: Mapping[str, str]
    ) -> None:
        def save(db: sqlite3.Connection) -> None:
            # A run may have been deleted or redacted meanwhile, and its text must not come back.
            current = _versions(db, list(versions))
            if current == versions:
                rows = [(kind, run, *summary) for run, summary in summaries.items()]
                db.executemany("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?)", rows)

        # Missing content may still arrive, and no run's version would change when it does.
        if not self._thread.content_was_missing:
            self._database.write(save)

    def skipped(self, where: RunFilter) -> dict[str, int]:
        return self._read(lambda db: records.skipped_lines(db, where))

    def search_candidates(self, phrase: "Phrase", where: RunFilter) -> Iterator[Line]:
        from afterlog.index.sqlite.search import Scanner

        def scan(db: sqlite3.Connection) -> Listing:
            self._index_content(db)
            with self._database.reading(db):
                prefilter = Scanner(db, self.store, phrase).candidates
                select = RecordFilter(where=where)
                return Listing(db, self.store, self.spans, select, prefilter=prefilter)

        return self._in_time_order(lambda: self._database.run(scan), BACKWARDS)

    def sql(self, query: str, context: QueryContext, seconds: float, limit: int | None) -> Rows:
        from afterlog.index.sqlite.sql import run_query

        return run_query(self._database, self.liveness, query, context, seconds, limit)

    def iter_sql(self, query: str, context: QueryContext, seconds: float) -> RowStream:
        result = self.sql(query, context, seconds, None)
        return RowStream(result.columns, result.rows)

    def close(self) -> None:
        self._database.close()

    def _with_figures(self, query: Job[T], prices: Pricing | None = None) -> T:
        """Run a query of `figures.py`. One that reads costs needs the `prices`."""

        def prepared(db: sqlite3.Connection) -> T:
            if prices:
                figures.update_costs(db, prices.cache_key, partial(prices.price_runs, index=self))
            figures.define_live_values(db, self.liveness)
            return query(db)

        # It keeps the write lock until it has read the costs: the next reader's prices may differ.
        return self._database.write(prepared) if prices else self._read(prepared)

    def _index_content(self, db: sqlite3.Connection) -> None:
        if files.changed_files(db, self.store, paths.CONTENT_SUFFIX):
            with self._database.writing(db):
                files.index_content(db, self.store)

    def _in_time_order(self, listing: Callable[[], Listing], direction: int) -> Iterator[Line]:
        def relist() -> Listing:
            self._database.update()
            return listing()

        return records.resuming(listing(), relist, direction)


def _open_writers(db: sqlite3.Connection) -> set[Process]:
    open_runs = map(runs.decode_run, column(db, "SELECT body FROM runs WHERE is_open"))
    return {writer for run in open_runs for writer in run.writers}


def _versions(db: sqlite3.Connection, run_ids: Sequence[str]) -> dict[str, str]:
    return dict(db.execute(f"SELECT id, version FROM runs WHERE id {IN_LIST}", [to_json(run_ids)]))


def _content_line(db: sqlite3.Connection, store: Path, key: str) -> bytes | None:
    """Return an indexed content line. Raise OutdatedError if it is no longer where it was."""
    query = "SELECT path, offset, length FROM content JOIN files ON files.id = file WHERE key = ?"
    if not (location := db.execute(query, [key]).fetchone()):
        return None
    path, offset, length = location
    line = read_block(store, path, offset, length)
    sha256 = key.partition(":")[2]
    if len(line) < length or sha256.encode() not in line[:128]:
        raise OutdatedError(path)
    return line
