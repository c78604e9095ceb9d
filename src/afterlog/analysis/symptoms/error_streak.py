"""Several calls or attempts failed one after another."""

from collections import defaultdict
from collections.abc import Iterator

from afterlog.analysis.evidence import error_text, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType, Threshold
from afterlog.analysis.symptoms._repeats import find_repeats, is_successful_retry
from afterlog.analysis.symptoms._sequences import call_sequences
from afterlog.config.symptoms import AtLeastTwo
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

_ERRORS_IN_A_ROW = Threshold("errors_in_a_row", AtLeastTwo, 4)


def _find(context: Context) -> Iterator[Symptom]:
    """Yield one symptom for each kind of streak, except those that are loops or polling."""
    repeated = context.cached(find_repeats).span_ids
    sequences = context.cached(call_sequences)
    candidates = [calls for sequence in sequences for calls in (sequence.tools, sequence.models)]
    candidates += _failed_series(context.trace)
    by_message: defaultdict[str, list[list[Span]]] = defaultdict(list)
    for calls in candidates:
        for streak in _streaks(calls, context.threshold(_ERRORS_IN_A_ROW)):
            if not repeated.issuperset(span.id for span in streak):
                by_message[_describe(streak)].append(streak)
    for message, streaks in by_message.items():
        prefix = f"On {len(streaks):,} occasions, " if len(streaks) > 1 else ""
        yield SYMPTOM.report(prefix + message, [span for streak in streaks for span in streak])


def _describe(streak: list[Span]) -> str:
    last = streak[-1]
    return (
        f"{len(streak):,} {'attempts' if last.series else 'calls'} in a row failed, "
        f"the last being {quote_span(last)}: {error_text(last)}."
    )


def _streaks(calls: list[Span], min_length: int) -> Iterator[list[Span]]:
    """Yield each series of consecutive errors, unless it is a retry that succeeded in the end.

    A call that was denied or interrupted neither adds to a streak nor ends it.
    """
    streak: list[Span] = []
    for call in calls:
        if call.status == "error":
            streak.append(call)
        elif call.status == "ok":
            if len(streak) >= min_length and not _is_one_call_retried([*streak, call]):
                yield streak
            streak = []
    if len(streak) >= min_length:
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
