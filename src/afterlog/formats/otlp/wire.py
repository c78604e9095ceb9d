"""OTLP's messages with plain values in them, whichever encoding they travel in."""

from typing import Any, Final

from msgspec import Struct

KINDS: Final = ("unspecified", "internal", "server", "client", "producer", "consumer")
UNSET, OK, ERROR = range(3)
MAX_NESTING: Final = 56
TOO_DEEP: Final = f"[cut: deeper than {MAX_NESTING} levels]"

Attributes = dict[str, Any]


class WireEvent(Struct, gc=False):
    name: str
    time_ns: int
    attributes: Attributes


class WireSpan(Struct, gc=False):
    """Ids are as the sender spelled them. `extras` holds links, trace state and drop counts."""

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


class Group(Struct):
    """The spans of one instrumentation library in one resource, and how many were unreadable."""

    resource: Attributes
    library: dict[str, Any]
    spans: list[WireSpan]
    malformed: int = 0


def finite(number: float) -> float | str:
    """JSON has no NaN or infinities, so they are kept as their names."""
    if number - number == 0:
        return number
    return "NaN" if number != number else "Infinity" if number > 0 else "-Infinity"


def filled(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
