"""A run's calls, sorted into the sequences in which one can be said to follow another."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

from afterlog.analysis.roles import words_of
from afterlog.analysis.shell import script_of
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace
from afterlog.model.tree import TURN
from afterlog.model.values import text_of

SHORT_PAUSE = SECOND
_WAITING_TOOLS = frozenset({"task output", "bash output", "write stdin", "wait agent", "wait"})
_SLEEP = re.compile(r"\s*sleep [\d.]+[smh]?\s*")
_START = attrgetter("start_us")


class Lane:
    """What one agent did in answer to one request: its own calls, and its pauses between them."""

    def __init__(self) -> None:
        self.tools: list[Span] = []
        self.models: list[Span] = []
        self.pauses: list[Span] = []

    def paused(self, before: Span, after: Span, least_us: int) -> bool:
        """Whether time passed between two calls on purpose, and not in a model's thinking."""
        first, last = (bisect_left(self.pauses, s.start_us, key=_START) for s in (before, after))
        if first < last:
            return True
        if after.start_us - before.start_us < SHORT_PAUSE:
            return False
        if words_of(before.name) in _WAITING_TOOLS or "sleep " in text_of(script_of(before)):
            return after.start_us - before.start_us - self._thinking(before, after) >= SHORT_PAUSE
        return after.start_us - before.end_us - self._thinking(before, after) >= least_us

    def asking(self, calls: Sequence[Span]) -> list[Span]:
        """The model calls that asked for these calls."""
        first = bisect_left(self.models, calls[0].start_us + 1, key=_START)
        last = bisect_left(self.models, calls[-1].start_us + 1, key=_START)
        return self.models[max(first - 1, 0) : last]

    def _thinking(self, before: Span, after: Span) -> int:
        first = bisect_left(self.models, before.start_us + 1, key=_START)
        last = bisect_left(self.models, after.start_us, key=_START)
        return self._thought[max(first, last)] - self._thought[first]

    @cached_property
    def _thought(self) -> list[int]:
        return list(accumulate((span.end_us - span.start_us for span in self.models), initial=0))


def lanes_of(trace: Trace) -> list[Lane]:
    """Sub-agents work side by side, and a new prompt or attempt may fairly repeat an old call."""
    lanes: defaultdict[str | None, Lane] = defaultdict(Lane)
    owners: dict[str | None, str | None] = {}
    for span in trace.spans:
        prompted = span.name == TURN and ("prompt" in span.data or span.origin)
        owns = prompted or span.kind in ("agent", "attempt", "tool", "command")
        owners[span.id] = span.id if owns else owners.get(span.parent)
    for span in sorted(trace.spans, key=_START):
        if span.duplicate:
            continue
        owner = owners.get(span.parent)
        if span.kind == "wait" or _only_sleeps(span):
            lanes[owner].pauses.append(span)
        elif span.kind == "model":
            lanes[owner].models.append(span)
        elif span.kind in TOOL_KINDS or ("output" in span.data and not trace.children(span)):
            lanes[owner].tools.append(span)
    return list(lanes.values())


def _only_sleeps(span: Span) -> bool:
    script = script_of(span) if span.kind in TOOL_KINDS else None
    return span.name == "sleep" or (type(script) is str and bool(_SLEEP.fullmatch(script)))
