"""The renderer. Views build lines and tables of plain text, and only this adds escape codes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

_SGR_CODES = {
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
    "shrinks": "",
}
# Control codes, the marks that reorder text, and lone surrogates. Tabs and newlines are left.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAYBE_WIDE = re.compile("[^ -\u02ff…→✗✓─-◼⋯]")
_NOT_A_GUIDE = re.compile("[^│├]")
_WORD_OR_SPACE = re.compile(r"\S{1,20}|\s{1,20}")
_MIN_WRAP_WIDTH = 16
_MAX_TAIL_SHARE = 0.35
_MAX_ALIGNED_WIDTH = 100
"""With no screen width, the widest that a column gets. A longer cell wraps, or shifts its row."""


class Styled(NamedTuple):
    """A piece of text with a style: any of the keys of `_SGR_CODES`, separated by spaces.

    The style `command` marks an afterlog command for the reader to run.
    In a table, a piece with the style `shrinks` is shortened to leave room for those after it.
    """

    text: str
    style: str = ""


Cell = str | Styled | list[str | Styled]
_GAP = Styled("  ")


class Line(Struct):
    """One line of output.

    Attributes:
        cell: Its text.
        never_cut: If true, it is never wrapped or truncated to the width of the screen.
        lines: How many screen lines its last piece may wrap over before it is truncated.
        flows: If true, all its pieces go on over as many screen lines as they need.
    """

    cell: Cell = ""
    never_cut: bool = False
    lines: int = 1
    flows: bool = False


class Paragraph(Struct):
    """Text that keeps its own line breaks, and is never truncated.

    If it `wraps`, a line that is wider than the screen is broken between words.
    """

    text: str
    indent: int = 0
    style: str = ""
    wraps: bool = False


class Column(Struct):
    """A column of a table.

    Attributes:
        title: Its heading.
        right: Whether it is aligned to the right.
        min_width: The width to which it may shrink on a narrow screen. If None, it never shrinks.
        droppable: Whether it is dropped if shrinking is not enough. The leftmost goes first.
        wraps: Whether a long cell continues below its row, when there is no screen width.
    """

    title: str = ""
    right: bool = False
    min_width: int | None = None
    droppable: bool = False
    wraps: bool = False


class Table(Struct):
    """Rows of cells. An empty column is left out, and a `Line` among the rows spans them all."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell] | Line]
    indent: int = 0


Block = Line | Paragraph | Table


def render(blocks: Iterable[Block], width: int | None = None, color: bool = False) -> Iterator[str]:
    """Yield the lines to print for some blocks.

    Args:
        blocks: The output of a view.
        width: The screen's width in cells. If None, nothing is truncated.
        color: Whether to add escape codes for the styles.
    """
    for block in blocks:
        if isinstance(block, Table):
            yield from (_join(line, color) for line in _layout_table(block, width))
        elif isinstance(block, Paragraph):
            for line in _paragraph_lines(block, width):
                yield " " * block.indent + _with_escape_codes(line, block.style if color else "")
        else:
            yield from (_join(line, color) for line in _layout_line(block, width))


def suggestion(lead: str, command: str) -> Line:
    """Return a line with a command for the reader to copy, which is never truncated."""
    return Line([Styled(lead, "dim"), Styled(command, "command")], never_cut=True)


def with_commands(block: Block, rewrite: Callable[[str], str]) -> Block:
    """Return the block with `rewrite` applied to the command that it suggests, if any."""
    match block:
        case Line([lead, Styled(command, "command")]):
            return Line([lead, Styled(rewrite(command), "command")], never_cut=True)
    return block


def plain_text(blocks: Iterable[Block], width: int | None = None) -> str:
    """Render blocks as one string, with no escape codes."""
    return "\n".join(render(blocks, width))


def cell_text(cell: Cell) -> str:
    """Return a cell's text without its styles."""
    return "".join(piece.text for piece in _to_pieces(cell))


