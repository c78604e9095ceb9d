"""Which spans of a growing run can be set aside, so that its totals need only the rest.

A span is set aside with everything under it, and only if all that it gives the run is a `Tally`.
That tally stays right while no new record names the span, and those above it keep their `place`.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import nlargest
from operator import attrgetter

from afterlog.model.rows import Event, Span
from afterlog.model.tree import SYNTHETIC_ROOT_ID, TURN

RECENT = 256
"""So many of the spans that ended last are never set aside, since more may be said of them."""

Place = tuple[str | None, str | None, bool]


def place(span: Span) -> Place:
    """What can change in an arranged span that the totals of those below it depend on."""
    return span.parent, span.agent, span.is_call


def names(spans: Iterable[Span], edges: Iterable[Event]) -> set[str]:
    """The spans and calls that these are, or refer to."""
    named = {name for span in spans for name in (span.id, span.parent, span.call)}
    return {name for name in named.union(event.span for event in edges) if name}


def is_plain(ordered: list[Span], parents: Mapping[str, str | None]) -> bool:
    """Whether the tree has the `parents` that were recorded, but for those that are missing.

    Where a loop is cut depends on all the spans.
    """
    return SYNTHETIC_ROOT_ID not in parents and not any(
        parent in parents and parent != span.parent
        for span in ordered
        if span.depth <= 1 and (parent := parents.get(span.id))
    )


def spare(
    ordered: list[Span], parents: Mapping[str, str | None], edges: Sequence[Event]
) -> list[Span]:
    """The arranged spans that can be set aside."""
    by_id = {span.id: span for span in ordered if span.id != SYNTHETIC_ROOT_ID}
    uses = Counter([span.call for span in ordered if span.call])
    needed = {span.id for span in nlargest(RECENT, ordered, key=attrgetter("end_us"))}
    needed.update(event.span for event in edges if event.span)
    for span in reversed(ordered):
        parent = by_id.get(parents.get(span.id) or "")
        if span.id in needed or not parent or _tells(span, parent, ordered[0], uses):
            needed.update((span.id, span.parent or span.id))
    within_call = set()  # which of a call and the spans in it counts depends on them all
    for span in ordered:
        if span.parent in within_call or (span.id in needed and span.is_call):
            within_call.add(span.id)
    needed |= within_call
    return [span for span in ordered if span.id not in needed]


def above(ordered: list[Span], held: Collection[str | None]) -> dict[str, Place]:
    """The places of the spans with these ids, and of all their ancestors."""
    wanted, places = set(held), {}
    for span in reversed(ordered):
        if span.id in wanted:
            places[span.id] = place(span)
            wanted.add(span.parent)
    return places


def _tells(span: Span, parent: Span, root: Span, uses: Mapping[str, int]) -> bool:
    """Whether it may decide the run's status, agents, host or scope, or which call counts."""
    return (
        span.status == "unfinished"
        or (span.depth == 1 and span.name == TURN)
        or span.agent != parent.agent
        or (span.writer is not None and parent.writer is None)
        or (span.scope is not None and root.scope is None)
        or (span.call is not None and uses[span.call] > 1)
    )
