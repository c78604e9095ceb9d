"""vawe's `<film>.runs.jsonl`. A film is a scope, and each call is a run, as with `afterlog run`.

A call writes a `verb` line when it ends, after any lines that describe its work, such as `dev`.
All of them become one span, so its time counts once.
"""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from afterlog.formats.agents import claude
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.logs import (
    MAX_OPEN_RUNS,
    ROOT,
    RecordFactory,
    Row,
    as_milliseconds,
    as_text,
    rename_keys,
)
from afterlog.formats.source import BAD_LINE, Source, first_rows, parse_time
from afterlog.formats.transcript.ids import session_run
from afterlog.model.ids import derive_run_id, derive_span_id
from afterlog.model.records import Finding, Record
from afterlog.model.times import SECOND

_COMMON = ("film", "session", "agent", "model", "git", "trackedDirty", "dirty")
_DURATIONS = {"wallS": 1000, "wallMs": 1, "renderS": 1000, "seconds": 1000}
_ROUNDING = SECOND
_SLOT = "render slot"


class _Work(msgspec.Struct, array_like=True):
    """A line that describes work. A later `verb` line may claim it as part of its call."""

    run: str
    caller: str
    began: int
    at: int


class _State(msgspec.Struct):
    unclaimed: list[_Work] = []


def _recognises(path: Path, head: bytes) -> bool:
    return any(
        type(row.get("cmd")) is str and parse_time(row.get("at")) for row in first_rows(path, dict)
    )


def _read(source: Source) -> Iterator[RunLocation | Record]:
    unclaimed = source.state(_State).unclaimed
    pending: dict[str, tuple[_Work, Row]] = {}
    for row in source.rows(dict):
        if (at := parse_time(row.get("at"))) is None or not row.get("cmd"):
            source.skip(BAD_LINE)
            continue
        row["film"] = as_text(row.get("film")) or source.path.name.partition(".runs.")[0]
        work = _parse_work(row, at)
        if row["cmd"] == "read":
            yield RunLocation(at, scope=row["film"])
            yield RecordFactory(None).event(
                at, work.run, "image.read", _without(row, ("at", "cmd"))
            )
        elif row["cmd"] == "verb":
            claimed = [earlier for earlier in unclaimed if _is_part_of(earlier, work)]
            unclaimed[:] = [earlier for earlier in unclaimed if earlier not in claimed]
            details = [pending.pop(earlier.run) for earlier in claimed if earlier.run in pending]
            yield from _call_records((claimed or [work])[0].run, work, row, details)
        elif work.run not in pending:
            unclaimed.append(work)
            del unclaimed[:-MAX_OPEN_RUNS]
            pending[work.run] = work, row
    for work, row in pending.values():
        yield from _call_records(work.run, work, None, [(work, row)])


def _parse_work(row: Row, at: int) -> _Work:
    """Return the run ID, the caller and the times of a line."""
    is_verb = row["cmd"] == "verb"
    began = parse_time(row.get("start")) if is_verb else None
    if began is None:
        began = at - round((_duration(row) or 0) * 1000)
    # An unnamed agent's tag ends in a hash of a process id, which differs in a child.
    caller = derive_span_id(row["film"], as_text(row.get("agent")).partition("#")[0])
    run = derive_run_id("vawe", ascii(sorted(row.items())))
    return _Work(run, caller, began, at)


def _duration(row: Row) -> float | None:
    """Return a line's duration in milliseconds, from whichever field has it."""
    units = {"durationS": 1000} if row["cmd"] == "verb" else _DURATIONS
    durations = (as_milliseconds(row.get(key), unit) for key, unit in units.items())
    return next((ms for ms in durations if ms is not None), None)


def _is_part_of(work: _Work, call: _Work) -> bool:
    """Return whether work is part of a call.

    A job that outlives its call is not part of the next.
    """
    inside = call.began <= work.at <= call.at and work.began >= call.began - _ROUNDING
    return inside and work.caller == call.caller


