"""Two runs, or two attempts, side by side."""

from typing import TYPE_CHECKING

from afterlog.model.errors import UsageError
from afterlog.operations.reading import Reading

if TYPE_CHECKING:
    from afterlog.analysis.diff import RunDiff
    from afterlog.analysis.diff_attempts import AttemptDiff


class Comparing(Reading):
    """Two runs, or two attempts, side by side."""

    def diff(self, a: str, b: str | None = None) -> "RunDiff":
        """What changed from run `a` to run `b`, or else to the latest, as one aligned tree."""
        from afterlog.analysis.diff import diff_runs

        first, second = self.trace(a), self.trace(b)
        if b is None and first.run.id == second.run.id:
            raise UsageError(f"{a} is the latest run. Give another to compare it with.")
        return diff_runs(first, second)

    def diff_attempts(
        self,
        run: str | None,
        a: int,
        b: int,
        *,
        series: str | None = None,
        other_run: str | None = None,
    ) -> "AttemptDiff":
        """The briefs, answers, artifacts and findings of two attempts, by their numbers.

        `series` chooses among several, by name or by an attempt's id. With `other_run`, attempt
        `b` is that run's.
        """
        from afterlog.analysis.diff_attempts import diff_attempts, find_attempts

        first = second = self.trace(run)
        if other_run is None:
            old = new = find_attempts(first, {a, b}, series)
        else:
            second = self.trace(other_run)
            old = find_attempts(first, {a}, series)
            new = find_attempts(second, {b}, old[a].name)
        return diff_attempts((first, old[a]), (second, new[b]), self.resolve)
