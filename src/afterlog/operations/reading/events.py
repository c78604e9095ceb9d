"""Listing records as they are stored."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from msgspec import Struct

from afterlog.index.base import RecordFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, RunOrAll, operation
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.storage.lines import to_dict

_POLL_SECONDS = 0.2


class EventsRequest(Request, frozen=True, kw_only=True):
    run: RunOrAll = None
    type: Annotated[str | None, Help("Globs, with commas between: guard.*,span.end", "GLOB")] = None
    source: Annotated[str | None, Help("Only records from this script or file.", "GLOB")] = None
    filters: Filters = {}
    tail: Annotated[int | None, Help("Only the last so many.", "N", minimum=0, alias="limit")] = (
        None
    )


class RecordList(Struct):
    """Records as they are stored, each with its `id`, in time order."""

    records: list[dict[str, Any]]


@operation
def events(context: StoreContext, request: EventsRequest) -> RecordList:
    """List the latest records in time order: events, and spans' starts, updates and ends."""
    return RecordList(list(iter_events(context, request)))


def iter_events(
    context: StoreContext, request: EventsRequest, types: Sequence[str] = (), follow: bool = False
) -> Iterator[dict[str, Any]]:
    """Return the matching records one at a time. With `follow`, go on to wait for new ones.

    `types` are more globs, which may themselves hold commas.
    """
    if request.type is not None:
        types = [*types, *(glob.strip() for glob in request.type.split(","))]
    where = to_run_filter(context, request.filters, request.run)
    selection = RecordFilter(where=where, types=tuple(types), source=request.source)
    if follow:
        return _follow(context, selection, request.tail)
    return map(to_dict, context.index.records(selection, request.tail))


def _follow(
    context: StoreContext, selection: RecordFilter, tail: int | None
) -> Iterator[dict[str, Any]]:
    for new_lines in context.index.follow(selection, tail):
        yield from map(to_dict, new_lines)
        time.sleep(_POLL_SECONDS)
