"""OTLP's protobuf encoding. It needs the `opentelemetry-proto` package."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from afterlog.formats.base import FormatError
from afterlog.formats.otlp import wire
from afterlog.formats.otlp.limits import Limits
from afterlog.formats.otlp.wire import Attributes, Group, WireEvent, WireSpan, filled
from afterlog.model.errors import missing_extra
from afterlog.model.values import Binary

try:
    from google.protobuf.message import DecodeError

    # An export request has the same fields, and this module does not need gRPC.
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
except ImportError:
    raise missing_extra("otel") from None

_FORMS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_RARE = {"trace_state": "trace_state"} | {
    f"dropped_{what}": f"dropped_{what}_count" for what in ("attributes", "events", "links")
}
_LONGEST_SLICE = 1000
_rare_fields = attrgetter(*_RARE.values())


def decode(body: bytes, limits: Limits) -> list[Group]:
    limits.check_protobuf(body)
    try:
        request = TracesData.FromString(body)
    except DecodeError:
        raise FormatError("it is not a whole OTLP trace request in protobuf") from None
    groups, spans, events = [], 0, 0
    for sent in (sent for sent in request.resource_spans if sent.scope_spans):
        resource = _attributes(sent.resource.attributes)
        for part in (part for part in sent.scope_spans if part.spans):
            limits.check_spans(spans := spans + len(part.spans))
            if len(body) > limits.spans:  # a shorter one cannot hold too many
                events += sum(len(span.events) + len(span.links) for span in part.spans)
                limits.check_events(events)
            scope = part.scope
            attributes = _attributes(scope.attributes)
            library = filled(name=scope.name, version=scope.version, attributes=attributes)
            groups.append(Group(resource, library, [_span(span) for span in part.spans]))
    return groups


def encode(group: Group, spans: Iterable[WireSpan]) -> bytes:
    """A request with the group's resource and library."""
    request = TracesData()
    sent = request.resource_spans.add()
    _fill(sent.resource.attributes, group.resource)
    part = sent.scope_spans.add(scope=group.library)
    for span in spans:
        message = part.spans.add(
            trace_id=bytes.fromhex(span.trace),
            span_id=bytes.fromhex(span.id),
            parent_span_id=bytes.fromhex(span.parent),
            name=span.name,
            kind=span.kind,
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
            status=filled(code=span.status, message=span.message) or None,
        )
        _fill(message.attributes, span.attributes)
        for event in span.events:
            added = message.events.add(name=event.name, time_unix_nano=event.time_ns)
            _fill(added.attributes, event.attributes)
    return request.SerializeToString()


def _span(span: Any) -> WireSpan:
    status, events, links = span.status, span.events, span.links
    extras = {}
    if links or any(_rare_fields(span)):
        extras = dict(zip(_RARE, _rare_fields(span), strict=True))
        extras = filled(**extras, links=[_link(link) for link in links])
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
        [WireEvent(e.name, e.time_unix_nano, _attributes(e.attributes)) for e in events[:]],
        extras,
    )


def _link(link: Any) -> dict[str, Any]:
    return filled(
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
        for pair in (pairs[:] if len(pairs) < _LONGEST_SLICE else pairs)
    }


def _value(value: Any) -> Any:
    """Protobuf's parser has already refused deep nesting."""
    match form := value.WhichOneof("value"):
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
    return getattr(value, form)


def _fill(pairs: Any, attributes: Attributes) -> None:
    for key, value in attributes.items():
        pairs.add(key=key, value=_any_value(value))


def _any_value(value: Any) -> dict[str, Any]:
    if type(value) is list:
        return {"array_value": {"values": [_any_value(item) for item in value]}}
    return {_FORMS[type(value)]: value}
