"""TRACE, the event log of REACH and OCTO programs. An arm is a tool call, and a pause is a wait."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from afterlog.formats.base import Format, RunLocation
from afterlog.formats.logs import ROOT, Maker, Ordinals, Row, milliseconds, remember, renamed, word
from afterlog.formats.source import BAD_LINE, Source, first_rows, instant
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
    """`tried` is when the current try began."""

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
    ordinals: Ordinals = msgspec.field(default_factory=Ordinals)


class _State(msgspec.Struct):
    runs: dict[str, _Run] = {}


class _Entry(msgspec.Struct):
    """One line. `data` is its payload and whatever else it has that no record's envelope holds."""

    run: _Run
    make: Maker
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
        at, payload = instant(row.get("timestamp")), row.get("payload")
        given, name = word(row.get("event_type")), word(row.get("run_id"))
        given = given.upper() if _EVENT_TYPE.fullmatch(given) else given
        if at is None or not (given and name):
            source.skip(BAD_LINE)
            continue
        data = dict(payload) if type(payload) is dict else {"payload": payload}
        for key in [key for key in row if key not in _ENVELOPE]:
            data[f"line_{key}" if key in data else key] = row[key]
        annotation = given == "TRACE_ANNOTATED"
        if annotation and word(data.get("run_id")) not in ("", name):
            name, data["annotated_in"] = word(data["run_id"]), name
        known = runs.get(derive_span_id(name))
        unique = bool(_UUID.fullmatch(name))
        # An id such as `r1` is used again and again, so the time tells its runs apart.
        again = known and known.closed and given == "ARM_START" and not unique
        run_id = derive_run_id("trace", name, "" if unique else str(at))
        run = known if known and not again else _Run(run_id, at)
        make, script = Maker(run.id), word(row.get("source")) or None
        yield RunLocation(run.began)
        if run is not known and not (annotation and unique):
            about = {"harness": "trace", "run_id": name}
            yield make.start(at, ROOT, "agent", script or name, None, source=script, data=about)
        remember(runs, derive_span_id(name), run)
        key = run.ordinals.key(at, f"{given} {word(row.get('trace_id'))}")
        yield from _records(_Entry(run, make, at, key, given, script, data))


def _records(entry: _Entry) -> Iterator[Record]:
    run, make, at, data = entry.run, entry.make, entry.at, entry.data
    name = word(data.get("target" if entry.type == "ACTION_TAKEN" else "arm_name"))
    arms = run.arms.get(derive_span_id(name), [])
    inside = arms[0].key if arms else ROOT
    match entry.type:
        case "ARM_START":
            run.arms[derive_span_id(name)] = [*arms, _Arm(entry.key, at, at)]
            data.pop("arm_name", None)
            fields = {"trace_id": data.pop("trace_id", None), "input": data}
            yield make.start(at, entry.key, "tool", name or "arm", source=entry.source, data=fields)
            return
        case "ARM_COMPLETE" | "ARM_FAIL":
            yield from _close(entry, name)
            return
        case "PAUSE_SURFACED":
            run.pauses.append(entry.key)
            fields = {"subject": data["title"], **data} if "title" in data else data
            yield make.start(at, entry.key, "wait", "person", source=entry.source, data=fields)
            return
        case "ARM_RETRY" if arms:
            yield from _retry(entry, arms[0])
        case "ACTION_TAKEN" if arms:
            yield from _close(entry, name)
        case "HUMAN_DECIDED" if run.pauses:
            inside = run.pauses.pop()
            yield make.end(at, inside, ms=milliseconds(data.get("time_to_decide_ms")))
        case "OCTO_CLOSED" | "REACH_CLOSED":
            run.closed = True
            state = word(data.get("exit_state")).lower()
            error = None if state in _GOOD_EXITS else f"exit state: {state}"
            yield make.end(at, ROOT, "error" if error else "ok", error=error)
    ours, names = _EVENTS.get(entry.type, ("", {}))
    # Anything else keeps its spelling, by which a secret in it is found.
    own = entry.type.lower().replace("_", ".", 1) if _EVENT_TYPE.fullmatch(entry.type) else None
    ours = ours or (own or entry.type).replace("span.", "trace.span.")
    yield make.event(at, entry.key, ours, renamed(data, names), inside, source=entry.source)


def _retry(entry: _Entry, arm: _Arm) -> Iterator[Record]:
    make, failed = entry.make, f"{arm.key} try {arm.retries}"
    if not arm.retries:
        yield make.start(arm.began, failed, "attempt", "attempt", arm.key)
    reasons = (word(entry.data.get(key)) for key in ("reason", "error"))
    yield make.end(entry.at, failed, "error", error=": ".join(filter(None, reasons)) or None)
    arm.retries, arm.tried = arm.retries + 1, entry.at
    yield make.start(entry.at, f"{arm.key} try {arm.retries}", "attempt", "attempt", arm.key)


def _close(entry: _Entry, name: str) -> Iterator[Record]:
    make, mark = entry.make, derive_span_id(name)
    names = {"finding_summary": "output", "outcome": "output", "trace_id": "end_trace_id"}
    data = renamed(entry.data, names)
    status: Outcome = "ok"
    error = None
    if entry.type == "ARM_FAIL":
        status, error = "error", word(data.get("final_error")) or None
    elif data.get("exit_code") not in (None, 0, "0"):
        status, error = "error", f"exit code {data['exit_code']}"
    arm, *others = entry.run.arms.pop(mark, None) or [_Arm(entry.key, entry.at, entry.at)]
    if others:
        entry.run.arms[mark] = others
    ms = milliseconds(data.get("duration_ms"))
    if arm.retries:
        ended = entry.at if ms is None else max(arm.tried, arm.began + round(ms * 1000))
        yield make.end(ended, f"{arm.key} try {arm.retries}", status, error=error)
    end = make.end(entry.at, arm.key, status, error=error, ms=ms, data=data, source=entry.source)
    end.kind, end.name, end.parent = "tool", name or "arm", make.id(ROOT)
    yield end


FORMAT = Format(name="TRACE", recognises=_recognises, read=_read)
