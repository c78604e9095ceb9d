"""The token usage of model calls, summed in ClickHouse and streamed."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from afterlog.index.base import without_call_filters
from afterlog.index.clickhouse.conditions import QueryParameters, run_condition
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.schema import SPEND_EXTRAS, SPEND_KEY, extra_sql
from afterlog.model.rows import RunFilter, UsageRow
from afterlog.model.times import QUARTER_HOUR

_FIELDS = [name for name in UsageRow.__struct_fields__ if name not in ("run", "scope", "label")]
_ROWS = f"arrayZip(spend, {', '.join(map(extra_sql, SPEND_EXTRAS))})"
"""A run's usage rows. Each is a tuple: an item of `spend`, and then the value of each extra."""


def by_run(engine: Engine, where: RunFilter) -> Iterator[UsageRow]:
    """Yield each run's usage. It travels as arrays in one row, so it needs no sort."""
    bind = QueryParameters()
    columns = ", ".join(_field(name, "sums") for name in _FIELDS)
    wanted = f"arrayFilter(row -> {_call_condition(where, bind)}, {_ROWS})"
    condition = _run_condition(engine, where, bind)
    query = f"""SELECT id, scope, {columns}
                FROM (SELECT id, scope, {wanted} AS sums FROM run_rows FINAL WHERE {condition})
                WHERE notEmpty(sums)"""
    for run, scope, *values in chain.from_iterable(engine.blocks(query, bind)):
        yield from (UsageRow(run, scope, *row) for row in zip(*values, strict=True))


def across_runs(
    engine: Engine, where: RunFilter, *, by_scope: bool = False, label: str | None = None
) -> Iterator[UsageRow]:
    """Yield the usage of all the matching runs together, or of each scope or value of a label."""
    bind = QueryParameters()
    value = _field("branch") if label == "branch" else "NULL"
    if label not in (None, "branch"):
        value = f"nullIf({engine.column_sql('run_rows', 'labels')}[{bind(label)}], '')"
    columns = [
        _field(name)
        if name in SPEND_KEY
        else "NULL"
        if name == "branch"
        else f"sum({_field(name)})"
        for name in _FIELDS
    ]
    query = f"""SELECT {"scope" if by_scope else "''"}, {", ".join(columns)}, {value}
                FROM run_rows FINAL ARRAY JOIN {_ROWS} AS row
                WHERE {_run_condition(engine, where, bind)} AND {_call_condition(where, bind)}
                GROUP BY ALL"""
    return (UsageRow("", *row) for row in chain.from_iterable(engine.blocks(query, bind)))


def _field(name: str, row: str = "row") -> str:
    """Return SQL for a field of an item of `_ROWS`."""
    if name in SPEND_EXTRAS:
        return f"tupleElement({row}, {list(SPEND_EXTRAS).index(name) + 2})"
    return f"tupleElement(tupleElement({row}, 1), '{name}')"


def _run_condition(engine: Engine, where: RunFilter, bind: QueryParameters) -> str:
    """Keep the time range, which spares reading the runs that are wholly outside it."""
    of_runs = replace(where, conditions=without_call_filters(where).conditions)
    return run_condition(engine, of_runs, bind)


def _call_condition(where: RunFilter, bind: QueryParameters) -> str:
    conditions = [
        f"ifNull({_field('branch')}, '') {branch.operator} {bind(branch.value)}"
        for branch in where.branch_conditions
    ]
    if where.since_us is not None:
        conditions.append(f"{_field('at_us')} > {bind(where.since_us - QUARTER_HOUR)}")
    if where.until_us is not None:
        conditions.append(f"{_field('at_us')} < {bind(where.until_us)}")
    return " AND ".join(conditions) or "1"
