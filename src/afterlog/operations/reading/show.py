"""One run's spans."""

from typing import Annotated

from afterlog.model.errors import NotFoundError
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import Run, Span
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, RunOrLatest, operation
from afterlog.operations.filters import to_run_filter
from afterlog.operations.run_lookup import load_runs
from afterlog.operations.traces import find_trace, with_full_values


class ShowRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None
    span: Annotated[str | None, Help("One span in full, by the start of its id.", "ID")] = None
    scope: Annotated[str | None, Help("The latest run of this scope.", "S")] = None


class RunSpans(JsonStruct):
    """A run, and its spans in tree order."""

    run: Run
    spans: list[Span]


@operation
def show(context: StoreContext, request: ShowRequest) -> RunSpans:
    """Show a run's spans, or one of them, with their values in full."""
    trace = trace_to_show(context, request)
    spans = [trace.span(request.span)] if request.span else trace.spans
    return RunSpans(trace.run, list(with_full_values(context, spans, trace)))


def trace_to_show(context: StoreContext, request: ShowRequest) -> Trace:
    """Return the trace of the request's run, or of its scope's latest, with values unresolved."""
    run, scope = request.run, request.scope
    if run is None and scope is not None:
        latest = load_runs(context, to_run_filter(context, {"scope": scope}), limit=1)
        if not latest:
            raise NotFoundError(f"{context.location} has no run in {scope!r}. See: afterlog runs")
        run = latest[0].id
    return find_trace(context, run)
