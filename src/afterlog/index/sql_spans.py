"""A row for each span. Only `sql` needs them, so its first use builds them.

SQLite groups rows quickly only if it meets them in order. So what spans have in common is kept in
two small tables that it can walk in many orders: the days of each run, and shapes, each of which is
one combination of name, kind, status, model and tags. The rows can be read in the order of either:
those of one day are side by side, and an index by shape holds what queries usually add up.
"""

import math
import sqlite3
from collections import defaultdict
from pathlib import Path

import msgspec

from afterlog.index import parts, tables
from afterlog.index.base import QueryContext
from afterlog.index.database import Turn, transaction
from afterlog.index.tables import column, packed
from afterlog.model.records import Process
from afterlog.model.rows import Run, Span
from afterlog.model.times import SECOND, format_timestamp
from afterlog.model.trace import Liveness, Trace, resolve_status
from afterlog.model.tree import SYNTHETIC_ROOT_ID

_SHAPE = "name, kind, status, model, agent, stage, source, duplicate, writers"
# A span's `data` is not copied here: a query that wants it reads the run's part. The statistics are
# those of a large store, so that a query has the same plan in any. `day` has no type, so that it
# compares with a number as `date(start)` does.
TABLES = f"""
CREATE TABLE span_days (
    number INTEGER PRIMARY KEY, run TEXT, day, scope TEXT, scope_key TEXT,
    first_row INTEGER, last_row INTEGER);
CREATE INDEX day_by_run ON span_days (run, day);
CREATE INDEX day_by_scope ON span_days (scope, day);
CREATE INDEX day_by_day ON span_days (day);
CREATE TABLE span_shapes (number INTEGER PRIMARY KEY, {_SHAPE});
CREATE INDEX shape_by_name ON span_shapes (name, kind, status, model, agent, stage);
CREATE INDEX shape_by_kind ON span_shapes (kind, status);
CREATE INDEX shape_by_status ON span_shapes (status, name);
CREATE INDEX shape_by_model ON span_shapes (model, stage);
CREATE INDEX shape_by_agent ON span_shapes (agent, model);
CREATE INDEX shape_by_stage ON span_shapes (stage, agent);
CREATE INDEX open_shapes ON span_shapes (writers) WHERE writers NOT NULL;
CREATE TABLE span_errors (number INTEGER PRIMARY KEY, message UNIQUE);
CREATE TABLE span_rows (
    in_day INTEGER, id TEXT, shape INTEGER, error INTEGER, start_us INTEGER, duration_ms REAL,
    input, output, cache_read, cache_write, cache_write_1h, cost_usd,
    attempt, findings, artifacts, depth, parent);
CREATE INDEX span_by_shape ON span_rows (
    shape, in_day, start_us, duration_ms, input, output, cache_read, cache_write, cost_usd, error);
ANALYZE span_rows;
INSERT INTO sqlite_stat1 VALUES
    ('span_days', 'day_by_run', '2000 1 1'),
    ('span_days', 'day_by_scope', '2000 200 10'),
    ('span_days', 'day_by_day', '2000 60'),
    ('span_shapes', 'shape_by_name', '2000 40 40 20 10 5 2'),
    ('span_shapes', 'shape_by_kind', '2000 500 250'),
    ('span_shapes', 'shape_by_status', '2000 500 20'),
    ('span_shapes', 'shape_by_model', '2000 500 100'),
    ('span_shapes', 'shape_by_agent', '2000 500 100'),
    ('span_shapes', 'shape_by_stage', '2000 500 100'),
    ('span_shapes', 'open_shapes', '10 1'),
    ('span_rows', 'span_by_id', '400000 200 1'),
    ('span_rows', 'span_by_shape', '400000 200 200');
"""
BY_ID = "CREATE INDEX IF NOT EXISTS span_by_id ON span_rows (in_day, id)"
"""Only joins need it, so the first of them builds it."""

_DROP_ENDED = """DELETE FROM span_shapes WHERE writers NOT NULL
                 AND NOT EXISTS (SELECT 1 FROM span_rows WHERE shape = number)"""
_STEP_SPANS = 20_000
_DAY = 86_400 * SECOND
# SQLite stores it as null, and Python 3.11 hands it over several times as fast as None.
_NULL = math.nan
_NO_USAGE = (_NULL,) * 6

_Row = tuple[object, ...]


