"""The one renderer. Views build lines and tables of plain pieces; only this adds escape codes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

_CODES = {
    "bold": "1",
    "dim": "2",
    "reverse": "7",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
    "command": "36",
}
# Control codes, the marks that reorder text, and lone surrogates. Tabs and newlines are left.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAYBE_NOT_ONE_CELL = re.compile("[^ -\u02ff…→✗✓─-◼⋯]")
_NOT_A_GUIDE = re.compile("[^│├]")
_LEAST_WRAPPED = 16
_ALIGNED = 100
"""With no width, a longer cell widens no other: it wraps, or pushes the rest of its row along."""


class Styled(NamedTuple):
    """`style` is any of the keys of `_CODES`, space-separated.

    The style `command` marks an afterlog command for the reader to run.
    """

    text: str
    style: str = ""


Cell = str | Styled | list[str | Styled]
_GAP = Styled("  ")


class Line(Struct):
    """One line, cut to the width of the screen unless `whole`.

    Before that, its last piece may wrap over as many as `lines` lines.
    """

    cell: Cell = ""
    whole: bool = False
    lines: int = 1


class Paragraph(Struct):
    """Text that keeps its own lines, and is never cut."""

    text: str
    indent: int = 0
    style: str = ""


class Column(Struct):
    """A column with a `least` width gives up the rest of its own when the screen is narrow.

    If that is not enough, those that are `spare` go, from the left. Where nothing may be cut, a
    long cell that `wraps` goes on below its row.
    """

    title: str = ""
    right: bool = False
    least: int | None = None
    spare: bool = False
    wraps: bool = False


class Table(Struct):
    """A column with nothing in it is left out. A `Line` among the rows runs across them all."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell] | Line]
    indent: int = 0


Block = Line | Paragraph | Table


def render(blocks: Iterable[Block], width: int | None = None, color: bool = False) -> Iterator[str]:
    """The lines to print. With no width, nothing is cut."""
    for block in blocks:
        if isinstance(block, Table):
            yield from (_paint(line, color) for line in _table(block, width))
        elif isinstance(block, Paragraph):
            for line in block.text.replace("\r\n", "\n").rstrip("\n").split("\n"):
                yield " " * block.indent + _paint([Styled(safe(line), block.style)], color)
        else:
            yield from (_paint(line, color) for line in _lines(block, width))


def suggestion(lead: str, command: str) -> Line:
    """A command to copy, which is never cut."""
    return Line([Styled(lead, "dim"), Styled(command, "command")], whole=True)


def with_commands(block: Block, reword: Callable[[str], str]) -> Block:
    """The block with the command that it suggests, if any, reworded."""
    match block:
        case Line([lead, Styled(command, "command")]):
            return Line([lead, Styled(reword(command), "command")], whole=True)
    return block


def plain_text(blocks: Iterable[Block], width: int | None = None) -> str:
    return "\n".join(render(blocks, width))


def safe(text: str) -> str:
    """Text that a terminal will show and not obey."""
    return _UNSAFE.sub(lambda char: char[0].encode("unicode_escape").decode(), text)


def _pieces(cell: Cell) -> list[Styled]:
    pieces = []
    for part in cell if isinstance(cell, list) else [cell]:
        text, style = (part, "") if isinstance(part, str) else part
        if not text.isprintable():
            text = safe(text).replace("\n", " ").replace("\t", " ")
        if text:
            pieces.append(Styled(text, style))
    return pieces


