"""What the filters' menus offer."""

from datetime import date, tzinfo
from typing import Annotated, Any

from afterlog.config.zones import time_zone
from afterlog.index.base import Ranking
from afterlog.model.rows import RunFilter
from afterlog.model.times import to_datetime
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, TimeZone
from afterlog.operations.run_lookup import as_stored, scope_labels

_MAX_VALUES = 1000


class ChoicesRequest(Request, frozen=True, kw_only=True):
    tz: TimeZone = None


class ValuesRequest(ChoicesRequest, frozen=True, kw_only=True):
    label: Annotated[str, Help("The label's name.")]


def choices(context: StoreContext, request: ChoicesRequest) -> dict[str, Any]:
    """The store's scopes, agents, labels and scores, and the days of its first and latest runs."""
    index = context.index
    index.refresh()
    labels = index.keys(scores=False)
    return {
        "store": as_stored(context.location),
        "scopes": sorted(scope_labels(context).values()),
        "agents": sorted(index.values("agent", _MAX_VALUES)),
        "labels": labels,
        "scores": [key for key in index.keys(scores=True) if key not in labels],
        "days": first_and_latest_days(context, RunFilter(), time_zone(request.tz)[1]),
    }


def label_values(context: StoreContext, request: ValuesRequest) -> list[str]:
    """The commonest values of a label."""
    return context.index.values(as_stored(request.label), _MAX_VALUES)


def first_and_latest_days(
    context: StoreContext, where: RunFilter, zone: tzinfo | None
) -> list[date]:
    """Return the days on which the first and the latest matching run began, or none."""
    index, days = context.index, []
    for smallest_first in (True, False):
        ranking = Ranking("start", limit=1, smallest_first=smallest_first)
        for run in index.runs(RunFilter(runs=(*index.ranked(where, ranking, context.prices),))):
            days.append(to_datetime(run.start_us).astimezone(zone).date())
    return days