def catch_up(db: sqlite3.Connection, store: Path, turn: Turn, settled: QueryContext) -> None:
    """The caller is the only builder. Rows hold costs, so other prices mean making them anew."""
    prices = settled.prices()
    done = tables.meta(db, "runs with rows") if prices == tables.meta(db, "prices of rows") else 0
    query = "SELECT revision, body FROM run_rows WHERE revision > ? ORDER BY revision"
    changed = db.execute(query, [done]).fetchall()
    shapes, errors = _Numbers(db, "span_shapes", _SHAPE), _Numbers(db, "span_errors", "message")
    step, size = [], 0
    for revision, body in changed:
        run = tables.decode_run(body)
        spans = Trace(run, parts.spans(db, store, run.id), []).spans
        settled.price(spans)
        step.append((run, spans))
        if (size := size + len(spans)) >= _STEP_SPANS or revision == changed[-1][0]:
            with turn(), transaction(db):
                for run, spans in step:
                    _save(db, run, settled.label(run.scope), spans, shapes, errors)
                db.execute(_DROP_ENDED)
                tables.set_meta(db, "runs with rows", revision)
                tables.set_meta(db, "prices of rows", prices)
            step, size = [], 0


def settle(db: sqlite3.Connection, turn: Turn, settled: QueryContext, liveness: Liveness) -> None:
    """Before each query, put right what changes with no new record: statuses and scopes' labels."""
    statuses = []
    query = "SELECT number, status, writers FROM span_shapes WHERE writers NOT NULL"
    for number, before, writers in db.execute(query).fetchall():
        status = (
            resolve_status(msgspec.json.decode(writers, type=list[Process]), liveness)
            or "unfinished"
        )
        if status != before:
            statuses.append((status, number))
    labels = packed([settled.label(key) for key in tables.scopes(db)])
    if statuses or labels != tables.meta(db, "labels of rows"):
        db.create_function("label", 1, settled.label)
        with turn(), transaction(db):
            db.executemany("UPDATE span_shapes SET status = ? WHERE number = ?", statuses)
            db.execute(
                "UPDATE span_days SET scope = label(scope_key) WHERE scope <> label(scope_key)"
            )
            tables.set_meta(db, "labels of rows", labels)


class _Numbers(dict[_Row, int]):
    """The number of each row of a small table. Two numbers for one would cost only room."""

    def __init__(self, db: sqlite3.Connection, table: str, columns: str) -> None:
        values = ", ".join("?" for _ in columns.split(","))
        self._db = db
        self._query = f"SELECT number FROM {table} WHERE ({columns}) IS ({values})"
        self._insert = f"INSERT INTO {table} ({columns}) VALUES ({values})"

    def __missing__(self, row: _Row) -> int:
        known = column(self._db, self._query, *row)
        self[row] = known[0] if known else self._db.execute(self._insert, row).lastrowid or 0
        return self[row]


def _save(
    db: sqlite3.Connection,
    run: Run,
    label: str,
    spans: list[Span],
    shapes: _Numbers,
    errors: _Numbers,
) -> None:
    old = "SELECT first_row, last_row FROM span_days WHERE run = ?"
    for ends in db.execute(old, [run.id]).fetchall():
        db.execute("DELETE FROM span_rows WHERE rowid BETWEEN ? AND ?", ends)
    db.execute("DELETE FROM span_days WHERE run = ?", [run.id])
    by_day = defaultdict(list)
    for span in spans:
        by_day[span.start_us // _DAY].append(span)
    for day, some in by_day.items():
        (last,) = column(db, "SELECT ifnull(max(rowid), 0) FROM span_rows")
        values = [
            run.id,
            format_timestamp(day * _DAY)[:10],
            label,
            run.scope,
            last + 1,
            last + len(some),
        ]
        number = db.execute("INSERT INTO span_days VALUES (NULL,?,?,?,?,?,?)", values).lastrowid
        rows = [(number, span.id, shapes[_shape(run, span)], *_own(span, errors)) for span in some]
        db.executemany(f"INSERT INTO span_rows VALUES ({', '.join('?' * len(rows[0]))})", rows)


def _shape(run: Run, span: Span) -> _Row:
    """An open span's shape names the processes that its status depends on."""
    writers = None
    if span.status == "unfinished" and (span.writer or span.id == SYNTHETIC_ROOT_ID):
        writers = packed(run.writers if span.id == SYNTHETIC_ROOT_ID else [span.writer])
    return (
        span.name,
        span.kind,
        span.status,
        span.model,
        span.agent,
        span.stage,
        span.source,
        +span.duplicate,
        writers,
    )


def _own(span: Span, errors: _Numbers) -> _Row:
    counted: _Row = _NO_USAGE
    if (used := span.usage) and not span.duplicate:
        cached = used.cache_read or 0, used.cache_write or 0, used.cache_write_1h or 0
        counted = used.input or 0, used.output or 0, *cached, span.cost_usd
    return (
        _NULL if span.error is None else errors[span.error,],
        span.start_us,
        span.duration_ms,
        *counted,
        span.attempt or _NULL,
        _NULL if span.findings is None else packed(span.findings),
        packed(span.as_json()["artifacts"]) if span.artifacts else _NULL,
        span.depth,
        span.parent,
    )
