"""Groups of runs side by side."""

import re
from collections import defaultdict
from collections.abc import Sequence
from heapq import nsmallest
from itertools import groupby
from math import fsum
from operator import itemgetter
from typing import Annotated
from zlib import crc32

from afterlog.analysis.comparison import (
    FAILED_STATUSES,
    Comparison,
    Problems,
    Sample,
    compare_samples,
)
from afterlog.analysis.intervals import Share
from afterlog.index.base import LabelledRun
from afterlog.model.errors import UsageError
from afterlog.model.rows import Run, RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help, Request, operation
from afterlog.operations.filters import Filters, check_label, to_run_filter
from afterlog.operations.run_lookup import as_stored, load_runs, run_trees
from afterlog.operations.summaries import cached_summaries
from afterlog.operations.traces import load_nested_trace, value_resolver

_EXAMINED_IN_ALL = 600
"""How many runs are read in full, for symptoms and causes. The other figures cover every run."""

_FEWEST_EXAMINED = 10
_NOT_ENDED = ("running", "unfinished")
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
    rows = index.labelled_runs(where, by, context.prices)
    runs = {value: list(group) for value, group in groupby(rows, itemgetter(0))}
    scores: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for value, name, score in index.labelled_scores(where, by):
        scores[value][name].append(score)
    values = _chosen_values(runs, request)
    ended = {value: [run for run in runs[value] if run[2] not in _NOT_ENDED] for value in values}
    examined = _examine_some(context, ended)
    samples = [_sample(v, runs[v], ended[v], scores[v], examined[v]) for v in values]
    return Comparison(by, compare_samples(samples), omitted=len(runs) - len(values))


def _chosen_values(runs: dict[str, list[LabelledRun]], request: CompareRequest) -> list[str]:
    """Return the groups to show: the baseline, then the others by name, with v2 before v10."""
    baseline = request.baseline and as_stored(request.baseline)
    if request.limit is not None and request.limit < 1:
        raise UsageError(f"The limit is {request.limit}. Give 1 or more.")
    largest = sorted(runs, key=lambda value: (value != baseline, -len(runs[value]), value))
    if runs and baseline and baseline not in runs:
        examples = ", ".join(largest[:10])
        raise UsageError(f"No matching run has {request.by}={baseline}. Some values: {examples}.")

    def order(value: str) -> tuple[bool, str, str]:
        return value != baseline, re.sub("[0-9]+", lambda digits: digits[0].zfill(20), value), value

    return sorted(largest[: request.limit], key=order)


def _sample(
    value: str,
    runs: Sequence[LabelledRun],
    ended: Sequence[LabelledRun],
    scores: dict[str, list[float]],
    examined: list[tuple[Run, Problems]],
) -> Sample:
    """Return a group's measurements. A run that called no model has 0 tokens, and cost nothing."""
    known_costs = [usd for *_, usd in runs if usd is not None]
    tokens = sum(filter(None, map(itemgetter(4), runs)))
    statuses = list(map(itemgetter(2), ended))
    return Sample(
        group=value,
        runs=len(runs),
        cost_usd=round(fsum(known_costs), 10) if known_costs else None,
        tokens=tokens or None,
        failed=Share(sum(map(statuses.count, FAILED_STATUSES)), len(ended)),
        costs=[usd or 0.0 for _, _, _, _, count, usd in ended if usd is not None or count == 0],
        token_counts=[count for _, _, _, _, count, _ in ended if count is not None],
        durations=sorted([ms for _, _, status, ms, _, _ in ended if status != "crashed"]),
        scores=scores,
        examined=examined,
    )


def _examine_some(
    context: StoreContext, groups: dict[str, list[LabelledRun]]
) -> dict[str, list[tuple[Run, Problems]]]:
    """Examine a sample of each group. It is drawn by a hash, so the next call finds it cached."""
    size = max(_FEWEST_EXAMINED, _EXAMINED_IN_ALL // (len(groups) or 1))
    chosen = {
        run_id: value
        for value, runs in groups.items()
        for run_id in nsmallest(size, map(itemgetter(1), runs), lambda id: crc32(id.encode()))
    }
    runs = load_runs(context, RunFilter(runs=tuple(chosen)))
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
    examined: dict[str, list[tuple[Run, Problems]]] = {value: [] for value in groups}
    for run, found in zip(runs, problems, strict=True):
        examined[chosen[run.id]].append((run, found))
    return examined


def _problems(context: StoreContext, tree: list[Run]) -> Problems:
    """Return what `why` and `report` find in a run that has ended. Their rules load slowly."""
    from afterlog.analysis.failures import Causes, failures
    from afterlog.analysis.roles import Roles
    from afterlog.analysis.symptoms import examine, symptom_settings
    from afterlog.config.sections import user_causes

    trace, settings = load_nested_trace(context, tree), symptom_settings(context.settings)
    found = examine(trace, settings, Roles(settings, value_resolver(context)), silent_ms=0)
    kinds = {symptom.symptom for symptom in found.symptoms} - _SYMPTOMS_IN_ERROR_RATE
    causes = set(map(Causes(user_causes(context.settings)).of, failures(trace)))
    return Problems(sorted(kinds), sorted(causes))
