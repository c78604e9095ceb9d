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
from afterlog.formats.agents.ids import session_run
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.logs import OPEN_RUNS, ROOT, Maker, Row, milliseconds, renamed, word
from afterlog.formats.source import BAD_LINE, Source, first_rows, instant
from afterlog.model.ids import derive_run_id, derive_span_id
from afterlog.model.records import Finding, Record
from afterlog.model.times import SECOND

_COMMON = ("film", "session", "agent", "model", "git", "trackedDirty", "dirty")
_DURATIONS = {"wallS": 1000, "wallMs": 1, "renderS": 1000, "seconds": 1000}
_ROUNDING = SECOND
_SLOT = "render slot"


class _Work(msgspec.Struct, array_like=True):
    """A line that describes work, and that a later `verb` line may claim."""

    run: str
    caller: str
    began: int
    at: int


class _State(msgspec.Struct):
    unclaimed: list[_Work] = []


def _recognises(path: Path, head: bytes) -> bool:
    return any(
        type(row.get("cmd")) is str and instant(row.get("at")) for row in first_rows(path, dict)
    )


def _read(source: Source) -> Iterator[RunLocation | Record]:
    unclaimed = source.state(_State).unclaimed
    held: dict[str, tuple[_Work, Row]] = {}
    for row in source.rows(dict):
        if (at := instant(row.get("at"))) is None or not row.get("cmd"):
            source.skip(BAD_LINE)
            continue
        row["film"] = word(row.get("film")) or source.path.name.partition(".runs.")[0]
        work = _work(row, at)
        if row["cmd"] == "read":
            yield RunLocation(at, scope=row["film"])
            yield Maker(None).event(at, work.run, "image.read", _rest(row, ("at", "cmd")))
        elif row["cmd"] == "verb":
            claimed = [one for one in unclaimed if _is_part(one, work)]
            unclaimed[:] = [one for one in unclaimed if one not in claimed]
            details = [held.pop(one.run) for one in claimed if one.run in held]
            yield from _call((claimed or [work])[0].run, work, row, details)
        elif work.run not in held:
            unclaimed.append(work)
            del unclaimed[:-OPEN_RUNS]
            held[work.run] = work, row
    for work, row in held.values():
        yield from _call(work.run, work, None, [(work, row)])


def _work(row: Row, at: int) -> _Work:
    called = row["cmd"] == "verb"
    began = instant(row.get("start")) if called else None
    if began is None:
        began = at - round((_duration(row) or 0) * 1000)
    # An unnamed agent's tag ends in a hash of a process id, which differs in a child.
    caller = derive_span_id(row["film"], word(row.get("agent")).partition("#")[0])
    run = derive_run_id("vawe", ascii(sorted(row.items())))
    return _Work(run, caller, began, at)


def _duration(row: Row) -> float | None:
    units = {"durationS": 1000} if row["cmd"] == "verb" else _DURATIONS
    found = (milliseconds(row.get(key), unit) for key, unit in units.items())
    return next((ms for ms in found if ms is not None), None)


def _is_part(work: _Work, call: _Work) -> bool:
    """A job that outlives its call is no part of a later call that waits for it."""
    inside = call.began <= work.at <= call.at and work.began >= call.began - _ROUNDING
    return inside and work.caller == call.caller


