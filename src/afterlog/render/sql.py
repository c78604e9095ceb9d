"""The rows of a query, as a table, as objects or as CSV."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from afterlog.render.text import Cell, Column, Line, Styled, Table, safe

if TYPE_CHECKING:
    from afterlog.index.base import Rows, RowStream

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_LONGEST_CELL = 2000


def rows_table(result: "Rows", width: int | None = None) -> Table:
    """Rows that could not fit in `width` are turned on their side, with a line for each column."""
    cells = [[_cell(value) for value in row] for row in result.rows]
    columns, needed = [], -2
    for n, name in enumerate(result.columns):
        numbers = all(isinstance(row[n], int | float | None) for row in result.rows)
        least = None if numbers else max(8, min(len(name), 20))
        longest = max([len(name), *(len(row[n].text) for row in cells)])
        needed += 2 + min(longest, least or longest)
        columns.append(Column(name, numbers, least))
    if width is None or needed <= width:
        return Table(columns, cells)
    names = [Styled(name, "dim") for name in result.columns]
    lines: list[Sequence[Cell] | Line] = []
    for row in cells:
        lines += [Line(), *([name, cell] for name, cell in zip(names, row, strict=True))]
    return Table((Column(least=20), Column(least=20)), lines[1:])


def objects(result: "Rows | RowStream") -> Iterator[dict[str, Any]]:
    """A name that is used twice, as in a join, gets a number: `id`, `id:2`."""
    keys: dict[str, None] = {}
    for name in result.columns:
        key, uses = name, 1
        while key in keys:
            key = f"{name}:{(uses := uses + 1)}"
        keys[key] = None
    return (dict(zip(keys, map(_finite, row), strict=True)) for row in result.rows)


def csv_lines(result: "Rows | RowStream") -> Iterator[str]:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    return (",".join(map(_csv_cell, row)) + "\r\n" for row in chain([result.columns], result.rows))


def _cell(value: Any) -> Styled:
    if value is None:
        return Styled("null", "dim")
    if isinstance(value, float):
        return Styled(f"{value:.12g}")
    if isinstance(value, bytes):
        return Styled(f"[{len(value):,} bytes]", "dim")
    text = str(value)
    return Styled(text[:_LONGEST_CELL] + "…" * (len(text) > _LONGEST_CELL) or " ")


def _finite(value: Any) -> Any:
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _csv_cell(value: Any) -> str:
    """Text is always quoted, since some spreadsheets also split at semicolons and tabs.

    The csv module would then quote nulls too, which turns a column of numbers into text.
    """
    if not isinstance(value, str | bytes):
        return "" if value is None else str(value)
    text = value.hex() if isinstance(value, bytes) else "\r\n".join(map(safe, value.split("\r\n")))
    guard = "'" if text.lstrip().startswith(_FORMULA_STARTS) else ""
    return '"' + guard + text.replace('"', '""') + '"'
