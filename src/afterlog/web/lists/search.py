"""Search, with only a few hits from each run, so that a long session cannot hide the others."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

from msgspec import structs

from afterlog.index.base import Ranking
from afterlog.model.phrase import Phrase
from afterlog.model.records import Status
from afterlog.model.rows import RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Offset, RunOrAll
from afterlog.operations.filters import to_run_filter
from afterlog.operations.reading.search import Hit, SearchKind, SplitHit, hits_in
from afterlog.web.lists.request import ListRequest

_HITS_PER_RUN = 10


class HitListRequest(ListRequest, frozen=True, kw_only=True):
    q: Annotated[str, Help("The phrase to find.")]
    run: RunOrAll = None
    kind: Annotated[SearchKind | None, Help("Only hits of this kind.")] = None
    status: Annotated[Status | None, Help("Only in runs with this status.")] = None
    limit: Annotated[int, Help("At most this many.")] = 50
    offset: Offset = 0


def hit_list(context: StoreContext, request: HitListRequest) -> dict[str, Any]:
    """A page of hits, `per_run` at most from a run. `hidden` says that filters hide every hit."""
    phrase, per_run = Phrase(request.q), None if request.run else _HITS_PER_RUN
    where = to_run_filter(context, request.zoned_filters(), request.run)
    if request.status:
        ids = context.index.ranked(where, Ranking("start", request.status), context.prices)
        where = structs.replace(where, among=tuple(ids))
    end = request.offset + request.limit
    hits = [*islice(_hits(context, phrase, where, request.kind, per_run), request.offset, end + 1)]
    is_filtered = request.kind is not None or where != RunFilter()
    return {
        "hits": [SplitHit(**structs.asdict(hit)).as_json() for hit in hits[: request.limit]],
        "next_offset": end if len(hits) > request.limit else None,
        "per_run": per_run,
        "hidden": not hits and is_filtered and any(_hits(context, phrase, RunFilter(), None, 1)),
    }


def _hits(
    context: StoreContext, phrase: Phrase, where: RunFilter, kind: str | None, per_run: int | None
) -> Iterator[Hit]:
    listed: Counter[str | None] = Counter()

    def has_room(run: str | None) -> bool:
        return run is None or per_run is None or listed[run] < per_run

    candidates = context.index.search_candidates(phrase, where)
    for hit in hits_in(context, phrase, (c for c in candidates if has_room(c[1].run)), kind):
        if has_room(hit.run):
            listed[hit.run] += 1
            yield hit
