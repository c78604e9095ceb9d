"""OTLP's JSON encoding: read leniently, as senders write it, and written as specified."""

import binascii
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from afterlog.formats.base import FormatError
from afterlog.formats.otlp import wire
from afterlog.formats.otlp.limits import Limits
from afterlog.formats.otlp.wire import Attributes, SpanGroup, WireEvent, WireSpan, drop_empty
from afterlog.model.limits import TooLargeError
from afterlog.model.values import Binary

_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_KINDS = {f"SPAN_KIND_{name.upper()}": number for number, name in enumerate(wire.KINDS)}
_STATUSES = {"STATUS_CODE_OK": wire.OK, "STATUS_CODE_ERROR": wire.ERROR}
_EXTRAS = {
    "traceState": "trace_state",
    "droppedAttributesCount": "dropped_attributes",
    "droppedEventsCount": "dropped_events",
    "droppedLinksCount": "dropped_links",
}


def decode(request: Any, limits: Limits) -> list[SpanGroup]:
    """Return the spans of a parsed request. A malformed span is counted and skipped.

    Raises:
        FormatError: It is not an OTLP trace request.
        TooLargeError: It is over the limits.
    """
    try:
        request = request.get("trace") or request.get("result") or request  # Tempo's and Jaeger's
        if "resource_spans" in request:
            request = _camel_case(request)
        groups, count, events = [], 0, 0
        for resource_spans in request.get("resourceSpans") or request.get("batches") or ():
            resource = _attributes(resource_spans.get("resource") or {})
            for scope_spans in (
                resource_spans.get("scopeSpans")
                or resource_spans.get("instrumentationLibrarySpans")
                or ()
            ):
                scope = scope_spans.get("scope") or scope_spans.get("instrumentationLibrary") or {}
                name, version = _text(scope, "name"), _text(scope, "version")
                library = drop_empty(name=name, version=version, attributes=_attributes(scope))
                if not (spans := scope_spans.get("spans")):
                    continue
                groups.append(group := SpanGroup(resource, library, []))
                limits.check_spans(count := count + len(spans))
                limits.check_events(events := events + sum(map(_count_events_and_links, spans)))
                for span in spans:
                    try:
                        group.spans.append(_decode_span(span))
                    except _MALFORMED:
                        group.malformed += 1
    except TooLargeError:
        raise
    except _MALFORMED:
        raise FormatError("it does not have the shape of an OTLP trace request") from None
    return groups


def encode(group: SpanGroup, spans: Iterable[WireSpan]) -> Iterator[bytes]:
    """Yield a request in chunks, one for each span, with the group's resource and library."""
    resource = msgspec.json.encode({"attributes": _pairs(group.resource)})
    yield b'{"resourceSpans":[{"resource":%b,"scopeSpans":[{"scope":%b,"spans":[' % (
        resource,
        msgspec.json.encode(group.library),
    )
    for number, span in enumerate(spans):
        yield (b"," if number else b"") + msgspec.json.encode(_encode_span(span))
    yield b"]}]}]}\n"


def _count_events_and_links(span: Any) -> int:
    lists = (span.get("events"), span.get("links")) if type(span) is dict else ()
    return sum([len(items) for items in lists if type(items) is list])


def _decode_span(span: dict[str, Any]) -> WireSpan:
    status = span.get("status") or {}
    extras = {name: _scalar(span[key]) for key, name in _EXTRAS.items() if span.get(key)}
    if links := span.get("links"):
        extras["links"] = [
            drop_empty(
                trace=_text(link, "traceId"),
                span=_text(link, "spanId"),
                trace_state=_text(link, "traceState"),
                attributes=_attributes(link),
            )
            for link in links
        ]
    return WireSpan(
        _text(span, "traceId"),
        _text(span, "spanId"),
        _text(span, "parentSpanId"),
        _text(span, "name"),
        _enum(span.get("kind"), _KINDS),
        _time(span.get("startTimeUnixNano")),
        _time(span.get("endTimeUnixNano")),
        _enum(status.get("code"), _STATUSES),
        _text(status, "message"),
        _attributes(span),
        [
            WireEvent(_text(event, "name"), _time(event.get("timeUnixNano")), _attributes(event))
            for event in span.get("events") or ()
        ],
        extras,
    )


def _text(message: dict[str, Any], key: str) -> str:
    value = message.get(key)
    return "" if value is None else str(value)


def _enum(value: Any, names: dict[str, int]) -> int:
    if type(value) is str and not value.isdecimal():
        return names.get(value.upper(), 0)
    return int(value or 0)


def _time(value: Any) -> int:
    if not 0 <= (nanoseconds := int(value or 0)) < 2**64:
        raise ValueError(value)
    return nanoseconds


def _attributes(message: dict[str, Any], key: str = "attributes", depth: int = 0) -> Attributes:
    return {str(pair["key"]): _value(pair.get("value"), depth) for pair in message.get(key) or ()}


def _value(value: Any, depth: int) -> Any:
    """Convert an OTLP `AnyValue` to a plain value."""
    if type(value) is not dict:
        return _scalar(value)
    if type(text := value.get("stringValue")) is str:
        return text
    if depth > wire.MAX_NESTING:
        return wire.TOO_DEEP
    for field, content in value.items():
        if content is None:
            continue
        try:
            match field:
                case "intValue" if type(content) is str:
                    return int(content)
                case "doubleValue":
                    return wire.finite(float(content))
                case "arrayValue":
                    return [_value(item, depth + 1) for item in content.get("values") or ()]
                case "kvlistValue":
                    return _attributes(content, "values", depth + 1)
                case "bytesValue":
                    return Binary(binascii.a2b_base64(content, strict_mode=True))
        except _MALFORMED:
            pass  # kept as it was written
        return _scalar(content)
    return None


def _scalar(value: Any) -> Any:
    if type(value) is float:
        return wire.finite(value)
    return str(value) if type(value) in (dict, list) else value


def _camel_case(value: Any) -> Any:
    """Convert all keys from snake case, which protobuf's JSON printers can be set to write."""
    if type(value) is dict:
        return {
            re.sub("_(.)", lambda letter: letter[1].upper(), key): _camel_case(item)
            for key, item in value.items()
        }
    return [_camel_case(item) for item in value] if type(value) is list else value


def _encode_span(span: WireSpan) -> dict[str, Any]:
    events = [
        {
            "timeUnixNano": str(event.time_ns),
            "name": event.name,
            "attributes": _pairs(event.attributes),
        }
        for event in span.events
    ]
    return drop_empty(
        traceId=span.trace,
        spanId=span.id,
        parentSpanId=span.parent,
        name=span.name,
        kind=span.kind,
        startTimeUnixNano=str(span.start_ns),
        endTimeUnixNano=str(span.end_ns),
        attributes=_pairs(span.attributes),
        events=events,
        status=drop_empty(code=span.status, message=span.message),
    )


def _pairs(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: Any) -> dict[str, Any]:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
    return {"arrayValue": {"values": [_any_value(item) for item in value]}}
