"""Divides a run's figures among periods, such as the days on which a session was resumed."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from afterlog.analysis.failures import FAILED
from afterlog.analysis.report.figures import Figures
from afterlog.analysis.report.tables import is_counted_call
from afterlog.analysis.timing import OTHER, Timing, between_turns, whole_split


def split_figures(
    timing: Timing,
    edges: Sequence[int],
    agent: str | None,
    lost_us: Mapping[int, float],
    redone: Iterable[tuple[int, int]],
    failures: Iterable[tuple[int, str]],
) -> list[Figures]:
    """Return a run's figures between each two edges, but for the periods in which it only idled.

    Time is cut at the edges. A call, a failure or an attempt counts where it began, and a failed
    run where it ended. Whatever lies outside the edges is left out.

    Args:
        edges: Instants in order. A period starts at one, and ends before the next.
        agent: Count only the spans with this agent tag.
        lost_us: The time that spans lost to failed or repeated work, by their index in the trace.
        redone: The start of each attempt that another followed, and the time that it lost by that.
        failures: The start and the cause of each failure.
    """
    run, spans, idle = timing.trace.run, timing.trace.spans, between_turns(timing.trace)
    # There is a period before the first edge and one after the last, which are dropped at the end.
    periods = [Figures(start_us) for start_us in (0, *edges)]
    times = [[0.0] * 4 for _ in periods]
    runs: defaultdict[int, set[str]] = defaultdict(set)
    for index, start_us, _, share, category in timing.stints(edges):
        span, place = spans[index], bisect_right(edges, start_us)
        if agent in (None, span.agent):
            times[place][category] += share
            if span.id in idle:
                periods[place].idle_us += round(share)
            elif lost := lost_us.get(index):
                periods[place].failed_us += round(lost * share / timing.share[index])
    for span in spans:
        if agent in (None, span.agent) and span.id not in idle:
            runs[place := bisect_right(edges, span.start_us)].add(span.run)
            if is_counted_call(span):
                periods[place].calls += 1
                periods[place].untagged_calls += span.agent is None
    for start_us, redone_us in redone:
        periods[bisect_right(edges, start_us)].repeated_us += redone_us
    for start_us, cause in failures:
        causes = periods[bisect_right(edges, start_us)].causes
        causes[cause] = causes.get(cause, 0) + 1
    periods[bisect_right(edges, run.end_us)].failed_runs = int(run.status in FAILED)

    for place in range(1, len(edges)):
        figures, sums = periods[place], times[place]
        overlap = max(0, min(edges[place], run.end_us) - max(edges[place - 1], run.start_us))
        wall = round(sum(sums)) if agent else overlap
        sums[OTHER] += wall - sum(sums)  # the instants at which no span was open
        figures.time = whole_split(sums, wall)
        figures.idle_us = min(figures.idle_us, figures.time.wait_us)
        if runs[place] or figures.failed_runs or wall > figures.idle_us:
            figures.nested_runs = len(runs[place] - {run.id})
            figures.runs = figures.nested_runs + 1
    return [figures for figures in periods[1:-1] if figures.runs]
