"""Filters as SQL. Every value is a bound parameter.

A subquery is always `GLOBAL IN`, which means the same on one server as on many.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from afterlog.model.records import Process, Status
from afterlog.model.rows import RunFilter

HEARD_WITHIN_US = 60_000_000
"""A writer counts as running for this long after its host last said so."""

SERVER_NOW = "toUnixTimestamp64Micro(now64(6))"
_WRITERS = "(SELECT groupArray(writer) FROM writer_rows FINAL WHERE status = {})"
RUNNING = _WRITERS.format(f"'running' AND seen_us > {SERVER_NOW} - {HEARD_WITHIN_US}")
CRASHED = _WRITERS.format("'crashed'")
IS_RUNNING = f"hasAny({RUNNING}, writers)"
STATUS = f"multiIf({IS_RUNNING}, 'running', hasAny({CRASHED}, writers), 'crashed', status)"
_SESSIONS = """(SELECT (groupArray(id), groupArray(start_us)) FROM run_rows FINAL
                WHERE id GLOBAL IN (SELECT session FROM run_rows WHERE session != ''))"""
HOME = f"least(start_us, transform(session, {_SESSIONS}.1, {_SESSIONS}.2, start_us))"

_FIELD_BYTES = 100_000  # a server takes 128 KiB in one parameter


def writer_key(writer: Process) -> str:
    return msgspec.json.encode(writer).decode()


def verdict_on(writer: str) -> str:
    """What has become of the spans that a writer has open."""
    running, crashed = (f"has({writers}, {writer})" for writers in (RUNNING, CRASHED))
    return f"multiIf({running}, 'running', {crashed}, 'crashed', 'unfinished')"


class Bound(dict[str, Any]):
    """The parameters of one query. Calling it adds a value, and gives what stands for it."""

    def __call__(self, value: object, type: str | None = None) -> str:
        name = f"p{len(self)}"
        self[name] = value
        return f"{{{name}:{type or ('String' if isinstance(value, str) else 'Int64')}}}"

    def array(self, values: Iterable[object], of: str = "String") -> str:
        """An array of any length."""
        pieces: list[list[object]] = [[]]
        size = 0
        for value in values:
            weight = len(ascii(value)) + 2
            if (size := size + weight) > _FIELD_BYTES:
                pieces.append([])
                size = weight
            pieces[-1].append(value)
        arrays = [self(piece, f"Array({of})") for piece in pieces]
        return arrays[0] if len(arrays) == 1 else f"arrayConcat({', '.join(arrays)})"


def of_runs(where: RunFilter, bind: Bound, status: Status | None = None) -> str:
    """What holds for the `run_rows` that a filter lets through."""
    lists = {"id": where.runs, "scope": where.scopes, "session": where.sessions}
    tests = [f"{name} IN {bind.array(some)}" for name, some in lists.items() if some is not None]
    if where.since_us is not None:
        tests.append(f"(end_us >= {bind(where.since_us)} OR {IS_RUNNING})")
    if where.until_us is not None:
        tests.append(f"start_us < {bind(where.until_us)}")
    if where.agent is not None:
        tests.append(f"has(agents, {bind(where.agent)})")
    if where.host is not None:
        tests.append(f"has(hosts, {bind(where.host)})")
    if where.page is not None:
        tests.append(f"{HOME} BETWEEN {bind(where.page.start)} AND {bind(where.page.stop - 1)}")
    if status is not None:
        tests.append(f"{STATUS} = {bind(status)}")
    return " AND ".join(tests) or "1"


def of_records(where: RunFilter, bind: Bound) -> str:
    """What holds for the `record_rows` that a filter lets through."""
    tests = []
    if where.runs is not None:
        tests.append(f"run IN {bind.array(where.runs)}")
    by_run = msgspec.structs.replace(where, since_us=None, until_us=None)
    if by_run != RunFilter(runs=where.runs):
        inside = f"run GLOBAL IN (SELECT id FROM run_rows FINAL WHERE {of_runs(by_run, bind)})"
        outside = ["run = ''" if where.sessions is None and where.agent is None else "0"]
        if where.scopes is not None:
            outside.append(f"scope IN {bind.array(where.scopes)}")
        if where.host is not None:
            outside.append(f"host = {bind(where.host)}")
        tests.append(f"({inside} OR {' AND '.join(outside)})")
    if where.since_us is not None:
        tests.append(f"ts_us >= {bind(where.since_us)}")
    if where.until_us is not None:
        tests.append(f"ts_us < {bind(where.until_us)}")
    return " AND ".join(tests) or "1"
