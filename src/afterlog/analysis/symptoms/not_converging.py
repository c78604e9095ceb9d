"""Runs that spend their time without getting anywhere: not converging, and mostly waiting."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from afterlog.analysis.attempts import Attempt, Series, attempt_series, series_of, shorten
from afterlog.analysis.evidence import closer, listed, quoted, symptom
from afterlog.analysis.timing import Timing, between_turns, is_retry
from afterlog.model.trace import Trace
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom

_LEAST_WAIT_US = 1_000_000
_OFTEN_ASKED = 3
_MOST_SPANS = 1000


def not_converging(trace: Trace) -> Iterator[Symptom]:
    for series in attempt_series(trace):
        if series.not_converging:
            yield _stuck(series, closer("report", trace.run.id))


def not_converging_across_runs(commands: Iterable[Attempt]) -> Iterator[Symptom]:
    """`commands` come oldest first. Of a very long series, only the latest are named."""
    kept: list[Attempt] = []
    coming = iter(commands)
    while more := list(islice(coming, _MOST_SPANS)):
        kept, _ = shorten(kept + more, _MOST_SPANS)
    for series in series_of(kept):
        if series.not_converging and len({attempt.run for attempt in series.attempts}) > 1:
            yield _stuck(series, f"afterlog report --scope {shlex.quote(series.scope)}")


def _stuck(series: Series, command: str) -> Symptom:
    """The latest attempt comes first, and its run is the symptom's."""
    attempts = series.attempts[::-1]
    rules = next((attempt.rules for attempt in attempts if attempt.findings), [])
    left = f"{listed(map(quoted, rules))} still {'fires' if len(rules) == 1 else 'fire'}"
    message = f"{quoted(series.name)} is not converging: {series.not_converging}, and {left}."
    spans = [attempt.span for attempt in attempts[:_MOST_SPANS]]
    return Symptom("not-converging", message, spans, attempts[0].run, command)


def mostly_waiting(trace: Trace) -> Iterator[Symptom]:
    working = float(trace.run.end_us - trace.run.start_us)
    idle = _idle(trace)
    pauses = [span for span in trace.spans if span.kind == "wait"]
    retried = (s for s in trace.spans if s.kind == "attempt" and is_retry(s, trace.parent(s)))
    # The exact split is the dearest part of a diagnosis, and most runs are nowhere near half.
    if not any(retried) and sum(span.end_us - span.start_us for span in pauses) * 2 <= working:
        return
    waits = []
    for span, waited in zip(trace.spans, Timing(trace).waited, strict=True):
        if span.id in idle:
            working -= waited
        elif waited:
            waits.append((span, waited))
    total = sum(waited for _, waited in waits)
    if total < _LEAST_WAIT_US or total * 2 <= working:
        return
    causes: Counter[str] = Counter()
    for span, waited in waits:
        cause = quoted(span.name) if span.kind == "wait" else f"retries of {quoted(span.name)}"
        causes[cause] += round(waited)
    cause, most = causes.most_common(1)[0]
    part = "all" if len(causes) == 1 else duration(most / 1000)
    yield symptom(
        "mostly-waiting",
        f"The run spent {total / working:.0%} of its time waiting "
        f"({duration(total / 1000)} of {duration(working / 1000)}), {part} of it on {cause}.",
        [span for span, _ in sorted(waits, key=lambda wait: -wait[1])],
        "report",
    )


def _idle(trace: Trace) -> set[str]:
    """The waits that are no part of the work: between turns, and for an answer now and then."""
    between = between_turns(trace)
    waits = (span for span in trace.spans if span.kind == "wait")
    asked = {span.id for span in waits if span.data.get("on") == "person"} - between
    return between | asked if len(asked) < _OFTEN_ASKED else between
