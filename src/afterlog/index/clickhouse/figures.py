"""The figures of many runs at once, such as their costs, for sorting and comparing them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from operator import itemgetter

from afterlog.index.base import Figure, LabelGroup, Pricing, Ranking
from afterlog.index.clickhouse.conditions import STATUS, QueryParameters, run_condition
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.sql_views import run_columns
from afterlog.model.conditions import Condition
from afterlog.model.rows import RunFilter


def ranked(engine: Engine, where: RunFilter, ranking: Ranking, prices: Pricing) -> list[str]:
    """See `Index.ranked`."""
    bind = QueryParameters()
    if ranking.by == "score":
        scores = engine.column_sql("run_rows", "scores")
        named = f"arrayFilter(score -> score.1 = {bind(ranking.score)}, {scores})"
        figure = f"arrayMap(score -> toNullable(score.2), {named})[1]"
    else:
        figure = _figures(engine, prices if ranking.by == "cost" else None, bind)[ranking.by]
    order = "ASC" if ranking.smallest_first else "DESC"
    limit = "" if ranking.limit is None else f"LIMIT {bind(ranking.limit)}"
    query = f"""SELECT id FROM run_rows AS r FINAL
                WHERE {run_condition(engine, where, bind, ranking.status)}
                ORDER BY {figure} {order} NULLS LAST, start_us DESC, id {limit}"""
    return engine.column(query, bind)


def costing(
    engine: Engine, where: RunFilter, bounds: Sequence[Condition], prices: Pricing
) -> list[str]:
    """See `Index.costing`."""
    bind = QueryParameters()
    in_bounds = " AND ".join(f"usd {b.operator} {bind(b.number, 'Float64')}" for b in bounds)
    query = f"""WITH {_figures(engine, prices, bind)["cost"]} AS usd
                SELECT id FROM run_rows AS r FINAL
                WHERE {run_condition(engine, where, bind)} AND {in_bounds}"""
    return engine.column(query, bind)


def label_groups(engine: Engine, where: RunFilter, key: str, prices: Pricing) -> list[LabelGroup]:
    """See `Index.label_groups`."""
    bind = QueryParameters()
    figures = _figures(engine, prices, bind)
    columns = run_columns(engine, prices, bind)
    is_low = f"""{columns["unpriced_tokens"]} + {columns["model_calls_without_usage"]}
                 + arraySum(one -> if(one.state = 'counted', one.partial_calls, 0), r.spend) > 0"""
    labels, scores = (engine.column_sql("run_rows", name) for name in ("labels", "scores"))
    query = f"""SELECT {labels}[{bind(key)}] AS label, id, {STATUS}, {figures["duration"]},
                {figures["tokens"]}, {figures["cost"]}, {scores}, {is_low} FROM run_rows AS r FINAL
                WHERE label != '' AND {run_condition(engine, where, bind)} ORDER BY label"""
    groups = []
    for value, rows in groupby(engine.rows(query, bind), itemgetter(0)):
        _, ids, statuses, durations, tokens, costs, scores_of_runs, are_low = zip(
            *rows, strict=True
        )
        by_name = defaultdict(list)
        for name, score in chain.from_iterable(scores_of_runs):
            by_name[name].append(score)
        groups.append(
            LabelGroup(value, ids, statuses, durations, tokens, costs, by_name, any(are_low))
        )
    return groups


def _figures(engine: Engine, prices: Pricing | None, bind: QueryParameters) -> dict[Figure, str]:
    columns = run_columns(engine, prices, bind)
    parts = ("input", "output", "cache_read", "cache_write")
    tokens = " + ".join(columns[f"{part}_tokens"] for part in parts)
    if_none = f"if({columns['model_calls_without_usage']} = 0, 0, NULL)"
    return {
        "start": "start_us",
        "cost": columns["cost_usd"],
        "duration": f"toInt64(round({columns['wall_ms']} * 1000))",
        "tokens": f"coalesce(nullIf({tokens}, 0), {if_none})",
    }
