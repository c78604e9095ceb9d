"""What the model calls cost."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta, tzinfo
from functools import cache, partial
from itertools import groupby, islice
from math import inf
from operator import attrgetter
from typing import Annotated

from msgspec.structs import replace

from afterlog.analysis.cost import (
    GROUPINGS,
    PERIODS,
    Cost,
    CostRow,
    cost_by,
    cost_of,
    merge_usage_rows,
    most_expensive_first,
)
from afterlog.analysis.cost_stated import shortfalls, sum_by_model
from afterlog.config.zones import time_zone
from afterlog.index.base import without_call_filters
from afterlog.model.errors import UsageError
from afterlog.model.rows import Difference, Run, RunFilter, UsageRow
from afterlog.model.run_values import main_values
from afterlog.model.times import QUARTER_HOUR, to_datetime
from afterlog.model.totals import usage_rows
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Request, RunOrAll, TimeZone, operation
from afterlog.operations.filters import Filters, check_label, to_run_filter
from afterlog.operations.run_lookup import as_stored, scope_labels
from afterlog.storage.external_sort import ExternalSort

_NAMED_AT_ONCE = 2000


class CostRequest(Request, frozen=True, kw_only=True):
    run: RunOrAll = None
    by: Annotated[
        str,
        Help("A row for each day, week, month, model, scope, run, or value of a label.", "WHAT"),
    ] = "day"
    filters: Filters = {}
    tz: TimeZone = None
    limit: Limit = None


@operation
def cost(context: StoreContext, request: CostRequest) -> Cost:
    """Add up model calls' tokens and cost in US dollars, by period, model, scope, run or label.

    The total also covers the rows that a limit left out.
    """
    totals, rows = iter_cost(context, request)
    return replace(totals, rows=list(rows))


def iter_cost(context: StoreContext, request: CostRequest) -> tuple[Cost, Iterator[CostRow]]:
    """Return the cost without its rows, and the rows, since there may be too many runs to hold."""
    by, limit, prices = as_stored(request.by), request.limit, context.prices
    by = by.lower() if by.lower() in GROUPINGS else by
    label = None if by in GROUPINGS else by
    if limit is not None and limit < 0:
        raise UsageError(f"The limit is {limit}. Give 0 or more.")
    zone_name, zone = time_zone(request.tz)
    asked = to_run_filter(context, request.filters, request.run, zone)
    where, edge_usage = _split_range(context, asked, label)
    if label is not None:
        check_label(context, label, GROUPINGS)
    prices.reload()
    stated, unrecorded = _below_stated(context, asked, label)
    edge_usage += unrecorded
    key = _group_key(context, by, zone)
    condense = partial(merge_usage_rows, key=key, rates=prices.rates)
    if by == "run":
        ranking = ExternalSort(CostRow, most_expensive_first)
        usage = condense(_rank_runs(context, ranking, context.index.usage(where), edge_usage))
        totals = cost_by(by, usage, key, prices.rates)
        listed = len(ranking) if limit is None else min(limit, len(ranking))
        totals.omitted = len(ranking) - listed
        rows = _with_run_names(context, islice(ranking, listed))
    else:
        if label is None:
            summed = context.index.usage(where, per="scope" if by == "scope" else "all")
        else:
            summed = context.index.usage_by_label(where, label, prices)
        usage = condense(summed) + edge_usage
        totals = cost_by(by, usage, key, prices.rates, limit)
        rows = iter(totals.rows)
    prices.save()
    models = set(map(attrgetter("model", "provider"), usage))
    totals.own_prices = sorted(
        {model for model, maker in models if prices.has_user_rates(model, maker)}
    )
    totals.stated = stated
    totals.rows, totals.tz, totals.prices = [], zone_name, prices.library
    return totals, rows


def _group_key(
    context: StoreContext, by: str, zone: tzinfo | None
) -> Callable[[UsageRow], str | None]:
    """Return the function that names a row's group. Runs are one group: see `_rank_runs`."""
    if by in PERIODS:
        period = cache(lambda at_us: period_name(by, to_datetime(at_us).astimezone(zone).date()))
        return lambda row: period(row.at_us)
    if by == "scope":
        labels = scope_labels(context)
        return lambda row: labels.get(row.scope, row.scope)
    return attrgetter("model" if by == "model" else "label")


