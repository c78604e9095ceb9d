"""Starting a span."""

from typing import Any

from afterlog.model.ids import new_span_id
from afterlog.model.labels import LABELS
from afterlog.model.records import START, VERSION, Record
from afterlog.model.times import format_timestamp
from afterlog.model.tree import REMOTE_PARENT
from afterlog.recording import span as spans
from afterlog.recording.context import get_current, get_labels
from afterlog.recording.sink import Sink
from afterlog.recording.span import NO_SPAN, Span
from afterlog.storage.clock import Clock
from afterlog.storage.json_values import to_json_fields, to_text
from afterlog.storage.liveness import this_process


def start(
    sink: Sink,
    parent: Span | None,
    name: object,
    kind: str,
    data: dict[str, Any],
    ids: tuple[str, str] | None = None,
    at: int | None = None,
) -> Span:
    """Write a span's start. With no parent, it goes where the environment says, or starts a run.

    `ids` are a source's own run and span ids, and `at` is its own start, in microseconds.
    """
    try:
        above: str | None
        if parent is not None:
            run, above, inherited, clock = parent.run, parent.id, parent.source, parent.clock
        else:
            run = sink.settings.run or (ids[0] if ids else sink.new_run())
            above, inherited, clock = sink.settings.parent, None, Clock()
        span_id = new_span_id() if ids is None else ids[1]
        now, ts = clock.read()
        record = Record(
            v=VERSION,
            ts=format_timestamp(at) if at else ts,
            type=START,
            run=run,
            span=span_id,
            parent=above,
            kind=kind if type(kind) is str else to_text(kind),
            name=name if type(name) is str else to_text(name),
            data=to_json_fields(data) or None,
        )
        if "source" in data and type(data["source"]) is str:
            record.source = data["source"]
        if parent is None or parent._pid != spans.PID or parent.sink is not sink:
            record.writer, record.scope, record.project = this_process(), sink.scope, sink.project
            record.source = record.source or inherited or sink.script
            if not above:
                identity, record.parent = sink.run_identity, None
            elif parent is not None and parent.remote:
                identity = {**sink.run_identity, REMOTE_PARENT: True}
            else:
                identity = sink.identity
            if labels := get_labels():
                identity = {**identity, LABELS: sink.settings.labels | labels}
            if identity:
                record.data = identity | record.data if record.data else identity
    except Exception as error:
        sink.lost(error)
        return NO_SPAN
    sink.write(record)
    source = record.source or inherited
    return Span(sink, run, span_id, source, clock, now, spans.PID, True, get_current())
