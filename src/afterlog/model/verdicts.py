"""The results of `why` and `check`: as lists, and as streams for more runs than fit in memory."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from afterlog.model.rows import Run


class Symptom(Struct, frozen=True, gc=False):
    """Something that is wrong with a run.

    Attributes:
        symptom: The name of its kind, such as `loop`.
        message: One sentence that says what happened.
        spans: The ids of the spans that show it.
        run: The run's id.
        command: An afterlog command for a closer look.
    """

    symptom: str
    message: str
    spans: list[str]
    run: str
    command: str


class RankedRun(Struct, frozen=True):
    """A run that deserves a look, and its symptoms, worst first."""

    run: Run
    symptoms: list[Symptom]


class Diagnosis(Struct, frozen=True):
    """The runs that were examined, newest first, and their symptoms, worst first.

    `worst` has the few runs that most deserve a look, in that order.
    """

    runs: list[Run]
    symptoms: list[Symptom]
    worst: list[RankedRun] = []


class Verdict(Struct, frozen=True, gc=False):
    """The result of checking one rule against one run.

    It is `unknown` if the trace lacks what it takes to tell, and `skipped` if the run has nothing
    for the rule to check.
    """

    rule: str
    result: Literal["passed", "broken", "unknown", "skipped"]
    message: str
    spans: list[str]
    run: str
    command: str

    @property
    def failed(self) -> bool:
        return self.result in ("broken", "unknown")


class Checked(Struct, frozen=True):
    """The verdicts on some runs, newest run first."""

    runs: list[Run]
    verdicts: list[Verdict]

    @property
    def passed(self) -> bool:
        """Whether at least one rule passed, and none failed."""
        checked = any(verdict.result == "passed" for verdict in self.verdicts)
        return checked and not any(verdict.failed for verdict in self.verdicts)

    def __bool__(self) -> bool:
        """Return `passed`, so that `assert store.check()` cannot pass by mistake."""
        return self.passed


class Survey(Struct, frozen=True, kw_only=True):
    """The symptoms of many runs.

    Attributes:
        examined: How many runs were examined.
        runs_with_symptoms: How many of them have a symptom.
        runs_with: How many have each kind of symptom.
        newest: The newest run that was examined.
        worst: The few runs that most deserve a look, in that order.
        found: Each symptom with its run, worst first. It can be iterated more than once.
    """

    examined: int
    runs_with_symptoms: int
    runs_with: Counter[str]
    newest: Run | None
    worst: list[RankedRun]
    found: Iterable[tuple[Run, Symptom]]

    def first(self, limit: int | None) -> Iterator[tuple[Run, Symptom]]:
        """Iterate over the first `limit` symptoms, or over all of them if it is None."""
        return islice(self.found, None if limit is None else min(limit, sys.maxsize))


class Checking:
    """Yields each run's verdicts, newest run first. It can be iterated only once.

    `runs`, `results`, `first_failure` and `passed` cover the runs that it has yielded so far.
    """

    def __init__(self, parts: Iterable[Checked]) -> None:
        self._parts = parts
        self.runs = 0
        self.results: Counter[str] = Counter()
        self.first_failure: Verdict | None = None
        self._any_passed = False

    def __iter__(self) -> Iterator[Checked]:
        for part in self._parts:
            self.runs += len(part.runs)
            self.results.update(verdict.result for verdict in part.verdicts)
            failures = (verdict for verdict in part.verdicts if verdict.failed)
            self.first_failure = self.first_failure or next(failures, None)
            self._any_passed |= part.passed
            yield part

    @property
    def passed(self) -> bool:
        return self._any_passed and not self.first_failure
