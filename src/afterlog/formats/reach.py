"""TRACE, the event log of REACH and OCTO programs. An arm is a tool call, and a pause is a wait."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from afterlog.formats.base import Format, RunLocation
from afterlog.formats.logs import (
    ROOT,
    EntryKeys,
    RecordFactory,
    Row,
    as_milliseconds,
    as_text,
    put_recent,
    rename_keys,
)
from afterlog.formats.source import BAD_LINE, Source, first_rows, parse_time
from afterlog.model.ids import derive_run_id, derive_span_id
from afterlog.model.records import Outcome, Record

_EVENTS = {
    "ARM_RETRY": ("retry", {"attempt": "round"}),
    "HUMAN_DECIDED": ("human.decision", {"action_chosen": "decision"}),
    "ACTION_TAKEN": ("command.applied", {"action": "command"}),
    "CHAIN_TRIGGERED": ("route.selected", {"to_arm": "route"}),
    "OCTO_CLOSED": ("run.summary", {}),
    "REACH_CLOSED": ("run.summary", {"exit_state": "outcome"}),
    "TRACE_ANNOTATED": ("annotation", {}),
}
_ENVELOPE = ("run_id", "timestamp", "event_type", "source", "payload")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_EVENT_TYPE = re.compile(r"[A-Za-z]{1,15}(?:_[A-Za-z]{1,15})*")
_GOOD_EXITS = ("", "complete", "completed", "ok", "success")


class _Arm(msgspec.Struct):
    """An open arm. `tried` is when its current attempt began."""

    key: str
    began: int
    tried: int
    retries: int = 0


class _Run(msgspec.Struct):
    id: str
    began: int
    closed: bool = False
    arms: dict[str, list[_Arm]] = {}
    pauses: list[str] = []
    ordinals: EntryKeys = msgspec.field(default_factory=EntryKeys)


class _State(msgspec.Struct):
    runs: dict[str, _Run] = {}


class _Entry(msgspec.Struct):
    """One line. `data` holds its payload, and any other fields that a record has no place for."""

    run: _Run
    factory: RecordFactory
    at: int
    key: str
    type: str
    source: str | None
    data: Row


def _recognises(path: Path, head: bytes) -> bool:
    return any({"event_type", "run_id", "payload"} <= row.keys() for row in first_rows(path, dict))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    runs = source.state(_State).runs
    for row in source.rows(dict):
        at, payload = parse_time(row.get("timestamp")), row.get("payload")
        trace_type, name = as_text(row.get("event_type")), as_text(row.get("run_id"))
        trace_type = trace_type.upper() if _EVENT_TYPE.fullmatch(trace_type) else trace_type
        if at is None or not (trace_type and name):
            source.skip(BAD_LINE)
            continue
        data = dict(payload) if type(payload) is dict else {"payload": payload}
        for key in [key for key in row if key not in _ENVELOPE]:
            data[f"line_{key}" if key in data else key] = row[key]
        annotation = trace_type == "TRACE_ANNOTATED"
        if annotation and as_text(data.get("run_id")) not in ("", name):
            name, data["annotated_in"] = as_text(data["run_id"]), name
        known = runs.get(derive_span_id(name))
        unique = bool(_UUID.fullmatch(name))
        # An id such as `r1` is used again and again, so the time tells its runs apart.
        is_new_run = known and known.closed and trace_type == "ARM_START" and not unique
        run_id = derive_run_id("trace", name, "" if unique else str(at))
        run = known if known and not is_new_run else _Run(run_id, at)
        factory, script = RecordFactory(run.id), as_text(row.get("source")) or None
        yield RunLocation(run.began)
        if run is not known and not (annotation and unique):
            root_data = {"harness": "trace", "run_id": name}
            yield factory.start(
                at, ROOT, "agent", script or name, None, source=script, data=root_data
            )
        put_recent(runs, derive_span_id(name), run)
        key = run.ordinals.key(at, f"{trace_type} {as_text(row.get('trace_id'))}")
        yield from _records(_Entry(run, factory, at, key, trace_type, script, data))


def _records(entry: _Entry) -> Iterator[Record]:
    """Yield the records of one line."""
    run, factory, at, data = entry.run, entry.factory, entry.at, entry.data
    name = as_text(data.get("target" if entry.type == "ACTION_TAKEN" else "arm_name"))
    arms = run.arms.get(derive_span_id(name), [])
    inside = arms[0].key if arms else ROOT
    match entry.type:
        case "ARM_START":
            run.arms[derive_span_id(name)] = [*arms, _Arm(entry.key, at, at)]
            data.pop("arm_name", None)
            fields = {"trace_id": data.pop("trace_id", None), "input": data}
            yield factory.start(
                at, entry.key, "tool", name or "arm", source=entry.source, data=fields
            )
            return
        case "ARM_COMPLETE" | "ARM_FAIL":
            yield from _end_arm(entry, name)
            return
        case "PAUSE_SURFACED":
            run.pauses.append(entry.key)
            fields = {"subject": data["title"], **data} if "title" in data else data
            yield factory.start(at, entry.key, "wait", "person", source=entry.source, data=fields)
            return
        case "ARM_RETRY" if arms:
            yield from _retry(entry, arms[0])
        case "ACTION_TAKEN" if arms:
            yield from _end_arm(entry, name)
        case "HUMAN_DECIDED" if run.pauses:
            inside = run.pauses.pop()
            yield factory.end(at, inside, ms=as_milliseconds(data.get("time_to_decide_ms")))
        case "OCTO_CLOSED" | "REACH_CLOSED":
            run.closed = True
            state = as_text(data.get("exit_state")).lower()
            error = None if state in _GOOD_EXITS else f"exit state: {state}"
            yield factory.end(at, ROOT, "error" if error else "ok", error=error)
    event_type, names = _EVENTS.get(entry.type, ("", {}))
    # Anything else keeps its spelling, by which a secret in it is found.
    dotted = entry.type.lower().replace("_", ".", 1) if _EVENT_TYPE.fullmatch(entry.type) else None
    event_type = event_type or (dotted or entry.type).replace("span.", "trace.span.")
    yield factory.event(
        at, entry.key, event_type, rename_keys(data, names), inside, source=entry.source
    )


def _retry(entry: _Entry, arm: _Arm) -> Iterator[Record]:
    """End an arm's current attempt as failed, and start the next."""
    factory, failed = entry.factory, f"{arm.key} try {arm.retries}"
    if not arm.retries:
        yield factory.start(arm.began, failed, "attempt", "attempt", arm.key)
    reasons = (as_text(entry.data.get(key)) for key in ("reason", "error"))
    yield factory.end(entry.at, failed, "error", error=": ".join(filter(None, reasons)) or None)
    arm.retries, arm.tried = arm.retries + 1, entry.at
    yield factory.start(entry.at, f"{arm.key} try {arm.retries}", "attempt", "attempt", arm.key)


