"""Running a user's SQL query: the views that it sees, and the limits that it runs under."""

import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from itertools import islice
from typing import Any

from afterlog.index.base import QueryContext, Rows
from afterlog.index.merging import gc_paused
from afterlog.index.sql_views import VIEWS
from afterlog.index.sqlite import sql_rows
from afterlog.index.sqlite.database import Database
from afterlog.index.sqlite.schema import OutdatedError
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.trace import Liveness

_MAX_VALUE_BYTES = 128 * 1024 * 1024
_MAX_RESULT_BYTES = 1024 * 1024 * 1024
_BYTES_PER_CELL = 40
_READ_ACTIONS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_ALLOWED_PRAGMAS = {"table_info", "table_xinfo"}
_FORBIDDEN_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_DAMAGE_CODES = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_IOERR")
# SQLite asks to write its own schema when it first sets up one of these, so do that beforehand.
_SET_UP_TABLE_FUNCTIONS = (
    "SELECT 1 FROM json_each('[]'), json_tree('[]'), pragma_table_info('runs')"
)

# `run_field` gives what only Python knows: whether an open run is alive, and what a run cost.
_RUNS_VIEW = """
    SELECT
        id,
        json_extract(body, '$.name'),
        scope_label(scope),
        CASE WHEN is_open THEN run_field(id, 'status') ELSE status END,
        replace(datetime(start_us / 1000000, 'unixepoch'), ' ', 'T')
            || printf('.%06dZ', start_us % 1000000),
        start_us,
        date(start_us / 1000000, 'unixepoch'),
        CASE WHEN is_open THEN run_field(id, 'duration_ms')
             WHEN status <> 'unfinished' THEN (end_us - start_us) / 1000.0 END,
        CASE WHEN is_open THEN run_field(id, 'wall_ms') ELSE (end_us - start_us) / 1000.0 END,
        json_extract(body, '$.error'),
        json_extract(body, '$.model'),
        ifnull(json_extract(body, '$.agents'), '[]'),
        json_extract(body, '$.host'),
        ifnull(json_extract(body, '$.spans'), 0),
        ifnull(json_extract(body, '$.tool_calls'), 0),
        ifnull(json_extract(body, '$.tool_errors'), 0),
        ifnull(json_extract(body, '$.tool_cancelled'), 0),
        ifnull(json_extract(body, '$.model_calls'), 0),
        ifnull(json_extract(body, '$.model_calls_without_usage'), 0),
        json_extract(body, '$.tokens.input'),
        json_extract(body, '$.tokens.output'),
        json_extract(body, '$.tokens.cache_read'),
        json_extract(body, '$.tokens.cache_write'),
        json_extract(body, '$.tokens.cache_write_1h'),
        run_field(id, 'cost_usd'),
        run_field(id, 'unpriced_tokens'),
        ifnull(json_extract(body, '$.labels'), '{}'),
        ifnull(json_extract(body, '$.scores'), '{}')
    FROM main.runs"""
_VIEW_QUERIES = {
    "runs": _RUNS_VIEW,
    "spans": "SELECT * FROM main.spans",
    "events": "SELECT * FROM main.events",
}


def run_query(
    database: Database,
    liveness: Liveness,
    query: str,
    context: QueryContext,
    seconds: float,
    limit: int | None,
) -> Rows:
    """Fill the tables that a query needs, then run it on a read-only snapshot.

    Raise UsageError if the query is wrong, and AfterlogError if it passes a limit.
    """
    needs_rows = not _check_query(query).isdisjoint({"spans", "events"})

    def take_snapshot(db: sqlite3.Connection) -> sqlite3.Connection:
        with database.lock("sql"):  # until the snapshot, since the next reader's prices may differ
            if needs_rows:
                sql_rows.update(database, db, context, liveness)
            return database.read_only_snapshot(db)

    def attempt() -> Rows:
        with gc_paused(), closing(database.run_on_new_connection(take_snapshot)) as db:
            function_errors = _define_functions(db, context)
            _restrict_to_views(db)
            return _execute(db, query, function_errors, seconds, limit)

    try:
        return attempt()
    except (sqlite3.DatabaseError, OutdatedError):  # a mistake in the query is a UsageError
        database.update(rebuild=True)
        return attempt()


