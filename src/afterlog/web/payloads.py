"""The reading routes, as plain functions of a store. They need no web framework.

A signature is the route's contract: requests are checked against it, the OpenAPI description is
made from it, and `msgspec.json.encode` of the result is the body.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, Unpack

from afterlog.analysis.cost import By
from afterlog.analysis.diff_attempts import AttemptDiff
from afterlog.analysis.media import media_type
from afterlog.analysis.symptoms import SEVERE_SYMPTOMS
from afterlog.config.zones import time_zone
from afterlog.model.records import Kind, Status
from afterlog.operations.export import ExportFormat
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.store import Store
from afterlog.render.artifacts import indented
from afterlog.web import outline, shapes
from afterlog.web import step as pane
from afterlog.web import waterfall as rows
from afterlog.web.parameters import (
    MOST_ROWS,
    AgentRange,
    Limit,
    Number,
    Offset,
    PlainName,
    RunId,
    SpanId,
    Tail,
    Text,
    Where,
    Zone,
)

TEXT = "text/plain; charset=utf-8"
_BLOCK = 256 * 1024


class Content(NamedTuple):
    """An artifact, with a type that no browser runs."""

    body: bytes
    media_type: str


class Download(NamedTuple):
    name: str
    pieces: Iterator[bytes]


def about(store: Store) -> shapes.About:
    """The store and its scopes."""
    from importlib.metadata import version

    place = store.location.encode(errors="backslashreplace").decode()
    return shapes.About(version("afterlog"), place, store.scopes())


def traces(
    store: Store,
    *,
    limit: Limit = 50,
    offset: Offset = 0,
    status: Status | None = None,
    **where: Unpack[Where],
) -> shapes.RunPage:
    """Runs, newest first."""
    found = store.runs(status=status, limit=limit + 1, offset=offset, **where)
    runs = [run.as_json() for run in found[:limit]]
    return {"runs": runs, "next_offset": offset + limit if len(found) > limit else None}


def trace(store: Store, run: RunId) -> outline.Outline:
    """A run with all its spans and events, without their values."""
    return outline.outline(store.call(cached_trace, run), store.catalog)


def step(store: Store, run: RunId, span: SpanId) -> shapes.Span:
    """One span and its events, with their values whole.

    Bytes among them are `{"$afterlog": "bytes", "size", "media_type", "base64"}`.
    """
    whole = store.call(cached_trace, run)
    return outline.detail(store, whole, whole.span(span))


def waterfall(store: Store, run: RunId) -> rows.Waterfall:
    """A run as the viewer draws it. This changes with the viewer."""
    return rows.waterfall(store.call(cached_trace, run), store.catalog)


def waterfall_step(store: Store, run: RunId, span: SpanId) -> dict[str, Any]:
    """A span as the viewer's detail pane shows it. This changes with the viewer."""
    whole = store.call(cached_trace, run)
    return next(pane.steps(store, whole, [whole.span(span)]))


def artifact(store: Store, run: RunId, span: SpanId, name: PlainName) -> Content:
    """An artifact. Text and JSON are `text/plain`, whatever their name."""
    value = store.artifact(run, name, span=span)
    if isinstance(value, bytes):
        return Content(value, media_type(value))
    return Content((value if isinstance(value, str) else indented(value)).encode(), TEXT)


def artifact_by_name(store: Store, run: RunId, span: SpanId, *, name: Text) -> Content:
    """An artifact whose name does not fit in a path."""
    return artifact(store, run, span, name)


def report(
    store: Store, run: RunId, *, agent: Text | None = None, limit: Limit = 50
) -> shapes.Report:
    """Where a run's time went, what failed, and whether its attempts converge."""
    return store.report(run, agent=agent, limit=limit).as_json()


def why(store: Store, run: RunId) -> shapes.Symptoms:
    """A run's symptoms."""
    return {"symptoms": store.why(run).symptoms, "severe": list(SEVERE_SYMPTOMS)}


