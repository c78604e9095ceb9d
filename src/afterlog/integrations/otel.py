"""An OpenTelemetry span processor that writes each start when it happens."""

import sys
from collections import deque
from contextlib import ExitStack
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk

from afterlog.formats import genai
from afterlog.integrations.writing import Source, finish, guarded
from afterlog.model.ids import new_span_id
from afterlog.model.records import SPAN_TYPES, VERSION, Record
from afterlog.model.times import format_timestamp
from afterlog.recording import fields
from afterlog.recording.context import CURRENT, FOREIGN_SPAN_FINDERS, current_own_span
from afterlog.recording.recorder import DEFAULT_RECORDER, OFF, Recorder
from afterlog.recording.span import Span
from afterlog.recording.start import start
from afterlog.storage.json_values import to_json_fields, to_json_value

_ENDED_KEPT = 10_000

_Key = tuple[int, int]


class _Started(NamedTuple):
    span: Span
    data: dict[str, Any]
    handling: BaseException | None


# Shared by all processors, so that a provider with two of them records each span once.
_spans: dict[_Key, Span] = {}
_open: dict[_Key, _Started] = {}
_ended: deque[_Key] = deque()  # a task may outlive the span that it was started in
_joined: "WeakKeyDictionary[sdk.TracerProvider, SpanProcessor]" = WeakKeyDictionary()


class SpanProcessor(sdk.SpanProcessor):
    """Records a provider's spans, in one tree with afterlog's own.

    `provider.add_span_processor(SpanProcessor())`
    """

    def __init__(self, recorder: Recorder = DEFAULT_RECORDER) -> None:
        self._sources: list[Source] = [lambda: recorder]
        if _current not in FOREIGN_SPAN_FINDERS:
            FOREIGN_SPAN_FINDERS.append(_current)

    @guarded
    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        key, attributes = _key(span), span.attributes or {}
        if key in _spans or genai.is_placeholder(attributes):
            return
        sink, here = self._sources[-1]()._place()
        if sink is None:
            return
        parent = _parent(span, here)
        if parent is None and span.parent and span.parent.is_remote:
            parent = Span(sink, *_hex(span.parent.trace_id, span.parent.span_id))
        mapped = genai.map_span(span.name, attributes)
        at = span.start_time and span.start_time // 1000
        sink = (parent and parent.sink) or sink
        ours = start(sink, parent, mapped.name, mapped.kind, mapped.data, ids=_hex(*key), at=at)
        if ours.sink:
            ours.outer = CURRENT.get()
            _spans[key], _open[key] = ours, _Started(ours, mapped.data, sys.exception())

    @guarded
    def on_end(self, span: sdk.ReadableSpan) -> None:
        key = _key(span)
        started = _open.pop(key, None)
        if started is None:
            return
        _ended.append(key)
        if len(_ended) > _ENDED_KEPT:
            del _spans[_ended.popleft()]
        events = [(event.name, event.attributes or {}) for event in span.events]
        mapped = genai.map_span(span.name, span.attributes or {}, events)
        data = {k: value for k, value in mapped.data.items() if started.data.get(k) != value}
        status, error = _outcome(span, events, started.handling)
        for event in span.events:
            if event.name == "exception" and status == "error":
                data["traceback"] = (event.attributes or {}).get("exception.stacktrace")
            elif not genai.is_message_event(event.name):
                _write_event(started.span, event)
        finish(
            started.span,
            (span.end_time or 0) - (span.start_time or 0),
            kind=mapped.kind,
            name=to_json_value(mapped.name),
            status=status,
            error=to_json_value(error),
            usage=mapped.usage,
            data=to_json_fields(data) or None,
        )


def install(source: Source, undo: ExitStack) -> None:
    """Join the global tracer provider, which is made if the program has set none."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(new_provider())
    join(trace.get_tracer_provider(), source, undo)


def new_provider(**options: Any) -> sdk.TracerProvider:
    """OpenInference spends attributes on each message, so the usual limit of 128 cuts a history."""
    limits = sdk.SpanLimits(max_span_attributes=sdk.SpanLimits.UNSET)
    return sdk.TracerProvider(span_limits=limits, **options)


def join(provider: Any, source: Source, undo: ExitStack) -> None:
    """A provider cannot drop a processor, so each gets one, which idles when none needs it."""
    if provider not in _joined:
        processor = SpanProcessor(OFF)
        provider.add_span_processor(processor)
        _joined[provider] = processor
    sources = _joined[provider]._sources
    sources.append(source)
    undo.callback(sources.remove, source)


def record_of(span: trace.Span | None) -> Span | None:
    return _spans.get(_key(span)) if span else None


@guarded
def _current() -> Span | None:
    return record_of(trace.get_current_span())


def _parent(span: sdk.Span, here: Span | None) -> Span | None:
    """`here` is the innermost span of any tracer. A parent that the sender chose comes first."""
    current = trace.get_current_span().get_span_context()
    if span.parent == (current if current.is_valid else None):
        return here
    chosen = span.parent and _spans.get((span.parent.trace_id, span.parent.span_id))
    own = current_own_span()
    if chosen is None:
        return own if own and here and own.run == here.run else None
    return own if own and own.run == chosen.run and own._began > chosen._began else chosen


def _outcome(
    span: sdk.ReadableSpan, events: list[Any], handling: BaseException | None
) -> tuple[str, str | None]:
    """OpenTelemetry has no status for an interruption, but one is in flight as it ends a span."""
    code, flying = span.status.status_code, sys.exception()
    if code is not trace.StatusCode.OK and flying is not handling and flying is not None:
        ending = fields.ending(flying, None, None)
        if ending["status"] == "cancelled":
            return "cancelled", ending["error"]
    if code is trace.StatusCode.ERROR:
        return "error", genai.error_text(span.status.description, span.attributes or {}, events)
    return "ok", None


def _write_event(span: Span, event: sdk.Event) -> None:
    assert span.sink
    name = f"user.{event.name}" if event.name in SPAN_TYPES else event.name
    record = Record(
        v=VERSION, ts=format_timestamp(event.timestamp // 1000), type=name, id=new_span_id()
    )
    record.run, record.span, record.source = span.run, span.id, span.source
    record.data = to_json_fields(dict(event.attributes or {})) or None
    span.sink.write(record)


def _key(span: Any) -> _Key:
    context = span.get_span_context()
    return context.trace_id, context.span_id


def _hex(run: int, span: int) -> tuple[str, str]:
    return f"{run:032x}", f"{span:016x}"
