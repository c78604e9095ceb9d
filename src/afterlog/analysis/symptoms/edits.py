"""Code that was edited, and not checked afterwards."""

from collections.abc import Iterator

from afterlog.analysis.evidence import listed, quoted, symptom, title
from afterlog.analysis.roles import Roles
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.units import plural
from afterlog.model.verdicts import Symptom


def unverified_edits(trace: Trace, roles: Roles) -> Iterator[Symptom]:
    """Walks back from the end of the run, as far as the last check that passed."""
    if trace.run.status not in ("ok", "error"):
        return
    passed_at = max(_passes(trace), default=0)
    skipped = {event.span for event in trace.events if _is_skip(event)}
    edits: list[Span] = []
    paths: list[str] = []
    failure = None
    for span in sorted(trace.spans, key=lambda span: (span.start_us, span.end_us))[::-1]:
        if span.start_us <= passed_at or (span.status == "ok" and roles.hidden(span)):
            break
        checks = roles.verifies(span)
        passed = checks and span.id not in skipped and _passed(trace, span, roles)
        if checks and not (passed or edits or failure):
            failure = span
        # A command line that ends in failed tests has still made the edits before them.
        done = span.status == "ok" or (checks and span.status == "error")
        if done and not span.duplicate and (edited := roles.edited(span, unchecked=passed)):
            edits.append(span)
            paths += edited
        if passed:
            break
    if edits:
        names = [quoted(path.rpartition("/")[2]) for path in reversed(paths) if path]
        made = f"{plural(len(edits), 'edit')}{f' to {listed(names)}' if names else ''}"
        if failure:
            message = f"The run finished after {made}, and {title(failure)} did not pass."
            edits = [failure, *(edit for edit in edits if edit is not failure)]
        else:
            message = f"The run finished with no test, lint or verify step after {made}."
        yield symptom("unverified-edits", message, edits)


def _passes(trace: Trace) -> Iterator[int]:
    """When a harness said, without a step for it, that the work was checked and clean.

    An imported attempt has no findings whenever its evaluator let it through, checked or not.
    """
    clean = (span for span in trace.spans if span.findings == [] and not span.origin)
    yield from (span.end_us for span in clean if span.status == "ok")
    yield from (event.ts_us for event in trace.events if _is_pass(event))


def _is_pass(event: Event) -> bool:
    return event.type == "validation.result" and event.data.get("passed") is True


def _is_skip(event: Event) -> bool:
    return event.type == "evaluator.decision" and event.data.get("action") in ("skip", "skipped")


def _passed(trace: Trace, step: Span, roles: Roles) -> bool:
    """A step has not passed if the last check that it ran, or left running, did not."""
    inside = reversed(trace.children(step))
    last = next((s for s in inside if s.data.get("background") or roles.verifies(s)), None)
    return roles.passed(step) and (last is None or roles.passed(last))
