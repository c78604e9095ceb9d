"""Turning `Sums` into finished reports."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from afterlog.analysis.attempts import RuleCounts
from afterlog.analysis.causes import Causes
from afterlog.analysis.failures import Resolve
from afterlog.analysis.permission_waits import likely_permission_waits
from afterlog.analysis.report import Cause, DayTotals, Group, Path, Report, ScopeTotals, Verb
from afterlog.analysis.report.figures import Figures
from afterlog.analysis.report.path import critical_path
from afterlog.analysis.report.summary import decode_attempts, summarize
from afterlog.analysis.report.sums import Sums
from afterlog.analysis.report.tables import to_step
from afterlog.analysis.report.tally import Tally
from afterlog.analysis.timing import between_turns
from afterlog.model.trace import Trace


def run_report(
    trace: Trace, causes: Causes, resolve: Resolve, agent: str | None, limit: int | None
) -> Report:
    """Return the report of one run, in which every figure is exact."""
    run, summary = trace.run, summarize(trace, causes, resolve, agent)
    sums = Sums(with_tables=True, limit=limit, exact=True)
    sums.add(summary)
    sums.add_commands(sorted(decode_attempts(summary.commands), key=attrgetter("start_us", "run")))
    result = report(sums, path_of(trace, agent, limit), run.name, agent)
    return replace(result, run=run.id, status=run.status)


def report(sums: Sums, path: Path, title: str, agent: str | None) -> Report:
    """Return the full report of sums that were added up with their tables."""
    figures, tables = sums.rows.get("") or Figures(0), sums.tables
    verbs = [Verb(key[0], *_columns(tally), *key[1:]) for key, tally in tables.verbs.items()]
    stages, agents = map(_groups, tables.stages_and_agents())
    return Report(
        title=title,
        run=None,
        status=None,
        agent=agent,
        runs=figures.runs,
        nested_runs=figures.nested_runs,
        time=figures.time,
        untimed_runs=figures.untimed_runs,
        idle_us=figures.idle_us,
        failed_us=figures.failed_us,
        repeated_us=figures.repeated_us,
        stages=stages,
        agents=agents,
        verbs=sorted(verbs, key=lambda row: (-row.total_us, row.name, row.kind, row.tagged)),
        slowest=tables.slowest,
        critical_steps=path.steps,
        critical_path=path.longest,
        failures=by_cause(sums),
        series_count=figures.series,
        series=sums.series,
        rules=by_rule(sums),
    )


def path_of(trace: Trace, agent: str | None, limit: int | None) -> Path:
    """Return the critical path, or one agent's steps on it. Idle time is not a step."""
    idle = between_turns(trace)
    path = [
        (span, duration_us)
        for span, duration_us in critical_path(trace)
        if (agent is None or span.agent == agent) and span.id not in idle
    ]
    longest = sorted(range(len(path)), key=lambda i: -path[i][1])[:limit]
    waits = likely_permission_waits(trace)
    return Path(len(path), [to_step(*path[i], trace.root, waits) for i in sorted(longest)])


def by_cause(sums: Sums) -> list[Cause]:
    """Return the causes of failure, those that hit the most runs first. It needs the tables."""
    causes = (
        replace(
            cause,
            verbs=_most_first(cause.verbs),
            commands=_most_first(cause.commands),
            rules=_most_first(cause.rules),
        )
        for cause in sums.tables.causes.values()
    )
    return sorted(causes, key=lambda cause: (-cause.runs, -cause.count, cause.cause))


def by_rule(sums: Sums) -> list[RuleCounts]:
    """Return the rules that fired, the most frequent first."""
    rows = (replace(rule, scopes=len(sums.rule_scopes[name])) for name, rule in sums.rules.items())
    return sorted(rows, key=lambda row: (-row.fired, row.rule))


def by_scope(sums: Sums) -> list[ScopeTotals]:
    """Return a row for each scope, the one with the latest run first."""
    rows = (
        ScopeTotals(
            **_totals(figures),
            scope=scope,
            start_us=figures.start_us,
            series=figures.series,
            not_converging=figures.not_converging,
        )
        for scope, figures in sums.rows.items()
    )
    return sorted(rows, key=lambda row: (-row.start_us, row.scope))


def by_day(sums: Sums) -> list[DayTotals]:
    """Return a row for each day, oldest first. The row named "" is what lies outside the range."""
    return [DayTotals(**_totals(sums.rows[day]), day=day) for day in sorted(sums.rows) if day]


def _totals(figures: Figures) -> dict[str, Any]:
    copied = ("runs", "failed_runs", "time", "idle_us", "calls", "untagged_calls")
    return {name: getattr(figures, name) for name in copied} | {
        "lost_us": figures.failed_us + figures.repeated_us,
        "failures": sum(figures.causes.values()),
        "causes": _most_first(figures.causes),
    }


def _most_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


def _groups(tallies: Mapping[str | None, Tally]) -> list[Group]:
    rows = (Group(name, *_columns(tally)) for name, tally in tallies.items())
    used = (row for row in rows if row.calls or row.total_us)
    return sorted(used, key=lambda row: (row.name is None, -row.total_us, row.name))


def _columns(tally: Tally) -> tuple[int, int, int | None, int | None, int, int, int]:
    median, p95 = tally.median_and_p95()
    return tally.calls, tally.total_us, median, p95, tally.wait_us, tally.failures, tally.cancelled
