"""The figures of many runs at once, such as their costs, for sorting and comparing them."""

from typing import cast

from afterlog.index.base import Figure, LabelledRun, LabelledScore, Pricing, Ranking
from afterlog.index.clickhouse.conditions import STATUS, QueryParameters, run_condition
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.sql_views import run_columns
from afterlog.model.rows import RunFilter


def ranked(engine: Engine, where: RunFilter, ranking: Ranking, prices: Pricing) -> list[str]:
    """See `Index.ranked`."""
    bind = QueryParameters()
    figure = _figures(engine, prices if ranking.by == "cost" else None, bind)[ranking.by]
    bounds = (
        f"figure {bound.operator} {bind(bound.number, 'Float64')}" for bound in ranking.bounds
    )
    condition = " AND ".join([run_condition(engine, where, bind, ranking.status), *bounds])
    limit = "" if ranking.limit is None else f"LIMIT {bind(ranking.limit)}"
    query = f"""WITH {figure} AS figure SELECT id FROM run_rows AS r FINAL WHERE {condition}
                ORDER BY figure DESC NULLS LAST, start_us DESC, id {limit}"""
    return engine.column(query, bind)


def labelled_runs(engine: Engine, where: RunFilter, key: str, prices: Pricing) -> list[LabelledRun]:
    """See `Index.labelled_runs`."""
    bind = QueryParameters()
    figures = _figures(engine, prices, bind)
    columns = ", ".join(figures[name] for name in ("duration", "tokens", "cost"))
    query = _by_label(engine, where, key, bind, f"id, {STATUS}, {columns}")
    return cast(list[LabelledRun], engine.rows(f"{query} ORDER BY label", bind))


def labelled_scores(engine: Engine, where: RunFilter, key: str) -> list[LabelledScore]:
    """See `Index.labelled_scores`."""
    bind = QueryParameters()
    columns = f"untuple(arrayJoin({engine.column_sql('run_rows', 'scores')}))"
    return cast(
        list[LabelledScore], engine.rows(_by_label(engine, where, key, bind, columns), bind)
    )


def _by_label(
    engine: Engine, where: RunFilter, key: str, bind: QueryParameters, columns: str
) -> str:
    """Return a query for the label's value and some columns, of the runs that have the label."""
    return f"""SELECT {engine.column_sql("run_rows", "labels")}[{bind(key)}] AS label, {columns}
               FROM run_rows AS r FINAL
               WHERE label != '' AND {run_condition(engine, where, bind)}"""


def _figures(engine: Engine, prices: Pricing | None, bind: QueryParameters) -> dict[Figure, str]:
    columns = run_columns(engine, prices, bind)
    parts = ("input", "output", "cache_read", "cache_write")
    tokens = " + ".join(columns[f"{part}_tokens"] for part in parts)
    if_none = f"if({columns['model_calls_without_usage']} = 0, 0, NULL)"
    return {
        "cost": columns["cost_usd"],
        "duration": columns["wall_ms"],
        "tokens": f"coalesce(nullIf({tokens}, 0), {if_none})",
    }