def escape_controls(text: str) -> str:
    """Escape control characters, so that a terminal shows them and does not obey them."""
    return _UNSAFE.sub(lambda char: char[0].encode("unicode_escape").decode(), text)


def _to_pieces(cell: Cell) -> list[Styled]:
    """Normalize a cell to styled pieces that are safe to print on one line."""
    pieces = []
    for part in cell if isinstance(cell, list) else [cell]:
        text, style = (part, "") if isinstance(part, str) else part
        if not text.isprintable():
            text = escape_controls(text).replace("\n", " ").replace("\t", " ")
        if text:
            pieces.append(Styled(text, style))
    return pieces


def _text_width(text: str) -> int:
    """Return the number of terminal cells that the text takes."""
    if text.isascii() or not _MAYBE_WIDE.search(text):
        return len(text)
    from rich.cells import cell_len  # few outputs need it

    return cell_len(text)


def _total_width(pieces: list[Styled]) -> int:
    return _text_width("".join([piece.text for piece in pieces]))


def _truncate(pieces: list[Styled], width: int) -> list[Styled]:
    """Shorten the pieces to `width` cells, with an ellipsis if anything was removed."""
    if _total_width(pieces) <= width:
        return pieces
    kept: list[Styled] = []
    room = width - 1
    for text, style in pieces:
        if _text_width(text) > room:
            text = text[: max(room, 0)]
            while text and _text_width(text) > room:
                text = text[:-1]
            return [*kept, Styled(text + "…", style)]
        kept.append(Styled(text, style))
        room -= _text_width(text)
    return kept


def _split_at_shrinking(pieces: list[Styled]) -> tuple[list[Styled], list[Styled]]:
    """Split a cell after its piece that `shrinks`, or else at its end."""
    ends = (index for index, piece in enumerate(pieces, 1) if "shrinks" in piece.style)
    end = next(ends, len(pieces))
    return pieces[:end], pieces[end:]


def _shrink(pieces: list[Styled], width: int) -> list[Styled]:
    head, tail = _split_at_shrinking(pieces)
    return _truncate(head, width - min(_total_width(tail), int(width * _MAX_TAIL_SHARE))) + tail


def _join_tail(pieces: list[Styled]) -> list[Styled]:
    """Join the piece that `shrinks` with those after it, since only a last piece is wrapped."""
    (*head, (text, style)), tail = _split_at_shrinking(pieces)
    return [*head, Styled(text + "".join(piece.text for piece in tail), style)]