def _width(text: str) -> int:
    if text.isascii() or not _MAYBE_NOT_ONE_CELL.search(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _length(pieces: list[Styled]) -> int:
    return _width("".join([piece.text for piece in pieces]))


def _cut(pieces: list[Styled], width: int) -> list[Styled]:
    if _length(pieces) <= width:
        return pieces
    kept: list[Styled] = []
    room = width - 1
    for text, style in pieces:
        if _width(text) > room:
            text = text[: max(room, 0)]
            while text and _width(text) > room:
                text = text[:-1]
            return [*kept, Styled(text + "…", style)]
        kept.append(Styled(text, style))
        room -= _width(text)
    return kept


def _lines(line: Line, width: int | None) -> list[list[Styled]]:
    pieces = _pieces(line.cell)
    if line.whole or not width:
        return [pieces]
    *above, last = _wrapped(pieces, width, line.lines)
    return [*above, _cut(last, width)]


def _wrapped(pieces: list[Styled], width: int, most: int) -> Iterator[list[Styled]]:
    """The last piece wraps, beside the guides of those before it. The last line may be too long."""
    for _ in range(most - 1):
        if _length(pieces) <= width or (room := width - _length(pieces[:-1])) < _LEAST_WRAPPED:
            break
        *margin, (text, style) = pieces
        fitting = _cut([Styled(text)], room + 1)[0].text[:-1]
        space = text.rfind(" ", len(fitting) // 2, len(fitting) + 1)
        head = text[:space] if space > 0 else fitting
        yield [*margin, Styled(head, style)]
        blank = [Styled(_NOT_A_GUIDE.sub(" ", a).replace("├", "│"), b) for a, b in margin]
        if not any("│" in one.text for one in blank):
            blank = [Styled(" " * min(width - room, width // 3))]
        pieces = [*blank, Styled(text[len(head) :].lstrip(), style)]
    yield pieces


def _table(table: Table, width: int | None) -> Iterator[list[Styled]]:
    rows = [row if isinstance(row, Line) else [*map(_pieces, row)] for row in table.rows]
    cells = [row for row in rows if not isinstance(row, Line)]
    used = [n for n in range(len(table.columns)) if any(row[n] for row in cells)]
    if any(table.columns[n].title for n in used):
        cells.append([_pieces(Styled(column.title, "dim")) for column in table.columns])
        rows.insert(0, cells[-1])
    longest = {n: max(_length(row[n]) for row in cells) for n in used}
    if width:
        widths = _narrowed(longest, table.columns, width - table.indent)
    else:
        widths = {n: min(most, _ALIGNED) for n, most in longest.items()}
    for row in rows:
        if isinstance(row, Line):
            yield from _lines(row, width)
            continue
        line, below = [Styled(" " * table.indent)], list[list[Styled]]()
        for n, room in widths.items():
            cell, column = row[n], table.columns[n]
            if longest[n] > room and width:
                cell = _cut(cell, room)
            elif longest[n] > room and column.wraps:
                cell, *rest = _wrapped(cell, room, _length(cell))
                below += ([Styled(" " * _length(line)), *more] for more in rest)
            padding = Styled(" " * (room - _length(cell)))
            line += [padding, *cell, _GAP] if column.right else [*cell, padding, _GAP]
        while line and not line[-1].text.strip():
            line.pop()
        yield line
        yield from below


def _narrowed(longest: dict[int, int], columns: Sequence[Column], room: int) -> dict[int, int]:
    """The columns that stay, and their widths. The one furthest above its least width gives way."""
    gap = len(_GAP.text)
    least = {n: min(most, columns[n].least or most) for n, most in longest.items()}
    for n in longest:
        if columns[n].spare and sum(least.values()) + gap * (len(least) - 1) > room:
            del least[n]
    room -= gap * (len(least) - 1)
    widths = {n: min(longest[n], max(room, least[n])) for n in least}
    while sum(widths.values()) > room and (wide := [n for n in least if widths[n] > least[n]]):
        widths[max(wide, key=lambda n: widths[n] / least[n])] -= 1
    return widths


def _paint(pieces: list[Styled], color: bool) -> str:
    return "".join([_coloured(*piece) if color else piece.text for piece in pieces])


def _coloured(text: str, style: str) -> str:
    codes = ";".join(_CODES[name] for name in style.split())
    return f"\x1b[{codes}m{text}\x1b[0m" if codes and text else text