def _call_records(
    run: str, work: _Work, verb: Row | None, details: list[tuple[_Work, Row]]
) -> Iterator[RunLocation | Record]:
    """Yield the records of one call, from its `verb` line and the lines that describe its work.

    Without a `verb` line no start is written, so that a later import can supply it.
    """
    factory, row = RecordFactory(run), verb or details[0][1]
    name = as_text(row.get("verb") if verb else row["cmd"]) or "vawe"
    data = {key: row[key] for key in _COMMON if row.get(key) is not None}
    if session := as_text(row.get("session")):
        data["session_run"] = session_run(claude.AGENT.name, session)
    if "#" in as_text(data.get("agent")):
        data["caller"] = data.pop("agent")
    end = factory.end(work.at, ROOT, kind="command", name=name, ms=_duration(row), data=data)
    yield RunLocation(work.began, scope=row["film"])
    wait = as_milliseconds(row.get("slotWaitS"), 1000)
    for number, (part, detail) in enumerate(details):
        label = as_text(detail["cmd"])
        fields = _without(
            detail, ("cmd", *(key for key in _COMMON if detail.get(key) == row.get(key)))
        )
        data[f"{label} {number + 1}" if label in data else label] = fields
        if (findings := _findings(detail)) is not None:
            end.findings = [*(end.findings or ()), *findings]
        if detail.get("failed") is True or detail.get("verdict") == "failed":
            end.status, end.error = "error", as_text(detail.get("reason")) or None
        wait = wait or as_milliseconds(detail.get("slotS"), 1000)
        yield from _decision_events(factory, part, detail)
    if verb:
        yield _start(factory, work, name, verb)
        if (code := verb.get("exitCode")) not in (0, "0"):
            ending = "no exit code" if code is None else f"exit code {code}"
            end.status, end.error = "error", as_text(verb.get("error")) or ending
        yield from _decision_events(factory, work, verb)
    if wait:
        # The log has the length of the wait, but not its place in the call.
        if verb:
            yield factory.start(work.began, "slot", "wait", _SLOT)
        ended = work.began + round(wait * 1000)
        yield factory.end(
            ended, "slot", ms=wait, kind="wait", name=_SLOT, parent=factory.span_id(ROOT)
        )
    yield end


def _start(factory: RecordFactory, work: _Work, name: str, verb: Row) -> Record:
    args = [as_text(arg) for arg in _as_list(verb.get("args"))]
    rest = _without(verb, (*_COMMON, "at", "cmd", "verb", "start", "durationS", "error"))
    data = {
        "command": shlex.join(["vawe", name, *args]),
        **rename_keys(rest, {"exitCode": "exit_code"}),
    }
    return factory.start(work.began, ROOT, "command", name, None, data=data)


def _findings(row: Row) -> list[Finding] | None:
    """Return a line's findings, or None if it does not show that its checks ran."""
    if type(fired := row.get("rules_fired")) is list:
        return [_finding(rule, "id") for rule in fired]
    if row["cmd"] == "judge" and type(notes := row.get("notes")) is list:
        faults = (note for note in notes if type(note) is dict and note.get("verdict") != "unknown")
        return [_finding(note, "rule") for note in faults if note.get("rule")]
    checks = [check for check in _as_list(row.get("checks")) if type(check) is dict]
    if any(check.get("ran") for check in checks):
        failing = (check for check in checks if check.get("fired"))
        codes = (
            code
            for check in failing
            for code in _as_list(check.get("codes")) or [check.get("name")]
        )
        return [Finding(as_text(code)) for code in codes]
    if row["cmd"] == "ship" and type(acceptance := row.get("acceptance")) is dict:
        return [Finding(as_text(name)) for name in _as_list(acceptance.get("red"))]
    return None


def _finding(entry: Any, key: str) -> Finding:
    if type(entry) is not dict:
        return Finding(as_text(entry))
    value, second = as_text(entry.get("value")), entry.get("t")
    message = value if second is None else f"{value} at {second}s".strip()
    return Finding(as_text(entry.get(key)), message or None)


def _decision_events(factory: RecordFactory, work: _Work, row: Row) -> Iterator[Record]:
    """Yield an event for an approval, a verdict or a refusal in the line."""
    if row["cmd"] == "approve":
        fields = {
            "decision": row.get("verdict"),
            "subject": row.get("step"),
            "note": row.get("note"),
        }
        yield factory.event(work.at, work.run, "human.decision", fields)
    elif row["cmd"] == "judge" and row.get("verdict"):
        fields = {"evaluator": "judge", "action": row["verdict"], "total": row.get("total")}
        yield factory.event(work.at, work.run, "evaluator.decision", fields)
    elif row.get("refused"):
        yield factory.event(work.at, work.run, "blocked", {"reason": row["refused"]})
    elif type(refusal := row.get("refusal")) is dict:
        yield factory.event(work.at, work.run, "blocked", rename_keys(refusal, {"rule": "code"}))


def _without(row: Row, keys: tuple[str, ...]) -> Row:
    return {key: value for key, value in row.items() if key not in keys}


def _as_list(value: object) -> list[Any]:
    return value if type(value) is list else []


FORMAT = Format(name="vawe", recognises=_recognises, read=_read)
