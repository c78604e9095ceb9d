"""What is wrong with a run, or with many."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from afterlog.analysis.attempts import Attempt
from afterlog.analysis.ranking import WorstRuns
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms import (
    SEVERE_SYMPTOMS,
    SYMPTOM_NAMES,
    Examined,
    examine,
    symptom_settings,
)
from afterlog.analysis.symptoms.not_converging import not_converging_across_runs
from afterlog.analysis.symptoms.stalled import silence_key
from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now
from afterlog.model.verdicts import Diagnosis, Survey, Symptom
from afterlog.operations import many_runs
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Limit, Request, RunOrLatest, operation
from afterlog.operations.filters import Filters, selects_many_runs
from afterlog.operations.run_lookup import find_run, resolve_run, run_trees
from afterlog.operations.traces import history_resolver, load_nested_trace, value_resolver
from afterlog.storage.external_sort import ExternalSort


class WhyRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None
    filters: Filters = {}
    limit: Limit = None


class SymptomList(Struct):
    """Worst first. A healthy run has none. `severe` names the kinds to show as errors.

    `worst_runs` has the ids of the few runs that most deserve a look, in that order.
    """

    symptoms: list[Symptom]
    severe: list[str]
    worst_runs: list[str]


@operation
def why(context: StoreContext, request: WhyRequest) -> SymptomList:
    """Say what is wrong with a run, worst first, with the spans that show it. Start here.

    It finds symptoms such as crashes, failures, stalls, loops, error streaks and unverified edits.
    With scope or since in place of run, it looks at many runs.
    """
    result = survey(context, request)
    symptoms = [symptom for _, symptom in result.first(request.limit)]
    return SymptomList(symptoms, list(SEVERE_SYMPTOMS), [worst.run.id for worst in result.worst])


def survey(context: StoreContext, request: WhyRequest) -> Survey:
    """Return the counts and all the symptoms, without holding them or the runs in memory."""
    return _sort_symptoms(context, examine_runs(context, request))


def diagnose(context: StoreContext, request: WhyRequest) -> Diagnosis:
    """Return the runs that were examined and all their symptoms, as lists."""
    examined = list(examine_runs(context, request))
    result = _sort_symptoms(context, examined)
    symptoms = [symptom for _, symptom in result.first(None)]
    return Diagnosis([run for run, _ in examined], symptoms, result.worst)


def examine_runs(context: StoreContext, request: WhyRequest) -> Iterator[tuple[Run, Examined]]:
    settings = symptom_settings(context.settings)
    roles = Roles(settings, value_resolver(context))

    def analyze(tree: list[Run]) -> Examined:
        return examine(
            many_runs.trace_if_cached(context, tree) or load_nested_trace(context, tree),
            settings,
            roles,
            _silent_ms(context, tree),
            history_resolver(context),
        )

    if selects_many_runs(request.run, request.filters):
        yield from many_runs.analyze_each_run(
            context,
            request.filters,
            ("why", settings),
            analyze,
            Examined,
            running=True,
            clock_key=lambda tree: silence_key(settings, _silent_ms(context, tree)),
        )
    else:
        (tree,) = run_trees(context, [find_run(context, request.run)])
        yield tree[0], analyze(tree)


def _silent_ms(context: StoreContext, tree: list[Run]) -> float:
    """Return how long an open run has recorded nothing, or 0 for one that has ended."""
    if tree[0].status not in ("running", "unfinished"):
        return 0
    if any(run.status == "running" for run in tree):  # as loaded, it ends at the present
        tree = context.index.runs(RunFilter(runs=tuple(run.id for run in tree)))
    return (now() - max((run.end_us for run in tree), default=0)) / 1000


def _sort_symptoms(context: StoreContext, examined: Iterable[tuple[Run, Examined]]) -> Survey:
    """Sort the symptoms by kind, on disk, and add those that only show across runs.

    `examined` comes newest first, and so do the symptoms of one kind.
    """
    symptoms = ExternalSort(
        tuple[Run, Symptom], lambda pair: (SYMPTOM_NAMES.index(pair[1].symptom),)
    )
    by_run = ExternalSort(tuple[Run, Symptom], _by_run)
    commands = ExternalSort(Attempt, attrgetter("scope", "name", "start_us", "run"))

    def add(run: Run, symptom: Symptom) -> None:
        symptoms.add((run, symptom))
        by_run.add((run, symptom))

    count, newest = 0, None
    for run, result in examined:
        count, newest = count + 1, newest or run
        for symptom in result.symptoms:
            add(run, symptom)
        for command in result.commands:
            commands.add(command)
    for _, series in groupby(commands, attrgetter("scope", "name")):
        for symptom in not_converging_across_runs(series):
            add(resolve_run(context, symptom.run), symptom)
    runs_with_symptoms, runs_with, worst = 0, Counter[str](), WorstRuns()
    for _, group in groupby(by_run, lambda pair: pair[0].id):
        pairs = list(group)
        runs_with_symptoms += 1
        runs_with.update({symptom.symptom for _, symptom in pairs})
        worst.add(pairs[0][0], [symptom for _, symptom in pairs])
    return Survey(
        examined=count,
        runs_with_symptoms=runs_with_symptoms,
        runs_with=runs_with,
        newest=newest,
        worst=worst.ranked(),
        found=symptoms,
    )


def _by_run(pair: tuple[Run, Symptom]) -> tuple[int, str, int]:
    """Return a sort key that puts the newest run first, and its worst symptom first."""
    run, symptom = pair
    return -run.start_us, run.id, SYMPTOM_NAMES.index(symptom.symptom)
