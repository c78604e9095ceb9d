"""Chooses which of a run's spans and events to show, and which to fold."""

from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import islice

from msgspec import Struct

from afterlog.analysis.calls import second_reports
from afterlog.analysis.timing import between_turns
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import TURN
from afterlog.render.steps import shown_status

Item = Span | Event

MAX_UNFOLDED_ROWS = 120
"""A tree of up to this many rows is shown whole."""

_NEAREST_ANCESTORS = 8
_QUICK_SHARE = 0.01


class OutlineRow(Struct):
    """One span or event or, if `folded`, several consecutive ones with all their descendants."""

    level: int
    items: list[Item]
    folded: bool = False


def outline(trace: Trace, top: Span, fits: int | None = MAX_UNFOLDED_ROWS) -> list[OutlineRow]:
    """Return the rows of the tree under `top`.

    If it has more than `fits` items, only the notable ones are left unfolded. None folds nothing.
    """
    items = list(in_order(trace, top))
    if fits is not None and len(items) > fits:
        shown = _notable_items(trace, top, items, max(1, fits // 20))
    elif fits is not None and len(items) > fits // 3 and (trivial := _trivial_steps(trace, top)):
        shown = {id(item) for _, item in items} - trivial
    else:
        return [OutlineRow(depth - top.depth, [item]) for depth, item in items]
    rows: list[OutlineRow] = []
    open_depths: list[int] = []  # the depths of the shown spans that the walk is inside
    fold_depth = 0
    for depth, item in items:
        while open_depths and open_depths[-1] >= depth:
            open_depths.pop()
        if id(item) in shown:
            rows.append(OutlineRow(len(open_depths), [item]))
            open_depths.append(depth)
        elif rows[-1].folded and depth >= fold_depth:
            rows[-1].items.append(item)
        else:
            rows.append(OutlineRow(len(open_depths), [item], folded=True))
            fold_depth = depth
    for row in rows:
        row.folded = len(row.items) > 1
    return rows


def start_of(item: Item) -> int:
    """Return when a span began or an event happened, in microseconds."""
    return item.start_us if isinstance(item, Span) else item.ts_us


def events_by_span(trace: Trace) -> dict[str, list[Event]]:
    """Group a run's events by span id. One whose span is not in the run goes to the root."""
    events: dict[str, list[Event]] = {}
    for event in trace.events:
        events.setdefault(trace.by_id.get(event.span or "", trace.root).id, []).append(event)
    return events


def in_order(trace: Trace, top: Span) -> Iterator[tuple[int, Item]]:
    """Yield (depth, item) for the tree under `top`, with events among the children by time.

    A model call that was reported twice comes once: its other span gives way to what is inside it.
    """
    events, reports = events_by_span(trace), second_reports(trace)
    stack: list[tuple[int, Iterator[Item]]] = [(top.depth, iter([top]))]
    while stack:
        depth, items = stack[-1]
        for item in items:
            is_shown = item is top or not (isinstance(item, Span) and item.id in reports)
            if is_shown:
                yield depth, item
            if isinstance(item, Span):
                children: Sequence[Item] = trace.children(item)
                if own_events := events.get(item.id):
                    children = (
                        sorted([*own_events, *children], key=start_of) if children else own_events
                    )
                if children:
                    stack.append((depth + is_shown, iter(children)))
                    break
        else:
            stack.pop()


def _trivial_steps(trace: Trace, top: Span) -> set[int]:
    """Return the `id()` of each quick, successful step that another tracer put around the calls."""
    spans = list(trace.subtree(top))
    if not any(span.kind in ("model", "tool") for span in spans):
        return set()
    quick_us = (top.end_us - top.start_us) * _QUICK_SHARE
    needed = {event.span for event in trace.events}
    for span in reversed(spans):
        is_plain_step = (
            span.origin and span.kind == "step" and span.name != TURN and span.status == "ok"
        )
        has_details = span.findings is not None or span.artifacts or span.id in needed
        if has_details or not is_plain_step or span.end_us - span.start_us >= quick_us:
            needed |= {span.id, span.parent}
    return {id(span) for span in spans if span.id not in needed}


def _notable_items(trace: Trace, top: Span, items: list[tuple[int, Item]], count: int) -> set[int]:
    """Return the `id()` of about `count` items of each notable sort, and of their ancestors.

    The sorts are what is open, what failed, what was slow, and how the run began and ended.
    """
    spans = [item for _, item in items if isinstance(item, Span)]
    stages = [span for span in trace.children(top) if span.kind != "wait"]
    pauses = between_turns(trace)
    leaves = [span for span in spans if not trace.children(span) and span.id not in pauses]
    rare_events = {item.type: item for _, item in items if isinstance(item, Event)}
    stages = stages[:count] + stages[-count * 2 :]
    turns = (trace.children(span) for span in stages if span.name == TURN)
    notable: list[Item] = [
        *(steps[-1] for steps in turns if steps),  # the answer
        *_first_and_last([span for span in spans if span.is_open], count),
        *_first_and_last([span for span in spans if shown_status(span) == "error"], count),
        *_first_and_last([span for span in spans if span.status == "cancelled"], count // 3),
        *_first_and_last([span for span in spans if span.findings], count // 2),
        *stages,
        *nlargest(count, leaves, key=lambda span: span.end_us - span.start_us),
        *islice(rare_events.values(), count),
        *(item for _, item in items[-count * 3 :]),
    ]
    shown = {id(top)}
    for item in notable:
        span = item if isinstance(item, Span) else trace.by_id.get(item.span or "", trace.root)
        ancestors = islice(trace.ancestors(span), _NEAREST_ANCESTORS)
        shown.update(map(id, (item, span, *ancestors)))
    return shown


def _first_and_last(spans: list[Span], count: int) -> list[Span]:
    return spans[:count] + spans[len(spans) - count :]