def period_name(by: str, day: date) -> str:
    """Return the name of the day, week or month that a day is in. A week goes by its Monday."""
    if by == "week":
        day -= timedelta(days=day.weekday())
    return day.isoformat()[:7] if by == "month" else day.isoformat()


def _rank_runs(
    context: StoreContext,
    ranking: ExternalSort[CostRow],
    usage: Iterable[UsageRow],
    edge_usage: list[UsageRow],
) -> Iterator[UsageRow]:
    """Yield all the rows, and add each run's total to `ranking` on the way."""
    edges_by_run: defaultdict[str, list[UsageRow]] = defaultdict(list)
    for row in edge_usage:
        edges_by_run[row.run].append(row)

    def rows_by_run() -> Iterator[tuple[str, list[UsageRow]]]:
        for run, rows in groupby(usage, attrgetter("run")):
            yield run, [*rows, *edges_by_run.pop(run, ())]
        yield from edges_by_run.items()

    for run, rows in rows_by_run():
        ranking.add(cost_of(run, rows, context.prices.rates))
        yield from rows


def _with_run_names(context: StoreContext, rows: Iterator[CostRow]) -> Iterator[CostRow]:
    while batch := list(islice(rows, _NAMED_AT_ONCE)):
        where = RunFilter(runs=tuple(row.key for row in batch if row.key))
        names = {run.id: run.name for run in context.index.runs(where)}
        yield from (replace(row, name=names.get(row.key or "")) for row in batch)


def _below_stated(
    context: StoreContext, where: RunFilter, label: str | None
) -> tuple[list[Difference], list[UsageRow]]:
    """Return the differences of the runs that are below their stated totals, and their places."""
    of_runs = replace(where, conditions=without_call_filters(where).conditions)
    since, until = where.since_us or 0, inf if where.until_us is None else where.until_us
    compared: list[Difference] = []
    unrecorded: list[UsageRow] = []
    for page in context.index.run_batches(replace(of_runs, has_stated_totals=True), None):
        for run in page:
            context.prices.compare_stated(run)
            rows = shortfalls(run) if run.below_stated else ()
            in_range = (row for row in rows if since - QUARTER_HOUR < row.at_us < until)
            if selected := _selected(run, in_range, where, label):
                compared += run.stated
                unrecorded += selected
    return sum_by_model(compared), unrecorded


def _selected(
    run: Run, rows: Iterable[UsageRow], where: RunFilter, label: str | None
) -> list[UsageRow]:
    """Return those of a run's rows that are on the filter's branches, with the label's value."""
    selected = [row for row in rows if where.includes_branch(row.branch)]
    for row in selected if label else ():
        row.label = row.branch if label == "branch" else main_values(run).get(label or "")
    return selected


def _split_range(
    context: StoreContext, where: RunFilter, label: str | None
) -> tuple[RunFilter, list[UsageRow]]:
    """Return a filter for the range's whole quarters of an hour, and the calls at its edges.

    The index adds up calls by the quarter, so those in a partial quarter are read from the spans.
    """
    index, since, until = context.index, where.since_us, where.until_us
    partial_quarters = {at - at % QUARTER_HOUR for at in (since, until) if at and at % QUARTER_HOUR}
    edge_usage = []
    for quarter in partial_quarters:
        start, end = max(quarter, since or 0), quarter + QUARTER_HOUR
        rows = index.usage(replace(where, since_us=quarter, until_us=end))
        in_range = range(start, end if until is None else min(end, until))
        for run in index.runs(RunFilter(runs=tuple({row.run for row in rows}))):
            spans = (span for span in index.spans(run.id) if span.start_us in in_range)
            calls = (span for span in spans if span.is_call)
            usage = usage_rows(calls, run.scope, run.labels.get("branch"))
            edge_usage += _selected(run, usage, where, label)
    whole_quarters = replace(
        where,
        since_us=since and since + -since % QUARTER_HOUR,
        until_us=until and until - until % QUARTER_HOUR,
    )
    return whole_quarters, edge_usage
