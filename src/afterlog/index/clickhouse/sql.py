"""Run a user's SQL query, in ClickHouse's dialect."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import msgspec

from afterlog.index.base import QueryContext, Rows, RowStream
from afterlog.index.clickhouse import sql_guard, sql_text, sql_views
from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import Engine, RefusedError, permitted_settings
from afterlog.index.sql_views import VIEWS
from afterlog.model.errors import AfterlogError, UsageError

_SETTINGS = {
    "readonly": 1,
    "join_use_nulls": 1,
    "output_format_json_quote_64bit_integers": 0,
}
_INTEGER = re.compile(r"(Nullable\(|LowCardinality\()*U?Int\d")
_MAX_RESULT_BYTES = 1024**3
_UNKNOWN_NAME, _UNKNOWN_TABLE, _TIMEOUT, _TOO_LARGE = 47, 60, 159, 396


class Query:
    """A user's query over the views `runs`, `spans` and `events`.

    The constructor raises UsageError if the query is malformed or not allowed.
    """

    def __init__(
        self,
        engine: Engine,
        text: str,
        context: QueryContext,
        scopes: Sequence[str],
        seconds: float,
    ) -> None:
        self._engine, self._text, self._seconds, self._bind = (
            engine,
            text,
            seconds,
            QueryParameters(),
        )
        with self._user_errors():
            select = sql_guard.validate(engine, text)
            priced = bool(re.search(r"cost_usd|unpriced_tokens|COLUMNS|\*(?!\))", select))
            self._views = sql_views.definitions(engine, context, scopes, priced, self._bind)
            if "join_use_nulls" not in self._settings():
                rewritten = sql_text.nullable_outer_joins(select, self._columns_of)
                select = select if rewritten == select else sql_guard.validate(engine, rewritten)
        self._select = self._over_views(select)

    def rows(self, limit: int | None) -> Rows:
        """Run the query, and return at most `limit` rows."""
        clause = "" if limit is None else f"LIMIT {min(limit + 1, 2**62)}"
        columns, rows = self._fetch(f"{self._select} {clause}")
        return Rows(
            [name for name, _ in columns], rows[:limit], limit is not None and len(rows) > limit
        )

    def stream(self) -> RowStream:
        """Run the query, and stream its rows. If it fails, it does so before any row is read."""
        columns, _ = self._fetch(f"{self._select} LIMIT 0")
        settings = self._settings(max_block_size=self._engine.block_rows)
        objects = self._engine.spooled(f"{self._select} {settings}", self._bind)
        rows = (tuple([_cell(row[name], type) for name, type in columns]) for row in objects)
        with self._user_errors():
            return RowStream([name for name, _ in columns], chain(list(islice(rows, 1)), rows))

    def _over_views(self, select: str) -> str:
        return f"{self._views} SELECT * FROM (\n{select}\n)"

    def _columns_of(self, select: str) -> dict[str, str]:
        checked = sql_guard.validate(self._engine, select)
        return dict(self._fetch(f"{self._over_views(checked)} LIMIT 0")[0])

    def _fetch(self, select: str) -> tuple[list[tuple[str, str]], list[tuple[Any, ...]]]:
        """Run a query, and return its columns as (name, type) pairs, and its rows."""
        text = f"{select} {self._settings(max_result_bytes=_MAX_RESULT_BYTES)}"
        with self._user_errors(), self._engine.client() as client:
            result = msgspec.json.decode(client.raw_query(text, self._bind, fmt="JSONCompact"))
        columns = [(column["name"], column["type"]) for column in result["meta"]]
        types = [type for _, type in columns]
        return columns, [tuple(map(_cell, row, types)) for row in result["data"]]

    def _settings(self, **others: int) -> str:
        """Return a SETTINGS clause with the settings that this user may change.

        They go in the query's text, since the embedded engine could never leave read-only mode if
        they were set on the session.
        """
        wanted = {**_SETTINGS, **others, "max_execution_time": f"{min(self._seconds, 1e6):f}"}
        with self._engine.client() as client:
            settings = ", ".join(
                f"{name} = {value}" for name, value in permitted_settings(client, wanted).items()
            )
        return settings and f"SETTINGS {settings}"

    @contextmanager
    def _user_errors(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise _user_error(error, self._text, self._seconds) from None


def _cell(value: Any, type: str) -> Any:
    """Convert a JSON value to what SQLite would give: arrays and objects become JSON text."""
    if isinstance(value, str) and _INTEGER.match(type):  # a read-only profile may quote large ones
        return int(value)
    return msgspec.json.encode(value).decode() if isinstance(value, list | dict) else value


def _user_error(error: RefusedError, query: str, seconds: float) -> AfterlogError:
    """Turn ClickHouse's rejection of a user's query into an error that says what to change."""
    if error.code == _TIMEOUT:
        return AfterlogError(
            f"The query was stopped after {seconds:g} s. Narrow it, or allow more time."
        )
    if error.code == _TOO_LARGE:
        return AfterlogError("The result is over 1 GB. Select fewer rows or columns.")
    if error.code == _UNKNOWN_TABLE and (table := re.search(r"'(\w+)'", error.reason)):
        return UsageError(f"There is no table {table[1]}. {sql_guard.VIEWS_HINT}")
    message = re.split(r"[.:]? (?:[Ii]n scope|Expected one of|[Ww]hile executing)", error.reason)[0]
    if error.code == _UNKNOWN_NAME:
        named = [view for view in VIEWS if re.search(rf"(?i)\b{view}\b", query)]
        message += "".join(f". The columns of {v} are: {', '.join(VIEWS[v])}" for v in named)
    return UsageError(f"The query failed in ClickHouse: {message.rstrip('.')}.")
