"""The symptoms of any number of runs, put in order on disk."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import groupby
from operator import attrgetter, itemgetter

from afterlog.analysis.attempts import Attempt
from afterlog.analysis.symptoms import SYMPTOM_NAMES, Examined
from afterlog.analysis.symptoms.not_converging import not_converging_across_runs
from afterlog.model.rows import Run
from afterlog.model.surveys import Survey
from afterlog.model.verdicts import Symptom
from afterlog.storage.external_sort import ExternalSort


def survey(examined: Iterable[tuple[Run, Examined]], run_of: Callable[[str], Run]) -> Survey:
    """`examined` comes newest first, and so do the symptoms of one kind."""
    found = ExternalSort(tuple[Run, Symptom], lambda pair: (SYMPTOM_NAMES.index(pair[1].symptom),))
    kinds = ExternalSort(tuple[str, str], lambda pair: pair)
    commands = ExternalSort(Attempt, attrgetter("scope", "name", "start_us", "run"))

    def add(run: Run, symptom: Symptom) -> None:
        found.add((run, symptom))
        kinds.add((run.id, symptom.symptom))

    count, newest = 0, None
    for run, one in examined:
        count, newest = count + 1, newest or run
        for symptom in one.symptoms:
            add(run, symptom)
        for command in one.commands:
            commands.add(command)
    for _, series in groupby(commands, attrgetter("scope", "name")):
        for symptom in not_converging_across_runs(series):
            add(run_of(symptom.run), symptom)
    ill, runs_with = 0, Counter[str]()
    for _, pairs in groupby(kinds, itemgetter(0)):
        ill += 1
        runs_with.update({kind for _, kind in pairs})
    return Survey(examined=count, ill=ill, runs_with=runs_with, newest=newest, found=found)
