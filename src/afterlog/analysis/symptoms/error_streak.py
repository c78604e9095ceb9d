"""Several calls or attempts failed one after another."""

from collections import defaultdict
from collections.abc import Iterator

from afterlog.analysis.evidence import clip_message, quote_span
from afterlog.analysis.failures import Failures
from afterlog.analysis.symptoms._base import Context, SymptomType, Threshold
from afterlog.analysis.symptoms._repeats import find_repeats, is_successful_retry
from afterlog.analysis.symptoms._sequences import CallSequence, call_sequences
from afterlog.analysis.symptoms.cut_off import fatal_calls
from afterlog.analysis.symptoms.thrashing import find_thrashing
from afterlog.config.symptoms import AtLeastTwo
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

_ERRORS_IN_A_ROW = Threshold("errors_in_a_row", AtLeastTwo, 4)


def _find(context: Context) -> Iterator[Symptom]:
    """Yield one symptom for each kind of streak, except those that another symptom describes."""
    trace, failures = context.trace, context.failures
    minimum = context.threshold(_ERRORS_IN_A_ROW)
    if len(failures.ids) < minimum:
        return
    described = context.cached(find_repeats).span_ids.copy()
    described.update(call.id for calls in context.cached(find_thrashing) for call in calls)
    described.update(
        retry.id for call in context.cached(fatal_calls) for retry in trace.children(call)
    )
    candidates = [(attempts, CallSequence()) for attempts in _failed_series(trace)]
    for sequence in context.cached(call_sequences):
        candidates += [(sequence.tools, sequence), (sequence.models, CallSequence())]
    by_message: defaultdict[str, list[list[Span]]] = defaultdict(list)
    for calls, sequence in candidates:
        for streak in _streaks(calls, failures.ids):
            is_new = not described.issuperset(span.id for span in streak)
            if is_new and sequence.tries(streak) >= minimum:
                by_message[_describe(streak, failures)].append(streak)
    for message, streaks in by_message.items():
        prefix = f"On {len(streaks):,} occasions, " if len(streaks) > 1 else ""
        yield SYMPTOM.report(prefix + message, [span for streak in streaks for span in streak])


def _describe(streak: list[Span], failures: Failures) -> str:
    last = streak[-1]
    return (
        f"{len(streak):,} {'attempts' if last.series else 'calls'} in a row failed, "
        f"the last being {quote_span(last)}: {clip_message(failures.describe(last).message)}."
    )


def _streaks(calls: list[Span], failed: set[str]) -> Iterator[list[Span]]:
    """Yield each series of consecutive errors, unless it is a retry that succeeded in the end.

    A call that was denied or interrupted, a search that found nothing and a check that found faults
    neither add to a streak nor end it.
    """
    streak: list[Span] = []
    for call in calls:
        if call.status == "error" and call.id in failed and (call.series or call.check != "failed"):
            streak.append(call)
        elif call.status == "ok" and streak:
            if not _is_one_call_retried([*streak, call]):
                yield streak
            streak = []
    yield streak


def _is_one_call_retried(tries: list[Span]) -> bool:
    return is_successful_retry(tries) and len(set(map(quote_span, tries))) == 1


def _failed_series(trace: Trace) -> Iterator[list[Span]]:
    """Yield each series of attempts in which none succeeded.

    A series with findings is left out, since `not-converging` judges it by them.
    """
    series: defaultdict[str, list[Span]] = defaultdict(list)
    for span in trace.spans:
        if span.series:
            series[span.series].append(span)
    for attempts in series.values():
        if not any(attempt.status == "ok" or attempt.findings for attempt in attempts):
            yield attempts


SYMPTOM = SymptomType(
    name="error-streak",
    rank=70,
    description="Several calls or attempts in a row failed.",
    find=_find,
    thresholds=(_ERRORS_IN_A_ROW,),
)
