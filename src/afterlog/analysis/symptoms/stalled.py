"""A run that has not ended has recorded nothing for a long time."""

from collections.abc import Iterator

from afterlog.analysis.evidence import innermost_spans, join_names, quote_span
from afterlog.analysis.symptoms._base import ABANDONED_AFTER_MS, Context, SymptomType, Threshold
from afterlog.config.symptoms import Length, SymptomSettings, length_ms
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom

_STALLED_AFTER = Threshold[Length]("stalled_after", Length, "10m")


def silence_key(settings: SymptomSettings, silent_ms: float) -> object:
    """Return a value that changes whenever a longer silence would change a run's symptoms."""
    is_stalled = silent_ms >= length_ms(getattr(settings, _STALLED_AFTER.key))
    return is_stalled and _describe_silence(silent_ms), silent_ms >= ABANDONED_AFTER_MS


def _find(context: Context) -> Iterator[Symptom]:
    trace, status = context.trace, context.trace.run.status
    if status not in ("running", "unfinished") or context.is_abandoned:
        return
    if context.silent_ms < length_ms(context.threshold(_STALLED_AFTER)):
        return
    if trace.root.origin and len(trace.spans) == 1 and not trace.events:
        return  # a session that was opened, and never asked anything
    if spans := innermost_spans(trace, status):
        state = "is still running" if status == "running" else "has not ended"
        yield SYMPTOM.report(
            f"The run {state}, and has recorded nothing for {_describe_silence(context.silent_ms)} "
            f"with {join_names(map(quote_span, spans))} open.",
            spans,
        )


def _describe_silence(silent_ms: float) -> str:
    """Format a silence. A long one is not counted further, so that its symptom stays cached."""
    if silent_ms >= ABANDONED_AFTER_MS:
        return f"over {ABANDONED_AFTER_MS // 3_600_000} hours"
    return duration(silent_ms)


SYMPTOM = SymptomType(
    name="stalled",
    rank=30,
    description="The run has spans open, and has gone silent.",
    find=_find,
    thresholds=(_STALLED_AFTER,),
)
