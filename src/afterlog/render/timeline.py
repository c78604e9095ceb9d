"""Draws the bars that show when each step ran."""

from bisect import bisect_right
from operator import itemgetter

from afterlog.model.rows import Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace

_MIN_IDLE_IN_SESSION_US = 60 * SECOND
_MIN_IDLE_US = 30 * 60 * SECOND
_SHARE_PER_IDLE_GAP = 0.04
_MAX_IDLE_SHARE = 0.2


def idle_stretches(trace: Trace, top: Span) -> list[tuple[int, int]]:
    """Return the (start, end) of each long gap in which nothing happened under `top`.

    The list is empty unless the gaps take more than half of the time, and so crowd out the rest.
    """
    is_session = trace.root.origin and trace.root.kind == "agent"
    min_gap_us = _MIN_IDLE_IN_SESSION_US if is_session else _MIN_IDLE_US
    spans = trace.spans if top is trace.root else list(trace.subtree(top))
    first, last = top.start_us, max([span.end_us for span in spans])
    if last - first < min_gap_us:
        return []
    busy = [(event.ts_us, event.ts_us) for event in trace.events if first < event.ts_us < last]
    for span in spans:
        if span.kind in ("wait", "agent") or trace.children(span):
            busy += (span.start_us, span.start_us), (span.end_us, span.end_us)
        else:
            busy.append((span.start_us, span.end_us))
    gaps, busy_until = [], first
    for start, end in sorted(busy, key=itemgetter(0)):
        if start - busy_until >= min_gap_us:
            gaps.append((busy_until, start))
        if end > busy_until:
            busy_until = end
    idle = sum(end - start for start, end in gaps)
    return gaps if last - first > idle > (last - first) / 2 else []


class Timeline:
    """Maps the time under `top` to a bar of `cells` characters.

    A session may sit idle for days, so long idle gaps are drawn short.
    """

    def __init__(self, trace: Trace, top: Span, cells: int) -> None:
        self._cells = cells
        end, idle = max(span.end_us for span in trace.subtree(top)), idle_stretches(trace, top)
        busy = end - top.start_us - sum(stop - start for start, stop in idle)
        gap_length = busy * min(_SHARE_PER_IDLE_GAP, _MAX_IDLE_SHARE / max(1, len(idle)))
        # Each segment is its start time, its position on the bar, and its scale.
        self._segments = [(top.start_us, 0.0, 1.0)]
        for start, stop in idle:
            position = self._position(start)
            self._segments += [
                (start, position, gap_length / (stop - start)),
                (stop, position + gap_length, 1.0),
            ]
        self._length = max(1.0, self._position(end))

    @property
    def shortened(self) -> bool:
        """Whether any idle gap is drawn short."""
        return len(self._segments) > 1

    def bar(self, start_us: int, end_us: int, fill: str = "━") -> str:
        """Draw a bar. One that is under half a cell is a tick in the half where it falls."""
        left, right = self._cell(start_us), self._cell(end_us)
        first = min(int(left), self._cells - 1)
        if right - left < 0.5:
            return " " * first + ("╸" if left - first < 0.5 else "╺")
        return " " * first + fill * max(1, round(right) - first)

    def point(self, instant_us: int) -> str:
        """Draw a dot at an instant."""
        return " " * min(int(self._cell(instant_us)), self._cells - 1) + "·"

    def _cell(self, instant_us: int) -> float:
        return min(max(self._position(instant_us) / self._length, 0), 1) * self._cells

    def _position(self, instant_us: int) -> float:
        index = max(0, bisect_right(self._segments, instant_us, key=itemgetter(0)) - 1)
        start_us, position, scale = self._segments[index]
        return position + (instant_us - start_us) * scale
