"""Write `run_rows` and `span_rows` without a lock, while other hosts do the same.

Records are only ever added, and a push sends its own before it reads the others'. So the last push
of a run sees all its records, and a row's version is the number of records that it covers.

A row also depends on which earlier runs made the same model calls. That can change in either
direction, so after writing a row, a push checks it and the runs that share its calls, and rewrites
any that are wrong.
"""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import to_builtins

from afterlog.index.clickhouse import run_records
from afterlog.index.clickhouse.conditions import QueryParameters, writer_key
from afterlog.index.clickhouse.engine import Engine, Row, encode_rows
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.index.clickhouse.schema import REVISION_BITS, SPEND_EXTRAS, SPEND_KEY, SPEND_SUMS
from afterlog.index.merging import RULES_VERSION
from afterlog.model.records import TOKEN_FIELDS
from afterlog.model.rows import Run, Span, UsageRow
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID

_MAX_ROUNDS = 8
_UPGRADED_AT_ONCE = 2000
_spend_values = attrgetter(*SPEND_KEY, *SPEND_SUMS)


class _RunCalls(NamedTuple):
    """The model calls of a run, and which of them it replays from an earlier run.

    `order` is (came by OTLP, start, end, id). The first run in that order owns a shared call, so
    of two that start together, the longer counts as the fork.
    """

    order: tuple[bool, int, int, str]
    version: int
    calls: Collection[str]
    replayed: Collection[str]


class Summary(NamedTuple):
    """A run's encoded `run_rows` and `span_rows` rows."""

    run_calls: _RunCalls
    run_row: bytes
    span_rows: bytes


def summarise(source: RunRecords, replayed: Collection[str] = (), after: int = -1) -> Summary:
    """Compute a run's rows from its records.

    Args:
        source: All the run's records.
        replayed: The ids of calls that an earlier run owns.
        after: The version of the row that this one must replace.
    """
    spans, run, spend = source.build_rows(replayed)
    count = source.count()
    version = after + 1 if after >> REVISION_BITS == count else count << REVISION_BITS
    calls = list({span.call: None for span in spans if span.call})
    hosts = {run.host, *[span.writer.host for span in spans if span.writer]}
    row = (
        *(run.id, version, run.scope, run.status, run.start_us, run.end_us, run.session or ""),
        *(run.agents, sorted(filter(None, hosts)), [writer_key(writer) for writer in run.writers]),
        *(spans[0].id == SYNTHETIC_ROOT_ID, calls, sorted(replayed), _body(run, spend)),
        list(map(_spend_values, spend)),
    )
    if "attempt" in [span.kind for span in spans]:
        Trace(run, spans, [])  # building a trace numbers its attempts
    return Summary(
        _RunCalls((run.from_otlp, run.start_us, run.end_us, run.id), version, calls, replayed),
        encode_rows([row]),
        encode_rows([_span_row(span, version, run.scope) for span in spans]),
    )


def save(engine: Engine, fresh: Mapping[str, Summary]) -> None:
    """Write the rows of runs whose records and `call_rows` are all in the database.

    The summaries in `fresh` assume that no call is replayed. Any run for which that is wrong is
    summarised again.
    """
    calling = {run for run, summary in fresh.items() if summary.run_calls.calls}
    for _ in range(_MAX_ROUNDS):
        related = neighbours(engine, calling)
        stored = _stored_calls(engine, neighbours(engine, related))
        known = stored | {run: fresh[run].run_calls for run in related if run in fresh}
        replays = _replayed_calls(known)
        outdated = {
            run: known[run].version >> REVISION_BITS
            for run in related.intersection(known)
            if replays[run] != set(known[run].replayed)
        }
        correct = [summary for run, summary in fresh.items() if run not in outdated]
        engine.insert("span_rows", b"".join([summary.span_rows for summary in correct]))
        run_rows = [summary.run_row for summary in correct]
        for group in run_records.load_all(engine, outdated):
            redone = [
                summarise(
                    records,
                    replays[records.run],
                    stored.get(records.run, known[records.run]).version,
                )
                for records in group
            ]
            engine.insert("span_rows", b"".join([summary.span_rows for summary in redone]))
            run_rows += [summary.run_row for summary in redone]
        engine.insert("run_rows", b"".join(run_rows))  # at once, so that no call counts twice
        if not run_rows:
            return
        fresh, calling = {}, calling | outdated.keys()


