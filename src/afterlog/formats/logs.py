"""Helpers for the readers of harness logs: making records, and converting fields."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from afterlog.model.ids import derive_span_id
from afterlog.model.records import END, MAX_MS, START, UPDATE, VERSION, Outcome, Record
from afterlog.model.times import format_timestamp

Row = dict[str, Any]
ROOT = "root"
MAX_OPEN_RUNS = 200
"""How many runs of one log can be in progress at once."""


class RecordFactory(Struct, frozen=True):
    """Makes one run's records. Spans are named by keys, from which their IDs are derived."""

    run: str | None

    def start(
        self, at: int, key: str, kind: str, name: str, parent: str | None = ROOT, **fields: Any
    ) -> Record:
        """Return the start of a span. `parent` is a key too."""
        parent_id = parent and self.span_id(parent)
        return self._record(START, at, key, kind=kind, name=name, parent=parent_id, **fields)

    def update(self, at: int, key: str, **fields: Any) -> Record:
        """Return an update to a span."""
        return self._record(UPDATE, at, key, **fields)

    def end(self, at: int, key: str, status: Outcome = "ok", **fields: Any) -> Record:
        """Return the end of a span."""
        return self._record(END, at, key, status=status, **fields)

    def event(
        self, at: int, key: str, type: str, data: Row, inside: str = ROOT, **fields: Any
    ) -> Record:
        """Return an event in the span `inside`. `key` must be unique among the run's events."""
        return self._record(type, at, inside, id=self.span_id(f"event {key}"), data=data, **fields)

    def span_id(self, key: str) -> str:
        """Return the ID of the span with this key."""
        return derive_span_id(self.run or "", key)

    def _record(self, type: str, at: int, key: str, **fields: Any) -> Record:
        span = self.run and self.span_id(key)
        return Record(
            v=VERSION,
            ts=format_timestamp(at),
            type=type,
            run=self.run,
            span=span,
            origin="import",
            **fields,
        )


class EntryKeys(Struct):
    """Makes keys for log entries that have no ID. They are the same however the log is read."""

    at: int = 0
    counts: dict[str, int] = {}

    def key(self, at: int, what: str) -> str:
        """Return the key of the next entry: its time, a hash of `what`, and a count of the two."""
        if at != self.at:
            self.at, self.counts = at, {}
        digest = derive_span_id(what)
        self.counts[digest] = self.counts.get(digest, 0) + 1
        return f"{at} {digest} {self.counts[digest]}"


def put_recent(recent: dict[str, Any], key: str, value: Any) -> None:
    """Move an entry to the end of a dict, and drop the oldest if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > MAX_OPEN_RUNS:
        del recent[next(iter(recent))]


def rename_keys(row: Row, names: Mapping[str, str]) -> Row:
    """Return a copy with keys renamed. A key keeps its name if the new one is taken."""
    return {
        names[key] if key in names and names[key] not in row else key: value
        for key, value in row.items()
    }


def as_milliseconds(value: object, unit: int = 1) -> float | None:
    """Return a duration in milliseconds, or None if invalid. `unit` is milliseconds per unit."""
    try:
        ms = msgspec.convert(value, float, strict=False) * unit
    except ValueError:
        return None
    return round(ms, 3) if 0 <= ms <= MAX_MS else None


def as_text(value: object) -> str:
    """Return a value as a string, with None as an empty one."""
    return "" if value is None else str(value)
