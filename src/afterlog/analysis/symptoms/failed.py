"""The run ended in an error."""

from collections.abc import Iterator

from afterlog.analysis.evidence import error_text, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.fatal_error import fatal_path, is_quoted_in
from afterlog.model.verdicts import Symptom


def _find(context: Context) -> Iterator[Symptom]:
    trace = context.trace
    if not (path := fatal_path(trace.root, trace.children)):
        return
    root, origin = path[0], path[-1]
    innermost = next((span for span in reversed(path) if span.error), origin)
    if origin is root:
        message = f"The run failed: {error_text(root)}."
    elif not root.error or is_quoted_in(innermost, root.error):
        message = f"The run failed in {quote_span(origin)}: {error_text(innermost)}."
    else:
        message = (
            f"The run failed: {error_text(root)}. "
            f"That began in {quote_span(origin)}: {error_text(innermost)}."
        )
    spans = [origin]
    on_path = {span.id for span in path}
    beside = (child for span in path for child in trace.children(span) if child.id not in on_path)
    if earlier := context.failures.raised_while_handling(origin, beside):
        spans.append(earlier)
        message += f" It was raised while handling an error in {quote_span(earlier)}: "
        message += f"{error_text(earlier)}."
    yield SYMPTOM.report(message, spans)


SYMPTOM = SymptomType(
    name="failed",
    rank=20,
    description="The run ended in an error.",
    find=_find,
    severe=True,
)
