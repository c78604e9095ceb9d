"""OTLP's messages as plain Python values, the same for either encoding.

Import progress holds a hash of these spans' `repr`. Renaming a class or a field makes the next
import of a changed file write its spans again.
"""

import math
from typing import Any, Final

from msgspec import Struct

KINDS: Final = ("unspecified", "internal", "server", "client", "producer", "consumer")
UNSET, OK, ERROR = range(3)
MAX_NESTING: Final = 56
TOO_DEEP: Final = f"[cut: deeper than {MAX_NESTING} levels]"

CALL: Final = "afterlog.call"
"""The attribute in which a span that was rewritten on arrival holds its record's `call`."""

Attributes = dict[str, Any]


class WireEvent(Struct, gc=False):
    """An event in a span."""

    name: str
    time_ns: int
    attributes: Attributes


class WireSpan(Struct, gc=False):
    """A span, with IDs as the sender wrote them.

    `extras` has links, trace state and drop counts.
    """

    trace: str
    id: str
    parent: str
    name: str
    kind: int
    start_ns: int
    end_ns: int
    status: int
    message: str
    attributes: Attributes
    events: list[WireEvent]
    extras: dict[str, Any]


class SpanGroup(Struct):
    """The spans of one instrumentation library in one resource, and how many were malformed."""

    resource: Attributes
    library: dict[str, Any]
    spans: list[WireSpan]
    malformed: int = 0


def finite(number: float) -> float | str:
    """Return a finite number unchanged, and the name of any other, which JSON cannot hold."""
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return "NaN"
    return "Infinity" if number > 0 else "-Infinity"


def drop_empty(**fields: Any) -> dict[str, Any]:
    """Return the fields whose values are truthy."""
    return {key: value for key, value in fields.items() if value}
