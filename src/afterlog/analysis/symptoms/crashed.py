"""A process died while it had spans open."""

from collections.abc import Iterator

from afterlog.analysis.evidence import innermost_spans, join_names, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom


def _find(context: Context) -> Iterator[Symptom]:
    trace = context.trace
    if spans := innermost_spans(trace, "crashed"):
        elapsed = duration((max(span.end_us for span in spans) - trace.run.start_us) / 1000)
        names = join_names(map(quote_span, spans))
        message = f"A process died with {names} in flight, last seen {elapsed} into the run."
        yield SYMPTOM.report(message, spans)


SYMPTOM = SymptomType(
    name="crashed",
    rank=10,
    description="A process died with spans open.",
    find=_find,
    severe=True,
)
