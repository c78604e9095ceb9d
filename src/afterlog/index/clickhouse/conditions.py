"""Filters as SQL. Every value is a bound parameter.

A subquery is always `GLOBAL IN`, which means the same on one server as on many.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from afterlog.index.base import allows_events_without_run, without_times
from afterlog.index.clickhouse.engine import Engine
from afterlog.model.conditions import DECIMAL, Condition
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

_OTHER_VALUES = {"agent": "agents", "branch": "branches", "commit": "commits"}
"""The columns that hold what `model.run_values.other_values` returns."""

_MAX_PARAMETER_BYTES = 100_000  # a server takes 128 KiB in one parameter


def writer_key(writer: Process) -> str:
    """Return the text that identifies a process in the tables."""
    return msgspec.json.encode(writer).decode()


def writer_status(writer: str) -> str:
    """Return SQL for the status of the open spans of `writer`, which is itself SQL."""
    running, crashed = (f"has({writers}, {writer})" for writers in (RUNNING, CRASHED))
    return f"multiIf({running}, 'running', {crashed}, 'crashed', 'unfinished')"


class QueryParameters(dict[str, Any]):
    """The parameters of one query. Calling it adds a value, and returns its placeholder."""

    def __call__(self, value: object, type: str | None = None) -> str:
        name = f"p{len(self)}"
        self[name] = value
        return f"{{{name}:{type or ('String' if isinstance(value, str) else 'Int64')}}}"

    def array(self, values: Iterable[object], of: str = "String") -> str:
        """Add an array of any length, and return SQL for it."""
        pieces: list[list[object]] = [[]]
        size = 0
        for value in values:
            value_size = len(ascii(value)) + 2
            if (size := size + value_size) > _MAX_PARAMETER_BYTES:
                pieces.append([])
                size = value_size
            pieces[-1].append(value)
        arrays = [self(piece, f"Array({of})") for piece in pieces]
        return arrays[0] if len(arrays) == 1 else f"arrayConcat({', '.join(arrays)})"


def run_condition(
    engine: Engine, where: RunFilter, bind: QueryParameters, status: Status | None = None
) -> str:
    """Return the SQL condition on `run_rows` for a filter."""
    lists = [("id", where.runs), ("id", where.among)]
    lists += [("scope", where.scopes), ("session", where.sessions)]
    conditions = [f"{name} IN {bind.array(values)}" for name, values in lists if values is not None]
    conditions += [_condition_sql(engine, condition, bind) for condition in where.conditions]
    if where.has_stated_totals:
        conditions.append(engine.column_sql("run_rows", "has_stated_totals"))
    if where.since_us is not None:
        conditions.append(f"(end_us >= {bind(where.since_us)} OR {IS_RUNNING})")
    if where.until_us is not None:
        conditions.append(f"start_us < {bind(where.until_us)}")
    if where.agent is not None:
        conditions.append(f"has(agents, {bind(where.agent)})")
    if where.host is not None:
        conditions.append(f"has(hosts, {bind(where.host)})")
    if status is not None:
        conditions.append(f"{STATUS} = {bind(status)}")
    return " AND ".join(conditions) or "1"


def record_condition(engine: Engine, where: RunFilter, bind: QueryParameters) -> str:
    """Return the SQL condition on `record_rows` for a filter."""
    conditions = []
    if where.runs is not None:
        conditions.append(f"run IN {bind.array(where.runs)}")
    if (untimed := without_times(where)) != RunFilter(runs=where.runs):
        runs = f"SELECT id FROM run_rows FINAL WHERE {run_condition(engine, untimed, bind)}"
        without_run = ["run = ''" if allows_events_without_run(where) else "0"]
        if where.scopes is not None:
            without_run.append(f"scope IN {bind.array(where.scopes)}")
        if where.host is not None:
            without_run.append(f"host = {bind(where.host)}")
        conditions.append(f"(run GLOBAL IN ({runs}) OR {' AND '.join(without_run)})")
    if where.since_us is not None:
        conditions.append(f"ts_us >= {bind(where.since_us)}")
    if where.until_us is not None:
        conditions.append(f"ts_us < {bind(where.until_us)}")
    return " AND ".join(conditions) or "1"


def label_values(engine: Engine, key: str, bind: QueryParameters) -> str:
    """Return SQL on `run_rows` for the texts that a condition on `key` matches, and perhaps ''."""
    texts = f"[{engine.column_sql('run_rows', 'labels')}[{bind(key)}]]"
    if others := _OTHER_VALUES.get(key):
        return f"arrayConcat({texts}, {engine.column_sql('run_rows', others)})"
    return texts


def _condition_sql(engine: Engine, condition: Condition, bind: QueryParameters) -> str:
    """Return SQL on `run_rows` for one condition."""
    key, value = bind(condition.key), bind(condition.value)
    number = bind(condition.number, "Nullable(Float64)")
    if not condition.value:
        label = score = "1"
    elif condition.is_ordering:
        is_decimal = f"match(text, {bind(f'^{DECIMAL}$')})"
        label = f"{is_decimal} AND toFloat64OrZero(text) {condition.operator} {number}"
        score = f"score.2 {condition.operator} {number}"
    elif condition.key == "commit":  # either id may be the abbreviated one
        label, score = f"(startsWith(text, {value}) OR startsWith({value}, text))", "0"
    else:
        label, score = f"text = {value}", f"ifNull(score.2 = {number}, 0)"
    texts = label_values(engine, condition.key, bind)
    scores = engine.column_sql("run_rows", "scores")
    holds = f"""(arrayExists(text -> text != '' AND {label}, {texts})
                 OR arrayExists(score -> score.1 = {key} AND {score}, {scores}))"""
    return f"NOT {holds}" if condition.is_negated else holds
