"""OTLP's protobuf encoding. It needs the `opentelemetry-proto` package."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from afterlog.formats.base import FormatError
from afterlog.formats.otlp import wire
from afterlog.formats.otlp.limits import Limits
from afterlog.formats.otlp.wire import Attributes, SpanGroup, WireEvent, WireSpan, drop_empty
from afterlog.model.errors import missing_extra
from afterlog.model.values import Binary

try:
    from google.protobuf.message import DecodeError

    # An export request has the same fields, and this module does not need gRPC.
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
except ImportError:
    raise missing_extra("otel") from None

_VALUE_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_EXTRAS = {"trace_state": "trace_state"} | {
    f"dropped_{what}": f"dropped_{what}_count" for what in ("attributes", "events", "links")
}
_MAX_SLICE = 1000
_get_extras = attrgetter(*_EXTRAS.values())


def decode(body: bytes, limits: Limits) -> list[SpanGroup]:
    """Return the spans of a request. Raise FormatError or TooLargeError if it cannot be read."""
    limits.check_protobuf(body)
    try:
        request = TracesData.FromString(body)
    except DecodeError:
        raise FormatError("it is not a whole OTLP trace request in protobuf") from None
    groups, spans, events = [], 0, 0
    for resource_spans in (
        resource_spans for resource_spans in request.resource_spans if resource_spans.scope_spans
    ):
        resource = _attributes(resource_spans.resource.attributes)
        for scope_spans in (
            scope_spans for scope_spans in resource_spans.scope_spans if scope_spans.spans
        ):
            limits.check_spans(spans := spans + len(scope_spans.spans))
            if len(body) > limits.spans:  # a shorter one cannot hold too many
                events += sum(len(span.events) + len(span.links) for span in scope_spans.spans)
                limits.check_events(events)
            scope = scope_spans.scope
            attributes = _attributes(scope.attributes)
            library = drop_empty(name=scope.name, version=scope.version, attributes=attributes)
            groups.append(SpanGroup(resource, library, [_span(span) for span in scope_spans.spans]))
    return groups


def encode(group: SpanGroup, spans: Iterable[WireSpan]) -> bytes:
    """Return a request that holds the spans, with the group's resource and library."""
    request = TracesData()
    resource_spans = request.resource_spans.add()
    _add_attributes(resource_spans.resource.attributes, group.resource)
    scope_spans = resource_spans.scope_spans.add(scope=group.library)
    for span in spans:
        message = scope_spans.spans.add(
            trace_id=bytes.fromhex(span.trace),
            span_id=bytes.fromhex(span.id),
            parent_span_id=bytes.fromhex(span.parent),
            name=span.name,
            kind=span.kind,
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
            status=drop_empty(code=span.status, message=span.message) or None,
        )
        _add_attributes(message.attributes, span.attributes)
        for event in span.events:
            added = message.events.add(name=event.name, time_unix_nano=event.time_ns)
            _add_attributes(added.attributes, event.attributes)
    return request.SerializeToString()


def _span(span: Any) -> WireSpan:
    status, events, links = span.status, span.events, span.links
    extras = {}
    if links or any(_get_extras(span)):
        extras = dict(zip(_EXTRAS, _get_extras(span), strict=True))
        extras = drop_empty(**extras, links=[_link(link) for link in links])
    return WireSpan(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.kind,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code,
        status.message,
        _attributes(span.attributes),
        [
            WireEvent(event.name, event.time_unix_nano, _attributes(event.attributes))
            for event in events[:]
        ],
        extras,
    )


def _link(link: Any) -> dict[str, Any]:
    return drop_empty(
        trace=link.trace_id.hex(),
        span=link.span_id.hex(),
        trace_state=link.trace_state,
        attributes=_attributes(link.attributes),
    )


def _attributes(pairs: Any) -> Attributes:
    # A slice is quicker to walk than the container, whose iteration ends in an exception. But it
    # holds an object for every pair at once.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value)
        for pair in (pairs[:] if len(pairs) < _MAX_SLICE else pairs)
    }


def _value(value: Any) -> Any:
    """Convert an `AnyValue` to a plain value. The protobuf parser has already limited nesting."""
    match field := value.WhichOneof("value"):
        case None:
            return None
        case "double_value":
            return wire.finite(value.double_value)
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return Binary(value.bytes_value)
    return getattr(value, field)


def _add_attributes(pairs: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        pairs.add(key=key, value=_any_value(value))


def _any_value(value: Any) -> dict[str, Any]:
    if type(value) is list:
        return {"array_value": {"values": [_any_value(item) for item in value]}}
    return {_VALUE_FIELDS[type(value)]: value}
