"""The run spent more than half of its time waiting."""

from collections import Counter
from collections.abc import Iterator

from afterlog.analysis.evidence import quote
from afterlog.analysis.permission_waits import likely_permission_waits
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.timing import Timing, between_turns, is_retry
from afterlog.model.rows import Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom

_MIN_WAIT_US = SECOND
_MIN_PERSON_WAIT_US = 60 * SECOND
_FREQUENT_QUESTIONS = 3


def _find(context: Context) -> Iterator[Symptom]:
    trace = context.trace
    if not _may_be_mostly_waiting(trace):
        return
    working_us = float(trace.run.end_us - trace.run.start_us)
    timing = Timing(trace)
    idle = _idle_waits(timing)
    waits = []
    for span, waited_us in zip(trace.spans, timing.waited, strict=True):
        if span.id in idle:
            working_us -= waited_us
        elif waited_us:
            waits.append((span, waited_us))
    total_us = sum(waited_us for _, waited_us in waits)
    for_person = any(timing.waits_for_person(span) for span, _ in waits)
    if (
        total_us < (_MIN_PERSON_WAIT_US if for_person else _MIN_WAIT_US)
        or total_us * 2 <= working_us
    ):
        return
    causes: Counter[str] = Counter()
    for span, waited_us in waits:
        causes[_cause(span, timing)] += round(waited_us)
    main_cause, main_cause_us = causes.most_common(1)[0]
    part = "all" if len(causes) == 1 else duration(main_cause_us / 1000)
    yield SYMPTOM.report(
        f"The run spent {total_us / working_us:.0%} of its time waiting "
        f"({duration(total_us / 1000)} of {duration(working_us / 1000)}), "
        f"{part} of it on {main_cause}.",
        [span for span, _ in sorted(waits, key=lambda wait: -wait[1])],
        command="report",
    )


def _cause(span: Span, timing: Timing) -> str:
    if span.id in timing.permission_waits:
        return "calls that were likely waiting for permission"
    return quote(span.name) if span.kind == "wait" else f"retries of {quote(span.name)}"


def _may_be_mostly_waiting(trace: Trace) -> bool:
    """Rule out most runs cheaply, since the exact split of time is the slowest part of `why`."""
    if any(span.kind == "attempt" and is_retry(span, trace.parent(span)) for span in trace.spans):
        return True
    if likely_permission_waits(trace):
        return True
    wait_us = sum(span.end_us - span.start_us for span in trace.spans if span.kind == "wait")
    return wait_us * 2 > trace.run.end_us - trace.run.start_us


def _idle_waits(timing: Timing) -> set[str]:
    """Return the ids of the waits that are no fault, and are left out of the run's time.

    They are those between turns, those for the answers to a coding agent's questions, which are a
    conversation too, and any others for a person, if there are only a few.
    """
    trace = timing.trace
    asked = [span for span in trace.spans if timing.waits_for_person(span)]
    idle = between_turns(trace) | {s.id for s in asked if s.origin and s.name == "answer"}
    others = {span.id for span in asked} - idle
    return idle | others if len(others) < _FREQUENT_QUESTIONS else idle


SYMPTOM = SymptomType(
    name="mostly-waiting",
    rank=90,
    description="More than half of the run was spent waiting.",
    find=_find,
)
