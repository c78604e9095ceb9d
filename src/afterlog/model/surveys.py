"""The results of `why` and `check` as streams, for more runs than memory should hold."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from afterlog.model.rows import Run
from afterlog.model.verdicts import Checked, Symptom, Verdict


class Survey(Struct, frozen=True, kw_only=True):
    """The symptoms of many runs.

    Attributes:
        examined: How many runs were examined.
        ill: How many of them have a symptom.
        runs_with: How many have each kind of symptom.
        newest: The newest run that was examined.
        found: Each symptom with its run, worst first. It can be iterated more than once.
    """

    examined: int
    ill: int
    runs_with: Counter[str]
    newest: Run | None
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
