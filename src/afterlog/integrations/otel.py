"""An OpenTelemetry span processor that records each span as it starts, not only when it ends."""

import sys
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk

from afterlog.formats import genai
from afterlog.integrations import propagation
from afterlog.integrations.call_ids import call_with_response
from afterlog.integrations.common import GetRecorder, end_span, guarded
from afterlog.integrations.patches import patch
from afterlog.model.ids import new_span_id
from afterlog.model.records import SPAN_TYPES, VERSION, Record
from afterlog.model.times import format_timestamp
from afterlog.recording import fields
from afterlog.recording.context import CURRENT, FOREIGN_SPAN_FINDERS, current_own_span
from afterlog.recording.recorder import AMBIENT, NULL, BaseRecorder
from afterlog.recording.span import Span
from afterlog.recording.start import start
from afterlog.storage.json_values import to_json_fields, to_json_value

_MAX_ENDED = 10_000

_Key = tuple[int, int]


class _OpenSpan(NamedTuple):
    span: Span
    data: dict[str, Any]
    exception_at_start: BaseException | None


# Shared by all processors, so that a provider with two of them records each span once.
_spans: dict[_Key, Span] = {}
_open: dict[_Key, _OpenSpan] = {}
_ended: deque[_Key] = deque()  # a task may outlive the span that it was started in
_processors: "WeakKeyDictionary[sdk.TracerProvider, SpanProcessor]" = WeakKeyDictionary()
_all_processors: "WeakSet[SpanProcessor]" = WeakSet()


class SpanProcessor(sdk.SpanProcessor):
    """Records a tracer provider's spans, in one tree with afterlog's own.

    `provider.add_span_processor(SpanProcessor())`

    Args:
        recorder: Where to record. Defaults to where `afterlog.span` does.
    """

    def __init__(self, recorder: BaseRecorder = AMBIENT) -> None:
        self._recorders: list[GetRecorder] = [lambda: recorder]
        _all_processors.add(self)
        if _current not in FOREIGN_SPAN_FINDERS:
            FOREIGN_SPAN_FINDERS.append(_current)
            propagation.install(_run_for, _traceparent)

    def shutdown(self) -> None:
        _all_processors.discard(self)

    @guarded
    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        key, attributes = _key(span), span.attributes or {}
        if key in _spans or genai.is_placeholder(attributes):
            return
        sink, innermost = self._recorders[-1]()._sink_and_parent()
        if sink is None:
            return
        parent = _find_parent(span, innermost)
        if span.parent and span.parent.is_remote:
            run, parent_id = _hex_ids(span.parent.trace_id, span.parent.span_id)
            if parent is None or parent.run != run:
                parent = Span(sink, run, parent_id, remote=True)
        mapped = genai.map_span(span.name, attributes)
        at = span.start_time and span.start_time // 1000
        sink = (parent and parent.sink) or sink
        recorded = start(
            sink, parent, mapped.name, mapped.kind, mapped.data, ids=_hex_ids(*key), at=at
        )
        if recorded.sink:
            recorded.outer = CURRENT.get()
            _spans[key], _open[key] = recorded, _OpenSpan(recorded, mapped.data, sys.exception())

    @guarded
    def on_end(self, span: sdk.ReadableSpan) -> None:
        key = _key(span)
        started = _open.pop(key, None)
        if started is None:
            return
        _ended.append(key)
        if len(_ended) > _MAX_ENDED:
            del _spans[_ended.popleft()]
        events = [(event.name, event.attributes or {}) for event in span.events]
        mapped = genai.map_span(span.name, span.attributes or {}, events)
        data = {k: value for k, value in mapped.data.items() if started.data.get(k) != value}
        status, error = _status_and_error(span, events, started.exception_at_start)
        for event in span.events:
            if event.name == "exception" and status == "error":
                data["traceback"] = (event.attributes or {}).get("exception.stacktrace")
            elif not genai.is_message_event(event.name):
                _write_event(started.span, event)
        end_span(
            started.span,
            (span.end_time or 0) - (span.start_time or 0),
            kind=mapped.kind,
            name=to_json_value(mapped.name),
            status=status,
            error=to_json_value(error),
            usage=mapped.usage,
            call=_logged_call(mapped.data),
            data=to_json_fields(data) or None,
        )


