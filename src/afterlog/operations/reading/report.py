"""Where the time went, what failed, and whether attempts converge."""

from typing import Annotated

from msgspec import Struct

from afterlog.analysis.attempts import RuleCounts
from afterlog.analysis.report import DayTotals, Report, ScopeTotals
from afterlog.config.sections import declared_rules
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.ids import short_id
from afterlog.model.json_output import JsonStruct
from afterlog.operations import report_totals
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Limit, Request, RunOrLatest, TimeZone, operation
from afterlog.operations.filters import Filters, selects_many_runs
from afterlog.operations.run_lookup import find_run, run_trees

_AGENT_HELP = {"agent": "Only the spans with this agent tag."}


class ReportRequest(Request, frozen=True, kw_only=True):
    filter_help = _AGENT_HELP | {"scope": "All the runs of this scope, as one report."}

    run: RunOrLatest = None
    filters: Filters = {}
    limit: Annotated[int | None, Help("At most this many rows in a table.", "N", minimum=0)] = None


class ScopesRequest(Request, frozen=True, kw_only=True):
    filter_help = _AGENT_HELP
    unused_filters = ("scope",)

    filters: Filters = {}
    limit: Limit = None


class DaysRequest(Request, frozen=True, kw_only=True):
    filter_help = _AGENT_HELP

    filters: Filters = {}
    tz: TimeZone = None


class RulesRequest(Request, frozen=True, kw_only=True):
    filter_help = _AGENT_HELP

    filters: Filters = {}
    limit: Limit = None


class ScopeList(JsonStruct):
    scopes: list[ScopeTotals]


class DayList(JsonStruct):
    days: list[DayTotals]


class RuleList(Struct):
    rules: list[RuleCounts]


@operation
def report(context: StoreContext, request: ReportRequest) -> Report:
    """Say where the time went, which steps were slowest, what failed, and which rules recur.

    With scope, since or until in place of run, it covers many runs.
    """
    if selects_many_runs(request.run, request.filters | {"agent": None}):
        return report_totals.report_of_many(context, request.filters, request.limit)
    agent = request.filters.get("agent")
    (tree,) = run_trees(context, [find_run(context, request.run)])
    tags = sorted({tag for run in tree for tag in run.agents})
    if agent is not None and agent not in tags:
        raise NotFoundError(
            f"Run {short_id(tree[0].id)} in {context.location} has no spans of agent {agent!r}. "
            f"Its agents: {', '.join(tags) or 'none'}."
        )
    return report_totals.report_of_tree(context, tree, agent, request.limit)


@operation
def report_scopes(context: StoreContext, request: ScopesRequest) -> ScopeList:
    """Add up runs, time and failures for each scope. With no since or until, over 30 days."""
    filters = request.filters.copy()
    if filters.get("scope") is not None:
        raise UsageError("This lists every scope. For one scope, use its report.")
    if filters.get("until") is None:
        filters.setdefault("since", "30d")
    return ScopeList(report_totals.totals_by_scope(context, filters)[: request.limit])


@operation
def report_days(context: StoreContext, request: DaysRequest) -> DayList:
    """Give the time split and the causes of failure for each day."""
    from afterlog.config.zones import time_zone  # slow to load, and no other report needs it

    _, zone = time_zone(request.tz)
    return DayList(report_totals.totals_by_day(context, request.filters, zone))


@operation
def report_rules(context: StoreContext, request: RulesRequest) -> RuleList:
    """Count how often each rule fired, was fixed and came back. Those that never fired are last."""
    fired = report_totals.fired_rules(context, request.filters)
    return RuleList(with_declared_rules(context, fired)[: request.limit])


def with_declared_rules(context: StoreContext, fired: list[RuleCounts]) -> list[RuleCounts]:
    """Describe the rules that fired, and add those in `[rules]` that never did."""
    descriptions = declared_rules(context.settings)
    for rule in fired:
        rule.about = descriptions.pop(rule.rule, None)
    return [*fired, *(RuleCounts(name, about=about) for name, about in descriptions.items())]
