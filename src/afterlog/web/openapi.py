"""The OpenAPI description, made from the routes' parameters and result types."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from types import UnionType
from typing import Any, NotRequired, TypedDict, get_args, get_origin

import msgspec

from afterlog.analysis.media import BYTES_TYPES, OTHER_BYTES
from afterlog.model.json_output import json_type
from afterlog.model.records import SPAN_TYPES
from afterlog.model.rows import Event
from afterlog.operations.posted_records import EVENT_FIELDS, MAX_RECORDS, PostedRecord
from afterlog.operations.receive import Written
from afterlog.web.parameters import Parameters
from afterlog.web.receiver import EVENTS_PARAMETERS, JSON, NDJSON, PROTOBUF, PostedScore
from afterlog.web.routes import Content, Download, Route

Schema = dict[str, Any]

_ERRORS = {
    "400": "A parameter or the body is not valid",
    "401": "The token is missing or wrong",
    "403": "The Host or the Origin is not allowed",
    "503": "It cannot be done now; try again",
}
_READ_ERRORS = _ERRORS | {"404": "The run, span or artifact is not in the store"}
_WRITE_ERRORS = _ERRORS | {
    "403": "The Host or the Origin is not allowed, or the store takes no records",
    "413": "The body is over 64 MiB, as sent or after inflating, or has too many spans",
    "415": "The Content-Type or the Content-Encoding is not supported",
}
_MEDIA_TYPES: dict[object, tuple[str, ...]] = {
    Content: ("text/plain", *BYTES_TYPES),
    Download: (OTHER_BYTES,),
    Iterator[bytes]: ("text/event-stream",),
}
"""The result types that are not sent as JSON."""
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "query": {"type": "apiKey", "in": "query", "name": "token"},
}


class Problem(msgspec.Struct):
    """What went wrong, and what to do next."""

    message: str


class ExportRequest(TypedDict):
    """OTLP's ExportTraceServiceRequest. The variants that real senders write are read too."""


class PartialSuccess(TypedDict):
    rejectedSpans: str
    errorMessage: str


class ExportResponse(TypedDict):
    """Empty if every span was written."""

    partialSuccess: NotRequired[PartialSuccess]


class _Schemas:
    """The schemas of some result types, and the components that they refer to."""

    def __init__(self, results: list[Any]) -> None:
        types = [member for result in results for member in _members(result)]
        schemas, self.components = msgspec.json.schema_components(
            map(json_type, types), ref_template="#/components/schemas/{name}"
        )
        self._by_type = dict(zip(types, schemas, strict=True))

    def of(self, result: Any) -> Schema:
        first, *others = (self._by_type[member] for member in _members(result))
        return {"anyOf": [first, *others]} if others else first

    def content(self, result: Any, *other_types: str) -> Schema:
        """Return a body's `content`: the result, as JSON or in any of the other media types."""
        if result in _MEDIA_TYPES:
            return {media_type: {} for media_type in _MEDIA_TYPES[result]}
        return {JSON: {"schema": self.of(result)}} | {media_type: {} for media_type in other_types}

    def responses(self, result: Any, errors: dict[str, str], *other_types: str) -> Schema:
        responses = {"200": {"description": "Done", "content": self.content(result, *other_types)}}
        for status, reason in sorted(errors.items()):
            content = self.content(Problem, *other_types)
            responses[status] = {"description": reason, "content": content}
        return responses


def describe(routes: Mapping[str, Route], *, prefix: str, token: bool, open_writes: bool) -> Schema:
    """Return the description of the reading `routes`, and of those that write.

    `prefix` is where the app is mounted, and `token` says whether it asks for one.
    """
    results = [route.result for route in routes.values() if route.result not in _MEDIA_TYPES]
    posted = [PostedRecord, Written, PostedScore, Event, ExportRequest, ExportResponse]
    schemas = _Schemas([*results, Problem, *posted])
    security: list[Schema] = [{name: []} for name in _SECURITY_SCHEMES] if token else []
    write_security = {"security": [] if open_writes else security}
    paths = {path: {"get": _get(path, route, schemas)} for path, route in routes.items()}
    paths["/api/events"]["post"] = write_security | _post_events(schemas)
    paths["/api/score"] = {"post": _post_score(schemas)}
    paths["/v1/traces"] = {"post": write_security | _post_traces(schemas)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "afterlog", "version": version("afterlog")},
        "servers": [{"url": prefix or "/"}],
        "security": security,
        "paths": paths,
        "components": {"schemas": schemas.components, "securitySchemes": _SECURITY_SCHEMES},
    }


def _members(result: Any) -> tuple[Any, ...]:
    """Return the types in a union. msgspec describes a union of structs only if they have tags."""
    return get_args(result) if get_origin(result) is UnionType else (result,)


def _get(path: str, route: Route, schemas: _Schemas) -> Schema:
    summary, _, description = route.description.partition("\n\n")
    return {
        "operationId": route.name,
        "summary": summary,
        "description": description,
        "parameters": list(_parameters(path, route.parameters)),
        "responses": schemas.responses(route.result, _READ_ERRORS),
    }


def _post_events(schemas: _Schemas) -> Schema:
    record = {
        "anyOf": [
            schemas.of(PostedRecord),
            _event_schema(schemas.components[PostedRecord.__name__]),
        ]
    }
    records = {"type": "array", "items": record, "maxItems": MAX_RECORDS}
    content = {JSON: {"schema": {"anyOf": [record, records]}}, NDJSON: {}}
    return {
        "operationId": "send_events",
        "summary": "Write records: all of them or, if one is not valid, none.",
        "parameters": list(_parameters("", EVENTS_PARAMETERS)),
        "requestBody": {"required": True, "content": content},
        "responses": schemas.responses(Written, _WRITE_ERRORS),
    }


def _post_score(schemas: _Schemas) -> Schema:
    return {
        "operationId": "score",
        "summary": "Add a number to a run, at any time.",
        "requestBody": {"required": True, "content": schemas.content(PostedScore)},
        "responses": schemas.responses(Event, _READ_ERRORS | _WRITE_ERRORS),
    }


def _post_traces(schemas: _Schemas) -> Schema:
    return {
        "operationId": "send_traces",
        "summary": "Write spans, over OTLP/HTTP. It answers once they are written.",
        "requestBody": {"required": True, "content": schemas.content(ExportRequest, PROTOBUF)},
        "responses": schemas.responses(ExportResponse, _WRITE_ERRORS, PROTOBUF),
    }


def _parameters(path: str, parameters: Parameters) -> Iterator[Schema]:
    for name, parameter in parameters.items():
        described = {
            "name": name,
            "in": "path" if f"{{{name}}}" in path else "query",
            "required": parameter.required,
            "schema": parameter.schema,
        }
        if parameter.description:
            alias = f" Also accepted as `{parameter.alias}`." if parameter.alias else ""
            described["description"] = parameter.description + alias
        if "prefixItems" in parameter.schema:  # a pair, written with a comma
            described["explode"] = False
        yield described


def _event_schema(record: Schema) -> Schema:
    """An event may hold anything under a span's field names, since they move into its `data`."""
    fields = {name: field for name, field in record["properties"].items() if name in EVENT_FIELDS}
    fields["type"] = fields["type"] | {"not": {"enum": sorted(SPAN_TYPES)}}
    return {"title": "Event", "type": "object", "properties": fields, "required": ["type"]}
