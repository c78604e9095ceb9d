"""The critical path: the spans that a run's end had to wait for."""

from collections.abc import Iterator

from afterlog.model.rows import Span
from afterlog.model.trace import Trace

_CLOCK_SLACK_US = 1000
"""A span that seems to end this long after the next one began still came before it."""


def critical_path(trace: Trace) -> list[tuple[Span, int]]:
    """Return the spans that the run's end waited for, in tree order, with the time in each.

    From the end backwards, it follows whatever finished last. The times add up to the wall time.
    """
    # When each span, or anything below it, first started and last ended.
    extents = {span.id: (span.start_us, span.end_us) for span in trace.spans}
    for span in reversed(trace.spans[1:]):
        (start, end), (first, last) = extents[span.id], extents[span.parent or ""]
        if start < first or end > last:
            extents[span.parent or ""] = min(start, first), max(end, last)
    path = []
    stack = [(trace.root, trace.run.start_us, trace.run.end_us)]
    while stack:
        span, start, end = stack.pop()
        spent = end - start
        children = trace.children(span)
        if len(children) == 1:  # what `_chain` would find, without its sorting
            first, last = extents[children[0].id]
            if (since := max(first, start)) < (until := min(last, end)):
                spent -= until - since
                stack.append((children[0], since, until))
        elif children:
            links = list(_chain([(child, *extents[child.id]) for child in children], start, end))
            spent -= sum(until - since for _, since, until in links)
            stack += links
        if spent:
            path.append((span, spent))
    return path


def _chain(
    children: list[tuple[Span, int, int]], start: int, end: int
) -> Iterator[tuple[Span, int, int]]:
    """Yield the children that ran one after another, latest first, with each one's time range."""
    children.sort(key=lambda child: (-child[2], child[1]))
    for child, first, last in children:
        if last <= end + _CLOCK_SLACK_US and (since := max(first, start)) < min(last, end):
            yield child, since, min(last, end)
            end = since
    # Nothing had finished when the chain began, so it leads back into what was still going on.
    child, first, last = min(children, key=lambda child: child[1])
    if (since := max(first, start)) < end <= last:
        yield child, since, end
