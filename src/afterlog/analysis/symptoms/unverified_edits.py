"""Code was edited, and no check passed afterwards."""

import re
from collections.abc import Iterator

from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._work import Work, describe_edits
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.values import text_of
from afterlog.model.verdicts import Symptom

# A prompt that pastes a program's output, or says how the changed program behaves.
_TRIED_IT = re.compile(
    r"<bash-std|\[Image|\berror:|(?-i:\bLOG\b)|\b(?:traceback|works|worked|looks|appears?|rebuil\w+"
    r"|i (?:ran|tested|tried)|still|not working|(?:following|this|new|same) error)\b",
    re.IGNORECASE,
)
_OPENING = 300
"""How much of a prompt is read. What follows is often a skill's or a plan's text."""


def _find(context: Context) -> Iterator[Symptom]:
    trace, work, resolve = context.trace, context.cached(Work), context.roles.resolve
    if not work.is_over:
        return
    last_pass_us = max(_reported_pass_times(trace), default=0)
    skipped = {event.span for event in trace.events if _is_skip(event)}

    def person_tried_it(span: Span) -> bool:
        is_persons = "prompt" in span.data and trace.parent(span) is trace.root
        return is_persons and bool(
            _TRIED_IT.search(text_of(resolve(span.data["prompt"]))[:_OPENING])
        )

    def verifies(span: Span) -> bool:
        if not span.check_kinds:
            return work.may_hide_checks(span) or work.runs_code(span) or person_tried_it(span)
        did_not_run = span.status == "cancelled" or span.id in skipped or span.data.get("skipped")
        return not did_not_run and (span.check == "passed" or not _went_wrong(span))

    edits = work.edits_since(verifies, trace.run.end_us)
    if not (edits := [edit for edit in edits if edit.span.start_us > last_pass_us]):
        return
    spans = [edit.span for edit in edits]
    later = (span for span in reversed(work.steps) if span.start_us >= spans[0].start_us)
    if check := next((span for span in later if span.check_kinds and not verifies(span)), None):
        command = work.quote_check(check)
        yield SYMPTOM.report(
            f"The work ended after {describe_edits(edits)}, and {command} did not pass.",
            [check, *spans],
        )
    else:
        message = f"The work ended with no test, lint or build after {describe_edits(edits)}."
        yield SYMPTOM.report(message, spans)


def _went_wrong(check: Span) -> bool:
    return check.check == "failed" or check.status == "error"


def _reported_pass_times(trace: Trace) -> Iterator[int]:
    """Yield each time at which a harness reported clean work, without a step for the check.

    Imported spans don't count: they have no findings whenever an evaluator accepted them, even
    if it ran no check.
    """
    clean = (span for span in trace.spans if span.findings == [] and not span.origin)
    yield from (span.end_us for span in clean if span.status == "ok")
    yield from (event.ts_us for event in trace.events if _is_pass(event))


def _is_pass(event: Event) -> bool:
    return event.type == "validation.result" and event.data.get("passed") is True


def _is_skip(event: Event) -> bool:
    return event.type == "evaluator.decision" and event.data.get("action") in ("skip", "skipped")


SYMPTOM = SymptomType(
    name="unverified-edits",
    rank=40,
    description="No test, lint or build passed after the last edit of code.",
    find=_find,
    repeats=("unsupported-claim", "failing-checks"),
)
