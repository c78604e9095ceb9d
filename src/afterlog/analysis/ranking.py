"""Picks, among many runs with symptoms, the few that most deserve a look."""

from math import log10

from afterlog.analysis.symptoms import SYMPTOM_TYPES
from afterlog.model.rows import Run
from afterlog.model.verdicts import RankedRun, Symptom

_KEPT = 5
_WEIGHTS = {kind.name: 100 / kind.rank for kind in SYMPTOM_TYPES}


class WorstRuns:
    """Keeps the runs with the worst symptoms and the most work at stake.

    Of runs with the same name and the same kinds of symptom, such as one command that fails every
    night, it keeps only one. Of equal ones, the first that was added stays.
    """

    def __init__(self) -> None:
        self._kept: dict[object, tuple[float, RankedRun]] = {}

    def add(self, run: Run, symptoms: list[Symptom]) -> None:
        """Consider a run, given all its symptoms, worst first."""
        kinds = tuple(dict.fromkeys(symptom.symptom for symptom in symptoms))
        key = run.name, kinds
        score = sum(map(_WEIGHTS.__getitem__, kinds)) * log10(10 + run.tool_calls + run.model_calls)
        if score > self._kept.get(key, (0,))[0]:
            self._kept[key] = score, RankedRun(run, symptoms)
            if len(self._kept) > _KEPT:
                del self._kept[min(reversed(self._kept), key=lambda key: self._kept[key][0])]

    def ranked(self) -> list[RankedRun]:
        """Return the runs that were kept, the one that most deserves a look first."""
        return [run for _, run in sorted(self._kept.values(), key=lambda pair: -pair[0])]
