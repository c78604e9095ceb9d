"""Listing runs."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from afterlog.index.base import Ranking
from afterlog.model.errors import UsageError
from afterlog.model.json_output import JsonStruct
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Offset, Request, operation
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.operations.run_lookup import load_runs, stream_runs
from afterlog.operations.step_counts import with_step_counts

Sort = Literal["start", "cost", "duration", "tokens"]

_RUNS_PER_PAGE = 500


class RunsRequest(Request, frozen=True, kw_only=True):
    status: Annotated[Status | None, Help("Only this status.")] = None
    filters: Filters = {}
    sort: Annotated[Sort, Help("What to sort by, largest first.")] = "start"
    limit: Limit = None
    offset: Offset = 0


class RunPage(JsonStruct):
    """`next_offset` asks for the next page. On the last, it is null."""

    runs: list[Run]
    next_offset: int | None


@operation
def runs(context: StoreContext, request: RunsRequest) -> RunPage:
    """List recorded runs, newest first, with id, status, duration, tokens, cost and labels."""
    where, limit, offset = _checked_filter(context, request), request.limit, request.offset
    one_more = None if limit is None else limit + 1
    if request.sort == "start":
        loaded = load_runs(context, where, request.status, one_more, offset)
    else:
        loaded = list(_largest_first(context, where, request, one_more, offset))
    has_more = limit is not None and len(loaded) > limit
    listed = list(with_step_counts(context, loaded[:limit]))
    return RunPage(listed, offset + len(loaded) - 1 if has_more else None)


def iter_runs(context: StoreContext, request: RunsRequest) -> Iterator[Run]:
    """Return every matching run, in order, without holding them all."""
    where = _checked_filter(context, request)
    if request.sort == "start":
        return with_step_counts(context, stream_runs(context, where, request.status))
    return with_step_counts(context, _largest_first(context, where, request))


def _largest_first(
    context: StoreContext,
    where: RunFilter,
    request: RunsRequest,
    limit: int | None = None,
    offset: int = 0,
) -> Iterator[Run]:
    last = None if limit is None else min(offset + limit, 2**62)
    return ranked_runs(context, where, Ranking(request.sort, request.status, last), offset)


def ranked_runs(
    context: StoreContext, where: RunFilter, ranking: Ranking, offset: int
) -> Iterator[Run]:
    """Yield the matching runs in the order of a ranking, from `offset` on."""
    context.prices.reload()
    ids = context.index.ranked(where, ranking, context.prices)
    for start in range(offset, len(ids), _RUNS_PER_PAGE):
        page = tuple(ids[start : start + _RUNS_PER_PAGE])
        by_id = {run.id: run for run in load_runs(context, RunFilter(runs=page))}
        yield from (by_id[run_id] for run_id in page if run_id in by_id)


def _checked_filter(context: StoreContext, request: RunsRequest) -> RunFilter:
    status, sort = request.status, request.sort
    if status is not None and status not in get_args(Status):
        raise UsageError(f"{status!r} is not a status. Use: {', '.join(get_args(Status))}.")
    if sort not in get_args(Sort):
        raise UsageError(f"Runs cannot be sorted by {sort!r}. Use: {', '.join(get_args(Sort))}.")
    return to_run_filter(context, request.filters)
