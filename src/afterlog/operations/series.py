"""The series of attempts that a run has, or is a part of."""

from afterlog.analysis.attempts import Series, attempts_in, group_into_series, most_urgent_first
from afterlog.analysis.failures import is_replay
from afterlog.analysis.report.summary import decode_attempts
from afterlog.analysis.timing import is_command
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.report_totals import run_summaries


def series_inside(trace: Trace) -> list[Series]:
    """Return the series that the run's own report lists, with all their attempts."""
    attempts = (a for a in attempts_in(trace).values() if not is_replay(trace.by_id[a.span]))
    return sorted(group_into_series(attempts), key=most_urgent_first)


def series_around(context: StoreContext, trace: Trace) -> list[Series]:
    """Return `series_inside` and, if the run is one command, the series that its scope lists it in.

    That one comes first, and has the commands of the same name from other runs too.
    """
    inside, root = series_inside(trace), trace.root
    if not is_command(root):
        return inside
    across_runs = group_into_series(
        command
        for summary in run_summaries(context, {"scope": trace.run.scope})
        for command in decode_attempts(summary.commands)
        if command.name == root.name
    )
    return across_runs + [s for s in inside if s.name != root.name or s.attempts[0].series]