def _end_arm(entry: _Entry, name: str) -> Iterator[Record]:
    """End the oldest open arm with this name, and its last attempt."""
    factory, arm_key = entry.factory, derive_span_id(name)
    names = {"finding_summary": "output", "outcome": "output", "trace_id": "end_trace_id"}
    data = rename_keys(entry.data, names)
    status: Outcome = "ok"
    error = None
    if entry.type == "ARM_FAIL":
        status, error = "error", as_text(data.get("final_error")) or None
    elif data.get("exit_code") not in (None, 0, "0"):
        status, error = "error", f"exit code {data['exit_code']}"
    arm, *others = entry.run.arms.pop(arm_key, None) or [_Arm(entry.key, entry.at, entry.at)]
    if others:
        entry.run.arms[arm_key] = others
    ms = as_milliseconds(data.get("duration_ms"))
    if arm.retries:
        ended = entry.at if ms is None else max(arm.tried, arm.began + round(ms * 1000))
        yield factory.end(ended, f"{arm.key} try {arm.retries}", status, error=error)
    end = factory.end(entry.at, arm.key, status, error=error, ms=ms, data=data, source=entry.source)
    end.kind, end.name, end.parent = "tool", name or "arm", factory.span_id(ROOT)
    yield end


FORMAT = Format(name="TRACE", recognises=_recognises, read=_read)
