"""Adding up the summaries of any number of runs, in memory that does not grow with them."""

from collections.abc import Callable, Iterable
from itertools import islice

from afterlog.analysis.attempts import (
    Attempt,
    RuleCounts,
    Series,
    Skipped,
    group_into_series,
    most_urgent_first,
    shorten_series,
)
from afterlog.analysis.report.figures import Figures
from afterlog.analysis.report.summary import (
    RunSummary,
    count_rules,
    decode_series,
    decode_tables,
    redone_us,
)
from afterlog.analysis.report.tables import Tables

RowKey = Callable[[str, int], str]
"""Given a scope and the start of some work, returns the name of the row that it counts in."""

_BATCH_SIZE = 500


class Sums:
    """Running totals. Call `add` for each run, then `add_commands` once, and then read them.

    Args:
        row_key: How to group the figures. By default, all runs are in the row named "".
        with_tables: Whether to add up `tables` and keep `series`, which only a full report shows.
        limit: How many series to keep, and how many attempts in each. None keeps all.
        exact: Whether to keep every duration, so that medians are exact but memory grows.

    Attributes:
        longest: The working time and the ids of the run that worked longest.
        rule_scopes: The scopes in which each rule fired.
        checked_commands: The names of the commands that reported findings in any run.
    """

    def __init__(
        self,
        row_key: RowKey = lambda scope, start_us: "",
        *,
        with_tables: bool = False,
        limit: int | None = 0,
        exact: bool = False,
    ) -> None:
        self._row_key, self._with_tables = row_key, with_tables
        self._limit, self._exact = limit, exact
        self._added = 0
        self.rows: dict[str, Figures] = {}
        self.tables = Tables()
        self.longest: tuple[int, list[str]] = (-1, [])
        self.series: list[Series] = []
        self.rules: dict[str, RuleCounts] = {}
        self.rule_scopes: dict[str, set[str]] = {}
        self.checked_commands: set[str] = set()

    def add(self, summary: RunSummary) -> None:
        """Add a run, except for its commands, whose series go on from run to run."""
        figures = summary.figures
        self.longest = max(self.longest, (figures.time.wall_us - figures.idle_us, summary.ids))
        for part in [figures] if summary.periods is None else summary.periods:
            self._row(summary.scope, part.start_us).merge(part)
        self.checked_commands.update(summary.checked_commands)
        if self._with_tables:
            self.tables.merge(decode_tables(summary.tables))
            self.series += decode_series(summary.series)
        for counts in summary.rules:
            self._add_rule(counts, summary.scope)
        self._added += 1
        if self._added % _BATCH_SIZE == 0:
            self._trim()

    def add_commands(self, commands: Iterable[Attempt]) -> None:
        """Add the commands of all the runs, in time order, and finish the sums.

        Only those named in `checked_commands` can form a series, so the others may be left out.
        """
        remaining = iter(commands)
        kept: list[Attempt] = []
        while batch := list(islice(remaining, max(_BATCH_SIZE, len(kept)))):
            kept += batch
            if self._limit is not None:
                kept, dropped = shorten_series(kept, self._limit or 1)
                self._count_attempts(dropped)
        self._add_series(kept)
        self._trim()

    def _add_series(self, attempts: list[Attempt]) -> None:
        for series in group_into_series(attempts):
            last = series.attempts[-1]
            row = self._row(last.scope, last.start_us)
            row.series += 1
            row.not_converging += bool(series.not_converging)
            self._count_attempts(series.attempts, last)
            self.series.append(series)

    def _count_attempts(self, attempts: Iterable[Attempt], last: Attempt | None = None) -> None:
        for attempt in attempts:
            if attempt is not last:
                self._row(attempt.scope, attempt.start_us).repeated_us += redone_us(attempt)
            count_rules(attempt, self.rules)
            for name in attempt.rules:
                self.rule_scopes.setdefault(name, set()).add(attempt.scope)

    def _add_rule(self, counts: RuleCounts, scope: str) -> None:
        self.rule_scopes.setdefault(counts.rule, set()).add(scope)
        if (total := self.rules.setdefault(counts.rule, counts)) is not counts:
            total.fired += counts.fired
            total.fixed += counts.fixed
            total.still += counts.still
            total.returned += counts.returned

    def _trim(self) -> None:
        """Sort the series, and drop what the report will not show."""
        if not self._exact:
            self.tables.shorten()
        self.series.sort(key=most_urgent_first)
        if self._limit is not None:
            del self.series[self._limit :]
            for series in self.series:
                del series.attempts[: -self._limit]
                series.attempts[0].skipped = Skipped()  # which depends on how the batches fell

    def _row(self, scope: str, start_us: int) -> Figures:
        key = self._row_key(scope, start_us)
        return self.rows.get(key) or self.rows.setdefault(key, Figures(start_us))
