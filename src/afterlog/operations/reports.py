"""Where the time went, what failed, and whether attempts converge."""

import os
from collections.abc import Callable, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, TypeVar

from msgspec import msgpack

from afterlog.model.errors import NotFoundError
from afterlog.model.ids import hash_text as fingerprint
from afterlog.model.rows import Run, RunFilter
from afterlog.model.sessions import nest_runs
from afterlog.model.trace import Trace
from afterlog.operations.reading import Reading
from afterlog.operations.runs import When

if TYPE_CHECKING:
    from afterlog.analysis.attempts import Rule
    from afterlog.analysis.report import DayTotals, Path, Report, ScopeTotals
    from afterlog.analysis.report.sums import Question, Sums

T = TypeVar("T")

_SERIES = 100
"""How many series, and attempts in each, a report of many runs lists if it is given no limit."""


class Reports(Reading):
    """With `agent`, only the spans with that tag count. `since` and `until` pick whole runs."""

    def report(
        self, run: str | None = None, *, agent: str | None = None, limit: int | None = None
    ) -> "Report":
        """One run, with the commands that its tool calls ran.

        `limit` keeps so many series, so many of the latest attempts in each, and so many of the
        longest steps of the critical path. The totals always cover everything.
        """
        from afterlog.analysis.report import Report

        (runs,) = self._trees([host := self.run(run)])

        def make() -> Report:
            from afterlog.analysis.report.totals import run_report

            return run_report(self._nested(runs), self._causes(), agent, limit)

        tags = sorted({tag for one in runs for tag in one.agents})
        if agent is not None and agent not in tags:
            raise NotFoundError(
                f"Run {host.id[:8]} in {self.location} has no spans of agent {agent!r}. "
                f"Its agents: {', '.join(tags) or 'none'}."
            )
        where = RunFilter(runs=tuple(one.id for one in runs))
        return self._kept(("run", host.id, agent, limit), where, Report, make)

    def report_scope(
        self,
        scope: str | None = None,
        *,
        agent: str | None = None,
        host: str | None = None,
        since: When = None,
        until: When = None,
        limit: int | None = None,
    ) -> "Report":
        """The runs of a scope, or of every scope, as one report.

        `limit` is as in `report`, but with none there are at most 100 series of 100 attempts.
        """
        from afterlog.analysis.report import Report

        where = self._where(scope=scope, host=host, since=since, until=until)

        def make() -> Report:
            from afterlog.analysis.report.sums import Question
            from afterlog.analysis.report.totals import report

            sums = self._sums(where, agent, Question("report", _SERIES if limit is None else limit))
            path = self._path(sums.longest[1], agent, limit)
            return report(sums, path, "all scopes" if scope is None else scope, agent)

        return self._kept(("scope", scope, agent, host, since, until, limit), where, Report, make)

    def report_scopes(
        self,
        *,
        agent: str | None = None,
        host: str | None = None,
        since: When = "30d",
        until: When = None,
    ) -> list["ScopeTotals"]:
        """A row for each scope, the one with the latest run first."""
        from afterlog.analysis.report import ScopeTotals

        where = self._where(host=host, since=since, until=until)

        def make() -> list[ScopeTotals]:
            from afterlog.analysis.report.sums import Question
            from afterlog.analysis.report.totals import by_scope

            return by_scope(self._sums(where, agent, Question("scope")))

        return self._kept(("scopes", agent, host, since, until), where, list[ScopeTotals], make)

    def report_days(
        self,
        scope: str | None = None,
        *,
        agent: str | None = None,
        host: str | None = None,
        since: When = None,
        until: When = None,
        tz: tzinfo | None = None,
    ) -> list["DayTotals"]:
        """The time split and the causes of failure for each day, local or in `tz`."""
        from afterlog.analysis.report import DayTotals
        from afterlog.config.zones import time_zone

        where = self._where(scope=scope, host=host, since=since, until=until)
        zone = ascii(tz or (time_zone(None)[0], os.environ.get("TZ")))

        def make() -> list[DayTotals]:
            from afterlog.analysis.report.sums import Question
            from afterlog.analysis.report.totals import by_day

            return by_day(self._sums(where, agent, Question("day", zone=tz, zone_name=zone)))

        return self._kept(
            ("days", scope, agent, host, since, until, zone), where, list[DayTotals], make
        )

    def report_rules(
        self,
        scope: str | None = None,
        *,
        agent: str | None = None,
        host: str | None = None,
        since: When = None,
        until: When = None,
    ) -> list["Rule"]:
        """Each rule that fired, and then each in `[rules]` that never did."""
        from afterlog.analysis.attempts import Rule
        from afterlog.config.causes import declared_rules

        declared = declared_rules(self.settings)
        where = self._where(scope=scope, host=host, since=since, until=until)

        def make() -> list[Rule]:
            from afterlog.analysis.report.sums import Question
            from afterlog.analysis.report.totals import by_rule

            return by_rule(self._sums(where, agent, Question("all")))

        fired = self._kept(("rules", scope, agent, host, since, until), where, list[Rule], make)
        for row in fired:
            row.about = declared.pop(row.rule, None)
        return fired + [Rule(name, about=about) for name, about in declared.items()]

    def _causes(self) -> dict[str, list[str]]:
        from afterlog.config.causes import user_causes

        return user_causes(self.settings)

    def _kept(self, question: object, where: RunFilter, shape: type[T], make: Callable[[], T]) -> T:
        """An answer that the index keeps for as long as its runs stay the same."""
        key = fingerprint(ascii((question, self._causes())))
        kept = self.index.memo(f"report {key}", where, lambda: msgpack.encode(make()))
        return msgpack.decode(kept, type=shape)

    def _sums(self, where: RunFilter, agent: str | None, question: "Question") -> "Sums":
        from afterlog.analysis.failures import Causes
        from afterlog.analysis.report.digest import Digest
        from afterlog.operations.summing import Summing

        patterns = self._causes()
        causes = Causes(patterns)

        def digest(page: RunFilter) -> Digest:
            found = Digest()
            for family in self._families(page):
                if agent is None or any(agent in run.agents for run in family):
                    found.add(self._nested(family), causes, agent)
            return found

        return Summing(self.index, (agent, patterns), digest).sums(where, question)

    def _path(self, runs: list[str], agent: str | None, limit: int | None) -> "Path":
        """The critical path of a run and those inside it."""
        from afterlog.analysis.report import Path
        from afterlog.analysis.report.totals import path_of

        where = RunFilter(runs=tuple(runs))

        def make() -> Path:
            found = self._families(where)
            return path_of(self._nested(found[0]), agent, limit) if found else Path()

        return self._kept(("path", runs[:1], agent, limit), where, Path, make)

    def _families(self, where: RunFilter) -> list[list[Run]]:
        from afterlog.operations.pages import families

        return families(self._runs(where, priced=False))

    def _nested(self, family: Sequence[Run]) -> Trace:
        """Without events or prices, which no report uses."""
        return nest_runs([Trace(run, self._spans(run), []) for run in family])
