"""Stacked bar charts over the calendar, with every figure and axis label as text."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import islice
from typing import Any, Literal, NamedTuple

from afterlog.operations.reading.cost import period_name
from afterlog.render import units

Period = Literal["day", "week", "month"]

_MAX_COLUMNS = 200
_GRID_LINES = 4
_ROUND_NUMBERS = [digit * 10**power for power in range(12) for digit in (1, 2, 5)]
_ROUND_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 360, 720, *(1440 * n for n in _ROUND_NUMBERS))
_TRAILING_ZEROS = re.compile(r"\.0+(?!\d)|(?<=[a-z])00[a-z]$")


class Unit(NamedTuple):
    """How to write an amount, and the distances at which grid lines may lie, smallest first."""

    format: Callable[[Any], str]
    steps: Sequence[float]


COUNT = Unit("{:,}".format, _ROUND_NUMBERS)
DOLLARS = Unit(units.money, [number / 10_000 for number in _ROUND_NUMBERS])
MILLISECONDS = Unit(units.duration, _ROUND_NUMBERS[:14] + [n * 60_000 for n in _ROUND_MINUTES])


class Series(NamedTuple):
    """`kind` picks its colour. `amounts` and `texts`, if not the unit's, are by period's name."""

    label: str
    kind: str
    amounts: Mapping[str, float]
    texts: Mapping[str, str] = {}


def chart(
    per: Period, days: Sequence[date], series: Sequence[Series], unit: Unit, total: str
) -> dict[str, Any]:
    """Return a chart with a column for each period between `days`, and any other with an amount.

    If those are too many, it has only the ones with an amount, and `has_gaps`. The reader may hide
    series, so `scales` has the labels of the grid lines for each height that it may then have.
    """
    used = sorted({name for one in series for name in (*one.amounts, *one.texts)})
    ends = [*map(_first_day, used), *days]
    names = list(islice(_periods(per, min(ends), max(ends)), _MAX_COLUMNS + 1)) if used else []
    has_gaps = len(names) > _MAX_COLUMNS
    columns = [_column(per, name, series, unit) for name in (used if has_gaps else names)]
    return {
        "per": per,
        "total": total,
        "series": [{"label": one.label, "kind": one.kind} for one in series],
        "columns": columns,
        "has_gaps": has_gaps,
        "scales": list(_scales(unit, [sum(column["amounts"]) for column in columns])),
    }


def _column(per: Period, name: str, series: Sequence[Series], unit: Unit) -> dict[str, Any]:
    amounts = [one.amounts.get(name, 0) for one in series]
    texts = [
        one.texts.get(name) or (unit.format(amount) if amount else "")
        for one, amount in zip(series, amounts, strict=True)
    ]
    since = _first_day(name)
    return {"since": since, "until": _next(per, since), "amounts": amounts, "texts": texts}


def _scales(unit: Unit, heights: Collection[float]) -> Iterator[dict[str, Any]]:
    for step in unit.steps:
        lines = (unit.format(step * line) for line in range(1, _GRID_LINES + 1))
        yield {"step": step, "labels": ["0", *(_TRAILING_ZEROS.sub("", text) for text in lines)]}
        if step * _GRID_LINES >= max(heights, default=0):
            return


def _periods(per: Period, first: date, last: date) -> Iterator[str]:
    day = _first_day(period_name(per, first))
    while day <= last:
        yield period_name(per, day)
        day = _next(per, day)


def _first_day(name: str) -> date:
    """Return the first day of a period that is named as `cost` names it: a date, or a month."""
    return date.fromisoformat(f"{name}-01"[:10])


def _next(per: Period, first_day: date) -> date:
    """Return the first day of the following period, or the last day that there is."""
    days = min({"day": 1, "week": 7, "month": 31}[per], (date.max - first_day).days)
    day = first_day + timedelta(days)
    return day.replace(day=1) if per == "month" and day < date.max else day