def install(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record the global tracer provider's spans, and create that provider if there is none."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(new_provider())
    attach(global_provider(), get_recorder, undo)

    def set_provider(method: Any, proxy: Any, args: Any, kwargs: Any) -> None:
        method(*args, **kwargs)
        guarded(attach)(proxy.provider, get_recorder, undo)

    # Each `logfire.configure()` makes a new provider.
    patch("logfire._internal.tracer", {"ProxyTracerProvider.set_provider": set_provider}, undo)


def global_provider() -> Any:
    """Return the global tracer provider, or the SDK's provider inside it, as in Logfire's."""
    provider = trace.get_tracer_provider()
    return getattr(provider, "provider", provider)


def new_provider(**options: Any) -> sdk.TracerProvider:
    """Return a tracer provider with no limit on a span's attributes.

    OpenInference uses several for each message, so the usual limit of 128 would cut a history
    short.
    """
    limits = sdk.SpanLimits(max_span_attributes=sdk.SpanLimits.UNSET)
    return sdk.TracerProvider(span_limits=limits, **options)


def attach(provider: Any, get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Record a provider's spans, until `undo` is closed.

    A provider cannot remove a processor, so each gets just one, which is idle when nothing uses it.
    """
    if provider not in _processors:
        processor = SpanProcessor(NULL)
        provider.add_span_processor(processor)
        _processors[provider] = processor
    recorders = _processors[provider]._recorders
    recorders.append(get_recorder)
    undo.callback(recorders.remove, get_recorder)


def recorded_span(span: trace.Span | None) -> Span | None:
    """Return the afterlog span that records an OpenTelemetry span, if there is one."""
    return _spans.get(_key(span)) if span else None


@guarded
def _current() -> Span | None:
    """Return our record of OpenTelemetry's current span, which may be in another process."""
    span = trace.get_current_span()
    if recorded := recorded_span(span):
        return recorded
    if span.get_span_context().is_remote and (sink := _recorder(_all_processors).sink):
        return Span(sink, *_hex_ids(*_key(span)), remote=True)
    return None


@guarded
def _run_for(tracer: sdk.Tracer) -> str:
    return _recorder(getattr(tracer.span_processor, "_span_processors", ())).current().run


@guarded
def _traceparent() -> str:
    return _recorder(_all_processors).traceparent()


def _recorder(processors: Iterable[object]) -> BaseRecorder:
    """Return the recorder of the first of these processors that is ours, and is not idle."""
    ours = (processor for processor in processors if isinstance(processor, SpanProcessor))
    recorders = (processor._recorders[-1]() for processor in ours)
    return next((recorder for recorder in recorders if recorder is not NULL), NULL)


def _find_parent(span: sdk.Span, innermost: Span | None) -> Span | None:
    """Return the span to record this one under. An explicitly chosen parent comes first.

    `innermost` is the innermost open span of any tracer.
    """
    current = trace.get_current_span().get_span_context()
    if span.parent == (current if current.is_valid else None):
        return innermost
    explicit = span.parent and _spans.get((span.parent.trace_id, span.parent.span_id))
    own = current_own_span()
    if explicit is None:
        return own if own and innermost and own.run == innermost.run else None
    return own if own and own.run == explicit.run and own._began > explicit._began else explicit


def _logged_call(data: dict[str, Any]) -> str | None:
    """Return the recorded call that a log repeats. Logfire logs a stream when it has been read."""
    is_log = data.get("logfire.span_type") == "log"
    return call_with_response(data.get("gen_ai.response.id")) if is_log else None


def _status_and_error(
    span: sdk.ReadableSpan, events: list[Any], exception_at_start: BaseException | None
) -> tuple[str, str | None]:
    """Return a span's status and error message.

    OpenTelemetry has no "cancelled" status, so that is read from the exception now in flight.
    """
    code, in_flight = span.status.status_code, sys.exception()
    if (
        code is not trace.StatusCode.OK
        and in_flight is not exception_at_start
        and in_flight is not None
    ):
        ending = fields.ending(in_flight, None, None)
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


def _hex_ids(run: int, span: int) -> tuple[str, str]:
    return f"{run:032x}", f"{span:016x}"