def recompute(engine: Engine, runs: Collection[str]) -> None:
    """Compute these runs' rows again, from the records that the database has now."""
    if not runs:
        return
    bind = QueryParameters()
    query = f"SELECT id, version FROM run_rows FINAL WHERE id IN {bind.array(runs)}"
    versions = dict(map(tuple, engine.rows(query, bind)))
    sizes = {run: totals.records for run, totals in run_records.totals(engine, runs).items()}
    for group in run_records.load_all(engine, sizes):
        save(engine, {s.run: summarise(s, (), versions.get(s.run, -1)) for s in group})


def is_outdated(engine: Engine) -> str:
    """Return SQL on `run_rows` for whether an earlier release's rules gave the row."""
    return f"{engine.column_sql('run_rows', 'rules')} < {RULES_VERSION}"


def upgrade(engine: Engine) -> None:
    """Compute again the rows that an earlier release wrote. It can be cut short and repeated."""
    runs = engine.column(f"SELECT id FROM run_rows FINAL WHERE {is_outdated(engine)}")
    for start in range(0, len(runs), _UPGRADED_AT_ONCE):
        recompute(engine, runs[start : start + _UPGRADED_AT_ONCE])


def neighbours(engine: Engine, runs: Collection[str]) -> set[str]:
    """Return every run that has a call which both one of `runs` and some other run have."""
    if not runs:
        return set()
    bind = QueryParameters()
    query = f"""
        SELECT DISTINCT arrayJoin(runs) FROM (
            SELECT groupUniqArray(run) AS runs FROM call_rows WHERE call GLOBAL IN (
                SELECT call FROM record_rows WHERE run IN {bind.array(runs)} AND call != 0)
            GROUP BY call HAVING length(runs) > 1)"""
    return set(engine.column(query, bind))


def _body(run: Run, spend: list[UsageRow]) -> dict[str, Any]:
    """Return a run as JSON, with the values that the first schema has no column for."""
    lists = {name: [getattr(row, name) for row in spend] for name in SPEND_EXTRAS}
    extras = {name: values for name, values in lists.items() if any(values)}
    return {**to_builtins(run), "rules": RULES_VERSION, "spend": extras}


def _stored_calls(engine: Engine, runs: Iterable[str]) -> dict[str, _RunCalls]:
    if not runs:
        return {}
    bind = QueryParameters()
    query = f"""SELECT JSONExtractBool(body, 'from_otlp'), start_us, end_us, id,
                version, calls, replayed FROM run_rows FINAL WHERE id IN {bind.array(runs)}"""
    return {row[3]: _RunCalls(tuple(row[:4]), *row[4:]) for row in engine.rows(query, bind)}


def _replayed_calls(runs: Mapping[str, _RunCalls]) -> dict[str, set[str]]:
    """Return, for each run, the ids of its calls that an earlier run also has."""
    seen: set[str] = set()
    replays = {}
    for run_calls in sorted(runs.values()):
        replays[run_calls.order[-1]] = seen.intersection(run_calls.calls)
        seen.update(run_calls.calls)
    return replays


def _span_row(span: Span, version: int, scope: str) -> Row:
    usage = None if span.duplicate else span.usage
    model = span.model if "model" in span.data else None
    writer = writer_key(span.writer) if span.status == "unfinished" and span.writer else ""
    # fmt: off
    return (
        span.run, span.id, version, span.parent, scope, span.kind, span.name, span.status, writer,
        span.start_us, span.duration_ms, span.error, span.depth, span.agent, span.stage,
        span.source, span.attempt, model,
        usage and span.seller, usage and span.tier, span.duplicate,
        [getattr(usage, field) or 0 for field in TOKEN_FIELDS] if usage else (),
        span.findings, span.as_json()["artifacts"] if span.artifacts else (), span.data,
    )
    # fmt: on
