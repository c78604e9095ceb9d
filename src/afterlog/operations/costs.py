"""What the model calls cost."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, tzinfo
from functools import cache, partial
from itertools import groupby, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Unpack, get_args

from msgspec.structs import replace

from afterlog.model.errors import UsageError
from afterlog.model.rows import RunFilter, UsageRow
from afterlog.model.times import QUARTER_HOUR, parse_when, to_datetime
from afterlog.operations.reading import Reading
from afterlog.operations.runs import Filters, When

if TYPE_CHECKING:
    from afterlog.analysis.cost import By, Cost, CostRow
    from afterlog.storage.external_sort import ExternalSort

_NAMED_AT_ONCE = 2000


class Costs(Reading):
    """Here, no run means all."""

    def cost(
        self,
        by: "By" = "day",
        *,
        run: str | None = None,
        tz: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> "Cost":
        """The calls that began in the time range, by day, model, scope or run.

        Days, also those in `since` and `until`, are those of `tz`, else of the user's own zone.
        """
        cost, rows = self.iter_cost(by, run=run, tz=tz, limit=limit, **filters)
        return replace(cost, rows=list(rows))

    def iter_cost(
        self,
        by: "By" = "day",
        *,
        run: str | None = None,
        tz: str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> "tuple[Cost, Iterator[CostRow]]":
        """As `cost`, but with its rows apart, since there may be too many runs to hold."""
        from afterlog.analysis.cost import By, CostRow, condensed, cost_by, dearest_first
        from afterlog.config.zones import time_zone

        if by not in get_args(By):
            raise UsageError(f"Cost cannot be grouped by {by!r}. Use: {', '.join(get_args(By))}.")
        if limit is not None and limit < 0:
            raise UsageError(f"The limit is {limit}. Give 0 or more.")
        zone_name, zone = time_zone(tz)
        filters["since"] = _moment(filters.get("since"), zone)
        filters["until"] = _moment(filters.get("until"), zone)
        quarters, rest = self._quarters(self._where(run=run, **filters))
        self._prices.reload()
        key, rates = self._cost_key(by, zone), self._prices.rates
        condense = partial(condensed, key=key, rates=rates)
        if by == "run":
            from afterlog.storage.external_sort import ExternalSort

            runs = ExternalSort(CostRow, dearest_first)
            spend = condense(self._ranking(runs, self.index.spend(quarters), rest))
            cost = cost_by(by, spend, key, rates)
            shown = len(runs) if limit is None else min(limit, len(runs))
            cost.omitted, rows = len(runs) - shown, self._named(islice(runs, shown))
        else:
            question = ascii((by, zone_name, os.environ.get("TZ"), self._prices.edition))
            spend = self.index.condensed(question, quarters, by == "scope", condense) + rest
            cost = cost_by(by, spend, key, rates, limit)
            rows = iter(cost.rows)
        self._prices.save()
        models = set(map(attrgetter("model", "provider"), spend))
        cost.own_prices = sorted({pair[0] for pair in models if self._prices.is_own(*pair)})
        cost.rows, cost.tz, cost.prices = [], zone_name, self._prices.library
        return cost, rows

    def _cost_key(self, by: "By", zone: tzinfo | None) -> Callable[[UsageRow], str | None]:
        """Runs are all one group here: `_ranking` tells them apart."""
        if by == "day":
            day = cache(lambda at_us: to_datetime(at_us).astimezone(zone).date().isoformat())
            return lambda row: day(row.at_us)
        if by == "scope":
            labels = self._labels()
            return lambda row: labels.get(row.scope, row.scope)
        return attrgetter("model") if by == "model" else lambda row: None

    def _ranking(
        self, runs: "ExternalSort[CostRow]", spend: Iterable[UsageRow], rest: list[UsageRow]
    ) -> Iterator[UsageRow]:
        """Passes all the rows on, and adds each run's total to `runs` as it goes."""
        from afterlog.analysis.cost import cost_of

        others: defaultdict[str, list[UsageRow]] = defaultdict(list)
        for row in rest:
            others[row.run].append(row)

        def by_run() -> Iterator[tuple[str, list[UsageRow]]]:
            for run, rows in groupby(spend, attrgetter("run")):
                yield run, [*rows, *others.pop(run, ())]
            yield from others.items()

        for run, rows in by_run():
            runs.add(cost_of(run, rows, self._prices.rates))
            yield from rows

    def _named(self, rows: "Iterator[CostRow]") -> "Iterator[CostRow]":
        while some := list(islice(rows, _NAMED_AT_ONCE)):
            where = RunFilter(runs=tuple(row.key for row in some if row.key))
            names = {run.id: run.name for run in self.index.runs(where)}
            yield from (replace(row, name=names.get(row.key or "")) for row in some)

    def _quarters(self, where: RunFilter) -> tuple[RunFilter, list[UsageRow]]:
        """The range's whole quarters of an hour, which the index knows, and the other calls."""
        from afterlog.model.totals import usage_rows

        since, until = where.since_us, where.until_us
        rest = []
        for cut in {at - at % QUARTER_HOUR for at in (since, until) if at and at % QUARTER_HOUR}:
            start, end = max(cut, since or 0), cut + QUARTER_HOUR
            rows = self.index.spend(replace(where, since_us=cut, until_us=end))
            during = range(start, end if until is None else min(end, until))
            for run in self.index.runs(RunFilter(runs=tuple({row.run for row in rows}))):
                spans = (span for span in self.index.spans(run.id) if span.start_us in during)
                rest += usage_rows((span for span in spans if span.is_call), run.scope)
        whole = replace(
            where,
            since_us=since and since + -since % QUARTER_HOUR,
            until_us=until and until - until % QUARTER_HOUR,
        )
        return whole, rest


def _moment(when: When, zone: tzinfo | None) -> datetime | None:
    return None if when is None else to_datetime(parse_when(when, zone))
