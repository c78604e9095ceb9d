"""Listing runs."""

from collections.abc import Iterator
from typing import Annotated, get_args

from afterlog.model.errors import UsageError
from afterlog.model.json_output import JsonStruct
from afterlog.model.records import Status
from afterlog.model.rows import Run
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Offset, Request, operation
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.operations.run_lookup import load_runs, stream_runs


class RunsRequest(Request, frozen=True, kw_only=True):
    status: Annotated[Status | None, Help("Only this status.")] = None
    filters: Filters = {}
    limit: Limit = None
    offset: Offset = 0


class RunPage(JsonStruct):
    """`next_offset` asks for the next page. On the last, it is null."""

    runs: list[Run]
    next_offset: int | None


@operation
def runs(context: StoreContext, request: RunsRequest) -> RunPage:
    """List recorded runs, newest first, with id, status, duration, tokens and cost."""
    where, status = to_run_filter(context, request.filters), _check_status(request.status)
    limit, offset = request.limit, request.offset
    if limit is None:
        return RunPage(load_runs(context, where, status, offset=offset), None)
    loaded = load_runs(context, where, status, limit + 1, offset)
    return RunPage(loaded[:limit], offset + limit if len(loaded) > limit else None)


def iter_runs(context: StoreContext, request: RunsRequest) -> Iterator[Run]:
    """Return every matching run, newest first, without holding them all."""
    where = to_run_filter(context, request.filters)
    return stream_runs(context, where, _check_status(request.status))


def _check_status(status: Status | None) -> Status | None:
    if status is not None and status not in get_args(Status):
        raise UsageError(f"{status!r} is not a status. Use: {', '.join(get_args(Status))}.")
    return status
