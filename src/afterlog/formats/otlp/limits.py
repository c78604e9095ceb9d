"""Limits on one OTLP request, since a few bytes of it can take hundreds in memory."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from afterlog.formats.otlp.wire import SpanGroup
from afterlog.model.limits import MOST_VALUES, TooLargeError

MOST_SPANS = 100_000
_EVENTS_PER_SPAN = 4
_BYTES_PER_SPAN = 30  # its two ids take 28
_BYTES_PER_COPIED_VALUE = 64
_CONTROL_BYTES = bytes(range(32))


class Limits(NamedTuple):
    """The most spans and values that a request may hold. Each check raises TooLargeError."""

    spans: int
    values: int

    def check_spans(self, count: int) -> None:
        """Check the number of spans."""
        _check(count, self.spans, "spans")

    def check_events(self, count: int) -> None:
        """Check the number of events and links."""
        _check(count, self.spans * _EVENTS_PER_SPAN, "events and links")

    def check_protobuf(self, body: bytes) -> None:
        """Check an estimate of the number of values, without decoding the body.

        Each small value has a length byte below 32, and such bytes are rare in text.
        """
        if len(body) > self.values:
            _check(len(body) - len(body.translate(None, _CONTROL_BYTES)), self.values, "values")

    def check_expansion(self, groups: list[SpanGroup], size: int) -> None:
        """Check the values that converting a request of `size` bytes to records would add.

        Attributes that hold JSON text get decoded, and a resource is copied to each span whose
        parent is not in the same group.
        """
        count = 0
        for group in (group for group in groups if group.spans):
            ids = {span.id for span in group.spans}
            context = repr((group.resource, group.library))
            copies = sum(span.parent not in ids for span in group.spans)
            count += copies * max(context.count(","), len(context) // _BYTES_PER_COPIED_VALUE)
            if size > self.values:
                count += _values_in_text(span.attributes for span in group.spans)
                events = (event for span in group.spans for event in span.events)
                count += _values_in_text(event.attributes for event in events)
            _check(count, self.values, "values")


def for_request() -> Limits:
    """Return the limits for a request sent over HTTP."""
    return Limits(MOST_SPANS, MOST_VALUES)


def for_file(size: int) -> Limits:
    """Return the limits for a request of `size` bytes on disk, which any real one is within."""
    return Limits(max(MOST_SPANS, size // _BYTES_PER_SPAN), max(MOST_VALUES, size // 2))


def _values_in_text(values: Iterable[Any]) -> int:
    """Estimate how many values the strings among these would hold if decoded as JSON."""
    count = 0
    for value in values:
        if type(value) is str and value.lstrip().startswith(("{", "[")):
            count += value.count(",") + value.count("{") + value.count("[")
        elif type(value) in (dict, list):
            count += _values_in_text(value.values() if type(value) is dict else value)
    return count


def _check(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(f"it has over {limit:,} {what}")
