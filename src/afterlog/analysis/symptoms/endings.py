"""How a run ended, or did not: crashed, failed and stalled."""

from collections.abc import Iterator

from afterlog.analysis.evidence import listed, reason, symptom, title
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom


def crashed(trace: Trace) -> Iterator[Symptom]:
    if spans := _in_flight(trace, "crashed"):
        lasted = duration((max(span.end_us for span in spans) - trace.run.start_us) / 1000)
        flight = listed(map(title, spans))
        message = f"A process died with {flight} in flight, last seen {lasted} into the run."
        yield symptom("crashed", message, spans)


def failed(trace: Trace) -> Iterator[Symptom]:
    """An error under a span that succeeded was handled, so only a path of errors is followed."""
    if trace.root.status != "error":
        return
    deepest = told = trace.root
    while below := _last_failure(trace.children(deepest)):
        deepest = below
        told = below if below.error else told
    if deepest is trace.root:
        message = f"The run failed: {reason(told)}."
    else:
        message = f"The run failed, and its deepest error is in {title(deepest)}: {reason(told)}."
    yield symptom("failed", message, [deepest])


def stalled(trace: Trace, silent_ms: float, limit_ms: float) -> Iterator[Symptom]:
    status = trace.run.status
    if status not in ("running", "unfinished") or silent_ms < limit_ms:
        return
    if trace.root.origin and len(trace.spans) == 1 and not trace.events:
        return  # a session that was opened, and never asked anything
    if spans := _in_flight(trace, status):
        state = "is still running" if status == "running" else "never ended"
        yield symptom(
            "stalled",
            f"The run {state}, and has recorded nothing for {duration(silent_ms)} "
            f"with {listed(map(title, spans))} open.",
            spans,
        )


def _in_flight(trace: Trace, status: str) -> list[Span]:
    """The innermost spans with this status, the latest first."""
    found = []
    holders: set[str | None] = {SYNTHETIC_ROOT_ID}
    for span in reversed(trace.spans):
        if span.status == status and span.id not in holders:
            found.append(span)
        if span.status == status or span.id in holders:
            holders.add(span.parent)
    return sorted(found, key=lambda span: -span.start_us)


def _last_failure(siblings: list[Span]) -> Span | None:
    """The error that ended last, of those that were not tried again with success."""
    last_tries = {title(span): span for span in siblings if span.status in ("ok", "error")}
    errors = [span for span in last_tries.values() if span.status == "error"]
    return max(reversed(errors), key=lambda span: span.end_us, default=None)
