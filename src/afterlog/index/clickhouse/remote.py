"""The index of many stores, in ClickHouse."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from afterlog.index import encoded, tables
from afterlog.index.base import Condense, Extent, QueryContext, RecordFilter, Rows, RowStream
from afterlog.index.catchup import no_collection
from afterlog.index.clickhouse import content, records, spending
from afterlog.index.clickhouse.conditions import (
    HOME,
    IS_RUNNING,
    STATUS,
    Bound,
    of_records,
    of_runs,
    verdict_on,
    writer_key,
)
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.prefetch import Loaded, Loader, Recent
from afterlog.index.clickhouse.schema import REVISION_BITS
from afterlog.model.ids import hash_text
from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, RunFilter, Span, UsageRow
from afterlog.storage.lines import Line

if TYPE_CHECKING:
    from afterlog.model.phrase import Phrase

_MEMO_BYTES = 32 * 1024 * 1024
_FIRST_MENTIONS, _MENTIONS_AHEAD = 1000, 50
_PAGE_RUNS = 2000
_PAGE_RECORDS = 120_000
_RUN_AS_RECORDS = 30
_NEWEST_FIRST = "ORDER BY start_us DESC, id"


class RemoteIndex:
    """See `Index`. It can be shared between threads, and writes nothing, here or in the engine.

    A writer is what its own host last said it was. `str()` gives the URL without credentials.
    """

    def __init__(self, url: str) -> None:
        self.engine = Engine(url)
        self._content = content.Fetcher(self.engine)
        self._verdicts = Recent[Status]()
        self._memos: dict[str, tuple[str, bytes]] = {}
        self._memo_bytes = 0
        self.refresh()

    def __str__(self) -> str:
        return self.engine.location

    def refresh(self) -> None:
        self._scopes: list[str] | None = None
        self._loader = Loader(self.engine)

    def liveness(self, writer: Process) -> Status:
        key, bind = writer_key(writer), Bound()
        if (verdict := self._verdicts.get(key)) is None:
            (verdict,) = self.engine.column(f"SELECT {verdict_on(bind(key))}", bind)
            self._verdicts.keep(key, verdict)
        return verdict

    def scopes(self) -> list[str]:
        query = """SELECT DISTINCT scope FROM run_rows FINAL
                   UNION ALL SELECT DISTINCT scope FROM record_rows WHERE run = ''"""
        self._scopes = found = self._scopes or sorted(set(self.engine.column(query)))
        return found

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        bind = Bound()
        query = f"""SELECT DISTINCT id FROM run_rows WHERE startsWith(id, {bind(prefix)})
                    ORDER BY id LIMIT {bind(limit)}"""
        return self.engine.column(query, bind)

    def extent(self, where: RunFilter) -> Extent | None:
        """A run's version says how many records it has, without a look at its body."""
        bind = Bound()
        size = f"sum(bitShiftRight(version, {REVISION_BITS}) + {_RUN_AS_RECORDS})"
        query = f"""SELECT min({HOME}), max({HOME}), {size}
                    FROM run_rows FINAL WHERE {of_runs(where, bind)}"""
        ((first, last, records),) = self.engine.rows(query, bind)
        return Extent(first, last, records < _PAGE_RECORDS) if records else None

    def open_runs(self) -> int:
        """Only those that are running: the engine itself knows what became of the others."""
        return int(self.engine.column(f"SELECT count() FROM run_rows FINAL WHERE {IS_RUNNING}")[0])

    def runs(
        self, where: RunFilter, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        bind = Bound()
        test = of_runs(where, bind, status)
        if limit is not None:  # so that only these runs' bodies are read
            some = f"{_NEWEST_FIRST} LIMIT {bind(min(limit, 2**62))}"
            test = f"id GLOBAL IN (SELECT id FROM run_rows FINAL WHERE {test} {some})"
        query = f"""SELECT body, writers, arrayMap(one -> {verdict_on("one")}, writers)
                    FROM run_rows FINAL WHERE {test} {_NEWEST_FIRST}"""
        found = []
        for body, writers, verdicts in self.engine.rows(query, bind):
            found.append(tables.decode_run(body))
            for writer, verdict in zip(writers, verdicts, strict=True):
                self._verdicts.keep(writer, verdict)
        self._loader.expect(found)
        return found

    def pages(self, where: RunFilter, status: Status | None = None) -> Iterator[list[Run]]:
        """The ids are taken at one instant, so no push makes a run come twice or not at all."""
        bind = Bound()
        query = f"SELECT id FROM run_rows FINAL WHERE {of_runs(where, bind, status)}"
        ids = (row["id"] for row in self.engine.spooled(f"{query} {_NEWEST_FIRST}", bind))
        while page := tuple(islice(ids, _PAGE_RUNS)):
            yield self.runs(RunFilter(runs=page))

    def spans(self, run: str) -> list[Span]:
        with no_collection():
            found = self._hold(run)
            return found.records.arranged(found.replayed)[0] if found else []

    def events(self, run: str) -> list[Event]:
        found = self._hold(run)
        return found.records.events() if found else []

    def records(self, select: RecordFilter, tail: int | None = None) -> Iterator[Line]:
        bind = Bound()
        test = records.condition(self.engine, select, bind)
        return records.oldest_first(self.engine, test, bind, tail)

    def follow(self, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
        return records.follow(self.engine, select, tail)

    def spend(self, where: RunFilter) -> Iterator[UsageRow]:
        return spending.by_run(self.engine, where)

    def condensed(
        self, key: str, where: RunFilter, by_scope: bool, condense: Condense
    ) -> list[UsageRow]:
        return condense(spending.across_runs(self.engine, where, by_scope))

    def content(self, key: str) -> bytes | None:
        return self._content.get(key)

    def stamp(self, where: RunFilter) -> str:
        return self._stamp(where)[0]

    def skipped(self, where: RunFilter) -> dict[str, int]:
        """None here: a push leaves such lines out, and says so."""
        return {}

    def memo(self, key: str, where: RunFilter, make: Callable[[], bytes]) -> bytes:
        """Kept in this process, since a reader may not write."""
        (stamp, running), kept = self._stamp(where), self._memos.get(key)
        if kept and kept[0] == stamp:
            return kept[1]
        if where.runs:
            self._loader.listed = where.runs
        body = make()
        if not running:
            if self._memo_bytes > _MEMO_BYTES:
                self._memos, self._memo_bytes = {}, 0
            self._memos[key] = stamp, body
            self._memo_bytes += len(key) + len(body)
        return body

    def mentions(self, phrase: "Phrase", where: RunFilter) -> Iterator[Line]:
        pattern, bind = encoded.pattern(phrase).pattern, Bound()
        found = f"{content.holds(pattern, bind)} OR {content.citing(self.engine, pattern, bind)}"
        test = f"{of_records(where, bind)} AND ({found})"
        lines = records.newest_first(self.engine, test, bind, _FIRST_MENTIONS)
        while some := list(islice(lines, _MENTIONS_AHEAD)):
            if len(runs := {record.run for _, record in some if record.run}) > 1:
                self.runs(RunFilter(runs=tuple(runs)))  # so that their spans are fetched together
            yield from some

    def sql(self, query: str, settled: QueryContext, seconds: float, limit: int | None) -> Rows:
        from afterlog.index.clickhouse.sql import Query

        return Query(self.engine, query, settled, self.scopes(), seconds).rows(limit)

    def iter_sql(self, query: str, settled: QueryContext, seconds: float) -> RowStream:
        from afterlog.index.clickhouse.sql import Query

        return Query(self.engine, query, settled, self.scopes(), seconds).stream()

    def close(self) -> None:
        self.engine.close()

    def _stamp(self, where: RunFilter) -> tuple[str, bool]:
        """Also whether any of the runs is running."""
        bind = Bound()
        query = f"""SELECT countIf({IS_RUNNING}), sum(cityHash64(id, version, {STATUS}))
                    FROM run_rows FINAL WHERE {of_runs(where, bind)}"""
        ((running, checksum),) = self.engine.rows(query, bind)
        return hash_text(ascii((checksum, self.scopes()))), running > 0

    def _hold(self, run: str) -> Loaded | None:
        if found := self._loader.get(run):
            self._content.expect(found.records.lines)
        return found
