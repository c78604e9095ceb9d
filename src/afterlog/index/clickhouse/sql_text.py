"""Inspect and rewrite a query that ClickHouse has formatted.

Such a query has its keywords in capitals, single spaces and no comments.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from afterlog.model.errors import UsageError

_STRING = r"'[^'\\]*(?:\\.[^'\\]*)*'"
_QUOTED_NAME = r"`[^`\\]*(?:\\.[^`\\]*)*`"
_TOKEN = re.compile(rf"{_STRING}|{_QUOTED_NAME}|\w+|.", re.DOTALL)
_CLAUSES, _FRAMES = ("PARTITION", "ORDER"), ("ROWS", "RANGE", "GROUPS")
_PLAIN_FRAME = re.compile(r"(?: (?:BETWEEN|AND|UNBOUNDED|PRECEDING|FOLLOWING|CURRENT ROW|[\d.]+))*")

ColumnsOf = Callable[[str], dict[str, str]]
"""Returns the names and types of a query's columns."""

_OUTER_JOIN = re.compile(r"\b(LEFT|RIGHT|FULL OUTER) JOIN\b")
_NULLABLE_OR_COMPOUND = re.compile(r"(\w+\()?Nullable|Array|Map|Tuple|Aggregate|Variant|Dynamic")
_SET_OPERATORS = {"UNION", "EXCEPT", "INTERSECT"}
_AFTER_TABLES = {"PREWHERE", "WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT"}


def split(text: str) -> list[str]:
    """Split text into words, strings and punctuation. A parenthesised group stays one part."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "(") - (token[0] == ")")
        if not depth:
            parts.append(text[start : token.end()])
            start = token.end()
    return parts


def windows_as_queries(text: str) -> Iterator[str]:
    """For each window at any depth, yield a query with the same expressions.

    Raises UsageError if a window's frame holds anything but numbers.
    """
    for group in (part for part in split(text) if part.startswith("(")):
        parts = split(group[1:-1])
        starts = [index for index, part in enumerate(parts[:3]) if part in _CLAUSES + _FRAMES]
        if starts:  # the name of another window may come first
            frame = next((index for index, part in enumerate(parts) if part in _FRAMES), len(parts))
            if not _PLAIN_FRAME.fullmatch("".join(parts[frame + 1 :])):
                raise UsageError("A window's frame can hold only numbers.")
            clauses = [
                "GROUP" if part == "PARTITION" else part for part in parts[starts[0] : frame]
            ]
            yield f"SELECT 1 {''.join(clauses)}"
        yield from windows_as_queries(group[1:-1])


def nullable_outer_joins(select: str, columns_of: ColumnsOf) -> str:
    """Rewrite a query so that its outer joins give NULL for a missing row.

    This is for users who may not set `join_use_nulls`. Without that setting, ClickHouse fills a
    missing row with each type's default, such as 0 or ''. The default of a nullable type is NULL,
    so the tables whose rows may be missing get nullable columns.
    """
    if not _OUTER_JOIN.search(select):
        return select
    parts = split(select)
    if clause := _with_clause(parts):
        columns_of = _under_with_clause(clause, columns_of)
    parts = [f"({nullable_outer_joins(p[1:-1], columns_of)})" if p[0] == "(" else p for p in parts]
    for start in sorted(set(_tables_that_may_be_missing(parts)), reverse=True):
        is_call = parts[start + 1 : start + 2] != [] and parts[start + 1][0] == "("
        end = start + 2 if is_call else start + 1
        table = "".join(parts[start:end])
        is_named = parts[end : end + 2] == [" ", "AS"] or table.endswith(")")
        parts[start:end] = [_nullable(table, columns_of), "" if is_named else f" AS {table}"]
    return "".join(parts)


def _with_clause(parts: list[str]) -> str:
    return "".join(takewhile(lambda part: part != "SELECT", parts)) if parts[0] == "WITH" else ""


def _under_with_clause(with_clause: str, columns_of: ColumnsOf) -> ColumnsOf:
    return lambda select: columns_of(f"{with_clause}SELECT * FROM ({select})")


def _tables_that_may_be_missing(parts: list[str]) -> Iterator[int]:
    """Yield the index in `parts` of each table on the optional side of an outer join."""
    tables: list[int] = []
    in_tables = False
    for index, part in enumerate(parts):
        before, following = parts[max(index - 2, 0)], index + 2
        if part == "FROM" and "SELECT" in parts[:index] and before not in ("DISTINCT", "FILL"):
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


def _nullable(table: str, columns_of: ColumnsOf) -> str:
    """Return a subquery that selects the table's columns as nullable types."""
    types = columns_of(f"SELECT * FROM {table}")
    quoted = {"`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`": type for name, type in types.items()}
    columns = (
        name if _NULLABLE_OR_COMPOUND.match(type) else f"toNullable({name}) AS {name}"
        for name, type in quoted.items()
    )
    return f"(SELECT {', '.join(columns)} FROM {table})"
