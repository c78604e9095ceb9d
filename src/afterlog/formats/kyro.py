"""Kyro's `events.ndjson`. A sprint is a run, and each validation is an attempt with findings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from afterlog.formats.base import Format, RunLocation
from afterlog.formats.documents import documents, has_a_value_a_line
from afterlog.formats.logs import ROOT, Maker, Ordinals, Row, remember, renamed, word
from afterlog.formats.source import BAD_LINE, Source, instant
from afterlog.model.ids import derive_run_id, derive_span_id
from afterlog.model.records import Finding, Outcome, Record
from afterlog.model.times import SECOND

_EVENTS = {
    "route_selected": ("route.selected", {"nextAction": "route"}),
    "tool_command_run": ("command.applied", {}),
    "validation_result": ("validation.result", {"source": "validator", "findingCount": "count"}),
    "gate_approved": ("gate.approved", {"taskId": "task"}),
    "retry_count": ("retry", {}),
    "blocked_reason": ("blocked", {}),
    "close_snapshot": ("snapshot", {"snapshotId": "snapshot", "sprintN": "sprint"}),
}
_ENVELOPE = ("v", "ts", "scope", "type")
_TYPE = re.compile(rb'"type"\s*:\s*"(?:%b)"' % "|".join(_EVENTS).encode())
_VERSION = re.compile(rb'"v"\s*:\s*1\b')
_CLOSING = 2 * SECOND
"""The command that closes a sprint logs its last events just after the snapshot."""


class _Sprint(msgspec.Struct):
    began: int
    closed: int | None = None


class _State(msgspec.Struct):
    sprints: dict[str, _Sprint] = {}
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)


def _recognises(path: Path, head: bytes) -> bool:
    opening = head[:2048]
    return bool(b'"scope"' in opening and _VERSION.search(opening) and _TYPE.search(opening))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    # A document is read from its start every time.
    state = source.state(_State) if has_a_value_a_line(source) else _State()
    for values in documents(source):
        rows = [row for value in values for row in _rows_in(value)]
        imported = source.count_imported("events", rows)
        for number, row in enumerate(rows):
            source.repeating = number < imported
            at = instant(row.get("ts")) if type(row) is dict else None
            if at is None or row.get("v") != 1 or not (row.get("scope") and row.get("type")):
                source.skip(BAD_LINE)
            else:
                yield from _event(row, at, state)


def _rows_in(value: Any) -> list[Any]:
    wrapped = type(value) is dict and "type" not in value and type(value.get("events")) is list
    return value["events"] if wrapped else [value]


def _event(row: Row, at: int, state: _State) -> Iterator[RunLocation | Record]:
    scope, given = word(row["scope"]), word(row["type"])
    known = state.sprints.get(derive_span_id(scope))
    over = known and known.closed is not None and at > known.closed + _CLOSING
    sprint = known if known and not over else _Sprint(at)
    remember(state.sprints, derive_span_id(scope), sprint)
    make = Maker(derive_run_id("kyro", scope, str(sprint.began)))
    yield RunLocation(sprint.began, scope=scope)
    if sprint is not known:
        yield make.start(at, ROOT, "step", "sprint", None, data={"harness": "kyro"})
    ours, names = _EVENTS.get(given, (f"kyro.{given}", {}))
    data = renamed({key: value for key, value in row.items() if key not in _ENVELOPE}, names)
    key = state.ordinals.key(at, f"{scope} {given}")
    if ours == "validation.result":
        yield _validation(make, at, key, data)
        yield make.event(at, key, ours, data, inside=key)
    else:
        yield make.event(at, key, ours, data)
    if ours == "snapshot":
        sprint.closed = at
        status: Outcome = "cancelled" if data.get("outcome") == "aborted" else "ok"
        yield make.end(at, ROOT, status, name=f"sprint {word(data.get('sprint'))}".strip())


def _validation(make: Maker, at: int, key: str, data: Row) -> Record:
    """Kyro logs only the end, so the span has no duration."""
    name, codes = word(data.get("validator")) or "validation", data.get("codes")
    record = make.end(at, key, kind="attempt", name=name, parent=make.id(ROOT))
    if type(codes) is list:
        record.findings = [Finding(word(code)) for code in codes]
    if data.get("blocking") is True:
        rules = ", ".join(finding.rule for finding in record.findings or ())
        record.status, record.error = "error", f"blocking findings: {rules}".strip(": ")
    return record


FORMAT = Format(name="Kyro", recognises=_recognises, read=_read)
