"""The run ended in an error."""

from collections.abc import Iterator

from afterlog.analysis.evidence import error_text, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.rows import Span
from afterlog.model.verdicts import Symptom


def _find(context: Context) -> Iterator[Symptom]:
    """Follow failed spans down from the root. An error under a span that succeeded was handled."""
    trace = context.trace
    if trace.root.status != "error":
        return
    deepest = deepest_with_message = trace.root
    while child := _last_failure(trace.children(deepest)):
        deepest = child
        if child.error:
            deepest_with_message = child
    reason = error_text(deepest_with_message)
    if deepest is trace.root:
        message = f"The run failed: {reason}."
    else:
        message = f"The run failed, and its deepest error is in {quote_span(deepest)}: {reason}."
    yield SYMPTOM.report(message, [deepest])


def _last_failure(siblings: list[Span]) -> Span | None:
    """Return the failed span that ended last, ignoring those that were retried with success."""
    last_tries = {quote_span(span): span for span in siblings if span.status in ("ok", "error")}
    errors = [span for span in last_tries.values() if span.status == "error"]
    return max(reversed(errors), key=lambda span: span.end_us, default=None)


SYMPTOM = SymptomType(
    name="failed",
    rank=20,
    description="The run ended in an error.",
    find=_find,
    severe=True,
)