def diff(store: Store, *, a: RunId, b: RunId) -> shapes.RunDiff:
    """Two runs in one aligned tree."""
    return store.diff(a, b).as_json()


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
    store: Store, run: RunId, *, format: Literal[ExportFormat, "html"] = "ndjson"
) -> Download:
    """A run with all its content, as one file."""
    if format == "html":
        from afterlog.web.standalone import standalone  # which is made of these payloads

        return Download("afterlog-run.html", iter([standalone(store, run)]))
    suffix = "json" if format == "otlp" else format
    return Download(f"afterlog-run.{suffix}", _joined(store.export(run, format=format)))


def _joined(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """A server changes threads for each piece, which costs more than making a small one."""
    block = bytearray()
    for piece in pieces:
        block += piece
        if len(block) >= _BLOCK:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def events(
    store: Store,
    *,
    run: RunId | None = None,
    type: Text | None = None,
    source: Text | None = None,
    tail: Tail = 200,
    **where: Unpack[Where],
) -> shapes.Records:
    """The latest records. `type` and `source` take globs; `type` takes several, with commas."""
    types = type.split(",") if type else ()
    found = store.events(run=run, types=types, source=source, tail=tail, **where)
    return {"records": list(found)}


def search(
    store: Store,
    *,
    q: Text,
    limit: Limit = 50,
    offset: Offset = 0,
    run: RunId | None = None,
    kind: Literal[Kind, "event", "artifact"] | None = None,
    **where: Unpack[Where],
) -> shapes.HitPage:
    """The fields and artifacts that hold some text."""
    end = offset + limit
    found = store.search(q, run=run, kind=kind, limit=end + 1, **where)
    hits = [hit.as_json() | {"before": hit.before, "after": hit.after} for hit in found[offset:end]]
    return {"hits": hits, "next_offset": end if len(found) > end else None}


def cost(
    store: Store,
    *,
    by: By = "day",
    run: RunId | None = None,
    tz: Zone | None = None,
    limit: Limit | None = None,
    **where: Unpack[Where],
) -> shapes.Cost:
    """What the model calls cost. `total` also covers the groups that `limit` left `omitted`."""
    most = limit or (MOST_ROWS if by == "run" else None)
    return store.cost(by, run=run, tz=tz, limit=most, **where).as_json()


def report_scope(store: Store, *, limit: Limit = 50, **where: Unpack[Where]) -> shapes.Report:
    """The runs of a scope, or of every scope, as one report."""
    return store.report_scope(limit=limit, **where).as_json()


def report_scopes(store: Store, **where: Unpack[AgentRange]) -> shapes.Scopes:
    """Totals for each scope, over the last 30 days unless `since` is given."""
    return {"scopes": [row.as_json() for row in store.report_scopes(**where)]}


def report_days(store: Store, *, tz: Zone | None = None, **where: Unpack[Where]) -> shapes.Days:
    """The time split and the causes of failure for each day."""
    found = store.report_days(tz=time_zone(tz)[1], **where)
    return {"days": [row.as_json() for row in found]}


def report_rules(store: Store, **where: Unpack[Where]) -> shapes.Rules:
    """How often each rule fired, and what became of it."""
    return {"rules": store.report_rules(**where)}


ROUTES: dict[str, Callable[..., Any]] = {
    "/api/about": about,
    "/api/traces": traces,
    "/api/traces/{run}": trace,
    "/api/traces/{run}/steps/{span}": step,
    "/api/traces/{run}/steps/{span}/artifacts": artifact_by_name,
    "/api/traces/{run}/steps/{span}/artifacts/{name}": artifact,
    "/api/traces/{run}/waterfall": waterfall,
    "/api/traces/{run}/waterfall/{span}": waterfall_step,
    "/api/traces/{run}/report": report,
    "/api/traces/{run}/why": why,
    "/api/traces/{run}/attempts/diff": diff_attempts,
    "/api/traces/{run}/export": export,
    "/api/diff": diff,
    "/api/events": events,
    "/api/search": search,
    "/api/cost": cost,
    "/api/report": report_scope,
    "/api/report/scopes": report_scopes,
    "/api/report/days": report_days,
    "/api/report/rules": report_rules,
}
