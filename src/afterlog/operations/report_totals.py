"""Building reports: loading the runs, and adding up the cached summary of each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from afterlog.analysis.attempts import Attempt, RuleCounts
from afterlog.analysis.causes import Causes
from afterlog.analysis.report import DayTotals, Path, Report, ScopeTotals, totals
from afterlog.analysis.report.summary import RunSummary, decode_attempts, summarize
from afterlog.analysis.report.sums import Sums
from afterlog.config.sections import user_causes
from afterlog.config.symptoms import read_check_settings
from afterlog.model.rows import Run, RunFilter
from afterlog.model.sessions import nest_runs
from afterlog.model.times import DAY, midnights_between, now, to_datetime
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.operations.many_runs import in_batches, sessions_of, trace_if_cached
from afterlog.operations.run_lookup import load_runs, stream_runs
from afterlog.operations.summaries import cached_summaries
from afterlog.operations.traces import load_spans, value_resolver
from afterlog.storage.external_sort import ExternalSort

_DEFAULT_SERIES = 100
"""How many series, and attempts in each, a report of many runs lists if it is given no limit."""


def report_of_tree(
    context: StoreContext, tree: list[Run], agent: str | None, limit: int | None
) -> Report:
    """Return the report of one run and the commands inside it."""
    causes = Causes(user_causes(context.settings))
    trace = trace_if_cached(context, tree) or _trace(context, tree)
    return totals.run_report(trace, causes, value_resolver(context), agent, limit)


def report_of_many(context: StoreContext, filters: Filters, limit: int | None) -> Report:
    """Return one report of all the matching runs."""
    sums = Sums(with_tables=True, limit=_DEFAULT_SERIES if limit is None else limit)
    _add_up(run_summaries(context, filters), sums)
    scope, agent = filters.get("scope"), filters.get("agent")
    path = _critical_path(context, sums.longest[1], agent, limit)
    return totals.report(sums, path, "all scopes" if scope is None else scope, agent)


def totals_by_scope(context: StoreContext, filters: Filters) -> list[ScopeTotals]:
    """Return a row for each scope, the one with the latest run first."""
    sums = Sums(lambda scope, start_us: scope)
    return totals.by_scope(_add_up(run_summaries(context, filters), sums))


def totals_by_day(context: StoreContext, filters: Filters, tz: tzinfo | None) -> list[DayTotals]:
    """Return a row for each day, local or in `tz`."""
    return totals.by_day(sums_by_day(context, filters, tz))


def sums_by_day(
    context: StoreContext, filters: Filters, tz: tzinfo | None, with_tables: bool = False
) -> Sums:
    """Add up the work inside the filters' time range, each part of a run on its own day."""
    where = to_run_filter(context, filters | {"agent": None}, zone=tz)
    since, until = where.since_us or 0, where.until_us or 2**62
    horizon = now() + 365 * DAY  # a wrong clock could otherwise give a run millions of days

    def day(scope: str, start_us: int) -> str:
        is_in_range = since <= start_us < until
        return to_datetime(start_us).astimezone(tz).date().isoformat() if is_in_range else ""

    def edges(group: list[Run]) -> list[int]:
        start, end = min(run.start_us for run in group), max(run.end_us for run in group) + 1
        first, last = max(start, since), min(end, until)
        midnights = midnights_between(first, min(last, horizon), tz)
        return [first, *midnights, last] if midnights or (first, last) != (start, end) else []

    summaries = _summaries(context, where, filters.get("agent"), edges)
    return _add_up(summaries, Sums(day, with_tables=with_tables))


def fired_rules(context: StoreContext, filters: Filters) -> list[RuleCounts]:
    """Return a row for each rule that fired in the matching runs."""
    return totals.by_rule(_add_up(run_summaries(context, filters), Sums()))


