"""The token usage of model calls, summed in ClickHouse and streamed."""

from collections.abc import Iterator
from itertools import chain

from afterlog.index.clickhouse.conditions import QueryParameters, run_condition
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.schema import SPEND_KEY, SPEND_SUMS
from afterlog.model.rows import RunFilter, UsageRow
from afterlog.model.times import QUARTER_HOUR


def by_run(engine: Engine, where: RunFilter) -> Iterator[UsageRow]:
    """Yield each run's usage. It travels as arrays in one row, so it needs no sort."""
    bind = QueryParameters()
    query = f"""SELECT id, scope, {", ".join(f"sums.{name}" for name in SPEND_KEY + SPEND_SUMS)}
                FROM (SELECT id, scope, arrayFilter(row -> {_in_range(where, bind)}, spend) AS sums
                      FROM run_rows FINAL WHERE {run_condition(where, bind)})
                WHERE notEmpty(sums)"""
    for run, scope, *columns in chain.from_iterable(engine.blocks(query, bind)):
        yield from (UsageRow(run, scope, *row) for row in zip(*columns, strict=True))


def across_runs(engine: Engine, where: RunFilter, by_scope: bool) -> Iterator[UsageRow]:
    """Yield the usage of all the matching runs together, or of each scope."""
    bind = QueryParameters()
    columns = [*(f"row.{name}" for name in SPEND_KEY), *(f"sum(row.{n})" for n in SPEND_SUMS)]
    query = f"""SELECT {"scope" if by_scope else "''"}, {", ".join(columns)}
                FROM run_rows FINAL ARRAY JOIN spend AS row
                WHERE {run_condition(where, bind)} AND {_in_range(where, bind)} GROUP BY ALL"""
    return (UsageRow("", *row) for row in chain.from_iterable(engine.blocks(query, bind)))


def _in_range(where: RunFilter, bind: QueryParameters) -> str:
    conditions = []
    if where.since_us is not None:
        conditions.append(f"row.at_us > {bind(where.since_us - QUARTER_HOUR)}")
    if where.until_us is not None:
        conditions.append(f"row.at_us < {bind(where.until_us)}")
    return " AND ".join(conditions) or "1"
