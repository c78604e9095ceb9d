"""The tools that explain runs."""

from collections import Counter
from typing import Annotated

from msgspec import Meta

from afterlog.analysis.cost import By
from afterlog.analysis.symptoms import SYMPTOM_NAMES
from afterlog.mcp.reply import Reply, call, plain
from afterlog.mcp.tool import Count, OnlyRun, Picker, Reader, Run, nothing
from afterlog.model.errors import UsageError
from afterlog.operations.store import Store
from afterlog.render import report, why
from afterlog.render.check import checking_view
from afterlog.render.cost import cost_view
from afterlog.render.diff import diff_view
from afterlog.render.diff_attempts import attempts_view

_Unfold = Annotated[bool, Meta(description="Fold nothing.")]
_MOST_LISTED = 200


class Why(Picker, kw_only=True):
    __doc__ = f"""Say what is wrong with a run, worst first, with the spans that show it.
    Start here.

    The symptoms are {", ".join(SYMPTOM_NAMES)}.
    With scope or since in place of run, it looks at many runs.
    """

    run: Run = None
    all: _Unfold = False

    def answer(self, store: Store) -> Reply:
        survey = store.iter_why(**self.filters("run"))
        if not survey.newest:
            return nothing("runs match", store)
        shown = _MOST_LISTED if self.all else why.SHOWN
        data, notes = plain(why.survey_view(survey, shown=shown)), []
        if any(n > shown for n in Counter(one.symptom for _, one in survey.found).values()):
            how = "narrow it with scope or since" if self.all else "add all=true"
            notes.append(f"Left out: more symptoms of one kind. For those, {how}.")
        if worst := next((one for _, one in survey.found if one.spans), None):
            return Reply(data, [*notes, f"Next: {call('span', worst.run, worst.spans[0])}"])
        return Reply(data, [*notes, f"For what it did: {call('outline', survey.newest.id)}"])


class Report(Picker, kw_only=True):
    """Say where the time went, which steps were slowest, what failed, and which rules recur.

    With scope, since or until in place of run, it covers many runs.
    """

    run: Run = None
    limit: Annotated[Count, Meta(description="The most rows in each table.")] = report.ROWS

    def answer(self, store: Store) -> Reply:
        many = self.filters().keys() - {"agent"}
        if many and self.run:
            raise UsageError("Give either a run, or a scope and a time to pick many runs by.")
        if many:
            found = store.report_scope(limit=self.limit, **self.filters())
        else:
            found = store.report(self.run, agent=self.agent, limit=self.limit)
        if not found.runs:
            return nothing("runs match", store)
        notes = [f"Each table stops at {self.limit} rows. For more, raise limit."]
        for step in found.failures[:1] or found.slowest[:1]:
            notes.append(f"One span in full: {call('span', step.run, step.span)}")
        return Reply(plain(report.report_view(found, self.limit)), notes)


class Diff(Reader, kw_only=True):
    """Compare two runs step by step, and find where they first diverge.

    With attempts, compare two attempts instead: their briefs, answers and findings, line by line.
    """

    run: Annotated[str, Meta(description="The run to compare from, such as one that worked.")]
    other: Annotated[
        str | None, Meta(description="Default: the latest run or, with attempts, the same run.")
    ] = None
    attempts: Annotated[
        list[Count] | None, Meta(description="Two attempts' numbers, such as [1, 2].")
    ] = None
    series: Annotated[str | None, Meta(description="The attempts' name, among several.")] = None
    all: _Unfold = False

    def answer(self, store: Store) -> Reply:
        notes = ["Left out: what is folded at each …. For everything, add all=true."]
        if self.attempts or self.series:
            if not self.attempts or len(self.attempts) != 2:
                raise UsageError("Give two attempts' numbers, as in attempts=[1, 2].")
            a, b = self.attempts
            drafts = store.diff_attempts(self.run, a, b, series=self.series, other_run=self.other)
            data = plain(attempts_view(drafts, fold=not self.all))
        else:
            data = plain(diff_view(store.diff(self.run, self.other), fold=not self.all))
        return Reply(data, notes if "…" in data and not self.all else [])


class Cost(Picker, kw_only=True):
    """Add up model calls' tokens and their cost in US dollars, by day, model, scope or run."""

    by: By = "day"
    run: OnlyRun = None
    limit: Annotated[int, Meta(ge=1, description="The most rows; the total covers all.")] = 31

    def answer(self, store: Store) -> Reply:
        filters = self.filters("run")
        cost = store.cost(self.by, limit=self.limit, **filters)
        if not cost.rows:
            return nothing("model calls match", store)
        every = len(cost.rows) + cost.omitted
        more = f"Left out: {cost.omitted:,} rows. For all, call again with limit={every}."
        return Reply(plain(cost_view(cost)), [more] if cost.omitted else [])


class Check(Picker, kw_only=True):
    """Hold a finished run against the [[check]] rules in afterlog.toml."""

    run: Run = None

    def answer(self, store: Store) -> Reply:
        checking = store.iter_check(**self.filters("run"))
        data = plain(checking_view(checking, most=_MOST_LISTED))
        if (first := checking.first_failure) and first.spans:
            return Reply(data, [f"Next: {call('span', first.run, first.spans[0])}"])
        return Reply(data)
