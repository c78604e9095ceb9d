"""What the readers of harnesses' logs share: making records, and checking fields."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from afterlog.model.ids import derive_span_id
from afterlog.model.records import END, MAX_MS, START, UPDATE, VERSION, Outcome, Record
from afterlog.model.times import format_timestamp

Row = dict[str, Any]
ROOT = "root"
OPEN_RUNS = 200
"""How many runs of one log can be under way at once."""


class Maker(Struct, frozen=True):
    """Makes one run's records. A span goes by a key, from which its id is derived."""

    run: str | None

    def start(
        self, at: int, key: str, kind: str, name: str, parent: str | None = ROOT, **fields: Any
    ) -> Record:
        above = parent and self.id(parent)
        return self._record(START, at, key, kind=kind, name=name, parent=above, **fields)

    def update(self, at: int, key: str, **fields: Any) -> Record:
        return self._record(UPDATE, at, key, **fields)

    def end(self, at: int, key: str, status: Outcome = "ok", **fields: Any) -> Record:
        return self._record(END, at, key, status=status, **fields)

    def event(
        self, at: int, key: str, type: str, data: Row, inside: str = ROOT, **fields: Any
    ) -> Record:
        """`key` tells the event from the others of its run."""
        return self._record(type, at, inside, id=self.id(f"event {key}"), data=data, **fields)

    def id(self, key: str) -> str:
        return derive_span_id(self.run or "", key)

    def _record(self, type: str, at: int, key: str, **fields: Any) -> Record:
        span = self.run and self.id(key)
        return Record(
            v=VERSION,
            ts=format_timestamp(at),
            type=type,
            run=self.run,
            span=span,
            origin="import",
            **fields,
        )


class Ordinals(Struct):
    """Keys for entries that have no id, which stay the same however the log is read."""

    at: int = 0
    counts: dict[str, int] = {}

    def key(self, at: int, what: str) -> str:
        if at != self.at:
            self.at, self.counts = at, {}
        mark = derive_span_id(what)
        self.counts[mark] = self.counts.get(mark, 0) + 1
        return f"{at} {mark} {self.counts[mark]}"


def remember(recent: dict[str, Any], key: str, value: Any) -> None:
    """Put an entry last, and forget the one that has been idle longest if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > OPEN_RUNS:
        del recent[next(iter(recent))]


def renamed(row: Row, names: Mapping[str, str]) -> Row:
    """A field keeps its own name if the new one is taken."""
    return {
        names[key] if key in names and names[key] not in row else key: value
        for key, value in row.items()
    }


def milliseconds(value: object, unit: int = 1) -> float | None:
    """A duration, if the value is one. `unit` is how many milliseconds it counts in."""
    try:
        ms = msgspec.convert(value, float, strict=False) * unit
    except ValueError:
        return None
    return round(ms, 3) if 0 <= ms <= MAX_MS else None


def word(value: object) -> str:
    return "" if value is None else str(value)