def _add_up(summaries: Iterable[RunSummary], sums: Sums) -> Sums:
    # Which commands form series is known only at the end, so they wait on disk until then.
    waiting = ExternalSort(bytes, key=lambda commands: (0,))
    for summary in summaries:
        sums.add(summary)
        waiting.add(summary.commands)
    in_time_order = ExternalSort(Attempt, key=attrgetter("start_us", "run"))
    if sums.checked_commands:
        for commands in waiting:
            for command in decode_attempts(commands):
                if command.name in sums.checked_commands:
                    in_time_order.add(command)
    sums.add_commands(in_time_order)
    return sums


def run_summaries(context: StoreContext, filters: Filters) -> Iterator[RunSummary]:
    """Yield the summary of each matching run. In a report, `agent` selects spans, not runs."""
    where = to_run_filter(context, filters | {"agent": None})
    return _summaries(context, where, filters.get("agent"), lambda group: [])


def _summaries(
    context: StoreContext,
    where: RunFilter,
    agent: str | None,
    edges: Callable[[list[Run]], list[int]],
) -> Iterator[RunSummary]:
    """Yield the summaries. `edges` returns the instants at which to divide a run's, if any."""
    patterns = user_causes(context.settings)
    causes, resolve = Causes(patterns), value_resolver(context)
    kind = "report" if agent is None else f"report of {agent!a}"
    cached = partial(
        cached_summaries,
        context.index,
        compute=lambda group: summarize(
            _trace(context, group), causes, resolve, agent, edges(group)
        ),
        result_type=RunSummary,
        settings=(patterns, read_check_settings(context.settings)),
    )
    for batch in in_batches(stream_runs(context, where, None, priced=False)):
        groups = _with_nested_runs(context, where, batch)
        if agent is not None:
            groups = [group for group in groups if any(agent in run.agents for run in group)]
        divided = {group[0].id: group for group in groups if edges(group)}
        yield from cached([group for group in groups if group[0].id not in divided], kind=kind)
        if divided:
            yield from cached([*divided.values()], kind=f"{kind} by day", clock_key=edges)


def _critical_path(
    context: StoreContext, run_ids: list[str], agent: str | None, limit: int | None
) -> Path:
    """Return the critical path of the first of these runs, with the others inside it."""
    runs = {run.id: run for run in load_runs(context, RunFilter(runs=(*run_ids,)), priced=False)}
    if not run_ids or not (root := runs.pop(run_ids[0], None)):
        return Path()
    (path,) = cached_summaries(
        context.index,
        [[root, *_oldest_first(runs.values())]],
        lambda group: totals.path_of(_trace(context, group), agent, limit),
        kind="critical path",
        result_type=Path,
        settings=(agent, limit),
    )
    return path


def _with_nested_runs(context: StoreContext, where: RunFilter, batch: list[Run]) -> list[list[Run]]:
    """Return each run that stands alone, followed by the matching runs that are shown inside it.

    A run that is shown inside a session is left out, whichever batch that session is in.
    """
    sessions = {run.id: run for run in sessions_of(context, where, batch)}
    roots = [run for run in batch if not _is_nested(run, sessions.get(run.session or ""))]
    naming_a_root = replace(where, sessions=tuple(run.id for run in roots if not run.session))
    by_session = defaultdict(list)
    for run in _oldest_first(load_runs(context, naming_a_root, priced=False)):
        by_session[run.session].append(run)
    return [
        [root, *(run for run in by_session[root.id] if _is_nested(run, root))] for root in roots
    ]


def _is_nested(run: Run, session: Run | None) -> bool:
    """Return whether a run is in its session's scope, and overlaps it in time."""
    if session is None or session.scope != run.scope:
        return False
    return session.start_us <= run.end_us and run.start_us <= session.end_us


def _oldest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=attrgetter("start_us", "id"))


def _trace(context: StoreContext, group: list[Run]) -> Trace:
    """Return the runs as one trace, without events or prices, which no report uses."""
    return nest_runs([Trace(run, load_spans(context, run), []) for run in group])
