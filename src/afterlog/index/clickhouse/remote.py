"""The index of many stores, in ClickHouse."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from afterlog.index import json_search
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
from afterlog.index.clickhouse import content, figures, records, run_records, usage
from afterlog.index.clickhouse.conditions import (
    IS_RUNNING,
    QueryParameters,
    label_values,
    record_condition,
    run_condition,
    writer_key,
    writer_status,
)
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.prefetch import LoadedRun, RecentValues, RunLoader
from afterlog.index.clickhouse.summaries import is_outdated
from afterlog.index.merging import events_in, gc_paused
from afterlog.model.conditions import Condition
from afterlog.model.errors import AfterlogError
from afterlog.model.records import Process, Status
from afterlog.model.rows import Event, Run, RunFilter, Span, UsageRow
from afterlog.model.units import plural
from afterlog.storage.lines import Line

if TYPE_CHECKING:
    from afterlog.model.phrase import Phrase

_MAX_SUMMARY_BYTES = 32 * 1024 * 1024
_SUMMARY_OVERHEAD_BYTES = 400
_FIRST_MENTIONS = 1000
_MENTIONS_AHEAD = 50
_RUNS_PER_PAGE = 2000
_NEWEST_FIRST = "ORDER BY start_us DESC, id"

_decode_run = msgspec.json.Decoder(Run).decode


class RemoteIndex:
    """See `Index`. It can be shared between threads, and writes nothing, here or in the engine.

    A writer's status is what its own host last reported. `str()` gives the URL without credentials.
    """

    def __init__(self, url: str) -> None:
        self.engine = Engine(url)
        self._content = content.ContentFetcher(self.engine)
        self._writer_statuses = RecentValues[Status]()
        self._summaries: dict[tuple[str, str], Summary] = {}
        self._summary_bytes = 0
        self.refresh()

    def __str__(self) -> str:
        return self.engine.location

    def refresh(self) -> None:
        self._scopes: list[str] | None = None
        self._loader = RunLoader(self.engine)

    def liveness(self, writer: Process) -> Status:
        key, bind = writer_key(writer), QueryParameters()
        if (status_of_writer := self._writer_statuses.get(key)) is None:
            (status_of_writer,) = self.engine.column(f"SELECT {writer_status(bind(key))}", bind)
            self._writer_statuses.put(key, status_of_writer)
        return status_of_writer

    def scopes(self) -> list[str]:
        query = """SELECT DISTINCT scope FROM run_rows FINAL
                   UNION ALL SELECT DISTINCT scope FROM record_rows WHERE run = ''"""
        self._scopes = scopes = self._scopes or sorted(set(self.engine.column(query)))
        return scopes

    def run_ids(self, prefix: str, limit: int) -> list[str]:
        bind = QueryParameters()
        query = f"""SELECT DISTINCT id FROM run_rows WHERE startsWith(id, {bind(prefix)})
                    ORDER BY id LIMIT {bind(limit)}"""
        return self.engine.column(query, bind)

    def open_runs(self) -> int:
        """Count only the running ones: the engine itself knows the status of the others."""
        return int(self.engine.column(f"SELECT count() FROM run_rows FINAL WHERE {IS_RUNNING}")[0])

    def runs(
        self, where: RunFilter, status: Status | None = None, limit: int | None = None
    ) -> list[Run]:
        bind = QueryParameters()
        condition = run_condition(self.engine, where, bind, status)
        if limit is not None:  # so that only these runs' bodies are read
            newest = f"{_NEWEST_FIRST} LIMIT {bind(min(limit, 2**62))}"
            condition = f"id GLOBAL IN (SELECT id FROM run_rows FINAL WHERE {condition} {newest})"
        query = f"""SELECT body, writers, arrayMap(writer -> {writer_status("writer")}, writers),
                    {is_outdated(self.engine)}, replayed
                    FROM run_rows FINAL WHERE {condition} {_NEWEST_FIRST}"""
        by_id, outdated = {}, {}
        for body, writers, statuses, is_old, replayed in self.engine.rows(query, bind):
            run = _decode_run(body)
            by_id[run.id] = run
            if is_old:
                outdated[run.id] = replayed
            for writer, status_of_writer in zip(writers, statuses, strict=True):
                self._writer_statuses.put(writer, status_of_writer)
        # Until a push has upgraded an earlier release's rows, today's rules are applied here.
        for group in run_records.groups((run_id, by_id[run_id].spans) for run_id in outdated):
            for source in run_records.load(self.engine, group):
                by_id[source.run] = source.build_rows(outdated[source.run])[1]
        runs = list(by_id.values())
        self._loader.expect(runs)
        return runs

    def run_batches(self, where: RunFilter, status: Status | None = None) -> Iterator[list[Run]]:
        """List the ids in one query, so that a push cannot make a run come twice or not at all."""
        bind = QueryParameters()
        condition = run_condition(self.engine, where, bind, status)
        query = f"SELECT id FROM run_rows FINAL WHERE {condition}"
        ids = (row["id"] for row in self.engine.spooled(f"{query} {_NEWEST_FIRST}", bind))
        while page := tuple(islice(ids, _RUNS_PER_PAGE)):
            yield self.runs(RunFilter(runs=page))

    def ranked(self, where: RunFilter, ranking: Ranking, prices: Pricing) -> list[str]:
        return figures.ranked(self.engine, where, ranking, prices)

    def count(self, where: RunFilter, status: Status | None = None) -> int:
        bind = QueryParameters()
        condition = run_condition(self.engine, where, bind, status)
        query = f"SELECT count() FROM run_rows FINAL WHERE {condition}"
        return int(self.engine.column(query, bind)[0])

    def costing(self, where: RunFilter, bounds: Sequence[Condition], prices: Pricing) -> list[str]:
        return figures.costing(self.engine, where, bounds, prices)

    def has_key(self, key: str, *, scores: bool) -> bool:
        bind = QueryParameters()
        has_it = f"has({self._keys(scores)}, {bind(key)})"
        query = f"SELECT countIf({is_outdated(self.engine)}), countIf({has_it}) FROM run_rows FINAL"
        ((outdated, having),) = self.engine.rows(query, bind)
        if outdated:
            raise AfterlogError(
                f"An earlier release pushed {plural(outdated, 'run')} to {self}, without labels. "
                "One push by this release, from any store, adds them: afterlog push URL"
            )
        return bool(having)

    def keys(self, *, scores: bool) -> list[str]:
        query = f"SELECT DISTINCT arrayJoin({self._keys(scores)}) FROM run_rows FINAL"
        return sorted(self.engine.column(query))

    def values(self, key: str, limit: int) -> list[str]:
        bind = QueryParameters()
        query = f"""SELECT arrayJoin(arrayDistinct({label_values(self.engine, key, bind)})) AS value
                    FROM run_rows FINAL WHERE value != ''
                    GROUP BY value ORDER BY count() DESC, value LIMIT {bind(limit)}"""
        return self.engine.column(query, bind)

    def label_groups(self, where: RunFilter, key: str, prices: Pricing) -> list[LabelGroup]:
        return figures.label_groups(self.engine, where, key, prices)

    def spans(self, run: str) -> list[Span]:
        with gc_paused():
            loaded = self._load(run)
            return loaded.records.build_spans(loaded.replayed)[0] if loaded else []

    def events(self, run: str) -> list[Event]:
        loaded = self._load(run)
        return events_in(loaded.records.lines) if loaded else []

    def records(self, select: RecordFilter, tail: int | None = None) -> Iterator[Line]:
        bind = QueryParameters()
        condition = records.condition(self.engine, select, bind)
        return records.oldest_first(self.engine, condition, bind, tail)

    def follow(self, select: RecordFilter, tail: int | None) -> Iterator[Sequence[Line]]:
        return records.follow(self.engine, select, tail)

    def usage(self, where: RunFilter, per: UsageGroup = "run") -> Iterator[UsageRow]:
        if per == "run":
            return usage.by_run(self.engine, where)
        return usage.across_runs(self.engine, where, by_scope=per == "scope")

    def usage_by_label(self, where: RunFilter, key: str, prices: Pricing) -> Iterator[UsageRow]:
        return usage.across_runs(self.engine, where, label=key)

    def content(self, key: str) -> bytes | None:
        return self._content.get(key)

    def versions(self, runs: Sequence[str]) -> dict[str, str]:
        self._loader.listed = runs  # the caller is about to read those that it has no summary of
        bind = QueryParameters()
        query = f"SELECT id, toString(version) FROM run_rows FINAL WHERE id IN {bind.array(runs)}"
        return dict(map(tuple, self.engine.rows(query, bind)))

    def summaries(self, kind: str, runs: Sequence[str]) -> dict[str, Summary]:
        cached = self._summaries
        return {run: cached[kind, run] for run in runs if (kind, run) in cached}

    def save_summaries(
        self, kind: str, summaries: Mapping[str, Summary], versions: Mapping[str, str]
    ) -> None:
        """Keep them in this process, up to a fixed size, since a reader may not write."""
        if self._summary_bytes > _MAX_SUMMARY_BYTES:
            self._summaries, self._summary_bytes = {}, 0
        for run, summary in summaries.items():
            self._summaries[kind, run] = summary
            self._summary_bytes += len(summary.body) + _SUMMARY_OVERHEAD_BYTES

    def skipped(self, where: RunFilter) -> dict[str, int]:
        """Return nothing: a push leaves unreadable lines out, and says so."""
        return {}

    def search_candidates(self, phrase: "Phrase", where: RunFilter) -> Iterator[Line]:
        pattern, bind = json_search.pattern(phrase).pattern, QueryParameters()
        in_line = content.matches_pattern(pattern, bind)
        matches = f"{in_line} OR {content.references_match(self.engine, pattern, bind)}"
        condition = f"{record_condition(self.engine, where, bind)} AND ({matches})"
        lines = records.newest_first(self.engine, condition, bind, _FIRST_MENTIONS)
        while batch := list(islice(lines, _MENTIONS_AHEAD)):
            if len(runs := {record.run for _, record in batch if record.run}) > 1:
                self.runs(RunFilter(runs=tuple(runs)))  # so that their spans are fetched together
            yield from batch

    def sql(self, query: str, context: QueryContext, seconds: float, limit: int | None) -> Rows:
        from afterlog.index.clickhouse.sql import Query

        return Query(self.engine, query, context, self.scopes(), seconds).rows(limit)

    def iter_sql(self, query: str, context: QueryContext, seconds: float) -> RowStream:
        from afterlog.index.clickhouse.sql import Query

        return Query(self.engine, query, context, self.scopes(), seconds).stream()

    def close(self) -> None:
        self.engine.close()

    def _keys(self, with_scores: bool) -> str:
        """Return SQL on `run_rows` for the keys that a condition can match in a run."""
        labels, scores, branches, commits = (
            self.engine.column_sql("run_rows", name)
            for name in ("labels", "scores", "branches", "commits")
        )
        names = f"arrayMap(score -> score.1, {scores})" if with_scores else "[]"
        return f"""arrayConcat(mapKeys({labels}), {names},
                   if(empty({branches}), [], ['branch']), if(empty({commits}), [], ['commit']))"""

    def _load(self, run: str) -> LoadedRun | None:
        if loaded := self._loader.get(run):
            self._content.expect(loaded.records.lines)
        return loaded
