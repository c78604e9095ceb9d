"""Which of a run's spans and events to show, and which to fold away."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import islice

from msgspec import Struct

from afterlog.analysis.timing import between_turns
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import TURN

Item = Span | Event

FITS = 120
"""A tree of up to this many rows is shown whole."""

_NEAREST_ANCESTORS = 8
_QUICK_SHARE = 0.01


class Row(Struct):
    """One span or event or, if `folded`, several in a row with everything under them."""

    level: int
    items: list[Item]
    folded: bool = False


def outline(trace: Trace, top: Span, fits: int | None = FITS) -> list[Row]:
    """The tree under `top`. Past `fits` rows, only what stands out is left unfolded."""
    items = list(in_order(trace, top))
    if fits is not None and len(items) > fits:
        shown = _standing_out(trace, top, items, max(1, fits // 20))
    elif fits is not None and len(items) > fits // 3 and (noise := _plumbing(trace, top)):
        shown = {id(item) for _, item in items} - noise
    else:
        return [Row(depth - top.depth, [item]) for depth, item in items]
    rows: list[Row] = []
    above: list[int] = []  # the depths of the shown spans that the walk is inside
    fold_depth = 0
    for depth, item in items:
        while above and above[-1] >= depth:
            above.pop()
        if id(item) in shown:
            rows.append(Row(len(above), [item]))
            above.append(depth)
        elif rows[-1].folded and depth >= fold_depth:
            rows[-1].items.append(item)
        else:
            rows.append(Row(len(above), [item], folded=True))
            fold_depth = depth
    for row in rows:
        row.folded = len(row.items) > 1
    return rows


def began(item: Item) -> int:
    return item.start_us if isinstance(item, Span) else item.ts_us


def events_by_span(trace: Trace) -> dict[str, list[Event]]:
    """An event whose span is not in the run goes to the root."""
    events: dict[str, list[Event]] = {}
    for event in trace.events:
        events.setdefault(trace.by_id.get(event.span or "", trace.root).id, []).append(event)
    return events


def in_order(trace: Trace, top: Span) -> Iterator[tuple[int, Item]]:
    """The tree under `top`, with depths. An event goes among its span's children, by its time."""
    events = events_by_span(trace)
    stack: list[Iterator[Item]] = [iter([top])]
    while stack:
        depth = top.depth + len(stack) - 1
        for item in stack[-1]:
            yield depth, item
            if isinstance(item, Span):
                inside: Sequence[Item] = trace.children(item)
                if own := events.get(item.id):
                    inside = sorted([*own, *inside], key=began) if inside else own
                if inside:
                    stack.append(iter(inside))
                    break
        else:
            stack.pop()


def _plumbing(trace: Trace, top: Span) -> set[int]:
    """Another tracer's bare steps around an agent's calls, where they are quick and went well."""
    spans = list(trace.subtree(top))
    if not any(span.kind in ("model", "tool") for span in spans):
        return set()
    quick_us = (top.end_us - top.start_us) * _QUICK_SHARE
    telling = {event.span for event in trace.events}
    for span in reversed(spans):
        bare = span.origin and span.kind == "step" and span.name != TURN and span.status == "ok"
        noted = span.findings is not None or span.artifacts or span.id in telling
        if noted or not bare or span.end_us - span.start_us >= quick_us:
            telling |= {span.id, span.parent}
    return {id(span) for span in spans if span.id not in telling}


def _standing_out(trace: Trace, top: Span, items: list[tuple[int, Item]], few: int) -> set[int]:
    """Some of each: what is open, what failed, what was slow, how it began and how it ended."""
    spans = [item for _, item in items if isinstance(item, Span)]
    stages = [span for span in trace.children(top) if span.kind != "wait"]
    pauses = between_turns(trace)
    leaves = [span for span in spans if not trace.children(span) and span.id not in pauses]
    rare_events = {item.type: item for _, item in items if isinstance(item, Event)}
    stages = stages[:few] + stages[-few * 2 :]
    turns = (trace.children(span) for span in stages if span.name == TURN)
    picks: list[Item] = [
        *(steps[-1] for steps in turns if steps),  # the answer
        *_ends([span for span in spans if span.is_open], few),
        *_ends([span for span in spans if span.status == "error"], few),
        *_ends([span for span in spans if span.status == "cancelled"], few // 3),
        *_ends([span for span in spans if span.findings], few // 2),
        *stages,
        *nlargest(few, leaves, key=lambda span: span.end_us - span.start_us),
        *islice(rare_events.values(), few),
        *(item for _, item in items[-few * 3 :]),
    ]
    shown = {id(top)}
    for pick in picks:
        holder = pick if isinstance(pick, Span) else trace.by_id.get(pick.span or "", trace.root)
        ancestors = islice(trace.ancestors(holder), _NEAREST_ANCESTORS)
        shown.update(map(id, (pick, holder, *ancestors)))
    return shown


def _ends(spans: list[Span], each: int) -> list[Span]:
    return spans[:each] + spans[len(spans) - each :]
