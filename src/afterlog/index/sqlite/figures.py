"""The figures of many runs at once, such as their costs, for sorting and comparing them.

A cost depends on the reader's prices, so the `costs` table is filled when a query needs it.
"""

import sqlite3
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from afterlog.index.base import Figure, LabelledRun, LabelledScore, Ranking
from afterlog.index.sqlite.runs import decode_run, matching
from afterlog.index.sqlite.schema import column, get_setting, set_setting
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now
from afterlog.model.trace import Liveness, resolve_run_status

_RUNS_PER_BATCH = 2000
_STATUS = "CASE WHEN is_open THEN live(id, 'status') ELSE status END"
_END = "CASE WHEN is_open THEN live(id, 'end_us') ELSE end_us END"
_FIGURES: dict[Figure, str] = {
    "cost": "(SELECT usd FROM costs WHERE costs.run = runs.number)",
    "duration": f"({_END} - start_us) / 1000.0",
    "tokens": "tokens",
}
_LABELLED = """FROM labels CROSS JOIN runs ON runs.number = labels.run {}
               WHERE labels.key = ? AND labels.is_main AND {}"""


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
        costs = [(number, run.cost_usd) for number, run in runs.items()]
        db.executemany("INSERT INTO costs VALUES (?, ?)", costs)


def define_live_values(db: sqlite3.Connection, liveness: Liveness) -> None:
    """Define the SQL function `live(id, field)`, for an open run's present status or end."""
    stored = map(decode_run, column(db, "SELECT body FROM runs WHERE is_open"))
    runs = {run.id: resolve_run_status(run, liveness, now()) for run in stored}
    db.create_function("live", 2, lambda run, field: getattr(runs[run], field))


def ranked(db: sqlite3.Connection, where: RunFilter, ranking: Ranking) -> list[str]:
    """See `Index.ranked`."""
    figure = _FIGURES[ranking.by]
    condition, parameters = _matching_now(where)
    if ranking.status:
        condition += f" AND {_STATUS} = ?"
        parameters.append(ranking.status)
    for bound in ranking.bounds:
        condition += f" AND {figure} {bound.operator} ?"
        parameters.append(bound.number)
    query = f"""SELECT id FROM runs WHERE {condition}
                ORDER BY {figure} DESC, start_us DESC, id LIMIT ?"""
    return column(db, query, *parameters, -1 if ranking.limit is None else ranking.limit)


def labelled_runs(db: sqlite3.Connection, where: RunFilter, key: str) -> list[LabelledRun]:
    """See `Index.labelled_runs`."""
    condition, parameters = _matching_now(where)
    figures = ", ".join(_FIGURES[name] for name in ("duration", "tokens", "cost"))
    query = f"""SELECT labels.value, id, {_STATUS}, {figures} {_LABELLED.format("", condition)}
                ORDER BY labels.value"""
    return db.execute(query, [key, *parameters]).fetchall()


def labelled_scores(db: sqlite3.Connection, where: RunFilter, key: str) -> list[LabelledScore]:
    """See `Index.labelled_scores`."""
    condition, parameters = _matching_now(where)
    source = _LABELLED.format("CROSS JOIN scores ON scores.run = labels.run", condition)
    query = f"SELECT labels.value, scores.key, scores.value {source}"
    return db.execute(query, [key, *parameters]).fetchall()


def _matching_now(where: RunFilter) -> tuple[str, list[object]]:
    """Return what `matching` does, but without the open runs that are over before the range."""
    condition, parameters = matching(replace(where, since_us=None))
    if where.since_us is None:
        return condition, parameters
    return f"{condition} AND {_END} >= ?", [*parameters, where.since_us]
