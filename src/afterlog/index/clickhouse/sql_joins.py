"""Outer joins that give NULL for a missing row, for a user who may not set `join_use_nulls`.

Without that setting, ClickHouse fills a missing row with each type's default, such as 0 or ''. The
default of a nullable type is NULL, so the tables whose rows may be missing get nullable columns.
This reads a query as the engine formats it: with keywords in capitals, and single spaces.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from afterlog.index.clickhouse.sql_text import split

Columns = Callable[[str], dict[str, str]]
"""Gives the names and types of a query's columns."""

_OUTER_JOIN = re.compile(r"\b(LEFT|RIGHT|FULL OUTER) JOIN\b")
_NEVER_WRAPPED = re.compile(r"(\w+\()?Nullable|Array|Map|Tuple|Aggregate|Variant|Dynamic")
_SET_OPERATORS = {"UNION", "EXCEPT", "INTERSECT"}
_AFTER_TABLES = {"PREWHERE", "WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT"}


def with_nulls(select: str, columns_of: Columns) -> str:
    """The same query, with nullable columns on the side of each outer join that may be missing."""
    if not _OUTER_JOIN.search(select):
        return select
    parts = split(select)
    if clause := _with_clause(parts):
        columns_of = _inside(clause, columns_of)
    parts = [f"({with_nulls(p[1:-1], columns_of)})" if p[0] == "(" else p for p in parts]
    for start in sorted(set(_tables_that_may_be_missing(parts)), reverse=True):
        is_call = parts[start + 1 : start + 2] != [] and parts[start + 1][0] == "("
        end = start + 1 + is_call
        table = "".join(parts[start:end])
        is_named = parts[end : end + 2] == [" ", "AS"] or table.endswith(")")
        parts[start:end] = [_nullable(table, columns_of), "" if is_named else f" AS {table}"]
    return "".join(parts)


def _with_clause(parts: list[str]) -> str:
    return "".join(takewhile("SELECT".__ne__, parts)) if parts[0] == "WITH" else ""


def _inside(with_clause: str, columns_of: Columns) -> Columns:
    return lambda select: columns_of(f"{with_clause}SELECT * FROM ({select})")


def _tables_that_may_be_missing(parts: list[str]) -> Iterator[int]:
    """Their places among the parts."""
    tables: list[int] = []
    in_tables = False
    for at, part in enumerate(parts):
        before, following = parts[max(at - 2, 0)], at + 2
        if part == "FROM" and "SELECT" in parts[:at] and before not in ("DISTINCT", "FILL"):
            tables, in_tables = [following], True
        elif part in _AFTER_TABLES or part in _SET_OPERATORS or part == "ARRAY":
            in_tables = False
        elif (part == "JOIN" and before != "ARRAY") or (part == "," and in_tables):
            kind, in_tables = before if part == "JOIN" else "", True
            if kind in ("RIGHT", "OUTER"):
                yield from tables
            if kind in ("LEFT", "OUTER"):
                yield following
            tables.append(following)


def _nullable(table: str, columns_of: Columns) -> str:
    types = columns_of(f"SELECT * FROM {table}")
    quoted = {"`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`": type for name, type in types.items()}
    columns = (
        name if _NEVER_WRAPPED.match(type) else f"toNullable({name}) AS {name}"
        for name, type in quoted.items()
    )
    return f"(SELECT {', '.join(columns)} FROM {table})"
