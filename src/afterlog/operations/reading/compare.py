"""Groups of runs side by side."""

import re
from heapq import nsmallest
from itertools import chain, compress
from math import fsum
from typing import Annotated

from msgspec.structs import replace

from afterlog.analysis.comparison import (
    FAILED_STATUSES,
    Comparison,
    Problems,
    Sample,
    compare_samples,
)
from afterlog.analysis.intervals import Share
from afterlog.index.base import LabelGroup
from afterlog.model.errors import UsageError
from afterlog.model.rows import OPEN_STATUSES, Run, RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, operation
from afterlog.operations.filters import Filters, check_label, to_run_filter
from afterlog.operations.run_lookup import as_stored, load_runs, run_trees
from afterlog.operations.summaries import cached_summaries
from afterlog.operations.traces import history_resolver, load_nested_trace, value_resolver

_EXAMINED_IN_ALL = 600
"""How many runs are read in full, for symptoms and causes. The other figures cover every run."""

_FEWEST_EXAMINED = 10
_SYMPTOMS_IN_ERROR_RATE = {"failed", "crashed"}


class CompareRequest(Request, frozen=True, kw_only=True):
    by: Annotated[str, Help("The label whose values are the groups, or name, model or agent.")]
    baseline: Annotated[
        str | None,
        Help("The group to compare the others with. Default: the first by name.", "VALUE"),
    ] = None
    filters: Filters = {}
    limit: Annotated[int | None, Help("Only this many groups, the largest.", "N", minimum=1)] = None


@operation
def compare(context: StoreContext, request: CompareRequest) -> Comparison:
    """Put groups of runs side by side, such as two prompt versions, to see which is better.

    It gives errors, cost, tokens, time, scores, symptoms and causes of failure, with a 95% interval
    for each difference, and names two runs to diff. Runs without the label are left out.
    """
    by, index = as_stored(request.by), context.index
    where = to_run_filter(context, request.filters)
    check_label(context, by)
    context.prices.reload()
    groups = index.label_groups(where, by, context.prices)
    chosen = _choose(groups, request)
    ended = list(map(_without_running, chosen))
    samples = list(map(_sample, chosen, ended, _examine_some(context, ended)))
    return Comparison(by, compare_samples(samples), omitted=len(groups) - len(chosen))


def _choose(groups: list[LabelGroup], request: CompareRequest) -> list[LabelGroup]:
    """Return the groups to show: the baseline, then the others by name, with v2 before v10."""
    baseline = request.baseline and as_stored(request.baseline)
    if request.limit is not None and request.limit < 1:
        raise UsageError(f"The limit is {request.limit}. Give 1 or more.")
    largest = sorted(groups, key=lambda g: (g.value != baseline, -len(g.ids), g.value))
    if groups and baseline and largest[0].value != baseline:
        examples = ", ".join(group.value for group in largest[:10])
        raise UsageError(f"No matching run has {request.by}={baseline}. Some values: {examples}.")

    def order(group: LabelGroup) -> tuple[bool, str]:
        return group.value != baseline, re.sub("[0-9]+", lambda n: n[0].zfill(20), group.value)

    return sorted(largest[: request.limit], key=order)


def _without_running(group: LabelGroup) -> LabelGroup:
    """Return the group without the runs that are still running. It keeps all its scores."""
    if "running" not in group.statuses:
        return group
    is_over = [status != "running" for status in group.statuses]
    lists = ("ids", "statuses", "durations_us", "tokens", "costs")
    return replace(group, **{name: [*compress(getattr(group, name), is_over)] for name in lists})


def _sample(group: LabelGroup, ended: LabelGroup, examined: list[tuple[Run, Problems]]) -> Sample:
    """Return a group's measurements. A run that called no model cost nothing."""
    known_costs = [usd for usd in group.costs if usd is not None]
    costs = zip(ended.costs, ended.tokens, strict=True)
    durations = zip(ended.durations_us, ended.statuses, strict=True)
    return Sample(
        group=group.value,
        runs=len(group.ids),
        cost_usd=round(fsum(known_costs), 10) if known_costs else None,
        lower_bound=group.lower_bound or any(run.lower_bound for run, _ in examined),
        tokens=sum(filter(None, group.tokens)) or None,
        failed=Share(sum(map(ended.statuses.count, FAILED_STATUSES)), len(ended.ids)),
        costs=[usd or 0.0 for usd, tokens in costs if usd is not None or tokens == 0],
        token_counts=[tokens for tokens in ended.tokens if tokens is not None],
        durations=sorted([us / 1000 for us, status in durations if status not in OPEN_STATUSES]),
        scores=group.scores,
        examined=examined,
    )


def _examine_some(
    context: StoreContext, groups: list[LabelGroup]
) -> list[list[tuple[Run, Problems]]]:
    """Examine a sample of each group.

    It is drawn by the ids' last digits, which are random, so the next call finds most of it cached.
    """
    size = _sample_size([len(group.ids) for group in groups])
    drawn = [nsmallest(size, group.ids, key=lambda run_id: run_id[::-1]) for group in groups]
    runs = load_runs(context, RunFilter(runs=tuple(chain.from_iterable(drawn))))
    # The files stand for the settings in them, whose types only `_problems` has to load.
    settings = [path.read_bytes() for path in context.settings.files], context.prices.cache_key
    problems = cached_summaries(
        context.index,
        run_trees(context, runs),
        lambda tree: _problems(context, tree),
        kind="compare",
        result_type=Problems,
        settings=settings,
    )
    examined = {run.id: (run, found) for run, found in zip(runs, problems, strict=True)}
    return [[examined[run_id] for run_id in ids if run_id in examined] for ids in drawn]


def _sample_size(sizes: list[int]) -> int:
    """Return the most runs to examine in a group. What a small group leaves goes to the others."""
    left = _EXAMINED_IN_ALL
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return max(share, _FEWEST_EXAMINED)
        left -= size
    return _EXAMINED_IN_ALL


def _problems(context: StoreContext, tree: list[Run]) -> Problems:
    """Return what `why` and `report` find in a run that is not running. Their rules load slowly."""
    from afterlog.analysis.causes import Causes
    from afterlog.analysis.failures import Failures
    from afterlog.analysis.roles import Roles
    from afterlog.analysis.symptoms import examine, symptom_settings
    from afterlog.config.sections import user_causes

    trace, settings = load_nested_trace(context, tree), symptom_settings(context.settings)
    roles, causes = Roles(settings, value_resolver(context)), Causes(user_causes(context.settings))
    found = examine(trace, settings, roles, 0, history_resolver(context))
    kinds = {symptom.symptom for symptom in found.symptoms} - _SYMPTOMS_IN_ERROR_RATE
    names = {causes.of(failure).name for failure in Failures(trace, roles.resolve).origins()}
    return Problems(sorted(kinds), sorted(names))
