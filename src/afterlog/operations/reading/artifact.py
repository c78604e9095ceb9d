"""Listing a run's artifacts, and reading one."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Struct

from afterlog.model.errors import NotFoundError
from afterlog.model.ids import short_id
from afterlog.model.records import Artifact
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Request, RunOrLatest, operation
from afterlog.operations.traces import find_trace, resolve_value


class ArtifactRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None
    name: Annotated[str | None, Help("The artifact to read.")] = None
    span: Annotated[str | None, Help("Only in this span, or under it.", "ID")] = None
    attempt: Annotated[int | None, Help("Only in this attempt.", "N", minimum=1)] = None
    limit: Limit = None


class StoredArtifact(Struct, frozen=True):
    """An artifact and the span that holds it. `Store.artifact` gives the content."""

    run: str
    span: str
    span_name: str
    attempt: int | None
    name: str
    format: str
    size: int | None


class ArtifactList(Struct):
    artifacts: list[StoredArtifact]


class ArtifactContent(Struct):
    """`content` is text, a JSON value or bytes, which JSON gives as base64."""

    name: str
    content: Any


@operation
def artifact(context: StoreContext, request: ArtifactRequest) -> ArtifactList | ArtifactContent:
    """Read an artifact, such as a brief or a draft. With no name, list the artifacts.

    Of several with one name, it reads the last. Binary content comes as base64.
    """
    if request.name is None:
        return ArtifactList(list_artifacts(context, request))
    return ArtifactContent(request.name, read_artifact(context, request))


def list_artifacts(context: StoreContext, request: ArtifactRequest) -> list[StoredArtifact]:
    """Return the matching artifacts in tree order, whatever their names."""
    trace = find_trace(context, request.run)
    return [entry for entry, _ in _matching(trace, request)][: request.limit]


def read_artifact(context: StoreContext, request: ArtifactRequest) -> Any:
    """Return the content of the last artifact with the name. The span's own come first."""
    trace = find_trace(context, request.run)
    matches = list(_matching(trace, request))
    named = [(entry, stored) for entry, stored in matches if entry.name == request.name]
    if not named:
        names = ", ".join(dict.fromkeys(entry.name for entry, _ in matches)) or "none"
        raise NotFoundError(
            f"Run {short_id(trace.run.id)} has no artifact {request.name!r} there. It has: {names}."
        )
    span_id = trace.span(request.span).id if request.span else None
    in_span = [(entry, stored) for entry, stored in named if entry.span == span_id]
    _, last = (in_span or named)[-1]
    return resolve_value(context, last.value)


def _matching(trace: Trace, request: ArtifactRequest) -> Iterator[tuple[StoredArtifact, Artifact]]:
    top = trace.span(request.span) if request.span else trace.root
    outer_attempt = next((span.attempt for span in trace.ancestors(top) if span.attempt), None)
    attempts = {top.parent: outer_attempt}
    for span in trace.subtree(top):
        attempt = attempts[span.id] = span.attempt or attempts[span.parent]
        if request.attempt in (None, attempt):
            for stored in span.artifacts:
                place = (span.run, span.id, span.name, attempt)
                yield StoredArtifact(*place, stored.name, stored.format, stored.size), stored
