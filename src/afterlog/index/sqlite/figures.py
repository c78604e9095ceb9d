"""The figures of many runs at once, such as their costs, for sorting and comparing them.

A cost depends on the reader's prices, so the `costs` table is filled when a query needs it.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from afterlog.index.base import Figure, LabelGroup, Ranking
from afterlog.index.sqlite.runs import decode_run, matching
from afterlog.index.sqlite.schema import column, get_setting, set_setting
from afterlog.model.conditions import Condition
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now
from afterlog.model.trace import Liveness, resolve_run_status

_RUNS_PER_BATCH = 2000
_STATUS = "CASE WHEN is_open THEN live(id, 'status') ELSE status END"
_END = "CASE WHEN is_open THEN live(id, 'end_us') ELSE end_us END"
_FIGURES: dict[Figure, str] = {
    "start": "start_us",
    "score": "(SELECT value FROM scores WHERE scores.run = runs.number AND key = ?)",
    "cost": "(SELECT usd FROM costs WHERE costs.run = runs.number)",
    "duration": f"{_END} - start_us",
    "tokens": "tokens",
}


def update_costs(
    db: sqlite3.Connection, prices_key: str, price: Callable[[Sequence[Run]], None]
) -> None:
    """Price the runs that are new or changed, or all of them if `prices_key` is another."""
    if get_setting(db, "prices") != prices_key:
        db.execute("DELETE FROM costs")
        set_setting(db, "prices", prices_key)
    query = """SELECT number, body FROM runs WHERE number > (SELECT ifnull(max(run), 0) FROM costs)
               ORDER BY number LIMIT ?"""
    while rows := db.execute(query, [_RUNS_PER_BATCH]).fetchall():
        runs = {number: decode_run(body) for number, body in rows}
        price(list(runs.values()))
        costs = [(number, run.cost_usd, run.lower_bound) for number, run in runs.items()]
        db.executemany("INSERT INTO costs VALUES (?, ?, ?)", costs)


def define_live_values(db: sqlite3.Connection, liveness: Liveness) -> None:
    """Define the SQL function `live(id, field)`, for an open run's present status or end."""
    stored = map(decode_run, column(db, "SELECT body FROM runs WHERE is_open"))
    runs = {run.id: resolve_run_status(run, liveness, now()) for run in stored}
    db.create_function("live", 2, lambda run, field: getattr(runs[run], field))


def ranked(db: sqlite3.Connection, where: RunFilter, ranking: Ranking) -> list[str]:
    """See `Index.ranked`."""
    condition, parameters = _matching_now(where, ranking.status)
    if ranking.by == "score":
        parameters.append(ranking.score)
    sign = "-" if ranking.smallest_first else ""  # nulls come last only when descending
    query = f"""SELECT id FROM runs WHERE {condition}
                ORDER BY {sign}({_FIGURES[ranking.by]}) DESC, start_us DESC, id LIMIT ?"""
    return column(db, query, *parameters, -1 if ranking.limit is None else ranking.limit)


def count(db: sqlite3.Connection, where: RunFilter, status: Status | None) -> int:
    """See `Index.count`."""
    condition, parameters = _matching_now(where, status)
    return int(column(db, f"SELECT count(*) FROM runs WHERE {condition}", *parameters)[0])


def costing(db: sqlite3.Connection, where: RunFilter, bounds: Sequence[Condition]) -> list[str]:
    """See `Index.costing`."""
    condition, parameters = matching(where)
    in_bounds = " AND ".join(f"usd {bound.operator} ?" for bound in bounds)
    query = (
        f"SELECT id FROM runs JOIN costs ON costs.run = number WHERE {condition} AND {in_bounds}"
    )
    return column(db, query, *parameters, *(bound.number for bound in bounds))


def label_groups(db: sqlite3.Connection, where: RunFilter, key: str) -> list[LabelGroup]:
    """See `Index.label_groups`. A list travels as JSON, which is quicker to read than rows."""
    condition, parameters = _matching_now(where)
    decode = msgspec.json.decode

    def by_value(columns: str, join: str = "", also_by: str = "") -> sqlite3.Cursor:
        # SQLite skips a LEFT JOIN that nothing reads, as with scores and no filter.
        query = f"""SELECT labels.value, {columns}
                    FROM labels {join} LEFT JOIN runs ON runs.number = labels.run
                    WHERE labels.key = ? AND is_main AND {condition}
                    GROUP BY labels.value {also_by}"""
        return db.execute(query, [key, *parameters])

    scores: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
    for value, name, numbers in by_value(
        "scores.key, json_group_array(scores.value)",
        join="CROSS JOIN scores ON scores.run = labels.run",
        also_by=", scores.key",
    ):
        scores[value][name] = decode(numbers)
    figures = ("id", _STATUS, _FIGURES["duration"], _FIGURES["tokens"], "usd")
    columns = ", ".join(f"json_group_array({figure})" for figure in figures)
    rows = by_value(f"max(lower_bound), {columns}", "LEFT JOIN costs ON costs.run = labels.run")
    return [
        LabelGroup(value, *map(decode, lists), scores[value], bool(is_low))  # type: ignore[call-arg]
        for value, is_low, *lists in rows
    ]


def _matching_now(where: RunFilter, status: Status | None = None) -> tuple[str, list[object]]:
    """Return what `matching` does, but with the present status and end of each open run."""
    condition, parameters = matching(replace(where, since_us=None))
    if status:
        condition, parameters = f"{condition} AND {_STATUS} = ?", [*parameters, status]
    if where.since_us is None:
        return condition, parameters
    return f"{condition} AND {_END} >= ?", [*parameters, where.since_us]
