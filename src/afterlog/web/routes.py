"""The reading routes. They need no web framework.

Each reading operation is served at `/api/` and its name, with the parameters of its request. The
functions here add the routes that the viewer needs, and those that answer with a file.
"""

import inspect
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from msgspec import NODEFAULT, Struct

from afterlog.analysis.cost import PERIODS
from afterlog.analysis.diff_attempts import AttemptDiff
from afterlog.analysis.media import media_type
from afterlog.operations.declaration import Operation, all_operations
from afterlog.operations.export import ExportContents, ExportFormat, export_contents
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.store import Store
from afterlog.render.artifacts import indented_json
from afterlog.web.attempts import attempt_pair, attempt_series
from afterlog.web.compare import step_words
from afterlog.web.context import build_context_tab
from afterlog.web.conversation import Page, cached_conversation
from afterlog.web.detail_pane import span_panes
from afterlog.web.lists.choices import choices, label_values
from afterlog.web.lists.costs import cost_list
from afterlog.web.lists.groups import groups
from afterlog.web.lists.runs import run_list
from afterlog.web.lists.search import hit_list
from afterlog.web.lists.trends import cost_trend, work_trend
from afterlog.web.outline import Outline, SpanDetail, build_outline, span_detail
from afterlog.web.parameters import (
    MAX_ROWS,
    Flag,
    Number,
    Parameters,
    PlainName,
    RunId,
    SpanId,
    Text,
    function_parameters,
    request_parameters,
)
from afterlog.web.span_filter import matching_rows
from afterlog.web.standalone import standalone
from afterlog.web.waterfall import Waterfall, build_waterfall

_TEXT = "text/plain; charset=utf-8"
_BLOCK_BYTES = 256 * 1024
# Where the command line would go on to the end, a route stops here unless it is asked for more.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "runs": {"limit": 50},
    "compare": {"limit": 20},
    "search": {"limit": 50},
    "report": {"limit": 50},
    "events": {"tail": 200},
    "sql": {"limit": MAX_ROWS},
}


class Route(NamedTuple):
    """`answer(store, **values)` returns a `result`, given the values of some `parameters`."""

    name: str
    description: str
    parameters: Parameters
    result: Any
    answer: Callable[..., Any]


class Content(NamedTuple):
    """An artifact, with a media type that no browser runs."""

    body: bytes
    media_type: str


class Download(NamedTuple):
    name: str
    pieces: Iterator[bytes]


class About(Struct):
    """The store that is served."""

    version: str
    store: str
    scopes: list[str]


def function_route(function: Callable[..., Any]) -> Route:
    """Return the route that calls `function` with the store and the URL's parameters."""
    result = inspect.signature(function).return_annotation
    description = inspect.getdoc(function) or ""
    return Route(function.__name__, description, function_parameters(function), result, function)


def _operation_route(operation: Operation) -> Route:
    defaults = _DEFAULTS.get(operation.name, {})

    def answer(store: Store, /, **values: Any) -> Any:
        return store.call(operation.function, operation.request.from_values(defaults | values))

    parameters = request_parameters(operation.request, defaults)
    description = inspect.cleandoc(operation.description)
    return Route(operation.name, description, parameters, operation.result, answer)


_OPERATIONS = {name: _operation_route(operation) for name, operation in all_operations().items()}


def _run_route(name: str, *others: str) -> Route:
    """Return an operation's route for one run, which is in the path, and some other parameters."""
    route = _OPERATIONS[name]
    parameters = {"run": route.parameters["run"]._replace(default=NODEFAULT, description=None)}
    parameters |= {other: route.parameters[other] for other in others}
    summary, _, _ = route.description.partition("\n\n")
    return route._replace(name=f"{name}_of_run", description=summary, parameters=parameters)


def _list_route(function: Callable[..., Any]) -> Route:
    route = _operation_route(Operation.of(function))
    return route._replace(description=f"{route.description}\n\nThis changes with the viewer.")


def _report(store: Store, /, **values: Any) -> Any:
    """With no run, this route covers every run, where the command covers the latest."""
    if "run" in values:
        return _OPERATIONS["report"].answer(store, **values)
    return store.report_scope(**_DEFAULTS["report"] | values)


def _cost(store: Store, /, **values: Any) -> Any:
    """Periods, models and scopes are few enough to list, but runs and labels' values are not."""
    if values.get("by", "day") not in (*PERIODS, "model", "scope"):
        values.setdefault("limit", MAX_ROWS)
    return _OPERATIONS["cost"].answer(store, **values)


def about(store: Store) -> About:
    """The store and its scopes."""
    location = store.location.encode(errors="backslashreplace").decode()
    return About(version("afterlog"), location, store.scopes())


def trace(store: Store, run: RunId) -> Outline:
    """A run with all its spans and events, without their values."""
    return build_outline(store.call(cached_trace, run), store.catalog)


def step(store: Store, run: RunId, span: SpanId) -> SpanDetail:
    """One span and its events, with their values whole.

    Bytes among them are `{"$afterlog": "bytes", "size", "media_type", "base64"}`.
    """
    run_trace = store.call(cached_trace, run)
    return span_detail(store, run_trace, run_trace.span(span))


