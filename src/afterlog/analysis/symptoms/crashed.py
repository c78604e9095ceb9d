"""A process died while it had spans open."""

from collections.abc import Iterator

from afterlog.analysis.evidence import innermost_spans, join_names, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.rows import Span
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom


def _find(context: Context) -> Iterator[Symptom]:
    trace = context.trace
    if not (spans := innermost_spans(trace, "crashed")):
        return
    names = join_names(map(quote_span, spans))
    if all(_was_left_open(span, trace.root) for span in spans):
        message = f"The run ended, but its process exited without ending {names}."
    else:
        elapsed = duration((max(span.end_us for span in spans) - trace.run.start_us) / 1000)
        message = f"A process died with {names} in flight, last seen {elapsed} into the run."
    yield SYMPTOM.report(message, spans)


def _was_left_open(span: Span, root: Span) -> bool:
    """Return whether the span's process lived on to end the run, as with a daemon thread."""
    return not root.is_open and span.writer == root.writer and span.end_us <= root.end_us


SYMPTOM = SymptomType(
    name="crashed",
    rank=10,
    description="A process died with spans open.",
    find=_find,
    severe=True,
)
