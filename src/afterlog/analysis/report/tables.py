"""A report's tables while they are added up. They grow with names and causes, not with calls."""

from collections import defaultdict
from heapq import nlargest
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from afterlog.analysis.captions import caption
from afterlog.analysis.failures import CALL_KINDS, call_name
from afterlog.analysis.report import Cause, Step
from afterlog.analysis.report.tally import Tally, add_counts
from afterlog.analysis.timing import Timing, is_command, is_retry
from afterlog.model.rows import Span
from afterlog.model.tree import TURN
from afterlog.model.values import one_line

K = TypeVar("K")

_VerbKey = tuple[str, str, bool]
"""A name, a kind, and whether the calls have an agent tag."""

_StageAndAgent = tuple[str | None, str | None]

_SLOWEST_STEPS = 10


class Tables(Struct, array_like=True):
    """Calls by verb and by stage and agent, the slowest steps, and failures by cause.

    Methods pick spans by their positions in `timing.trace.spans`.
    """

    verbs: dict[_VerbKey, Tally] = {}
    by_stage_and_agent: dict[_StageAndAgent, Tally] = {}
    slowest: list[Step] = []
    causes: dict[str, Cause] = {}

    def add_calls(self, timing: Timing, positions: list[int], failed: set[str]) -> tuple[int, int]:
        """Tally these spans. Return how many are calls, and how many calls have no agent tag."""
        spans, parents = timing.trace.spans.copy(), timing.parents
        for i in timing.pauses:  # a sub-agent's length is that of its turns
            paused, paused_us = spans[parents[i]], spans[i].end_us - spans[i].start_us
            spans[parents[i]] = replace(paused, end_us=paused.end_us - paused_us)
        by_tags: defaultdict[_StageAndAgent, list[int]] = defaultdict(list)
        by_verb: defaultdict[_VerbKey, list[int]] = defaultdict(list)
        is_call = [False] * len(spans)
        for i in positions:
            span = spans[i]
            by_tags[span.stage, span.agent].append(i)
            if _is_counted_elsewhere(span):
                continue
            is_call[i] = is_counted_call(span)
            if is_call[i] or not _is_only_container(span, spans[parents[i]], len(spans)):
                by_verb[call_name(span), span.kind, span.agent is not None].append(i)
        waited_within = timing.waited_within()
        for key, group in by_verb.items():
            calls = [spans[i] for i in group]
            is_timed = calls[0].kind != "model" or any(
                span.is_open or span.duration_ms is not None for span in calls
            )
            total_us = sum([span.end_us - span.start_us for span in calls]) if is_timed else 0
            wait_us = sum([waited_within[i] for i in group])
            _tally(self.verbs, key).add(calls, total_us, wait_us, failed)
        untagged_calls = 0
        for (stage, agent), group in by_tags.items():
            calls = [spans[i] for i in group if is_call[i]]
            share_us = sum([timing.share[i] for i in group])
            wait_us = sum([timing.waited[i] for i in group])
            _tally(self.by_stage_and_agent, (stage, agent)).add(calls, share_us, wait_us, failed)
            if agent is None:
                untagged_calls += len(calls)
        return sum(is_call), untagged_calls

    def add_steps(self, timing: Timing, positions: list[int]) -> None:
        """Keep those of these spans that have the most time of their own."""
        spans, own_us = timing.trace.spans, timing.own
        candidates = [i for i in positions if own_us[i] >= 1 and "stand_in" not in spans[i].data]
        if _is_session(spans[0]):  # its own time is only what lies between its turns
            candidates = [i for i in candidates if i != 0]
        slowest = nlargest(_SLOWEST_STEPS, candidates, key=own_us.__getitem__)
        waits = timing.permission_waits
        self._keep_slowest([to_step(spans[i], own_us[i], spans[0], waits) for i in slowest])

    def add_cause(self, new: Cause) -> None:
        """Count failures of one cause, keeping the latest as the example."""
        old = self.causes.setdefault(new.cause, new)
        if old is not new:
            old.count += new.count
            old.runs += new.runs
            old.lost_us += new.lost_us
            add_counts(old.verbs, new.verbs)
            add_counts(old.commands, new.commands)
            add_counts(old.rules, new.rules)
            if (new.start_us, new.run) >= (old.start_us, old.run):
                old.example, old.start_us = new.example, new.start_us
                old.run, old.span = new.run, new.span

    def merge(self, other: "Tables") -> None:
        """Add other tables to these. `other` must not be used afterwards."""
        for key, tally in other.verbs.items():
            _tally(self.verbs, key).merge(tally)
        for tags, tally in other.by_stage_and_agent.items():
            _tally(self.by_stage_and_agent, tags).merge(tally)
        self._keep_slowest(other.slowest)
        for cause in other.causes.values():
            self.add_cause(cause)

    def shorten(self) -> None:
        """Replace long lists of durations with histograms."""
        for tally in (*self.verbs.values(), *self.by_stage_and_agent.values()):
            tally.shorten()

    def stages_and_agents(self) -> tuple[dict[str | None, Tally], dict[str | None, Tally]]:
        """Return a tally for each stage, and one for each agent."""
        stages: dict[str | None, Tally] = {}
        agents: dict[str | None, Tally] = {}
        for (stage, agent), tally in self.by_stage_and_agent.items():
            _tally(stages, stage).merge(tally)
            _tally(agents, agent).merge(tally)
        return stages, agents

    def _keep_slowest(self, steps: list[Step]) -> None:
        least_us = self.slowest[-1].duration_us if len(self.slowest) == _SLOWEST_STEPS else 0
        if slow := [step for step in steps if step.duration_us >= least_us]:
            ranked = sorted(self.slowest + slow, key=lambda step: (-step.duration_us, step.run))
            self.slowest = ranked[:_SLOWEST_STEPS]


def is_counted_call(span: Span) -> bool:
    """Return whether a span is among a report's `calls`."""
    return (span.kind in CALL_KINDS or is_command(span)) and not _is_counted_elsewhere(span)


def _is_counted_elsewhere(span: Span) -> bool:
    return span.duplicate and bool(span.call or span.kind == "model")


def to_step(span: Span, duration_us: int, root: Span, permission_waits: set[str]) -> Step:
    """Return a span as a row of the slowest steps or of the critical path."""
    argument = None if span.kind == "model" else caption(span, root)
    return Step(
        run=span.run,
        span=span.id,
        name=call_name(span),
        kind=span.kind,
        status=span.status,
        argument=one_line(argument, 120) if argument else None,
        output_tokens=span.usage.output if span.usage else None,
        likely_permission_wait=span.id in permission_waits,
        duration_us=duration_us,
        total_us=span.end_us - span.start_us,
    )


def _tally(tallies: dict[K, Tally], key: K) -> Tally:
    return tallies.get(key) or tallies.setdefault(key, Tally())


def _is_session(span: Span) -> bool:
    return span.kind == "agent" and span.origin is not None


def _is_only_container(span: Span, parent: Span, span_count: int) -> bool:
    """Return whether a row for the span would only repeat the total of its run or its call."""
    if span is parent:  # the root
        return span_count > 1
    is_turn = span.name == TURN and _is_session(parent)
    return is_turn or is_retry(span, parent) or "stand_in" in span.data
