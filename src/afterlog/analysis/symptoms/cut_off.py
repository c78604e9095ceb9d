"""A reply was truncated, filtered or refused, or a turn died of an API error or a usage limit."""

from collections import defaultdict
from collections.abc import Iterator

from afterlog.analysis.evidence import error_text, quote
from afterlog.analysis.finish_reasons import CutOff, cut_off
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.api_errors import error_kind
from afterlog.model.fatal_error import fatal_path
from afterlog.model.rows import Span
from afterlog.model.tree import TURN
from afterlog.model.units import count, duration
from afterlog.model.verdicts import Symptom

_LIMITS = ("usage_limit", "rate_limit", "context_length")
_WHAT_HAPPENED = {
    "truncated": "cut off at the token limit",
    "filtered": "stopped by a content filter",
    "refused": "refused by the model",
}


def _find(context: Context) -> Iterator[Symptom]:
    """Yield one symptom for the turns that died, and one for each way that replies were cut off."""
    trace = context.trace
    if calls := context.cached(fatal_calls):
        turns = "A turn" if len(calls) == 1 else f"{len(calls):,} turns"
        latest = "" if len(calls) == 1 else ", most recently"
        message = f"{turns} died in a model call{latest}: {error_text(calls[-1])}."
        yield SYMPTOM.report(message, calls[::-1])
    replies: defaultdict[tuple[CutOff, str], list[Span]] = defaultdict(list)
    for span in trace.spans:
        if ending := cut_off(span, context.roles.resolve):
            replies[ending].append(span)
    for (how, reason), calls in replies.items():
        subject = "A reply was" if len(calls) == 1 else f"{len(calls):,} replies were"
        spent = duration(sum(call.end_us - call.start_us for call in calls) / 1000)
        if tokens := sum(call.usage.output or 0 for call in calls if call.usage):
            spent += f" and {count(tokens)} output tokens"
        message = f"{subject} {_WHAT_HAPPENED[how]} ({quote(reason)}), after {spent}."
        yield SYMPTOM.report(message, calls[::-1])


def fatal_calls(context: Context) -> list[Span]:
    """Return the model calls whose errors ended a turn, a sub-agent or, if a limit, the run.

    Any other error that ends a run is left to `failed`, which would only be repeated.
    """
    trace, calls = context.trace, []
    visited: set[str] = set()
    for span in trace.spans:
        if span.status == "error" and span.id not in visited and _answers_prompt(span):
            path = fatal_path(span, trace.children)
            visited.update(step.id for step in path)
            call = next((step for step in path if step.kind == "model"), None)
            in_turn = any(_answers_prompt(step) for step in path if step.parent)
            if call and not call.duplicate and (in_turn or error_kind(call.error or "") in _LIMITS):
                calls.append(call)
    return calls


def _answers_prompt(span: Span) -> bool:
    return span.name == TURN or span.kind == "agent" or span.parent is None


SYMPTOM = SymptomType(
    name="cut-off",
    rank=44,
    description="A reply was truncated or refused, or a turn died of an API error.",
    find=_find,
)
