"""Converting what callers pass to a span into the fields of a record."""

import sys
import traceback
import unicodedata  # noqa: F401  # or `traceback` would import it in the middle of a record
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from afterlog.model.records import (
    MAX_COUNT,
    SPAN_TYPES,
    TOKEN_FIELDS,
    Artifact,
    Finding,
    Outcome,
    Usage,
)
from afterlog.storage.json_values import to_json_fields, to_json_value, to_text
from afterlog.storage.signals import reraise_from_signal_handler

with suppress(ImportError):  # newer Pythons' `traceback` would import these late too
    __import__("_suggestions")
    __import__("_colorize")

OUR_TYPES = SPAN_TYPES | {"trace.seal"}
"""An event must not pass for one of these."""

_TRACEBACK_FRAMES = 100


def label(data: Mapping[str, object], key: str) -> str | None:
    """Return a field's value if it is text."""
    value = data.get(key)
    return value if type(value) is str else None


def event(name: object, data: dict[str, Any], source: str | None) -> dict[str, Any]:
    """Return the record fields of an event."""
    kind = to_text(name)
    return {
        "type": f"user.{kind}" if kind in OUR_TYPES else kind,
        "data": to_json_fields(data) or None,
        "source": label(data, "source") or source,
        "summary": label(data, "summary"),
    }


def usage(counts: Iterable[Any], partial: bool = False) -> Usage | None:
    """Return a usage from counts in the order of `TOKEN_FIELDS`. An invalid count is left out."""
    known = {}
    for field, count in zip(TOKEN_FIELDS, counts, strict=True):
        try:
            if 0 <= int(count) <= MAX_COUNT:
                known[field] = int(count)
        except (TypeError, ValueError, OverflowError):
            continue
    return Usage(**known, partial=bool(partial)) if known else None


def findings(given: Iterable[object]) -> list[Finding]:
    """Return findings from rule ids or `{rule, message}` mappings."""
    return [
        _finding(to_json_value(item))
        for item in ([given] if isinstance(given, str | Mapping) else given)
    ]


def artifact(name: object, content: object) -> Artifact:
    """Return an artifact as text, bytes or JSON, by the type of its content."""
    value = to_json_value(content)
    if isinstance(value, str):
        return Artifact(to_text(name), "text", value)
    return Artifact(to_text(name), "bytes" if isinstance(value, bytes) else "json", value)


def ending(error: BaseException | None, failure: str | None, status: str | None) -> dict[str, Any]:
    """Return the record fields of a span's end. An interruption or a clean exit is no failure."""
    outcome: Outcome = "ok" if failure is None else "error"
    data = None
    if error is not None and not (isinstance(error, SystemExit) and error.code in (0, None)):
        message = to_text(error)
        if _is_cancellation(error):
            outcome, failure = "cancelled", type(error).__name__
        else:
            outcome, failure = "error", type(error).__name__ + (message and f": {message}")
            data = {"traceback": to_json_value(_traceback(error))}
    given = status if status in ("ok", "error", "cancelled") else None
    return {"status": given or outcome, "error": failure and to_json_value(failure), "data": data}


def _finding(value: Any) -> Finding:
    if type(value) is dict and "rule" in value:
        message = value.get("message")
        return Finding(to_text(value["rule"]), None if message is None else to_text(message))
    return Finding(to_text(value))


def _is_cancellation(error: BaseException) -> bool:
    cancelled = getattr(sys.modules.get("asyncio"), "CancelledError", GeneratorExit)
    return isinstance(error, KeyboardInterrupt | GeneratorExit | cancelled)


def _traceback(error: BaseException) -> str | None:
    try:
        return "".join(traceback.format_exception(error, limit=-_TRACEBACK_FRAMES))
    except Exception as problem:  # no stack or memory is left to format it; the span still ends
        reraise_from_signal_handler(problem)
        return None
