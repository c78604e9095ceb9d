"""OTLP's JSON encoding: read as senders really write it, and written as the specification says."""

import binascii
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from afterlog.formats.base import FormatError
from afterlog.formats.otlp import wire
from afterlog.formats.otlp.limits import Limits
from afterlog.formats.otlp.wire import Attributes, Group, WireEvent, WireSpan, filled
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


def decode(request: Any, limits: Limits) -> list[Group]:
    """A parsed request's spans. One that is malformed costs only itself."""
    try:
        request = request.get("trace") or request.get("result") or request  # Tempo's and Jaeger's
        if "resource_spans" in request:
            request = _camel_case(request)
        groups, count, events = [], 0, 0
        for sent in request.get("resourceSpans") or request.get("batches") or ():
            resource = _attributes(sent.get("resource") or {})
            for part in sent.get("scopeSpans") or sent.get("instrumentationLibrarySpans") or ():
                scope = part.get("scope") or part.get("instrumentationLibrary") or {}
                name, version = _text(scope, "name"), _text(scope, "version")
                library = filled(name=name, version=version, attributes=_attributes(scope))
                if not (spans := part.get("spans")):
                    continue
                groups.append(group := Group(resource, library, []))
                limits.check_spans(count := count + len(spans))
                limits.check_events(events := events + sum(map(_events_and_links, spans)))
                for span in spans:
                    try:
                        group.spans.append(_span(span))
                    except _MALFORMED:
                        group.malformed += 1
    except TooLargeError:
        raise
    except _MALFORMED:
        raise FormatError("it does not have the shape of an OTLP trace request") from None
    return groups


def encode(group: Group, spans: Iterable[WireSpan]) -> Iterator[bytes]:
    """A request with the group's resource and library, in pieces, a span at a time."""
    resource = msgspec.json.encode({"attributes": _pairs(group.resource)})
    yield b'{"resourceSpans":[{"resource":%b,"scopeSpans":[{"scope":%b,"spans":[' % (
        resource,
        msgspec.json.encode(group.library),
    )
    for number, span in enumerate(spans):
        yield (b"," if number else b"") + msgspec.json.encode(_strict(span))
    yield b"]}]}]}\n"


def _events_and_links(span: Any) -> int:
    lists = (span.get("events"), span.get("links")) if type(span) is dict else ()
    return sum([len(items) for items in lists if type(items) is list])


def _span(span: dict[str, Any]) -> WireSpan:
    status = span.get("status") or {}
    extras = {name: _scalar(span[key]) for key, name in _EXTRAS.items() if span.get(key)}
    if links := span.get("links"):
        extras["links"] = [
            filled(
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


def _text(holder: dict[str, Any], key: str) -> str:
    value = holder.get(key)
    return value if type(value) is str else "" if value is None else str(value)


def _enum(value: Any, names: dict[str, int]) -> int:
    if type(value) is str and not value.isdecimal():
        return names.get(value.upper(), 0)
    return int(value or 0)


def _time(value: Any) -> int:
    if not 0 <= (nanoseconds := int(value or 0)) < 2**64:
        raise ValueError(value)
    return nanoseconds


def _attributes(holder: dict[str, Any], key: str = "attributes", depth: int = 0) -> Attributes:
    return {str(pair["key"]): _value(pair.get("value"), depth) for pair in holder.get(key) or ()}


def _value(value: Any, depth: int) -> Any:
    if type(value) is not dict:
        return _scalar(value)
    if type(text := value.get("stringValue")) is str:
        return text
    if depth > wire.MAX_NESTING:
        return wire.TOO_DEEP
    for form, given in value.items():
        if given is None:
            continue
        try:
            match form:
                case "intValue" if type(given) is str:
                    return int(given)
                case "doubleValue":
                    return wire.finite(float(given))
                case "arrayValue":
                    return [_value(item, depth + 1) for item in given.get("values") or ()]
                case "kvlistValue":
                    return _attributes(given, "values", depth + 1)
                case "bytesValue":
                    return Binary(binascii.a2b_base64(given, strict_mode=True))
        except _MALFORMED:
            pass  # kept as it was written
        return _scalar(given)
    return None


def _scalar(value: Any) -> Any:
    if type(value) is float:
        return wire.finite(value)
    return str(value) if type(value) in (dict, list) else value


def _camel_case(value: Any) -> Any:
    """Protobuf's own JSON printers can be told to keep the fields' original names."""
    if type(value) is dict:
        return {
            re.sub("_(.)", lambda letter: letter[1].upper(), key): _camel_case(item)
            for key, item in value.items()
        }
    return [_camel_case(item) for item in value] if type(value) is list else value


def _strict(span: WireSpan) -> dict[str, Any]:
    events = [
        {"timeUnixNano": str(one.time_ns), "name": one.name, "attributes": _pairs(one.attributes)}
        for one in span.events
    ]
    return filled(
        traceId=span.trace,
        spanId=span.id,
        parentSpanId=span.parent,
        name=span.name,
        kind=span.kind,
        startTimeUnixNano=str(span.start_ns),
        endTimeUnixNano=str(span.end_ns),
        attributes=_pairs(span.attributes),
        events=events,
        status=filled(code=span.status, message=span.message),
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
