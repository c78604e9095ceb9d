"""The files that a run edited, and its commits and pull requests."""

from afterlog.analysis.changes import Changes, find_changes
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Request, RunOrLatest, operation
from afterlog.operations.edited_files import load_edits
from afterlog.operations.traces import find_trace


class ChangesRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None


@operation
def changes(context: StoreContext, request: ChangesRequest) -> Changes:
    """List the files that a run edited, with lines added and removed, its commits and its PRs.

    To go the other way, list the runs with where file=PATH or commit=ID.
    """
    trace = find_trace(context, request.run)
    return find_changes(trace, load_edits(context, trace))
