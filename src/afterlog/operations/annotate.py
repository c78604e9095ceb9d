"""Notes and scores on a run, added during it or afterwards."""

from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.ids import new_span_id
from afterlog.model.labels import SCORE, score_fields
from afterlog.model.records import VERSION, Record
from afterlog.model.rows import Event, RunFilter
from afterlog.model.times import format_timestamp, now
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.operations.context import StoreContext
from afterlog.operations.run_lookup import find_run
from afterlog.operations.traces import find_trace
from afterlog.storage.writer import stem_for, writer_for


def annotate(
    context: StoreContext,
    run: str | None,
    note: str,
    *,
    span: str | None = None,
    by: str | None = None,
    claim: bool = False,
) -> Event:
    """Add a note to a run, or to one of its spans."""
    _check_text(note)
    return _write_event(context, run, span, "annotation", note=note, by=by, claim=claim or None)


def decide(
    context: StoreContext,
    run: str | None,
    decision: str,
    reason: str | None = None,
    *,
    span: str | None = None,
    by: str | None = None,
) -> Event:
    """Add what an agent says that it decided, and why. It is always a claim."""
    _check_text(decision)
    data = {"decision": decision, "reason": reason, "by": by, "claim": True}
    return _write_event(context, run, span, "agent.decision", **data)


def score(
    context: StoreContext,
    run: str | None,
    name: str,
    value: float,
    comment: str | None = None,
    *,
    by: str | None = None,
) -> Event:
    """Add a number to a run. Of the scores with one name, the latest counts."""
    return _write_event(context, run, None, SCORE, **score_fields(name, value, comment), by=by)


def _check_text(text: str) -> None:
    if not text.strip():
        raise UsageError("The text is empty. Say what a later reader should know.")


def _write_event(
    context: StoreContext, run: str | None, span: str | None, type: str, /, **data: object
) -> Event:
    """Write an event on a run or a span, with the present time. Raise if that fails."""
    settings = context.settings
    if not settings.enabled:
        raise AfterlogError("Nothing was written, since AFTERLOG=0. Unset it to record.")
    if span:
        target = find_trace(context, run).span(span)
        run, span = target.run, None if target.id == SYNTHETIC_ROOT_ID else target.id
    else:
        run, span = find_run(context, run).id, None
    (stored,) = context.index.runs(RunFilter(runs=(run,)))  # its scope is a key, not a label
    fields = {key: value for key, value in data.items() if value not in (None, "")}
    event = Event(new_span_id(), now(), type, run, span, fields)
    record = Record(
        v=VERSION,
        ts=format_timestamp(event.ts_us),
        type=type,
        run=run,
        span=span,
        id=event.id,
        data=fields,
    )
    stem = stem_for(settings.layout, run)
    writer_for(context.path, stored.scope, settings.privacy(), stem).write(record)
    return event
