"""Comparing two runs, or two attempts."""

from typing import Annotated

from afterlog.analysis.diff import RunDiff, diff_runs
from afterlog.analysis.diff_attempts import AttemptDiff, diff_attempts, find_attempts
from afterlog.model.errors import UsageError
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, operation
from afterlog.operations.traces import find_trace, value_resolver
from afterlog.storage.shared_lists import SharingResolver


class DiffRequest(Request, frozen=True, kw_only=True):
    run: Annotated[
        str | None, Help("The run to compare from, such as one that worked.", alias="a")
    ] = None
    other: Annotated[
        str | None, Help("Default: the latest run or, with attempts, the same run.", alias="b")
    ] = None
    attempts: Annotated[
        tuple[int, int] | None,
        Help("Compare these two attempts: their briefs, answers and findings.", "A B", minimum=1),
    ] = None
    series: Annotated[
        str | None, Help("Which attempts, if the run has several series.", "NAME")
    ] = None


@operation
def diff(context: StoreContext, request: DiffRequest) -> RunDiff | AttemptDiff:
    """Compare two runs step by step, and find where they first diverge.

    With attempts, compare two attempts instead: their briefs, answers and findings, line by line.
    """
    if request.attempts:
        a, b = request.attempts
        return compare_attempts(context, request.run, a, b, request.series, request.other)
    if request.run is None or request.series:
        raise UsageError("Give two runs, or two attempts' numbers. See: afterlog runs")
    return compare_runs(context, request.run, request.other)


def compare_runs(context: StoreContext, run: str, other: str | None) -> RunDiff:
    """Return what changed from `run` to `other`, or else to the latest run."""
    first, second = find_trace(context, run), find_trace(context, other)
    if other is None and first.run.id == second.run.id:
        raise UsageError(f"{run} is the latest run. Give another to compare it with.")
    return diff_runs(first, second, SharingResolver(context.index.content).resolve)


def compare_attempts(
    context: StoreContext, run: str | None, a: int, b: int, series: str | None, other: str | None
) -> AttemptDiff:
    """Return what changed from attempt `a` of `run` to attempt `b` of `other`, or of that run."""
    first = second = find_trace(context, run)
    if other is None:
        old = new = find_attempts(first, {a, b}, series)
    else:
        second = find_trace(context, other)
        old = find_attempts(first, {a}, series)
        new = find_attempts(second, {b}, old[a].name)
    return diff_attempts((first, old[a]), (second, new[b]), value_resolver(context))
