"""Calls and attempts that fail one after another."""

from collections import defaultdict
from collections.abc import Iterator

from afterlog.analysis.evidence import reason, symptom, title
from afterlog.analysis.symptoms.lanes import Lane
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

_PATIENT_RETRIES = 10


def error_streaks(
    trace: Trace, lanes: list[Lane], least: int, explained: set[str]
) -> Iterator[Symptom]:
    """`explained` holds the calls that another symptom already covers."""
    sequences = (calls for lane in lanes for calls in (lane.tools, lane.models))
    alike: defaultdict[str, list[list[Span]]] = defaultdict(list)
    for calls in (*sequences, *_vain_retries(trace)):
        for streak in _streaks(calls, least):
            if not explained.issuperset(span.id for span in streak):
                last = streak[-1]
                failed = f"{len(streak):,} {'attempts' if last.series else 'calls'} in a row failed"
                alike[f"{failed}, the last being {title(last)}: {reason(last)}."].append(streak)
    for message, streaks in alike.items():
        often = f"On {len(streaks):,} occasions, " if len(streaks) > 1 else ""
        yield symptom("error-streak", often + message, [span for one in streaks for span in one])


def retried(calls: list[Span], period: int) -> bool:
    """A few failed tries and then a success are a retry that worked."""
    worked = calls[-1].status == "ok" and all(call.status == "error" for call in calls[:-1])
    return worked and period == 1 and len(calls) <= _PATIENT_RETRIES


def _streaks(calls: list[Span], least: int) -> Iterator[list[Span]]:
    """A call that was denied or interrupted neither adds to a streak nor ends it."""
    streak: list[Span] = []
    for call in (*(call for call in calls if call.status in ("ok", "error")), None):
        if call and call.status == "error":
            streak.append(call)
            continue
        if len(streak) >= least:
            tries = [*streak, call] if call else streak
            if not (retried(tries, 1) and len(set(map(title, tries))) == 1):
                yield streak
        streak = []


def _vain_retries(trace: Trace) -> Iterator[list[Span]]:
    """The series of attempts in which none succeeded. Those with findings are judged by them."""
    series: defaultdict[str, list[Span]] = defaultdict(list)
    for span in trace.spans:
        if span.series:
            series[span.series].append(span)
    for tries in series.values():
        if not any(one.status == "ok" or one.findings for one in tries):
            yield tries
