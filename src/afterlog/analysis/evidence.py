"""The words in which symptoms and checks point at spans."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from afterlog.analysis.captions import caption
from afterlog.config.symptoms import SymptomName
from afterlog.model.rows import Span
from afterlog.model.values import one_line
from afterlog.model.verdicts import Symptom

Resolve = Callable[[Any], Any]
"""Gives a stored value with its content in place of each reference."""

_NAMED = 3
_ID_DIGITS = 12


def symptom(name: SymptomName, message: str, spans: Sequence[Span], verb: str = "show") -> Symptom:
    """The first span is the one to look at."""
    run, ids = spans[0].run, [span.id for span in spans]
    return Symptom(name, message, ids, run, closer(verb, run, ids if verb == "show" else ()))


def moved(found: Symptom, run: str) -> Symptom:
    """The same symptom, as that of the session in which its own run began."""
    command = found.command.replace(found.run[:_ID_DIGITS], run[:_ID_DIGITS], 1)
    return replace(found, run=run, command=command)


def closer(verb: str, run: str, spans: Sequence[str] = ()) -> str:
    """The command that looks closer at a run, or at the first of these spans."""
    return f"afterlog {verb} {run[:_ID_DIGITS]}" + "".join(f" --span {span}" for span in spans[:1])


def title(span: Span) -> str:
    """A span's name and what it was asked to do, quoted."""
    argument = None if span.kind in ("model", "agent") else caption(span)
    if not argument:
        return quoted(span.name)
    return quoted(argument if argument.startswith(span.name) else f"{span.name} {argument}")


def quoted(text: str) -> str:
    return f"`{one_line(text, 60)}`"


def reason(span: Span) -> str:
    """A span's error, fit to end a sentence."""
    return one_line(span.error or "no reason was recorded", 160).rstrip(".")


def listed(names: Iterable[str]) -> str:
    """`a, b and c`, or the first few and how many more."""
    unique = list(dict.fromkeys(names))
    if len(unique) > _NAMED:
        unique[_NAMED:] = [f"{len(unique) - _NAMED:,} more"]
    return " and ".join(filter(None, (", ".join(unique[:-1]), unique[-1])))