def _paragraph_lines(paragraph: Paragraph, width: int | None) -> Iterator[str]:
    room = max((width or 0) - paragraph.indent, _MIN_WRAP_WIDTH)
    for line in escape_controls(paragraph.text.replace("\r\n", "\n")).rstrip("\n").split("\n"):
        if not (width and paragraph.wraps and len(line) > room):
            yield line
            continue
        from textwrap import wrap  # few outputs need it

        hanging = " " * min(len(line) - len(line.lstrip(" -*")), room // 2)
        yield from wrap(
            line, room, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )


def _layout_line(line: Line, width: int | None) -> list[list[Styled]]:
    pieces = _to_pieces(line.cell)
    if line.never_cut or not width:
        return [pieces]
    if line.flows:
        return _flow(pieces, width)
    *above, last = _wrap(pieces, width, line.lines)
    return [*above, _truncate(last, width)]


def _flow(pieces: list[Styled], width: int) -> list[list[Styled]]:
    """Break pieces into lines between words. Later lines are indented more than the first."""
    start = pieces[0].text if pieces else ""
    indent = min(len(start) - len(start.lstrip()) + 2, width // 2)
    lines: list[list[Styled]] = [[]]
    used = 0
    for text, style in pieces:
        for word in _WORD_OR_SPACE.findall(text):
            if used + _text_width(word) > width and used > indent:
                lines.append([Styled(" " * indent)])
                used = indent
                if word.isspace():
                    continue
            lines[-1].append(Styled(word, style))
            used += _text_width(word)
    return lines


def _wrap(pieces: list[Styled], width: int, max_lines: int) -> Iterator[list[Styled]]:
    """Wrap the last piece, repeating any tree guides before it. The last line may be too long."""
    for _ in range(max_lines - 1):
        if (
            _total_width(pieces) <= width
            or (room := width - _total_width(pieces[:-1])) < _MIN_WRAP_WIDTH
        ):
            break
        *margin, (text, style) = pieces
        fitting = _truncate([Styled(text)], room + 1)[0].text[:-1]
        space = text.rfind(" ", len(fitting) // 2, len(fitting) + 1)
        head = text[:space] if space > 0 else fitting
        yield [*margin, Styled(head, style)]
        continuation = [
            Styled(_NOT_A_GUIDE.sub(" ", guide).replace("├", "│"), guide_style)
            for guide, guide_style in margin
        ]
        if not any("│" in piece.text for piece in continuation):
            continuation = [Styled(" " * min(width - room, width // 3))]
        pieces = [*continuation, Styled(text[len(head) :].lstrip(), style)]
    yield pieces


def _layout_table(table: Table, width: int | None) -> Iterator[list[Styled]]:
    rows = [row if isinstance(row, Line) else [*map(_to_pieces, row)] for row in table.rows]
    cells = [row for row in rows if not isinstance(row, Line)]
    used = [index for index in range(len(table.columns)) if any(row[index] for row in cells)]
    if any(table.columns[index].title for index in used):
        cells.append([_to_pieces(Styled(column.title, "dim")) for column in table.columns])
        rows.insert(0, cells[-1])
    longest = {index: max(_total_width(row[index]) for row in cells) for index in used}
    if width:
        widths = _fit_columns(longest, table.columns, width - table.indent)
    else:
        widths = {
            index: min(longest_cell, _MAX_ALIGNED_WIDTH) for index, longest_cell in longest.items()
        }
    for row in rows:
        if isinstance(row, Line):
            yield from _layout_line(row, width)
            continue
        line, below = [Styled(" " * table.indent)], list[list[Styled]]()
        for index, room in widths.items():
            cell, column = row[index], table.columns[index]
            if longest[index] > room and width:
                cell = _truncate(_shrink(cell, room), room)
            elif longest[index] > room and column.wraps:
                cell, *rest = _wrap(_join_tail(cell), room, _total_width(cell))
                below += ([Styled(" " * _total_width(line)), *line_below] for line_below in rest)
            padding = Styled(" " * (room - _total_width(cell)))
            line += [padding, *cell, _GAP] if column.right else [*cell, padding, _GAP]
        while line and not line[-1].text.strip():
            line.pop()
        yield line
        yield from below


def _fit_columns(longest: dict[int, int], columns: Sequence[Column], room: int) -> dict[int, int]:
    """Return the width of each column that fits. The one most above its minimum shrinks first."""
    gap = len(_GAP.text)
    minimum = {
        index: min(width, columns[index].min_width or width) for index, width in longest.items()
    }
    for index in longest:
        if columns[index].droppable and sum(minimum.values()) + gap * (len(minimum) - 1) > room:
            del minimum[index]
    room -= gap * (len(minimum) - 1)
    widths = {index: min(longest[index], max(room, minimum[index])) for index in minimum}
    while sum(widths.values()) > room and (
        wide := [index for index in minimum if widths[index] > minimum[index]]
    ):
        widths[max(wide, key=lambda index: widths[index] / minimum[index])] -= 1
    return widths


def _join(pieces: list[Styled], color: bool) -> str:
    return "".join([_with_escape_codes(*piece) if color else piece.text for piece in pieces])


def _with_escape_codes(text: str, style: str) -> str:
    codes = ";".join(filter(None, map(_SGR_CODES.__getitem__, style.split())))
    return f"\x1b[{codes}m{text}\x1b[0m" if codes and text else text
