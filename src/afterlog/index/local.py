"""The index of a store on this machine, in SQLite. Each part is loaded when it is first used."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from afterlog.index import blocks, tables
from afterlog.index.base import Condense, Extent, QueryContext, RecordFilter, Rows, RowStream
from afterlog.index.catchup import no_collection
from afterlog.index.connection import Connection
from afterlog.index.tables import column
from afterlog.model.ids import hash_text
from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, RunFilter, Span, UsageRow
from afterlog.storage.lines import Line
from afterlog.storage.liveness import liveness

if TYPE_CHECKING:
    from afterlog.index.records import Listing
    from afterlog.model.phrase import Phrase

_ROUNDS = 4


class _Seen(threading.local):
    """The index as this thread's use case found it. Others may have brought it further since."""

    db: sqlite3.Connection | None = None
    revision = 0
    verdicts: dict[Process, Status] | None = None


class LocalIndex:
    """See `Index`. It can be shared between threads."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self._connection = Connection(store)
        self.read = self._connection.read
        self._verdicts: dict[Process, Status] = {}
        self._seen = _Seen()

    def refresh(self) -> None:
        """A writer has crashed only if it was gone before the files were read.

        One that went later may have ended its spans in between.
        """
        verdicts: dict[Process, Status] = {}
        with self._connection.mutex:
            self._connection.open()
            for asked in range(_ROUNDS):
                new = {w: liveness(w) for w in self.read(tables.open_writers) - verdicts.keys()}
                verdicts |= new
                if asked and "crashed" not in new.values():
                    break
                self._connection.catch_up()
            self._verdicts = self._seen.verdicts = verdicts
            self._seen.db, self._seen.revision = self.read(
                lambda db: (db, tables.last_revision(db))
            )

    def rebuild(self) -> None:
        self._connection.catch_up(afresh=True)

    def liveness(self, writer: Process) -> Status:
        if verdict := self._verdicts.get(writer):
            return verdict
        # Its spans came in during or after the refresh, so it was alive then.
        return "unfinished" if liveness(writer) == "unfinished" else "running"

    def scopes(self) -> list[str]:
        return self.read(tables.scopes)

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        query = "SELECT id FROM run_rows WHERE id >= ?1 AND id < ?1 || char(1114111) LIMIT ?2"
        return self.read(lambda db: column(db, query, prefix, limit))

    def extent(self, where: RunFilter) -> Extent | None:
        return self.read(lambda db: tables.extent(db, where))

    def open_runs(self) -> int:
        return int(self.read(lambda db: column(db, "SELECT count(*) FROM run_rows WHERE open"))[0])

    def runs(
        self, where: RunFilter, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        condition, parameters = tables.run_conditions(where)
        if status:
            condition, parameters = f"{condition} AND (status = ? OR open)", [*parameters, status]
        query = f"""SELECT body FROM run_rows WHERE {condition}
                    ORDER BY start_us DESC, id LIMIT ?"""
        parameters.append(-1 if limit is None else min(limit, 2**62))
        return self.read(lambda db: list(map(tables.decode_run, column(db, query, *parameters))))

    def pages(self, where: RunFilter, status: Status | None = None) -> Iterator[list[Run]]:
        yield self.runs(where, status)

    def spans(self, run: str) -> list[Span]:
        from afterlog.index import parts

        with no_collection():
            return self.read(lambda db: parts.spans(db, self.store, run))

    def events(self, run: str) -> list[Event]:
        from afterlog.index import parts

        with no_collection():
            return self.read(lambda db: parts.events(db, run))

    def records(self, select: RecordFilter, tail: int | None = None) -> Iterator[Line]:
        from afterlog.index.records import Listing, resumed

        def listing() -> Listing:
            return self.read(lambda db: Listing(db, self.store, self.spans, select))

        if tail is None:
            return resumed(listing().oldest(), lambda: self._afresh(listing).oldest(), 1)
        newest = resumed(listing().newest(), lambda: self._afresh(listing).newest(), -1)
        return reversed([line for _, line in zip(range(tail), newest, strict=False)])

    def follow(self, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
        from afterlog.index.records import Listing, MovedError, Position, position

        seen = Position()

        def step(db: sqlite3.Connection) -> tuple[Position, Listing | None]:
            if (now := position(db, seen)) is seen:
                return seen, None
            return now, Listing(db, self.store, self.spans, select, after=seen)

        while True:
            reached, listing = self.read(step)
            with suppress(MovedError):  # then the next step lists the same again
                arrived = list(listing.lines(tail)) if listing else []
                seen, tail = reached, None
                yield arrived
            self.refresh()

    def spend(self, where: RunFilter) -> list[UsageRow]:
        condition, parameters = tables.run_conditions(where)
        query = f"SELECT spend FROM run_rows WHERE spend <> '' AND {condition}"
        runs = self.read(lambda db: list(map(tables.decode_spend, column(db, query, *parameters))))
        rows = [row for rows in runs for row in rows]
        timeless = where.since_us is None and where.until_us is None
        return rows if timeless else list(filter(where.covers, rows))

    def condensed(
        self, key: str, where: RunFilter, by_scope: bool, condense: Condense
    ) -> list[UsageRow]:
        """Kept for the whole and for each scope, so that a busy scope costs the others nothing."""

        def kept(part: RunFilter, rows: Callable[[RunFilter], list[UsageRow]]) -> list[UsageRow]:
            name = f"{rows.__name__} {hash_text(key, ascii(part))}"
            return tables.decode_spend(
                self.memo(name, part, lambda: tables.packed(condense(rows(part))).encode())
            )

        def each_scope(whole: RunFilter) -> list[UsageRow]:
            parts = (replace(whole, scopes=(one,)) for one in whole.scopes or self.scopes())
            return [row for part in parts for row in kept(part, self.spend)]

        if where.runs is not None or where.scopes == ():
            return condense(self.spend(where))
        return kept(where, each_scope)

    def content(self, key: str) -> bytes | None:
        from afterlog.index import content

        def fetch(db: sqlite3.Connection) -> bytes | None:
            if line := content.fetch(db, self.store, key):
                return line
            with self._connection.turn():
                content.catch_up(db, self.store)
            return content.fetch(db, self.store, key)

        if not (line := self._connection.run(fetch)):
            self._seen.db = None  # the content may yet arrive, and no run would change
        return line

    def memo(self, key: str, where: RunFilter, make: Callable[[], bytes]) -> bytes:
        from afterlog.index import memos

        def is_sound(db: sqlite3.Connection, revision: int) -> bool:
            """Callers hold runs from before the stamp, and a new index numbers revisions anew."""
            seen = self._seen
            return db is seen.db and revision <= seen.revision and seen.verdicts == self._verdicts

        return memos.memo(self._connection, key, where, make, self.liveness, is_sound)

    def stamp(self, where: RunFilter) -> str:
        from afterlog.index import memos

        return self.read(lambda db: memos.stamp_of(db, where, self.liveness))

    def skipped(self, where: RunFilter) -> dict[str, int]:
        return self.read(lambda db: blocks.skipped(db, where))

    def mentions(self, phrase: "Phrase", where: RunFilter) -> Iterator[Line]:
        from afterlog.index import text
        from afterlog.index.records import Listing, resumed

        def listing(db: sqlite3.Connection) -> Listing:
            with self._connection.turn("search"):
                text.catch_up(db, self.store, self._connection.turn)
            sieve = text.Sieve(db, self.store, phrase)
            return Listing(db, self.store, self.spans, RecordFilter(where=where), sieve=sieve)

        aside = partial(self._connection.aside, listing)
        return resumed(aside().newest(), lambda: self._afresh(aside).newest(), -1)

    def sql(self, query: str, settled: QueryContext, seconds: float, limit: int | None) -> Rows:
        from afterlog.index import sql

        return sql.ask(self._connection, self.liveness, query, settled, seconds, limit)

    def iter_sql(self, query: str, settled: QueryContext, seconds: float) -> RowStream:
        found = self.sql(query, settled, seconds, None)
        return RowStream(found.columns, found.rows)

    def close(self) -> None:
        self._connection.close()

    def _afresh(self, listing: Callable[[], "Listing"]) -> "Listing":
        self._connection.catch_up()
        return listing()
