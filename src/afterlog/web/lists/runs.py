"""The list of runs, in the order of any of its columns."""

from heapq import nsmallest
from typing import Annotated, Any, Literal

from afterlog.index.base import Ranking
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Offset
from afterlog.operations.filters import to_run_filter
from afterlog.operations.reading.runs import Sort, ranked_runs
from afterlog.operations.run_lookup import as_stored, stream_runs
from afterlog.operations.step_counts import with_step_counts
from afterlog.web.lists.request import ListRequest


class RunListRequest(ListRequest, frozen=True, kw_only=True):
    status: Annotated[Status | None, Help("Only this status.")] = None
    sort: Annotated[
        Literal[Sort, "score", "tool_calls", "tool_errors", "failed_checks"],
        Help("What to sort by."),
    ] = "start"
    score: Annotated[str | None, Help("Which score to sort by.")] = None
    order: Annotated[Literal["desc", "asc"], Help("The largest or the smallest first.")] = "desc"
    limit: Annotated[int, Help("At most this many.")] = 50
    offset: Offset = 0


def run_list(context: StoreContext, request: RunListRequest) -> dict[str, Any]:
    """A page of the list of runs, and the `total` that match."""
    where = to_run_filter(context, request.zoned_filters())
    end, total = request.offset + request.limit, context.index.count(where, request.status)
    runs = [run.as_json() for run in _in_order(context, where, request, end)]
    return {"runs": runs, "total": total, "next_offset": end if end < total else None}


def _in_order(
    context: StoreContext, where: RunFilter, request: RunListRequest, end: int
) -> list[Run]:
    smallest_first = request.order == "asc"
    match request.sort:
        case "tool_calls" | "tool_errors" | "failed_checks" as name:
            # These are worked out from each run's spans, so the index cannot sort by them.
            sign = 1 if smallest_first else -1
            matching = stream_runs(context, where, request.status, priced=False)
            counted = with_step_counts(context, matching)
            runs = nsmallest(end, counted, lambda run: sign * getattr(run, name))[request.offset :]
            context.prices.price_runs(runs, context.index)
            return runs
        case figure:
            score = as_stored(request.score or "")
            ranking = Ranking(figure, request.status, end, score, smallest_first)
            ranked = ranked_runs(context, where, ranking, request.offset)
            return list(with_step_counts(context, ranked))
