"""A user's query: what it needs, and the limits that it runs under."""

import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from afterlog.index import parts, sql_events, sql_spans
from afterlog.index.base import QueryContext, Rows
from afterlog.index.catchup import no_collection
from afterlog.index.connection import Connection
from afterlog.index.database import OutdatedError
from afterlog.index.sql_times import quicker
from afterlog.index.sql_views import VIEWS, definitions, may_inherit, may_look_up
from afterlog.index.tables import column, packed
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.trace import Liveness

_LONGEST_VALUE = 128 * 1024 * 1024
_MOST_BYTES = 1024 * 1024 * 1024
_CELL_BYTES = 40
_RUNS_HELD = 10_000
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE}
_DESCRIBING = {"table_info", "table_xinfo"}
_RISKY_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_IOERR")
# SQLite asks to write its own schema when it first sets up one of these.
_TABLE_FUNCTIONS = "SELECT 1 FROM json_each('[]'), json_tree('[]'), pragma_table_info('runs')"
# The cache's size is also how much a sort holds before it uses a file.
_SNAPSHOT = """PRAGMA mmap_size = 2000000000; PRAGMA cache_size = -32000;
               BEGIN; SELECT 1 FROM meta LIMIT 1"""


def ask(
    connection: Connection,
    liveness: Liveness,
    query: str,
    settled: QueryContext,
    seconds: float,
    limit: int | None,
) -> Rows:
    """Build the rows that the query needs, and run it."""
    views, store, turn = _views_in(query), connection.store, connection.turn
    query, inherits = quicker(query), "events" in views and may_inherit(query)

    def snapshot(db: sqlite3.Connection) -> sqlite3.Connection:
        """Taken under the lock: the next reader may have other prices."""
        with turn("sql"):
            if not column(db, "SELECT 1 FROM sqlite_master WHERE name = 'span_rows'"):
                with turn():
                    db.executescript(f"BEGIN; {sql_spans.TABLES} {sql_events.TABLES} COMMIT")
            if "spans" in views or inherits:
                sql_spans.catch_up(db, store, turn, settled)
                sql_spans.settle(db, turn, settled, liveness)
                if inherits or may_look_up(query):
                    with turn():
                        db.execute(sql_spans.BY_ID)
            if "events" in views:
                sql_events.catch_up(db, store, turn)
            reader = connection.reader(db)
            reader.executescript(_SNAPSHOT)
        return reader

    def once() -> Rows:
        with no_collection(), closing(connection.aside(snapshot)) as db:
            failures = _define_functions(db, store, settled)
            _confine(db, query)
            return _answer(db, query, failures, seconds, limit)

    try:
        return once()
    except (sqlite3.DatabaseError, OutdatedError):  # a mistake in the query is a UsageError
        connection.catch_up(afresh=True)
        return once()


def _views_in(query: str) -> set[str]:
    """The views that a query reads. Trying it on empty ones also refuses the index's own tables."""
    used = set()

    def note(action: int, table: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ and table:
            used.add(table.lower())
        return _authorize(action, table, *_)

    with closing(sqlite3.connect(":memory:")) as db:
        for view, columns in VIEWS.items():
            db.execute(f"CREATE TABLE {view} ({', '.join(columns)})")
        db.create_function("whole", 1, str)
        db.execute(_TABLE_FUNCTIONS)
        db.set_authorizer(note)
        try:
            db.execute(query if re.match(r"(?i)\s*explain\b", query) else f"EXPLAIN {query}")
        except (sqlite3.Error, ValueError) as error:
            raise _mistake(error, query) from None
    if re.search(r"(?i)\b(using|natural)\b", query):  # SQLite does not report what these read
        used.update(re.findall(r"\w+", query.lower()))
    return used


def _answer(
    db: sqlite3.Connection,
    query: str,
    failures: list[BaseException],
    seconds: float,
    limit: int | None,
) -> Rows:
    """SQLite's own errors come out only if the index is damaged."""
    deadline = time.monotonic() + seconds
    db.set_progress_handler(lambda: time.monotonic() > deadline, 2000)
    try:
        cursor = db.execute(query)
        rows, size = [], 0
        for row in islice(cursor, None if limit is None else min(limit + 1, 2**62)):
            rows.append(row)
            size += sum([len(cell) for cell in row if isinstance(cell, str | bytes)])
            if (size := size + _CELL_BYTES * (len(row) + 2)) > _MOST_BYTES:
                raise AfterlogError("The result is over 1 GB. Select fewer rows or columns.")
    except (sqlite3.Error, ValueError, MemoryError) as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(_DAMAGE):
            raise
        if failures and code != "SQLITE_INTERRUPT" and time.monotonic() <= deadline:
            raise failures[0] from None
        if failures or code == "SQLITE_INTERRUPT":
            if time.monotonic() <= deadline:  # SQLite swallows what its callback raises
                raise KeyboardInterrupt from None
            advice = "Narrow it, or allow more time."
            raise AfterlogError(f"The query was stopped after {seconds:g} s. {advice}") from None
        raise _mistake(error, query) from None
    columns = [description[0] for description in cursor.description or ()]
    return Rows(columns, rows[:limit], limit is not None and len(rows) > limit)


def _define_functions(
    db: sqlite3.Connection, store: Path, settled: QueryContext
) -> list[BaseException]:
    """Returns where the functions' errors go, since SQLite says only that one of them failed."""
    failures: list[BaseException] = []

    def define(name: str, arguments: int, function: Callable[..., Any]) -> None:
        def noting(*values: Any) -> Any:
            try:
                return function(*values)
            except BaseException as error:
                failures.append(error)
                raise

        db.create_function(name, arguments, noting, deterministic=True)

    @lru_cache(_RUNS_HELD)
    def data_of(run: str) -> dict[str, dict[str, Any]]:
        return {span.id: span.data for part in parts.load(db, store, run) for span in part.spans}

    define("span_data", 2, lambda run, span: packed(data_of(run).get(span, {"stand_in": True})))
    define("scope_label", 1, cache(settled.label))
    define("run_field", 2, settled.run_field)
    define("whole", 1, settled.whole)
    return failures


def _confine(db: sqlite3.Connection, query: str) -> None:
    """Give the connection its views, and leave it able only to read."""
    db.text_factory = lambda text: text.decode(errors="replace")
    for statement in (*definitions(query), _TABLE_FUNCTIONS, "PRAGMA query_only = ON"):
        db.execute(statement)
    db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
    db.set_authorizer(_authorize)


def _authorize(action: int, first: str | None, second: str | None, *_: str | None) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_FUNCTION and second not in _RISKY_FUNCTIONS)
        or (action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _DESCRIBING)
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _mistake(error: Exception, query: str) -> UsageError:
    message = str(error).rstrip(".") or "it ran out of memory"
    if re.search("not authorized|authorization denied|readonly", message):
        return UsageError("A query can only read. Use SELECT on the views runs, spans and events.")
    if message.startswith("no such column"):
        named = [view for view in VIEWS if re.search(rf"(?i)\b{view}\b", query)]
        message += "".join(f". The columns of {v} are: {', '.join(VIEWS[v])}" for v in named)
    elif message.startswith("no such table"):
        message += ". The views are runs, spans and events"
    return UsageError(f"The query failed: {message}.")
