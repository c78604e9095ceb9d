"""Writing `run_rows` and `span_rows`, with no lock, while other hosts do the same.

Records only ever add up, and a push sends its own before it reads the others'. So the last push of
a run sees all of it, and a row's version is how many records it was worked out from.

A row also depends on which earlier runs have the same calls. That can change in either direction,
so whoever writes a row afterwards checks it and its neighbours, and writes again any that is wrong.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import astuple

from afterlog.index.clickhouse import run_records
from afterlog.index.clickhouse.conditions import Bound, writer_key
from afterlog.index.clickhouse.engine import Engine, Row, encode_rows
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.index.clickhouse.schema import REVISION_BITS
from afterlog.model.records import TOKEN_FIELDS
from afterlog.model.rows import Span
from afterlog.model.totals import total
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID

_MOST_ROUNDS = 8


class _Standing(NamedTuple):
    """`order` says which of two runs owns a call. Of two that tie, the longer is the fork."""

    order: tuple[int, int, str]
    version: int
    calls: Collection[str]
    replayed: Collection[str]


class Summary(NamedTuple):
    """A run's rows, encoded."""

    standing: _Standing
    run_row: bytes
    span_rows: bytes


def summarise(source: RunRecords, replayed: Collection[str] = (), after: int = -1) -> Summary:
    """`after` is the version of the row that this one is to replace."""
    spans, edges = source.arranged(replayed)
    run, spend = total(spans, edges, source.scope)
    count = source.count()
    version = after + 1 if after >> REVISION_BITS == count else count << REVISION_BITS
    calls = list({span.call: None for span in spans if span.call})
    # An imported session names no host, and then belongs to the one that pushed it.
    run.host = run.host or min(source.hosts)
    hosts = {run.host, *[span.writer.host for span in spans if span.writer]}
    row = (
        *(run.id, version, run.scope, run.status, run.start_us, run.end_us, run.session or ""),
        *(run.agents, sorted(hosts), [writer_key(writer) for writer in run.writers]),
        *(spans[0].id == SYNTHETIC_ROOT_ID, calls, sorted(replayed), run),
        [astuple(one)[2:] for one in spend],
    )
    if "attempt" in [span.kind for span in spans]:
        Trace(run, spans, [])  # which numbers them
    return Summary(
        _Standing((run.start_us, run.end_us, run.id), version, calls, replayed),
        encode_rows([row]),
        encode_rows([_span_row(span, version, run.scope) for span in spans]),
    )


def save(engine: Engine, fresh: Mapping[str, Summary]) -> None:
    """Write the rows of runs whose records, and `call_rows`, are all in the engine.

    They were summed up as if nothing in them was replayed. If something was, that is done again.
    """
    calling = {run for run, summary in fresh.items() if summary.standing.calls}
    for _ in range(_MOST_ROUNDS):
        near = neighbours(engine, calling)
        stored = _standings(engine, neighbours(engine, near))
        known = stored | {run: fresh[run].standing for run in near if run in fresh}
        replays = _replays(known)
        wrong = {
            run: known[run].version >> REVISION_BITS
            for run in near.intersection(known)
            if replays[run] != set(known[run].replayed)
        }
        right = [summary for run, summary in fresh.items() if run not in wrong]
        engine.insert("span_rows", b"".join([summary.span_rows for summary in right]))
        run_rows = [summary.run_row for summary in right]
        for group in run_records.load_all(engine, wrong):
            again = [
                summarise(one, replays[one.run], stored.get(one.run, known[one.run]).version)
                for one in group
            ]
            engine.insert("span_rows", b"".join([summary.span_rows for summary in again]))
            run_rows += [summary.run_row for summary in again]
        engine.insert("run_rows", b"".join(run_rows))  # at once, so that no call counts twice
        if not run_rows:
            return
        fresh, calling = {}, calling | wrong.keys()


def neighbours(engine: Engine, runs: Collection[str]) -> set[str]:
    """The runs that may have a call in common with one of these, and those that they share with."""
    if not runs:
        return set()
    bind = Bound()
    query = f"""
        SELECT DISTINCT arrayJoin(runs) FROM (
            SELECT groupUniqArray(run) AS runs FROM call_rows WHERE call GLOBAL IN (
                SELECT call FROM record_rows WHERE run IN {bind.array(runs)} AND call != 0)
            GROUP BY call HAVING length(runs) > 1)"""
    return set(engine.column(query, bind))


def _standings(engine: Engine, runs: Iterable[str]) -> dict[str, _Standing]:
    if not runs:
        return {}
    bind = Bound()
    query = f"""SELECT start_us, end_us, id, version, calls, replayed FROM run_rows FINAL
                WHERE id IN {bind.array(runs)}"""
    return {row[2]: _Standing(tuple(row[:3]), *row[3:]) for row in engine.rows(query, bind)}


def _replays(standings: Mapping[str, _Standing]) -> dict[str, set[str]]:
    """Each run's calls that an earlier run has too."""
    seen: set[str] = set()
    replays = {}
    for standing in sorted(standings.values()):
        replays[standing.order[2]] = seen.intersection(standing.calls)
        seen.update(standing.calls)
    return replays


def _span_row(span: Span, version: int, scope: str) -> Row:
    used = None if span.duplicate else span.usage
    model = span.model if "model" in span.data else None
    writer = writer_key(span.writer) if span.status == "unfinished" and span.writer else ""
    # fmt: off
    return (
        span.run, span.id, version, span.parent, scope, span.kind, span.name, span.status, writer,
        span.start_us, span.duration_ms, span.error, span.depth, span.agent, span.stage,
        span.source, span.attempt, model,
        used and span.label("provider"), used and span.tier, span.duplicate,
        [getattr(used, field) or 0 for field in TOKEN_FIELDS] if used else (),
        span.findings, span.as_json()["artifacts"] if span.artifacts else (), span.data,
    )
    # fmt: on
