"""Formats the rows of a query as a table, as JSON objects or as CSV."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from afterlog.render.text import Cell, Column, Line, Styled, Table, escape_controls

if TYPE_CHECKING:
    from afterlog.index.base import Rows, RowStream

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_MAX_CELL_LENGTH = 2000


def rows_table(result: "Rows", width: int | None = None) -> Table:
    """Return the rows as a table. If they can't fit in `width`, each column gets its own line."""
    cells = [[_cell(value) for value in row] for row in result.rows]
    columns, needed = [], -2
    for index, name in enumerate(result.columns):
        is_numeric = all(isinstance(row[index], int | float | None) for row in result.rows)
        min_width = None if is_numeric else max(8, min(len(name), 20))
        longest = max([len(name), *(len(row[index].text) for row in cells)])
        needed += 2 + min(longest, min_width or longest)
        columns.append(Column(name, is_numeric, min_width))
    if width is None or needed <= width:
        return Table(columns, cells)
    names = [Styled(name, "dim") for name in result.columns]
    lines: list[Sequence[Cell] | Line] = []
    for row in cells:
        lines += [Line(), *([name, cell] for name, cell in zip(names, row, strict=True))]
    return Table((Column(min_width=20), Column(min_width=20)), lines[1:])


def objects(result: "Rows | RowStream") -> Iterator[dict[str, Any]]:
    """Yield each row as a dict. A column name that repeats, as in a join, becomes `id:2`."""
    keys: dict[str, None] = {}
    for name in result.columns:
        key, uses = name, 1
        while key in keys:
            uses += 1
            key = f"{name}:{uses}"
        keys[key] = None
    return (dict(zip(keys, map(_json_safe, row), strict=True)) for row in result.rows)


def csv_lines(result: "Rows | RowStream") -> Iterator[str]:
    """Yield the header and rows as CSV. Text that looks like a formula gets a `'` in front."""
    return (",".join(map(_csv_cell, row)) + "\r\n" for row in chain([result.columns], result.rows))


def _cell(value: Any) -> Styled:
    if value is None:
        return Styled("null", "dim")
    if isinstance(value, float):
        return Styled(f"{value:.12g}")
    if isinstance(value, bytes):
        return Styled(f"[{len(value):,} bytes]", "dim")
    text = str(value)
    if len(text) > _MAX_CELL_LENGTH:
        text = text[:_MAX_CELL_LENGTH] + "…"
    return Styled(text or " ")  # a table would drop a column of empty cells


def _json_safe(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _csv_cell(value: Any) -> str:
    """Format one value. Text is always quoted, since some spreadsheets also split at `;` and tabs.

    The csv module would then quote nulls too, which turns a column of numbers into text.
    """
    if not isinstance(value, str | bytes):
        return "" if value is None else str(value)
    text = (
        value.hex()
        if isinstance(value, bytes)
        else "\r\n".join(map(escape_controls, value.split("\r\n")))
    )
    guard = "'" if text.lstrip().startswith(_FORMULA_STARTS) else ""
    return '"' + guard + text.replace('"', '""') + '"'
