"""The charts of the Trends page. Cost comes apart from the rest, since it is much quicker."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Annotated, Any

from afterlog.analysis.report import totals
from afterlog.analysis.report.figures import Figures
from afterlog.model.times import now, to_datetime
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help
from afterlog.operations.filters import to_run_filter
from afterlog.operations.reading.cost import CostRequest, cost, period_name
from afterlog.operations.reading.report import with_declared_rules
from afterlog.operations.report_totals import sums_by_day
from afterlog.render import units
from afterlog.render.cost import cost_text
from afterlog.web.figures import TIME_LABELS
from afterlog.web.lists.charts import COUNT, DOLLARS, MILLISECONDS, Period, Series, chart
from afterlog.web.lists.choices import first_and_latest_days
from afterlog.web.lists.request import ListRequest

_MOST_DAYS_AS_COLUMNS = 100
_CAUSES_CHARTED = 5
_CAUSES_LISTED = 200


class TrendsRequest(ListRequest, frozen=True, kw_only=True):
    per: Annotated[Period | None, Help("What a column covers. Default: what fits.")] = None


def cost_trend(context: StoreContext, request: TrendsRequest) -> dict[str, Any]:
    """The number of runs, their tokens, and a chart of their cost."""
    filters = request.zoned_filters()
    per, days = _calendar(context, request)
    spent = cost(context, CostRequest(by=per, filters=filters, tz=request.tz))
    amounts = {row.key: row.cost_usd for row in spent.rows if row.key and row.cost_usd}
    texts = {row.key: cost_text(row) for row in spent.rows if row.key}
    total = units.cost(spent.total.cost_usd, spent.total.lower_bound)
    return {
        "runs": context.index.count(to_run_filter(context, filters)),
        "tokens": units.count(spent.total.tokens.total),
        "cost": chart(per, days, [Series("Cost", "cost", amounts, texts)], DOLLARS, total),
    }


def work_trend(context: StoreContext, request: TrendsRequest) -> dict[str, Any]:
    """Charts of time and of failures, the causes of failure, and what became of each rule."""
    per, days = _calendar(context, request)
    sums = sums_by_day(context, request.zoned_filters(), request.zone, with_tables=True)
    periods: defaultdict[str, Figures] = defaultdict(lambda: Figures(0))
    whole = Figures(0)
    for day in filter(None, sums.rows):
        periods[period_name(per, date.fromisoformat(day))].merge(sums.rows[day])
        whole.merge(sums.rows[day])
    working_us, lost_us = whole.time.wall_us - whole.idle_us, whole.failed_us + whole.repeated_us
    time, failures = units.duration(working_us / 1000), sum(whole.causes.values())
    return {
        "failed_runs": whole.failed_runs,
        "lost": units.percent(lost_us / working_us if working_us else 0),
        "time": chart(per, days, _time_series(periods), MILLISECONDS, time),
        "failures": chart(
            per, days, _cause_series(periods, whole), COUNT, units.plural(failures, "failure")
        ),
        "causes": [cause.as_json() for cause in totals.by_cause(sums)[:_CAUSES_LISTED]],
        "rules": with_declared_rules(context, totals.by_rule(sums)),
    }


def _calendar(context: StoreContext, request: TrendsRequest) -> tuple[Period, list[date]]:
    """Return what a column covers, and the first and last days that the charts must include."""
    where = to_run_filter(context, request.zoned_filters())
    days = first_and_latest_days(context, where, request.zone)
    if where.since_us is not None:
        ends = (where.since_us, min((where.until_us or now()) - 1, now()))
        days = [to_datetime(end).astimezone(request.zone).date() for end in ends]
    is_long = days and (days[-1] - days[0]).days > _MOST_DAYS_AS_COLUMNS
    return request.per or ("month" if is_long else "day"), days


def _time_series(periods: dict[str, Figures]) -> list[Series]:
    """Return the time of each kind, without the idle time between turns."""
    series = []
    for kind, label in TIME_LABELS.items():
        amounts = {
            name: (getattr(row.time, f"{kind}_us") - (row.idle_us if kind == "wait" else 0)) / 1000
            for name, row in periods.items()
        }
        series.append(Series(label, kind, _without_zeros(amounts.items())))
    return [one for one in series if one.amounts]


def _cause_series(periods: dict[str, Figures], whole: Figures) -> list[Series]:
    """Return a series for each of the commonest causes, and one for all the others."""

    def series(label: str, kind: str, causes: list[str]) -> Series:
        amounts = (
            (name, sum(row.causes.get(cause, 0) for cause in causes))
            for name, row in periods.items()
        )
        return Series(label, kind, _without_zeros(amounts))

    causes = [cause for cause, _ in Counter(whole.causes).most_common()]
    charted, others = causes[:_CAUSES_CHARTED], causes[_CAUSES_CHARTED:]
    listed = [series(cause, f"cause-{rank}", [cause]) for rank, cause in enumerate(charted)]
    return [*listed, series("Others", "other", others)] if others else listed


def _without_zeros(amounts: Iterable[tuple[str, float]]) -> dict[str, float]:
    return {name: amount for name, amount in amounts if amount}
