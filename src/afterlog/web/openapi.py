"""The OpenAPI description, made from the routes' signatures and the types that they answer with."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from typing import Annotated, Any, NotRequired, TypedDict, get_args, get_origin

import msgspec

from afterlog.analysis.media import BYTES_TYPES, OTHER_BYTES
from afterlog.model.records import SPAN_TYPES
from afterlog.operations.receive import Written
from afterlog.operations.sent import EVENT_FIELDS, MOST_RECORDS, Sent
from afterlog.web import payloads, receiver
from afterlog.web.parameters import Parameter, parameters_of
from afterlog.web.receiver import JSON, NDJSON, PROTOBUF
from afterlog.web.shapes import Problem

Schema = dict[str, Any]

_REFUSALS = {
    "400": "A parameter or the body is not valid",
    "401": "The token is missing or wrong",
    "403": "The Host or the Origin is not allowed",
    "503": "It cannot be done now; try again",
}
_OF_READERS = {"404": "The run, span or artifact is not in the store"}
_OF_WRITERS = {
    "403": "The Host or the Origin is not allowed, or the store takes no records",
    "413": "The body is over 64 MiB, as sent or after inflating, or has too many spans",
    "415": "The Content-Type or the Content-Encoding is not supported",
}
_NOT_JSON: dict[object, tuple[str, ...]] = {
    payloads.Content: ("text/plain", *BYTES_TYPES),
    payloads.Download: (OTHER_BYTES,),
    Iterator[bytes]: ("text/event-stream",),
}


class ExportRequest(TypedDict):
    """OTLP's ExportTraceServiceRequest. The variants that real senders write are read too."""


class PartialSuccess(TypedDict):
    rejectedSpans: str
    errorMessage: str


class ExportResponse(TypedDict):
    """Empty if every span was written."""

    partialSuccess: NotRequired[PartialSuccess]


def describe(
    readers: Mapping[str, Callable[..., Any]], *, prefix: str, token: bool, open_writes: bool
) -> Schema:
    """`prefix` is where the app is mounted."""
    answers = {path: _answer(one) for path, one in readers.items()}
    types = [one for one in answers.values() if one not in _NOT_JSON]
    types += (Problem, Sent, Written, ExportRequest, ExportResponse)
    made, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, made, strict=True))

    def content(answer: object, *others: str) -> Schema:
        if answer in _NOT_JSON:
            return {form: {} for form in _NOT_JSON[answer]}
        return {JSON: {"schema": schemas[answer]}} | {form: {} for form in others}

    def responses(answer: object, refusals: dict[str, str], *others: str) -> Schema:
        refused = {
            status: {"description": why, "content": content(Problem, *others)}
            for status, why in sorted((_REFUSALS | refusals).items())
        }
        return {"200": {"description": "Done", "content": content(answer, *others)}} | refused

    paths: dict[str, Schema] = {}
    for path, function in readers.items():
        summary, _, more = (inspect.getdoc(function) or "").partition("\n\n")
        paths[path] = {
            "get": {
                "operationId": function.__name__,
                "summary": summary,
                "description": more,
                "parameters": _parameters(path, parameters_of(function)),
                "responses": responses(answers[path], _OF_READERS),
            }
        }
    needed: list[Schema] = [{"bearer": []}, {"query": []}] if token else []
    writing = {"security": [] if open_writes else needed}
    one = {"anyOf": [schemas[Sent], _sent_event(components["Sent"])]}
    many = {"type": "array", "items": one, "maxItems": MOST_RECORDS}
    bodies = {JSON: {"schema": {"anyOf": [one, many]}}, NDJSON: {}}
    paths["/api/events"]["post"] = writing | {
        "operationId": "send_events",
        "summary": "Write records: all of them or, if one is not valid, none.",
        "parameters": _parameters("", receiver.EVENTS_PARAMETERS),
        "requestBody": {"required": True, "content": bodies},
        "responses": responses(Written, _OF_WRITERS),
    }
    otlp = {
        "operationId": "send_traces",
        "summary": "Write spans, over OTLP/HTTP. It answers once they are written.",
        "requestBody": {"required": True, "content": content(ExportRequest, PROTOBUF)},
        "responses": responses(ExportResponse, _OF_WRITERS, PROTOBUF),
    }
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "query": {"type": "apiKey", "in": "query", "name": "token"},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "afterlog", "version": version("afterlog")},
        "servers": [{"url": prefix or "/"}],
        "security": needed,
        "paths": paths | {"/v1/traces": {"post": writing | otlp}},
        "components": {"schemas": components, "securitySchemes": schemes},
    }


def _answer(function: Callable[..., Any]) -> Any:
    """An answer whose shape is worked out at run time has it as its annotation."""
    answer = inspect.signature(function).return_annotation
    return get_args(answer)[1] if get_origin(answer) is Annotated else answer


def _parameters(path: str, known: Mapping[str, Parameter]) -> list[Schema]:
    return [
        {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": one.required,
            "schema": msgspec.json.schema(one.type)
            | ({} if one.required or one.default is None else {"default": one.default}),
        }
        for name, one in known.items()
    ]


def _sent_event(record: dict[str, Any]) -> dict[str, Any]:
    """An event may hold anything under a span's field names, since they move into its `data`."""
    fields = {name: one for name, one in record["properties"].items() if name in EVENT_FIELDS}
    fields["type"] = fields["type"] | {"not": {"enum": sorted(SPAN_TYPES)}}
    return {"title": "Event", "type": "object", "properties": fields, "required": ["type"]}
