"""A trace as the API gives it: a lean row for every span, and one span with its values."""

from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Struct

from afterlog.analysis.media import media_type
from afterlog.model.catalog import EventType
from afterlog.model.records import Finding, Status
from afterlog.model.rows import Event, Span
from afterlog.model.trace import Trace
from afterlog.model.values import REF, main_argument, one_line
from afterlog.operations.store import Store
from afterlog.render.events import event_text
from afterlog.render.outline import events_by_span
from afterlog.web import shapes

Catalog = Mapping[str, EventType]

_LINE = 120


class Row(Struct, omit_defaults=True, gc=False):
    """A span without its values. What it does not have is left out.

    `start_ms` and `end_ms` count from the run's start. An open span has no `duration_ms`, and its
    `end_ms` is its last sign of life. `run` is set in a command that the run's tool call started.
    """

    id: str
    depth: int
    kind: str
    name: str
    status: Status
    start_ms: float
    end_ms: float
    parent: str | None = None
    duration_ms: float | None = None
    argument: str | None = None
    error: str | None = None
    model: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    agent: str | None = None
    attempt: int | None = None
    series: str | None = None
    findings: list[Finding] | None = None
    artifacts: list[shapes.ArtifactEntry] | None = None
    run: str | None = None


class Mark(Struct, gc=False):
    """An event on one line. `at_ms` counts from the run's start."""

    id: str
    span: str | None
    type: str
    at_ms: float
    text: str


_ABOUT = "A run, with its spans in tree order and its events in time order."
Outline = Annotated[
    shapes.Json, shapes.shape("Outline", _ABOUT, run=shapes.RUN, spans=list[Row], events=list[Mark])
]


def outline(trace: Trace, catalog: Catalog) -> Outline:
    run, zero = trace.run.id, trace.run.start_us
    return {
        "run": trace.run.as_json(),
        "spans": [_row(span, run, zero) for span in trace.spans],
        "events": [
            Mark(one.id, one.span, one.type, (one.ts_us - zero) / 1000, event_text(one, catalog))
            for one in trace.events
        ],
    }


def detail(store: Store, trace: Trace, span: Span) -> shapes.Span:
    def told(event: Event) -> shapes.Json:
        data = _with_bytes_named(store.resolve(event.data))
        return event.as_json() | {"data": data, "text": event_text(event, store.catalog)}

    (whole,) = store.whole([span], trace)
    events = [told(event) for event in events_by_span(trace).get(span.id, [])]
    return whole.as_json() | {"data": _with_bytes_named(whole.data), "events": events}


def _row(span: Span, run: str, zero: int) -> Row:
    row = Row(
        span.id,
        span.depth,
        span.kind,
        span.name,
        span.status,
        (span.start_us - zero) / 1000,
        (span.end_us - zero) / 1000,
        span.parent,
        span.duration_ms,
        cost_usd=span.cost_usd,
        agent=span.agent,
        attempt=span.attempt,
        series=span.series,
        findings=span.findings,
    )
    if span.kind == "model":
        row.model = span.model
    elif span.data and (argument := main_argument(span.data)):
        row.argument = one_line(argument, _LINE)
    if span.error:
        row.error = one_line(span.error, _LINE)
    if span.usage and not span.duplicate:
        row.tokens = span.usage.total
    if span.artifacts:
        row.artifacts = [
            {"name": a.name, "format": a.format, "size": a.size} for a in span.artifacts
        ]
    if span.run != run:
        row.run = span.run
    return row


def _with_bytes_named(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_bytes_named(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_bytes_named(item) for item in value]
    if isinstance(value, bytes):
        return {REF: "bytes", "size": len(value), "media_type": media_type(value), "base64": value}
    return value
