"""Kyro's `events.ndjson`. A sprint is a run, and each validation is an attempt with findings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from afterlog.formats.base import Format, RunLocation
from afterlog.formats.documents import documents, is_json_lines
from afterlog.formats.logs import (
    ROOT,
    EntryKeys,
    RecordFactory,
    Row,
    as_text,
    put_recent,
    rename_keys,
)
from afterlog.formats.source import BAD_LINE, Source, parse_time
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
_CLOSING_GRACE = 2 * SECOND
"""The command that closes a sprint logs its last events just after the snapshot."""


class _Sprint(msgspec.Struct):
    began: int
    closed: int | None = None


class _State(msgspec.Struct):
    sprints: dict[str, _Sprint] = {}
    ordinals: EntryKeys = msgspec.field(default_factory=EntryKeys)


def _recognises(path: Path, head: bytes) -> bool:
    opening = head[:2048]
    return bool(b'"scope"' in opening and _VERSION.search(opening) and _TYPE.search(opening))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    # A document is read from its start every time.
    state = source.state(_State) if is_json_lines(source) else _State()
    for values in documents(source):
        rows = [row for value in values for row in _rows_in(value)]
        imported = source.count_imported("events", rows)
        for number, row in enumerate(rows):
            source.already_imported = number < imported
            at = parse_time(row.get("ts")) if type(row) is dict else None
            if at is None or row.get("v") != 1 or not (row.get("scope") and row.get("type")):
                source.skip(BAD_LINE)
            else:
                yield from _event_records(row, at, state)


def _rows_in(value: Any) -> list[Any]:
    """Return the events in a value, which is one event or an object with a list of them."""
    wrapped = type(value) is dict and "type" not in value and type(value.get("events")) is list
    return value["events"] if wrapped else [value]


def _event_records(row: Row, at: int, state: _State) -> Iterator[RunLocation | Record]:
    """Yield the records of one event, starting a new sprint if none is open in its scope."""
    scope, kyro_type = as_text(row["scope"]), as_text(row["type"])
    known = state.sprints.get(derive_span_id(scope))
    is_over = known and known.closed is not None and at > known.closed + _CLOSING_GRACE
    sprint = known if known and not is_over else _Sprint(at)
    put_recent(state.sprints, derive_span_id(scope), sprint)
    factory = RecordFactory(derive_run_id("kyro", scope, str(sprint.began)))
    yield RunLocation(sprint.began, scope=scope)
    if sprint is not known:
        yield factory.start(at, ROOT, "step", "sprint", None, data={"harness": "kyro"})
    event_type, names = _EVENTS.get(kyro_type, (f"kyro.{kyro_type}", {}))
    data = rename_keys({key: value for key, value in row.items() if key not in _ENVELOPE}, names)
    key = state.ordinals.key(at, f"{scope} {kyro_type}")
    if event_type == "validation.result":
        yield _validation(factory, at, key, data)
        yield factory.event(at, key, event_type, data, inside=key)
    else:
        yield factory.event(at, key, event_type, data)
    if event_type == "snapshot":
        sprint.closed = at
        status: Outcome = "cancelled" if data.get("outcome") == "aborted" else "ok"
        yield factory.end(at, ROOT, status, name=f"sprint {as_text(data.get('sprint'))}".strip())


def _validation(factory: RecordFactory, at: int, key: str, data: Row) -> Record:
    """Return a validation's span. Kyro logs only the end, so it has no duration."""
    name, codes = as_text(data.get("validator")) or "validation", data.get("codes")
    record = factory.end(at, key, kind="attempt", name=name, parent=factory.span_id(ROOT))
    if type(codes) is list:
        record.findings = [Finding(as_text(code)) for code in codes]
    if data.get("blocking") is True:
        rules = ", ".join(finding.rule for finding in record.findings or ())
        record.status, record.error = "error", f"blocking findings: {rules}".strip(": ")
    return record


FORMAT = Format(name="Kyro", recognises=_recognises, read=_read)
