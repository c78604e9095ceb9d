"""Filling the `spans` and `events` tables, which only users' SQL reads.

Their rows hold the values that every other command shows. So a run's rows are made again when its
records change, and also when prices, its scope's label or the liveness of its writers do.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from afterlog.index.base import QueryContext
from afterlog.index.merging import events_in
from afterlog.index.sql_views import VIEWS
from afterlog.index.sqlite import runs
from afterlog.index.sqlite.database import Database
from afterlog.index.sqlite.schema import column, get_setting, set_setting, to_json
from afterlog.model.records import TOKEN_FIELDS
from afterlog.model.rows import Event, Span
from afterlog.model.times import format_timestamp, now
from afterlog.model.trace import Liveness, Trace, resolve_run_status, resolve_span_statuses

_RUNS_PER_TRANSACTION = 25
_NO_TOKENS = (None,) * len(TOKEN_FIELDS)
_INSERT_SPAN = f"INSERT INTO spans VALUES ({', '.join('?' * len(VIEWS['spans']))})"
_INSERT_EVENT = """
    INSERT OR IGNORE INTO events VALUES (
        :id, :ts, :ts_us, substr(:ts, 1, 10), :type, :run, :span, :scope,
        ifnull(json_extract(:data, '$.agent'), :agent),
        ifnull(json_extract(:data, '$.stage'), :stage),
        :source, :summary, :data)"""


def update(
    database: Database, db: sqlite3.Connection, context: QueryContext, liveness: Liveness
) -> None:
    """Bring both tables up to date. The caller holds the store's `sql` lock.

    The transactions are short, so other processes go on meanwhile and a kill loses little.
    """
    outdated = iter(list(_outdated_runs(db, context, liveness)))
    while batch := list(islice(outdated, _RUNS_PER_TRANSACTION)):
        with database.reading(db):
            rows = [_rows_of(db, database.store, run, context, liveness) for run, _ in batch]
        with database.writing(db):
            for (run, sql_version), (spans, events) in zip(batch, rows, strict=True):
                db.execute("DELETE FROM spans WHERE run = ?", [run])
                db.execute("DELETE FROM events WHERE run = ?", [run])
                db.executemany(_INSERT_SPAN, spans)
                db.executemany(_INSERT_EVENT, events)
                db.execute("UPDATE runs SET sql_version = ? WHERE id = ?", [sql_version, run])
    _update_events_without_run(database, db, context)


def _outdated_runs(
    db: sqlite3.Connection, context: QueryContext, liveness: Liveness
) -> Iterator[tuple[str, str]]:
    """Yield the id and the new `sql_version` of each run whose rows are out of date."""
    prices = zlib.crc32(context.prices().encode())
    query = """SELECT id, version, sql_version, scope, CASE WHEN is_open THEN body END
               FROM runs ORDER BY start_us"""
    for run_id, version, stored, scope, open_body in db.execute(query):
        sql_version = f"{version} {prices} {context.label(scope)}"
        if open_body:
            sql_version += f" {list(map(liveness, runs.decode_run(open_body).writers))}"
        if sql_version != stored:
            yield run_id, sql_version


def _rows_of(
    db: sqlite3.Connection, store: Path, run_id: str, context: QueryContext, liveness: Liveness
) -> tuple[list[tuple[object, ...]], list[dict[str, object]]]:
    """Return a run's rows for `spans` and for `events`."""
    (body,) = column(db, "SELECT body FROM runs WHERE id = ?", run_id)
    run = resolve_run_status(runs.decode_run(body), liveness, now())
    records, _ = runs.load_records(db, store, run_id)
    trace = Trace(run, runs.merge_spans(db, run_id, records), events_in(records))
    resolve_span_statuses(run, trace.spans, liveness)
    context.price(trace.spans)
    scope = context.label(run.scope)
    events = [_event_row(event, scope, trace.by_id.get(event.span or "")) for event in trace.events]
    return [_span_row(span, scope) for span in trace.spans], events


def _update_events_without_run(
    database: Database, db: sqlite3.Connection, context: QueryContext
) -> None:
    """Add the new events that are outside any run, or all of them if a scope's label changed."""
    scopes = column(db, "SELECT DISTINCT scope FROM files WHERE has_lines_without_run ORDER BY 1")
    labels = list(map(context.label, scopes))
    stored_labels, last_block = get_setting(db, "events without run", ([], 0))
    if labels != stored_labels:
        last_block = 0
    query = """SELECT block, path, segments.offset, segments.length, scope FROM segments
               JOIN blocks ON blocks.id = block JOIN files ON files.id = file
               WHERE run = '' AND block > ? ORDER BY block, segments.offset"""
    if not (segments := db.execute(query, [last_block]).fetchall()):
        return
    with database.writing(db):
        if not last_block:
            db.execute("DELETE FROM events WHERE run IS NULL")
        for _, path, offset, length, scope in segments:
            events = events_in(runs.read_segment(database.store, path, offset, length, ""))
            label = context.label(scope)
            db.executemany(_INSERT_EVENT, (_event_row(event, label, None) for event in events))
        set_setting(db, "events without run", (labels, segments[-1][0]))


def _span_row(span: Span, scope: str) -> tuple[object, ...]:
    """Return a span's values, in the order of the table's columns."""
    start = format_timestamp(span.start_us)
    tokens: tuple[int | None, ...] = _NO_TOKENS
    if span.usage and not span.duplicate:
        tokens = tuple([getattr(span.usage, field) or 0 for field in TOKEN_FIELDS])
    return (
        *(span.run, span.id, span.parent, scope, span.kind, span.name, span.status),
        *(start, span.start_us, start[:10], span.duration_ms, span.error, span.depth),
        *(span.agent, span.stage, span.source, span.attempt, span.model, int(span.duplicate)),
        *(*tokens, span.cost_usd),
        None if span.findings is None else to_json(span.findings),
        to_json(span.as_json()["artifacts"]) if span.artifacts else "[]",
        to_json(span.data),
    )


def _event_row(event: Event, scope: str, span: Span | None) -> dict[str, object]:
    return {
        "id": event.id,
        "ts": format_timestamp(event.ts_us),
        "ts_us": event.ts_us,
        "type": event.type,
        "run": event.run or None,
        "span": event.span,
        "scope": scope,
        "agent": span and span.agent,
        "stage": span and span.stage,
        "source": span.source if span and event.source is None else event.source,
        "summary": event.summary,
        "data": to_json(event.data),
    }
