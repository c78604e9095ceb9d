"""Code was edited, and no check passed afterwards."""

from collections.abc import Iterator

from afterlog.analysis.evidence import join_names, quote, quote_span
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.units import plural
from afterlog.model.verdicts import Symptom


def _find(context: Context) -> Iterator[Symptom]:
    """Collect edits backwards from the end of the run, as far as the last check that passed."""
    trace, roles = context.trace, context.roles
    if trace.run.status not in ("ok", "error"):
        return
    last_pass_us = max(_reported_pass_times(trace), default=0)
    skipped = {event.span for event in trace.events if _is_skip(event)}
    edits: list[Span] = []
    paths: list[str] = []
    failed_check = None
    in_time_order = sorted(trace.spans, key=lambda span: (span.start_us, span.end_us))
    for span in reversed(in_time_order):
        if span.start_us <= last_pass_us or (span.status == "ok" and roles.is_hidden_command(span)):
            break
        is_check = roles.is_check(span)
        passed = is_check and span.id not in skipped and _check_passed(trace, span, roles)
        if is_check and not (passed or edits or failed_check):
            failed_check = span
        # A command line that ends in failed tests has still made the edits before them.
        took_effect = span.status == "ok" or (is_check and span.status == "error")
        counts = took_effect and not span.duplicate
        if counts and (edited := roles.edited_files(span, after_last_check=passed)):
            edits.append(span)
            paths += edited
        if passed:
            break
    if edits:
        yield _report(edits, paths[::-1], failed_check)


def _report(edits: list[Span], paths: list[str], failed_check: Span | None) -> Symptom:
    summary = plural(len(edits), "edit")
    if names := [quote(path.rpartition("/")[2]) for path in paths if path]:
        summary += f" to {join_names(names)}"
    if not failed_check:
        message = f"The run finished with no test, lint or verify step after {summary}."
        return SYMPTOM.report(message, edits)
    return SYMPTOM.report(
        f"The run finished after {summary}, and {quote_span(failed_check)} did not pass.",
        [failed_check, *(edit for edit in edits if edit is not failed_check)],
    )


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


def _check_passed(trace: Trace, check: Span, roles: Roles) -> bool:
    """Return whether a check passed, and so did the last one that it ran or left running."""
    children = reversed(trace.children(check))
    nested = (span for span in children if span.data.get("background") or roles.is_check(span))
    last = next(nested, None)
    return roles.passed(check) and (last is None or roles.passed(last))


SYMPTOM = SymptomType(
    name="unverified-edits",
    rank=40,
    description="No test, lint or verify step passed after the last edit.",
    find=_find,
)
