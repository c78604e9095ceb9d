"""A trace as the API gives it: a lean row for every span, and one span with its values."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from afterlog.analysis.media import media_type
from afterlog.model.catalog import EventType
from afterlog.model.json_output import JsonStruct
from afterlog.model.records import Finding, Status
from afterlog.model.rows import ArtifactEntry, Event, Run, Span
from afterlog.model.trace import Trace
from afterlog.model.values import REF, main_argument, one_line
from afterlog.operations.store import Store
from afterlog.render.events import event_text
from afterlog.render.outline import events_by_span

_MAX_LINE = 120


class OutlineRow(Struct, omit_defaults=True, gc=False):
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
    artifacts: list[ArtifactEntry] | None = None
    run: str | None = None


class OutlineEvent(Struct, gc=False):
    """An event on one line. `at_ms` counts from the run's start."""

    id: str
    span: str | None
    type: str
    at_ms: float
    text: str


class Outline(JsonStruct):
    """A run, with its spans in tree order and its events in time order."""

    run: Run
    spans: list[OutlineRow]
    events: list[OutlineEvent]


class EventDetail(Event, kw_only=True):
    """An event with its values in full, and the one line of `text` that describes it."""

    json_extra = ("text",)

    text: str


class SpanDetail(Span, kw_only=True):
    """A span and its events, with their values in full."""

    json_extra = ("events",)

    events: list[EventDetail]


def build_outline(trace: Trace, catalog: Mapping[str, EventType]) -> Outline:
    """Return a row for each of the trace's spans and events, without their values."""
    run = trace.run
    events = [
        OutlineEvent(
            event.id,
            event.span,
            event.type,
            (event.ts_us - run.start_us) / 1000,
            event_text(event, catalog),
        )
        for event in trace.events
    ]
    return Outline(run, [_row(span, run.id, run.start_us) for span in trace.spans], events)


def span_detail(store: Store, trace: Trace, span: Span) -> SpanDetail:
    """Return one of the trace's spans and its events, with their values loaded."""
    (loaded,) = store.whole([span], trace)
    detail = SpanDetail(**asdict(loaded), events=[])
    detail.data = _describe_bytes(loaded.data)
    for event in events_by_span(trace).get(span.id, []):
        event_detail = EventDetail(**asdict(event), text=event_text(event, store.catalog))
        event_detail.data = _describe_bytes(store.resolve(event.data))
        detail.events.append(event_detail)
    return detail


def _row(span: Span, run: str, run_start_us: int) -> OutlineRow:
    row = OutlineRow(
        span.id,
        span.depth,
        span.kind,
        span.name,
        span.status,
        (span.start_us - run_start_us) / 1000,
        (span.end_us - run_start_us) / 1000,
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
        row.argument = one_line(argument, _MAX_LINE)
    if span.error:
        row.error = one_line(span.error, _MAX_LINE)
    if span.usage and not span.duplicate:
        row.tokens = span.usage.total
    if span.artifacts:
        row.artifacts = span.artifacts_json
    if span.run != run:
        row.run = span.run
    return row


def _describe_bytes(value: Any) -> Any:
    """Return the value with an object in place of any bytes, to tell them from text in JSON."""
    if type(value) is dict:
        return {key: _describe_bytes(item) for key, item in value.items()}
    if type(value) is list:
        return [_describe_bytes(item) for item in value]
    if isinstance(value, bytes):
        return {REF: "bytes", "size": len(value), "media_type": media_type(value), "base64": value}
    return value
