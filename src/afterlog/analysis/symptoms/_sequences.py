"""Groups a run's calls into sequences, within which one call can be said to follow another."""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

from afterlog.analysis.calls import is_from_a_tracer
from afterlog.analysis.roles import normalize_name
from afterlog.analysis.shell import arguments, script_of
from afterlog.analysis.symptoms._base import Context
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import TURN

_WAITING_TOOLS = frozenset(
    {"task output", "bash output", "read bash", "write stdin", "wait agent", "wait"}
)
_ONLY_SLEEP = re.compile(r"\s*sleep [\d.]+[smh]?\s*(?:(?:&&|;) *echo [^;&|$\n]*)?")
_SLEEP = re.compile(r"\bsleep \d")
_START = attrgetter("start_us")


class CallSequence:
    """The calls and pauses of one agent in answer to one request, each in order of start."""

    def __init__(self) -> None:
        self.tools: list[Span] = []
        self.models: list[Span] = []
        self.pauses: list[Span] = []

    def paused_between(self, before: Span, after: Span) -> bool:
        """Return whether the agent paused between the starts of two calls."""
        first = bisect_left(self.pauses, before.start_us, key=_START)
        return first < bisect_left(self.pauses, after.start_us, key=_START)

    def idle_us(self, before: Span, after: Span) -> int:
        """Return the time between two consecutive calls in which no model was working."""
        return after.start_us - before.end_us - self._model_time_between(before, after)

    def requesting_model(self, call: Span) -> list[Span]:
        """Return the model call that asked for this call, in a list that is empty if none did."""
        after = bisect_left(self.models, call.start_us + 1, key=_START)
        return self.models[max(after - 1, 0) : after]

    def tries(self, calls: list[Span]) -> int:
        """Return how many tries these calls were. Those that one reply asked for are one try."""
        tries = set()
        for call in calls:
            replies = (reply for reply in self.requesting_model(call) if "tool_calls" in reply.data)
            tries.add(next(replies, call).id)
        return len(tries)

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
        is_owner = span.kind in ("agent", "attempt", "tool", "command") or _answers_a_prompt(span)
        owners[span.id] = span.id if is_owner else owners.get(span.parent)
    sequences: defaultdict[str | None, CallSequence] = defaultdict(CallSequence)
    for span in sorted(trace.spans, key=_START):
        if span.duplicate:
            continue
        sequence = sequences[owners.get(span.parent)]
        if span.kind == "model":
            sequence.models.append(span)
        elif span.kind == "wait":
            if span.data.get("on") != "person":
                sequence.pauses.append(span)
        elif span.name == "sleep":
            sequence.pauses.append(span)
        elif span.kind in TOOL_KINDS:
            script = script_of(span)
            sleeps = type(script) is str and "sleep " in script and _SLEEP.search(script)
            if sleeps:
                sequence.pauses.append(span)
            if not (sleeps and _ONLY_SLEEP.fullmatch(script)):
                sequence.tools.append(span)
        elif _is_function_call(span) and not trace.children(span):
            sequence.tools.append(span)
    return list(sequences.values())


def is_coding_session(trace: Trace) -> bool:
    """Return whether the run is a coding agent's session, from its transcript or its hooks."""
    return bool(trace.root.origin and trace.root.label("session"))


def is_waiting_tool(call: Span) -> bool:
    """Return whether the call only waits for a command or an agent that was started earlier."""
    return normalize_name(call.name) in _WAITING_TOOLS and not arguments(call).get("chars")


def _is_function_call(span: Span) -> bool:
    """Return whether a step is a function of the program's own, unlike a framework's routing."""
    return "output" in span.data and not ("background" in span.data or is_from_a_tracer(span))


def _answers_a_prompt(span: Span) -> bool:
    """Return whether this is a session's turn. Some frameworks call each model call a turn."""
    if span.name != TURN:
        return False
    return "prompt" in span.data or bool(span.origin and not is_from_a_tracer(span))
