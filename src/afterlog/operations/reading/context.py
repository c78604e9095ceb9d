"""What filled the context window of a run, or of many, and what each part cost."""

from afterlog.analysis.context_window.profile import Profile, profile
from afterlog.analysis.context_window.report import (
    ContextReport,
    RunTotals,
    add_up,
    report_on_run,
    run_totals,
)
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms import symptom_settings
from afterlog.model.rows import Run
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Limit, Request, RunOrLatest, operation
from afterlog.operations.filters import Filters, selects_many_runs
from afterlog.operations.many_runs import analyze_each_run, trace_if_cached
from afterlog.operations.run_lookup import find_run, run_trees
from afterlog.operations.traces import (
    find_trace,
    history_resolver,
    load_nested_trace,
    value_resolver,
)


class ContextRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None
    filters: Filters = {}
    limit: Limit = None


@operation
def context(context: StoreContext, request: ContextRequest) -> ContextReport:
    """Explain a run's cost: what filled the context window, what each part cost, and cache misses.

    Everything that enters a conversation is paid for again in each later call. With scope or since
    in place of run, it ranks the sources of cost over many runs, and says what to change.
    """
    settings = symptom_settings(context.settings)
    roles = Roles(settings, value_resolver(context))

    def profile_of(trace: Trace) -> Profile:
        return profile(trace, value_resolver(context), history_resolver(context))

    def totals_of(tree: list[Run]) -> RunTotals:
        trace = load_nested_trace(context, tree)
        return run_totals(profile_of(trace), trace, roles)

    if not selects_many_runs(request.run, request.filters):
        (tree,) = run_trees(context, [find_run(context, request.run)])
        trace = trace_if_cached(context, tree) or find_trace(context, tree[0].id)
        return report_on_run(profile_of(trace), trace, roles).first(request.limit)
    question = ("context", settings)
    each = analyze_each_run(context, request.filters, question, totals_of, RunTotals, running=True)
    return add_up(totals for _, totals in each).first(request.limit)
