"""The records of a transcript, gathered until its reader hands them on."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from afterlog.formats.source import Source
from afterlog.model.ids import derive_span_id
from afterlog.model.records import END, MAX_MS, START, UPDATE, VERSION, Outcome, Record
from afterlog.model.times import format_timestamp

T = TypeVar("T")

_SHORT_LIVED = frozenset({"model", "tool", "wait", "attempt"})


class Spans:
    """A call or a wait whose end is in the same import is one record, to save time and space.

    A source that is not `timed` gives only the order of its steps. Its spans get no start, so
    that readers know no duration for them.
    """

    def __init__(self, source: Source, run: str, *, timed: bool = True) -> None:
        self.run = run
        self._source = source
        self._timed = timed
        self._ready: list[Record] = []
        self._held: dict[str, Record] = {}
        self._began: dict[str, int] = {}

    def is_deleted(self, at: int) -> bool:
        """Whether the user deleted this part of the run. No later record may repeat its text."""
        return self._source.is_deleted(self.run, at)

    def add(self, type: str, span: str, at: int, **fields: Any) -> None:
        self._ready.append(self._record(type, span, format_timestamp(at), fields))

    def start(self, span: str, at: int, parent: str, kind: str, name: str, **fields: Any) -> None:
        record = self._record(START if self._timed else UPDATE, span, "", fields)
        record.parent, record.kind, record.name = parent, kind, name
        if self._timed and kind in _SHORT_LIVED:
            self._held[span], self._began[span] = record, at
        else:
            record.ts = format_timestamp(at)
            self._ready.append(record)

    def end(self, span: str, at: int, status: Outcome = "ok", **fields: Any) -> None:
        record = self._record(END, span, format_timestamp(at), fields)
        record.status = status
        if (began := self._began.get(span)) is not None and record.ms is None:
            record.ms = min(max(0, at - began) / 1000, MAX_MS)
        if start := self._held.pop(span, None):
            record.parent, record.kind, record.name = start.parent, start.kind, start.name
            record.call = record.call or start.call
            if not self.is_deleted(self._began[span]):
                record.data = (start.data or {}) | (record.data or {}) or None
        self._ready.append(record)

    def event(self, type: str, span: str, at: int, **data: Any) -> None:
        event_id = derive_span_id(self.run, span, type, str(at))
        self.add(type, span, at, id=event_id, data=given(**data))

    def release(self) -> None:
        """Write the starts of the spans that are still open."""
        for span, record in self._held.items():
            record.ts = format_timestamp(self._began[span])
            self._ready.append(record)
        self._held.clear()

    def take(self, *, repeated: bool = False) -> list[Record]:
        """The records so far. Those that an earlier import wrote are dropped."""
        if repeated:
            self.release()
        ready, self._ready = self._ready, []
        return [] if repeated else ready

    def follow(self, source: Source, shape: type[T], read: Callable[[T], None]) -> Iterator[Record]:
        """Give each of the source's new rows to `read`, and yield the records that it makes."""
        source.pin()
        for row in source.rows(shape):
            try:
                read(row)
            except (TypeError, ValueError, AttributeError, OverflowError):
                source.skip("row of an unexpected shape")
            if self._ready or source.repeating:
                yield from self.take(repeated=source.repeating)

    def _record(self, type: str, span: str, ts: str, fields: dict[str, Any]) -> Record:
        return Record(
            v=VERSION, ts=ts, type=type, run=self.run, span=span, origin="import", **fields
        )


def given(**fields: Any) -> dict[str, Any] | None:
    """The fields that have a value."""
    return {key: value for key, value in fields.items() if value or value == 0} or None
