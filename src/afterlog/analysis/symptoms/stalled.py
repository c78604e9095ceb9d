"""A run that has not ended has recorded nothing for a long time."""

from collections.abc import Iterator

from afterlog.analysis.evidence import innermost_spans, join_names, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType, Threshold
from afterlog.config.symptoms import Length, SymptomSettings, length_ms
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom

_STALLED_AFTER = Threshold[Length]("stalled_after", Length, "10m")


def silence_key(settings: SymptomSettings, silent_ms: float) -> str | None:
    """Return a value that changes whenever a longer silence would change this symptom."""
    is_stalled = silent_ms >= length_ms(getattr(settings, _STALLED_AFTER.key))
    return duration(silent_ms) if is_stalled else None


def _find(context: Context) -> Iterator[Symptom]:
    trace, status = context.trace, context.trace.run.status
    if status not in ("running", "unfinished"):
        return
    if context.silent_ms < length_ms(context.threshold(_STALLED_AFTER)):
        return
    if trace.root.origin and len(trace.spans) == 1 and not trace.events:
        return  # a session that was opened, and never asked anything
    if spans := innermost_spans(trace, status):
        state = "is still running" if status == "running" else "never ended"
        yield SYMPTOM.report(
            f"The run {state}, and has recorded nothing for {duration(context.silent_ms)} "
            f"with {join_names(map(quote_span, spans))} open.",
            spans,
        )


SYMPTOM = SymptomType(
    name="stalled",
    rank=30,
    description="The run has spans open, and has gone silent.",
    find=_find,
    thresholds=(_STALLED_AFTER,),
)
