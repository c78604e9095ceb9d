"""Groups a run's calls into sequences, within which one call can be said to follow another."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

from afterlog.analysis.roles import normalize_name
from afterlog.analysis.shell import script_of
from afterlog.analysis.symptoms._base import Context
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.times import SECOND
from afterlog.model.tree import TURN
from afterlog.model.values import text_of

SHORT_PAUSE_US = SECOND
_WAITING_TOOLS = frozenset({"task output", "bash output", "write stdin", "wait agent", "wait"})
_SLEEP = re.compile(r"\s*sleep [\d.]+[smh]?\s*")
_START = attrgetter("start_us")


class CallSequence:
    """The calls and pauses of one agent in answer to one request, each in order of start."""

    def __init__(self) -> None:
        self.tools: list[Span] = []
        self.models: list[Span] = []
        self.pauses: list[Span] = []

    def paused_between(self, before: Span, after: Span, min_gap_us: int) -> bool:
        """Return whether the agent waited on purpose between two calls.

        That is a wait span, a call that itself waits, or a gap of `min_gap_us` in which no model
        was working.
        """
        first = bisect_left(self.pauses, before.start_us, key=_START)
        if first < bisect_left(self.pauses, after.start_us, key=_START):
            return True
        if after.start_us - before.start_us < SHORT_PAUSE_US:
            return False
        model_us = self._model_time_between(before, after)
        if normalize_name(before.name) in _WAITING_TOOLS or "sleep " in text_of(script_of(before)):
            return after.start_us - before.start_us - model_us >= SHORT_PAUSE_US
        return after.start_us - before.end_us - model_us >= min_gap_us

    def requesting_models(self, calls: Sequence[Span]) -> list[Span]:
        """Return the model calls that asked for these consecutive calls."""
        first = bisect_left(self.models, calls[0].start_us + 1, key=_START)
        last = bisect_left(self.models, calls[-1].start_us + 1, key=_START)
        return self.models[max(first - 1, 0) : last]

    def _model_time_between(self, before: Span, after: Span) -> int:
        first = bisect_left(self.models, before.start_us + 1, key=_START)
        last = bisect_left(self.models, after.start_us, key=_START)
        return self._cumulative_model_us[max(first, last)] - self._cumulative_model_us[first]

    @cached_property
    def _cumulative_model_us(self) -> list[int]:
        return list(accumulate((span.end_us - span.start_us for span in self.models), initial=0))


def call_sequences(context: Context) -> list[CallSequence]:
    """Return a sequence for each turn, agent, attempt, tool or command that makes calls.

    Sub-agents work side by side, and a new prompt or attempt may fairly repeat an old call.
    """
    trace = context.trace
    owners: dict[str | None, str | None] = {}
    for span in trace.spans:
        is_prompted_turn = span.name == TURN and ("prompt" in span.data or span.origin)
        is_owner = is_prompted_turn or span.kind in ("agent", "attempt", "tool", "command")
        owners[span.id] = span.id if is_owner else owners.get(span.parent)
    sequences: defaultdict[str | None, CallSequence] = defaultdict(CallSequence)
    for span in sorted(trace.spans, key=_START):
        if span.duplicate:
            continue
        owner = owners.get(span.parent)
        if span.kind == "wait" or _only_sleeps(span):
            sequences[owner].pauses.append(span)
        elif span.kind == "model":
            sequences[owner].models.append(span)
        elif span.kind in TOOL_KINDS or ("output" in span.data and not trace.children(span)):
            sequences[owner].tools.append(span)
    return list(sequences.values())


def _only_sleeps(span: Span) -> bool:
    script = script_of(span) if span.kind in TOOL_KINDS else None
    return span.name == "sleep" or (type(script) is str and bool(_SLEEP.fullmatch(script)))
