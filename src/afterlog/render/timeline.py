"""Bars that show when each step ran."""

from bisect import bisect_right
from operator import itemgetter

from afterlog.model.rows import Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace

_IDLE_IN_A_SESSION = 60 * SECOND
_IDLE_ELSEWHERE = 30 * 60 * SECOND
_ONE_IDLE_SHARE = 0.04
_ALL_IDLE_SHARE = 0.2


def idle_stretches(trace: Trace, top: Span) -> list[tuple[int, int]]:
    """When nothing worked or happened under `top` for long, if that would crowd out the rest."""
    session = trace.root.origin and trace.root.kind == "agent"
    least = _IDLE_IN_A_SESSION if session else _IDLE_ELSEWHERE
    spans = trace.spans if top is trace.root else list(trace.subtree(top))
    first, last = top.start_us, max([span.end_us for span in spans])
    if last - first < least:
        return []
    busy = [(event.ts_us, event.ts_us) for event in trace.events if first < event.ts_us < last]
    for span in spans:
        if span.kind in ("wait", "agent") or trace.children(span):
            busy += (span.start_us, span.start_us), (span.end_us, span.end_us)
        else:
            busy.append((span.start_us, span.end_us))
    gaps, reached = [], first
    for start, end in sorted(busy, key=itemgetter(0)):
        if start - reached >= least:
            gaps.append((reached, start))
        if end > reached:
            reached = end
    idle = sum(end - start for start, end in gaps)
    return gaps if last - first > idle > (last - first) / 2 else []


class Timeline:
    """A session may sit idle for days, so its idle stretches are drawn short."""

    def __init__(self, trace: Trace, top: Span, cells: int) -> None:
        self._cells = cells
        end, idle = max(span.end_us for span in trace.subtree(top)), idle_stretches(trace, top)
        busy = end - top.start_us - sum(stop - start for start, stop in idle)
        short = busy * min(_ONE_IDLE_SHARE, _ALL_IDLE_SHARE / max(1, len(idle)))
        # Each bend is an instant, how far along the bar it falls, and the scale after it.
        self._bends = [(top.start_us, 0.0, 1.0)]
        for start, stop in idle:
            at = self._along(start)
            self._bends += [(start, at, short / (stop - start)), (stop, at + short, 1.0)]
        self._length = max(1.0, self._along(end))

    @property
    def shortened(self) -> bool:
        return len(self._bends) > 1

    def bar(self, start_us: int, end_us: int, fill: str = "━") -> str:
        """A step too short for a cell is a tick in the half of the cell where it falls."""
        left, right = self._cell(start_us), self._cell(end_us)
        first = min(int(left), self._cells - 1)
        if right - left < 0.5:
            return " " * first + ("╸" if left - first < 0.5 else "╺")
        return " " * first + fill * max(1, round(right) - first)

    def point(self, instant_us: int) -> str:
        return " " * min(int(self._cell(instant_us)), self._cells - 1) + "·"

    def _cell(self, instant_us: int) -> float:
        return min(max(self._along(instant_us) / self._length, 0), 1) * self._cells

    def _along(self, instant_us: int) -> float:
        at = max(0, bisect_right(self._bends, instant_us, key=lambda bend: bend[0]) - 1)
        bend, distance, scale = self._bends[at]
        return distance + (instant_us - bend) * scale
