"""Printing: views as text for people, rows as JSON for programs."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TextIO

import click
import msgspec

from afterlog.config.settings import is_url
from afterlog.model.json_output import to_json
from afterlog.render.text import Block, escape_controls, render, with_commands

if TYPE_CHECKING:
    from afterlog.model.verdicts import Symptom, Verdict

# JSON escapes the C0 controls, but a terminal also obeys these.
_C1_CONTROLS = re.compile(rb"\xc2[\x80-\x9f]|\x7f")
_SUGGESTION = re.compile(
    r"(?:^|(?<=: )|(?<=`))afterlog "
    r"(?=(?:runs?|show|report|import|doctor|sql|search|diff|transcript)\b)"
)
_PIPE_WIDTH = 160


def width() -> int:
    """Return the width to lay out for. A pipe gets a generous one."""
    return _screen_width() or _PIPE_WIDTH


def _screen_width() -> int | None:
    """Return COLUMNS or the terminal's width. A pipe has none, so nothing in it is cut."""
    # Readline exports COLUMNS with LINES to every child, so that pair is nobody's request.
    set_by_user = "LINES" not in os.environ
    if set_by_user and (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns) > 0:
        return int(columns)
    try:
        return os.get_terminal_size(sys.stdout.fileno()).columns or None
    except (OSError, ValueError):
        return None


def print_result(as_json: bool, rows: Iterable[object], view: Iterable[Block]) -> None:
    """Print the rows as JSON, or else the view. Only the one that is printed is read."""
    if as_json:
        print_json(rows)
    else:
        print_view(view)


def print_view(blocks: Iterable[Block], *, live: bool = False) -> None:
    """Print blocks as text. `live` flushes each line, for output that waits between lines."""
    encoding = sys.stdout.encoding
    print_bytes((f"{line}\n".encode(encoding, "replace") for line in _lines(blocks)), live=live)


def page_view(blocks: Iterable[Block]) -> None:
    """Show blocks in the user's pager. As with git, `less` ends at once if they fit the screen."""
    os.environ.setdefault("LESS", "FRX")
    click.echo_via_pager("\n".join(_lines(blocks)))


def note_view(blocks: Iterable[Block]) -> None:
    """Print blocks on standard error, apart from the output of a command that afterlog runs."""
    click.echo("\n".join(_lines(blocks, sys.stderr)), err=True)


def _lines(blocks: Iterable[Block], stream: TextIO | None = None) -> Iterator[str]:
    environ = os.environ
    terminal = (stream or sys.stdout).isatty() and environ.get("TERM") != "dumb"
    color = not environ.get("NO_COLOR") and (terminal or bool(environ.get("FORCE_COLOR")))
    return render((with_commands(block, runnable) for block in blocks), _screen_width(), color)


def print_json(rows: Iterable[object], *, live: bool = False) -> None:
    """Print one JSON object a line."""
    lines = (msgspec.json.encode(to_json(row)) + b"\n" for row in rows)
    print_encoded_json(lines, live=live)


def print_encoded_json(chunks: Iterable[bytes], *, live: bool = False) -> None:
    print_bytes((_C1_CONTROLS.sub(_escape, chunk) for chunk in chunks), live=live)


def print_bytes(chunks: Iterable[bytes], *, live: bool = False) -> None:
    out = sys.stdout.buffer
    for chunk in chunks:
        out.write(chunk)
        if live:
            out.flush()
    out.flush()


def note(message: str) -> None:
    """Print a message on standard error, apart from the output that a program reads."""
    click.echo(escape_controls(runnable(message)), err=True)


def runnable(text: str) -> str:
    """Return the text with this command's `--store` added to each command that it suggests."""
    ctx = click.get_current_context(silent=True)
    if not (store := ctx and ctx.meta.get("afterlog.store")):
        return text
    may_hold_secret = is_url(store) and ("@" in store or "?" in store)
    start = f"afterlog --store {'URL' if may_hold_secret else shlex.quote(store)} "
    return _SUGGESTION.sub(lambda _: start, text)


def with_runnable_command(row: "Symptom | Verdict") -> object:
    return msgspec.structs.replace(row, command=runnable(row.command))


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\u%04x" % match[0][-1]
