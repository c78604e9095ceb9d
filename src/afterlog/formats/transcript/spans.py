"""Collecting the records of a transcript until its reader yields them."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from afterlog.formats.source import Source
from afterlog.model.ids import derive_span_id
from afterlog.model.records import END, MAX_MS, START, UPDATE, VERSION, Outcome, Record, Usage
from afterlog.model.times import format_timestamp
from afterlog.model.tree import IN_SESSION

T = TypeVar("T")
_Start = tuple[str, str, str, str | None, dict[str, Any] | None]
"""A span's parent, kind, name, call and data."""

_SHORT_LIVED_KINDS = frozenset({"model", "tool", "wait", "attempt"})


class SpanBuilder:
    """Makes the records of one run.

    A call or a wait that ends in the same import becomes one record, to save time and space. A
    source that is not `timed` gives only the order of its steps: its spans get no start record, so
    that they have no duration.
    """

    def __init__(self, source: Source, run: str, *, timed: bool = True) -> None:
        self.run = run
        self._source = source
        self._timed = timed
        self._ready: list[Record] = []
        self._open_starts: dict[str, _Start] = {}
        self._began: dict[str, int] = {}

    def is_deleted(self, at: int) -> bool:
        """Return whether the user deleted this part of the run. No later record may repeat it."""
        return self._source.is_deleted(self.run, at)

    def began(self, span: str) -> int:
        """Return when a call began. It must have been started since the last checkpoint."""
        return self._began.get(span, 0)

    def add(self, type: str, span: str, at: int, **fields: Any) -> None:
        """Add a record of any type."""
        ts = format_timestamp(at)
        self._ready.append(
            Record(v=VERSION, ts=ts, type=type, run=self.run, span=span, origin="import", **fields)
        )

    def start(
        self,
        span: str,
        at: int,
        parent: str,
        kind: str,
        name: str,
        *,
        call: str | None = None,
        data: dict[str, Any] | None = None,
    ) -> None:
        """Start a span. The start of a short-lived one is held back, to be merged into its end."""
        if self._timed and kind in _SHORT_LIVED_KINDS:
            self._open_starts[span], self._began[span] = (parent, kind, name, call, data), at
        else:
            type = START if self._timed else UPDATE
            self.add(type, span, at, parent=parent, kind=kind, name=name, call=call, data=data)

    def end(
        self,
        span: str,
        at: int,
        status: Outcome = "ok",
        *,
        parent: str | None = None,
        kind: str | None = None,
        name: str | None = None,
        error: str | None = None,
        ms: float | None = None,
        call: str | None = None,
        usage: Usage | None = None,
        data: dict[str, Any] | None = None,
    ) -> None:
        """End a span, in one record with its start if that was held back."""
        if ms is None and span in self._began:
            ms = min(max(0, at - self._began[span]) / 1000, MAX_MS)
        if start := self._open_starts.pop(span, None):
            parent, kind, name, start_call, start_data = start
            call = call or start_call
            if start_data and not self.is_deleted(self._began[span]):
                data = start_data | (data or {})
        record = Record(
            v=VERSION,
            ts=format_timestamp(at),
            type=END,
            run=self.run,
            span=span,
            parent=parent,
            kind=kind,
            name=name,
            status=status,
            ms=ms,
            error=error,
            origin="import",
            call=call or (IN_SESSION + self.run if usage else None),
            usage=usage,
            data=data,
        )
        self._ready.append(record)

    def event(self, type: str, span: str, at: int, /, *key: str, **data: Any) -> None:
        """Add an event to a span. `key` tells apart those of one type and time."""
        event_id = derive_span_id(self.run, span, type, str(at), *key)
        self.add(type, span, at, id=event_id, data=non_empty(**data))

    def flush_starts(self) -> None:
        """Stop holding back the starts of the spans that are still open."""
        for span, (parent, kind, name, call, data) in self._open_starts.items():
            at = self._began[span]
            self.add(START, span, at, parent=parent, kind=kind, name=name, call=call, data=data)
        self._open_starts.clear()

    def drain(self, *, discard: bool = False) -> list[Record]:
        """Remove and return the records so far. `discard` drops them, as already imported."""
        if discard:
            self.flush_starts()
        ready, self._ready = self._ready, []
        return [] if discard else ready

    def read_rows(
        self, source: Source, shape: type[T], read: Callable[[T], None]
    ) -> Iterator[Record]:
        """Call `read` on each new row of the source, and yield the records that it adds."""
        source.checkpoint()
        for row in source.rows(shape):
            try:
                read(row)
            except (TypeError, ValueError, AttributeError, OverflowError):
                source.skip("row of an unexpected shape")
            if self._ready or source.already_imported:
                yield from self.drain(discard=source.already_imported)


def non_empty(**fields: Any) -> dict[str, Any] | None:
    """Return the fields that have a value, counting 0 and False, or None if none has."""
    return {key: value for key, value in fields.items() if value or value == 0} or None