def waterfall(store: Store, run: RunId, *, first: Number | None = None) -> Waterfall:
    """A run as the viewer draws it, or its `first` rows. This changes with the viewer."""
    return build_waterfall(store.call(cached_trace, run), store.catalog, first)


def waterfall_step(store: Store, run: RunId, span: SpanId) -> dict[str, Any]:
    """A span as the viewer's detail pane shows it. This changes with the viewer."""
    run_trace = store.call(cached_trace, run)
    return next(span_panes(store, run_trace, [run_trace.span(span)]))


def conversation(store: Store, run: RunId) -> dict[str, Any]:
    """The outline of the viewer's Conversation tab. This changes with the viewer."""
    return store.call(cached_conversation, run).outline()


def conversation_page(
    store: Store, run: RunId, *, page: Number = 1, agent: SpanId | None = None
) -> Page:
    """Some messages of the main agent, or of a sub-agent. This changes with the viewer."""
    return store.call(cached_conversation, run).page(page, agent)


def context_tab(store: Store, run: RunId) -> dict[str, Any]:
    """The viewer's Context tab. This changes with the viewer."""
    return build_context_tab(store, store.call(cached_trace, run))


def artifact_file(store: Store, run: RunId, span: SpanId, name: PlainName) -> Content:
    """An artifact. Text and JSON are `text/plain`, whatever their name."""
    value = store.artifact(run, name, span=span)
    if isinstance(value, bytes):
        return Content(value, media_type(value))
    text = value if isinstance(value, str) else indented_json(value)
    return Content(text.encode(), _TEXT)


def artifact_by_name(store: Store, run: RunId, span: SpanId, *, name: Text) -> Content:
    """An artifact whose name does not fit in a path."""
    return artifact_file(store, run, span, name)


def diff_attempts(
    store: Store,
    run: RunId,
    *,
    a: Number,
    b: Number,
    series: Text | None = None,
    other_run: RunId | None = None,
) -> AttemptDiff:
    """Two attempts, line by line. `series` is a name, or the id of an attempt in it."""
    return store.diff_attempts(run, a, b, series=series, other_run=other_run)


def export(
    store: Store,
    run: RunId,
    *,
    format: Literal[ExportFormat, "html"] = "ndjson",
    content: Flag = True,
) -> Download:
    """A run as one file, with all its content unless `content` is false."""
    if format == "html":
        return Download("afterlog-run.html", iter([standalone(store, run, content=content)]))
    suffix = "json" if format == "otlp" else format
    pieces = store.export(run, format=format, content=content)
    return Download(f"afterlog-run.{suffix}", _in_blocks(pieces))


def describe_export(store: Store, run: RunId) -> ExportContents:
    """What an export of a run would hold, in words."""
    return store.call(export_contents, run)


def _in_blocks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Join small pieces: the server changes threads for each, which costs more than making one."""
    block = bytearray()
    for piece in pieces:
        block += piece
        if len(block) >= _BLOCK_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


_LISTS = (choices, label_values, run_list, hit_list, cost_trend, work_trend, cost_list, groups)

ROUTES: dict[str, Route] = {
    **{f"/api/{name.replace('_', '/')}": route for name, route in _OPERATIONS.items()},
    "/api/report": _OPERATIONS["report"]._replace(
        answer=_report, description="The report of one run or, with none, of all that match."
    ),
    "/api/cost": _OPERATIONS["cost"]._replace(answer=_cost),
    **{f"/api/viewer/{one.__name__}": _list_route(one) for one in _LISTS},
    "/api/about": function_route(about),
    "/api/traces": _OPERATIONS["runs"]._replace(name="traces"),
    "/api/traces/{run}": function_route(trace),
    "/api/traces/{run}/steps/{span}": function_route(step),
    "/api/traces/{run}/steps/{span}/artifacts": function_route(artifact_by_name),
    "/api/traces/{run}/steps/{span}/artifacts/{name}": function_route(artifact_file),
    "/api/traces/{run}/waterfall": function_route(waterfall),
    "/api/traces/{run}/waterfall/{span}": function_route(waterfall_step),
    "/api/traces/{run}/waterfall/{span}/words": function_route(step_words),
    "/api/traces/{run}/matches": function_route(matching_rows),
    "/api/traces/{run}/series": function_route(attempt_series),
    "/api/traces/{run}/series/pair": function_route(attempt_pair),
    "/api/traces/{run}/conversation": function_route(conversation),
    "/api/traces/{run}/conversation/messages": function_route(conversation_page),
    "/api/traces/{run}/windows": function_route(context_tab),
    "/api/traces/{run}/report": _run_route("report", "agent", "limit"),
    "/api/traces/{run}/why": _run_route("why"),
    "/api/traces/{run}/attempts/diff": function_route(diff_attempts),
    "/api/traces/{run}/export": function_route(export),
    "/api/traces/{run}/export/contents": function_route(describe_export),
}