def _check_query(query: str) -> set[str]:
    """Compile a query against empty views, and return the names of those that it may read.

    The index's own tables do not exist there, so a query that names one is refused.
    """
    tables = set()

    def authorize(action: int, table: str | None, *details: str | None) -> int:
        if action == sqlite3.SQLITE_READ and table:
            tables.add(table.lower())
        return _authorize(action, table, *details)

    with closing(sqlite3.connect(":memory:")) as db:
        for view, columns in VIEWS.items():
            db.execute(f"CREATE TEMP TABLE {view} ({', '.join(columns)})")
        db.create_function("whole", 1, str)
        db.execute(_SET_UP_TABLE_FUNCTIONS)
        db.set_authorizer(authorize)
        try:
            db.execute(query if re.match(r"(?i)\s*explain\b", query) else f"EXPLAIN {query}")
        except (sqlite3.Error, ValueError) as error:
            raise _usage_error(error, query) from None
    if re.search(r"(?i)\b(using|natural)\b", query):  # SQLite does not report what these joins read
        tables.update(VIEWS)
    return tables


def _execute(
    db: sqlite3.Connection,
    query: str,
    function_errors: list[BaseException],
    seconds: float,
    limit: int | None,
) -> Rows:
    """Run a query within the limits. Raise sqlite3.Error only if the index is damaged."""
    deadline = time.monotonic() + seconds
    db.set_progress_handler(lambda: time.monotonic() > deadline, 2000)
    try:
        cursor = db.execute(query)
        rows, size = [], 0
        for row in islice(cursor, None if limit is None else min(limit + 1, 2**62)):
            rows.append(row)
            size += sum([len(cell) for cell in row if isinstance(cell, str | bytes)])
            size += _BYTES_PER_CELL * (len(row) + 2)
            if size > _MAX_RESULT_BYTES:
                raise AfterlogError("The result is over 1 GB. Select fewer rows or columns.")
    except (sqlite3.Error, ValueError, MemoryError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(_DAMAGE_CODES):
            raise
        interrupted = code == "SQLITE_INTERRUPT"
        if not interrupted and not function_errors:
            raise _usage_error(error, query) from None
        if time.monotonic() > deadline:
            advice = "Narrow it, or allow more time."
            raise AfterlogError(f"The query was stopped after {seconds:g} s. {advice}") from None
        if interrupted:  # Ctrl-C arrived in the progress handler, and SQLite swallowed it
            raise KeyboardInterrupt from None
        raise function_errors[0] from None
    columns = [description[0] for description in cursor.description or ()]
    return Rows(columns, rows[:limit], limit is not None and len(rows) > limit)


def _define_functions(db: sqlite3.Connection, context: QueryContext) -> list[BaseException]:
    """Define the SQL functions. Return a list that collects their errors, which SQLite hides."""
    errors: list[BaseException] = []

    def define(name: str, argument_count: int, function: Callable[..., Any]) -> None:
        def call(*values: Any) -> Any:
            try:
                return function(*values)
            except BaseException as error:
                errors.append(error)
                raise

        db.create_function(name, argument_count, call, deterministic=True)

    define("scope_label", 1, cache(context.label))
    define("run_field", 2, context.run_field)
    define("whole", 1, context.whole)
    return errors


def _restrict_to_views(db: sqlite3.Connection) -> None:
    """Create the views, which hide the tables of the same names, and allow only reading."""
    db.text_factory = lambda text: text.decode(errors="replace")
    for view, columns in VIEWS.items():
        db.execute(f"CREATE TEMP VIEW {view} ({', '.join(columns)}) AS {_VIEW_QUERIES[view]}")
    db.execute(_SET_UP_TABLE_FUNCTIONS)
    db.execute("PRAGMA query_only = ON")
    db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
    db.set_authorizer(_authorize)


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    allowed = (
        action in _READ_ACTIONS
        or (action == sqlite3.SQLITE_FUNCTION and second not in _FORBIDDEN_FUNCTIONS)
        or (action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _ALLOWED_PRAGMAS)
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _usage_error(error: Exception, query: str) -> UsageError:
    message = str(error).rstrip(".") or "it ran out of memory"
    if re.search("not authorized|authorization denied|readonly", message):
        return UsageError("A query can only read. Use SELECT on the views runs, spans and events.")
    if message.startswith("no such column"):
        for view, columns in VIEWS.items():
            if re.search(rf"(?i)\b{view}\b", query):
                message += f". The columns of {view} are: {', '.join(columns)}"
    elif message.startswith("no such table"):
        message += ". The views are runs, spans and events"
    return UsageError(f"The query failed: {message}.")
