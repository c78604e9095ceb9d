"""Model calls, added up in the engine and streamed."""

from collections.abc import Iterator
from itertools import chain

from afterlog.index.clickhouse.conditions import Bound, of_runs
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.schema import SPEND_KEY, SPEND_SUMS
from afterlog.model.rows import RunFilter, UsageRow
from afterlog.model.times import QUARTER_HOUR


def by_run(engine: Engine, where: RunFilter) -> Iterator[UsageRow]:
    """A run's sums travel as arrays in one row, which keeps them together with no sort."""
    bind = Bound()
    query = f"""SELECT id, scope, {", ".join(f"sums.{name}" for name in SPEND_KEY + SPEND_SUMS)}
                FROM (SELECT id, scope, arrayFilter(one -> {_in_range(where, bind)}, spend) AS sums
                      FROM run_rows FINAL WHERE {of_runs(where, bind)})
                WHERE notEmpty(sums)"""
    for run, scope, *columns in chain.from_iterable(engine.blocks(query, bind)):
        yield from (UsageRow(run, scope, *row) for row in zip(*columns, strict=True))


def across_runs(engine: Engine, where: RunFilter, by_scope: bool) -> Iterator[UsageRow]:
    bind = Bound()
    columns = [*(f"one.{name}" for name in SPEND_KEY), *(f"sum(one.{n})" for n in SPEND_SUMS)]
    query = f"""SELECT {"scope" if by_scope else "''"}, {", ".join(columns)}
                FROM run_rows FINAL ARRAY JOIN spend AS one
                WHERE {of_runs(where, bind)} AND {_in_range(where, bind)} GROUP BY ALL"""
    return (UsageRow("", *row) for row in chain.from_iterable(engine.blocks(query, bind)))


def _in_range(where: RunFilter, bind: Bound) -> str:
    tests = []
    if where.since_us is not None:
        tests.append(f"one.at_us > {bind(where.since_us - QUARTER_HOUR)}")
    if where.until_us is not None:
        tests.append(f"one.at_us < {bind(where.until_us)}")
    return " AND ".join(tests) or "1"