def _call(
    run: str, work: _Work, verb: Row | None, details: list[tuple[_Work, Row]]
) -> Iterator[RunLocation | Record]:
    """With no `verb` line there is no start record, so that one which comes later can give it."""
    make, row = Maker(run), verb or details[0][1]
    name = word(row.get("verb") if verb else row["cmd"]) or "vawe"
    data = {key: row[key] for key in _COMMON if row.get(key) is not None}
    if session := word(row.get("session")):
        data["session_run"] = session_run(claude.AGENT.name, session)
    if "#" in word(data.get("agent")):
        data["caller"] = data.pop("agent")
    end = make.end(work.at, ROOT, kind="command", name=name, ms=_duration(row), data=data)
    yield RunLocation(work.began, scope=row["film"])
    wait = milliseconds(row.get("slotWaitS"), 1000)
    for number, (part, detail) in enumerate(details):
        label = word(detail["cmd"])
        own = _rest(detail, ("cmd", *(key for key in _COMMON if detail.get(key) == row.get(key))))
        data[f"{label} {number + 1}" if label in data else label] = own
        if (found := _findings(detail)) is not None:
            end.findings = [*(end.findings or ()), *found]
        if detail.get("failed") is True or detail.get("verdict") == "failed":
            end.status, end.error = "error", word(detail.get("reason")) or None
        wait = wait or milliseconds(detail.get("slotS"), 1000)
        yield from _decisions(make, part, detail)
    if verb:
        yield _start(make, work, name, verb)
        if (code := verb.get("exitCode")) not in (0, "0"):
            ending = "no exit code" if code is None else f"exit code {code}"
            end.status, end.error = "error", word(verb.get("error")) or ending
        yield from _decisions(make, work, verb)
    if wait:
        # The log has the length of the wait, but not its place in the call.
        if verb:
            yield make.start(work.began, "slot", "wait", _SLOT)
        ended = work.began + round(wait * 1000)
        yield make.end(ended, "slot", ms=wait, kind="wait", name=_SLOT, parent=make.id(ROOT))
    yield end


def _start(make: Maker, work: _Work, name: str, verb: Row) -> Record:
    args = [word(arg) for arg in _items(verb.get("args"))]
    rest = _rest(verb, (*_COMMON, "at", "cmd", "verb", "start", "durationS", "error"))
    data = {
        "command": shlex.join(["vawe", name, *args]),
        **renamed(rest, {"exitCode": "exit_code"}),
    }
    return make.start(work.began, ROOT, "command", name, None, data=data)


def _findings(row: Row) -> list[Finding] | None:
    """None unless the line shows that its checks ran."""
    if type(fired := row.get("rules_fired")) is list:
        return [_finding(rule, "id") for rule in fired]
    if row["cmd"] == "judge" and type(notes := row.get("notes")) is list:
        faults = (n for n in notes if type(n) is dict and n.get("verdict") != "unknown")
        return [_finding(note, "rule") for note in faults if note.get("rule")]
    checks = [check for check in _items(row.get("checks")) if type(check) is dict]
    if any(check.get("ran") for check in checks):
        failing = (check for check in checks if check.get("fired"))
        codes = (code for one in failing for code in _items(one.get("codes")) or [one.get("name")])
        return [Finding(word(code)) for code in codes]
    if row["cmd"] == "ship" and type(acceptance := row.get("acceptance")) is dict:
        return [Finding(word(name)) for name in _items(acceptance.get("red"))]
    return None


def _finding(given: Any, key: str) -> Finding:
    if type(given) is not dict:
        return Finding(word(given))
    value, second = word(given.get("value")), given.get("t")
    message = value if second is None else f"{value} at {second}s".strip()
    return Finding(word(given.get(key)), message or None)


def _decisions(make: Maker, work: _Work, row: Row) -> Iterator[Record]:
    if row["cmd"] == "approve":
        fields = {
            "decision": row.get("verdict"),
            "subject": row.get("step"),
            "note": row.get("note"),
        }
        yield make.event(work.at, work.run, "human.decision", fields)
    elif row["cmd"] == "judge" and row.get("verdict"):
        fields = {"evaluator": "judge", "action": row["verdict"], "total": row.get("total")}
        yield make.event(work.at, work.run, "evaluator.decision", fields)
    elif row.get("refused"):
        yield make.event(work.at, work.run, "blocked", {"reason": row["refused"]})
    elif type(refusal := row.get("refusal")) is dict:
        yield make.event(work.at, work.run, "blocked", renamed(refusal, {"rule": "code"}))


def _rest(row: Row, taken: tuple[str, ...]) -> Row:
    return {key: value for key, value in row.items() if key not in taken}


def _items(value: object) -> list[Any]:
    return value if type(value) is list else []


FORMAT = Format(name="vawe", recognises=_recognises, read=_read)
