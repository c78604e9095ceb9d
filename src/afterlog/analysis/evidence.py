"""Helpers that symptoms and checks use to pick spans, and to name them in a message."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from afterlog.analysis.captions import caption
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import one_line
from afterlog.model.verdicts import Symptom

_MAX_NAMES = 3
_ID_DIGITS = 12


def innermost_spans(trace: Trace, status: str) -> list[Span]:
    """Return the spans with this status that have no such descendant, latest first."""
    innermost = []
    ancestors: set[str | None] = {SYNTHETIC_ROOT_ID}
    for span in reversed(trace.spans):
        if span.status == status and span.id not in ancestors:
            innermost.append(span)
        if span.status == status or span.id in ancestors:
            ancestors.add(span.parent)
    return sorted(innermost, key=lambda span: -span.start_us)


def move_to_run(symptom: Symptom, run: str) -> Symptom:
    """Return a copy that belongs to `run`, such as the session in which a command ran."""
    command = symptom.command.replace(symptom.run[:_ID_DIGITS], run[:_ID_DIGITS], 1)
    return replace(symptom, run=run, command=command)


def inspect_command(command: str, run: str, spans: Sequence[str] = ()) -> str:
    """Return the command line that opens a run, or the first of these spans in it."""
    line = f"afterlog {command} {run[:_ID_DIGITS]}"
    return f"{line} --span {spans[0]}" if spans else line


def quote_span(span: Span) -> str:
    """Return a span's name and main argument, in backticks."""
    argument = None if span.kind in ("model", "agent") else caption(span)
    if not argument:
        return quote(span.name)
    return quote(argument if argument.startswith(span.name) else f"{span.name} {argument}")


def quote(text: str) -> str:
    """Return the start of the text, on one line and in backticks."""
    return f"`{one_line(text, 60)}`"


def error_text(span: Span) -> str:
    """Return a span's error, to end a sentence with."""
    return clip_message(span.error or "no reason was recorded")


def clip_message(message: str) -> str:
    """Return the start of a message on one line, with no full stop."""
    return one_line(message, 160).rstrip(".")


def join_names(names: Iterable[str]) -> str:
    """Join distinct names as "a, b and c", or as "a, b, c and 2 more". Needs at least one."""
    unique = list(dict.fromkeys(names))
    if len(unique) > _MAX_NAMES:
        unique[_MAX_NAMES:] = [f"{len(unique) - _MAX_NAMES:,} more"]
    *others, last = unique
    return f"{', '.join(others)} and {last}" if others else last
