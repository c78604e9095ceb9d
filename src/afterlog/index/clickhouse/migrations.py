"""Schema versions, and the migrations that bring a database up to date.

Each table's comment holds its schema version. `schema.py` defines version 1, and each entry of
`MIGRATIONS` leads to the next version.

A migration adds columns that ClickHouse computes from the rest of the row, such as a field of a
run's JSON `body`. So old rows need no backfill and inserts never change, and a user who may not
alter the tables gets the same values from `column_sql`.

When the rules that give a run's `body` change, a push computes it again: see `summaries.upgrade`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from afterlog.index.clickhouse import schema


class Column(NamedTuple):
    """A column to add. `expression` is SQL over the columns that the table has in version 1."""

    table: str
    name: str
    type: str
    expression: str


_MAIN_VALUES = """mapFilter((key, value) -> value != '', mapUpdate(
    map('name', JSONExtractString(body, 'name'), 'model', JSONExtractString(body, 'model'),
        'agent', toString(agents[1])),
    JSONExtract(body, 'labels', 'Map(String, String)')))"""
_SCORES = "JSONExtractKeysAndValues(body, 'scores', 'Float64')"


def _from_body(name: str, type: str) -> Column:
    return Column("run_rows", name, type, f"JSONExtract(body, '{name}', '{type}')")


MIGRATIONS: list[list[Column]] = [
    [
        Column("run_rows", "labels", "Map(String, String)", _MAIN_VALUES),
        Column("run_rows", "scores", "Array(Tuple(String, Float64))", _SCORES),
        _from_body("branches", "Array(String)"),
        _from_body("commits", "Array(String)"),
        _from_body("rules", "UInt32"),
        Column("run_rows", "has_stated_totals", "Bool", "JSONHas(body, 'stated_totals')"),
    ]
]
"""The columns that versions 2, 3 and so on add. Append to it, and never edit a released entry."""


def latest_version() -> int:
    """Return the newest schema version that this release knows."""
    return 1 + len(MIGRATIONS)


def parse_version(comment: str) -> int | None:
    """Return the version in a table's comment, or None if afterlog did not create the table."""
    match = re.fullmatch(schema.COMMENT.format(version="([1-9][0-9]*)"), comment)
    return int(match[1]) if match else None


def column_sql(table: str, name: str, version: int) -> str:
    """Return SQL for a column's value: its name, or its expression if `version` predates it."""
    for migration in MIGRATIONS[version - 1 :]:
        for column in migration:
            if (column.table, column.name) == (table, name):
                return f"CAST({column.expression} AS {column.type})"
    return name


def statements(database: str, cluster: str | None, version: int) -> Iterator[str]:
    """Yield the statements that take a database from `version` to the latest version.

    They need no lock. Each can be repeated, and the comments are set only after every column
    exists. So a table never claims more than it has, however migrations overlap or are cut short.
    """
    if version >= latest_version():
        return
    on_cluster = schema.on_cluster(cluster)
    # A Distributed table must not offer a column before the tables under it have it.
    suffixes = ("_local", "") if cluster else ("",)
    for migration in MIGRATIONS[version - 1 :]:
        for column in migration:
            for suffix in suffixes:
                yield (
                    f"ALTER TABLE `{database}`.{column.table}{suffix}{on_cluster} "
                    f"ADD COLUMN IF NOT EXISTS {column.name} {column.type} "
                    f"MATERIALIZED {column.expression}"
                )
    comment = schema.COMMENT.format(version=latest_version())
    for table in schema.TABLES:
        yield f"ALTER TABLE `{database}`.{table}{on_cluster} MODIFY COMMENT '{comment}'"
