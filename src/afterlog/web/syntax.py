"""Colouring the comments, strings, numbers and keywords of source code and diffs.

A full lexer, such as Pygments's, promises no bound on its time: a word and some blank lines stall
its C lexer, and with it every thread of the server. Here each pattern that has begun to match also
succeeds, since an unclosed string or comment runs to the end, so the time is linear in any text.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import Any

from afterlog.web.languages import LANGUAGES

Node = str | list[Any]
"""Text, or `[name, children]`, or `[name, children, detail]`. `static/markdown.js` draws these."""

_MAX_CHARACTERS = 100_000
_LINE_NUMBERS = re.compile(r"^@@ -[\d,]+ \+(\d+)(?:,\d+)? @@")
_NAMES = {name: names for names in LANGUAGES for name in names.split()}


def highlight(code: str, language: str) -> list[Node]:
    """Return code as nodes that spell it exactly. It stays plain if it is long or not known.

    Args:
        code: The text.
        language: A language's name, such as `python`, or a file's path.
    """
    return [_node(colour, text) for colour, text in _pieces(code, language) if text]


def highlight_diff(diff: str, path: str) -> list[tuple[str, list[Node]]]:
    """Return each line of some hunks as its sign, which is `+`, `-`, ` ` or `@`, and its nodes."""
    lines: list[tuple[str, list[Node]]] = []
    language = path if len(diff) <= _MAX_CHARACTERS else ""
    for is_header, group in groupby(diff.split("\n"), lambda line: line.startswith("@@")):
        hunk = list(group)
        if is_header:
            lines += [("@", [_hunk_title(line)]) for line in hunk]
            continue
        # Each version is read alone, or a changed line that opens a string would open it twice.
        old = _highlight_lines([line[1:] for line in hunk if line[:1] != "+"], language)
        new = _highlight_lines([line[1:] for line in hunk if line[:1] != "-"], language)
        for sign in (line[:1] if line[:1] in ("+", "-") else " " for line in hunk):
            before = next(old) if sign != "+" else []
            lines.append((sign, before if sign == "-" else next(new)))
    return lines


def _hunk_title(header: str) -> str:
    """Return `Line 7  def f():` for `@@ -5,2 +7,3 @@ def f():`. Both parts may be missing."""
    return _LINE_NUMBERS.sub(r"Line \1 ", header).removeprefix("@@").strip()


def _highlight_lines(lines: list[str], language: str) -> Iterator[list[Node]]:
    row: list[Node] = []
    for colour, text in _pieces("\n".join(lines), language):
        for number, piece in enumerate(text.split("\n")):
            if number:
                yield row
                row = []
            row += [_node(colour, piece)] if piece else []
    yield row


def _node(colour: str | None, text: str) -> Node:
    return ["token", [text], colour] if colour else text


def _pieces(code: str, language: str) -> Iterator[tuple[str | None, str]]:
    """Split code into stretches, each with its colour or None."""
    names = _NAMES.get(posixpath.basename(language).lower().rpartition(".")[2])
    position = 0
    if names and len(code) <= _MAX_CHARACTERS:
        for match in _scanner(names).finditer(code):
            yield None, code[position : match.start()]
            yield match.lastgroup, match[0]
            position = match.end()
    yield None, code[position:]


@cache
def _scanner(names: str) -> re.Pattern[str]:
    groups = (f"(?P<{colour}>{pattern})" for colour, pattern in LANGUAGES[names].items())
    return re.compile("|".join(groups), re.MULTILINE)
