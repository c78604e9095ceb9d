"""The tools that explain runs."""

from collections import Counter
from typing import Annotated

from msgspec import Meta

from afterlog.analysis.diff import RunDiff
from afterlog.mcp.operation_tool import OperationTool, tool_for
from afterlog.mcp.reply import Reply, call, plain
from afterlog.mcp.tool import Count, no_results
from afterlog.operations.reading.check import check, check_each
from afterlog.operations.reading.cost import cost
from afterlog.operations.reading.diff import diff
from afterlog.operations.reading.report import report, report_rules, report_scopes
from afterlog.operations.reading.why import survey, why
from afterlog.operations.store import Store
from afterlog.render.check import checking_view
from afterlog.render.cost import cost_view
from afterlog.render.diff import diff_view
from afterlog.render.diff_attempts import attempts_view
from afterlog.render.report import ROWS, report_view, rules_view, scopes_table
from afterlog.render.why import SHOWN, survey_view

_Unfold = Annotated[bool, Meta(description="Fold nothing.")]
_MAX_LISTED = 200


@tool_for(why)
class Why(OperationTool, kw_only=True):
    all: _Unfold = False

    def answer(self, store: Store) -> Reply:
        request = self.request()
        result = store.call(survey, request)
        if not result.newest:
            return no_results("runs match", store)
        per_kind = _MAX_LISTED if self.all else SHOWN
        data, notes = plain(survey_view(result, shown=per_kind, limit=request.limit)), []
        counts = Counter(symptom.symptom for _, symptom in result.first(request.limit))
        if any(count > per_kind for count in counts.values()):
            how = "narrow it with scope or since" if self.all else "add all=true"
            notes.append(f"Left out: more symptoms of one kind. For those, {how}.")
        symptoms = (symptom for ranked in result.worst for symptom in ranked.symptoms)
        if worst := next((symptom for symptom in symptoms if symptom.spans), None):
            return Reply(data, [*notes, f"Next: {call('span', worst.run, worst.spans[0])}"])
        return Reply(data, [*notes, f"For what it did: {call('outline', result.newest.id)}"])


@tool_for(report)
class Report(OperationTool, kw_only=True):
    limit: Annotated[Count, Meta(description="The most rows in each table.")] = ROWS

    def answer(self, store: Store) -> Reply:
        result = self.result(store)
        if not result.runs:
            return no_results("runs match", store)
        notes = [f"Each table stops at {self.limit} rows. For more, raise limit."]
        for step in result.failures[:1] or result.slowest[:1]:
            notes.append(f"One span in full: {call('span', step.run, step.span)}")
        return Reply(plain(report_view(result, self.limit)), notes)


@tool_for(report_scopes)
class ReportScopes(OperationTool):
    def answer(self, store: Store) -> Reply:
        if scopes := self.result(store).scopes:
            return Reply(plain([scopes_table(scopes)]))
        return no_results("runs in that period", store, "Try a longer since.")


@tool_for(report_rules)
class ReportRules(OperationTool):
    def answer(self, store: Store) -> Reply:
        if rules := self.result(store).rules:
            return Reply(plain(rules_view(rules)))
        return no_results("findings match", store)


@tool_for(diff)
class Diff(OperationTool, kw_only=True):
    # A list, since some clients do not understand the schema of a pair.
    attempts: Annotated[
        Annotated[list[Count], Meta(min_length=2, max_length=2)] | None,
        Meta(description="Two attempts' numbers, such as [1, 2]."),
    ] = None
    all: _Unfold = False

    def answer(self, store: Store) -> Reply:
        result = self.result(store)
        if isinstance(result, RunDiff):
            data = plain(diff_view(result, fold=not self.all))
        else:
            data = plain(attempts_view(result, fold=not self.all))
        notes = ["Left out: what is folded at each …. For everything, add all=true."]
        return Reply(data, notes if "…" in data and not self.all else [])


@tool_for(cost)
class Cost(OperationTool, kw_only=True):
    limit: Annotated[int, Meta(ge=1, description="The most rows; the total covers all.")] = 31

    def answer(self, store: Store) -> Reply:
        result = self.result(store)
        if not result.rows:
            return no_results("model calls match", store)
        row_count = len(result.rows) + result.omitted
        more = f"Left out: {result.omitted:,} rows. For all, call again with limit={row_count}."
        return Reply(plain(cost_view(result)), [more] if result.omitted else [])


@tool_for(check)
class Check(OperationTool):
    def answer(self, store: Store) -> Reply:
        checking = store.call(check_each, self.request())
        data = plain(checking_view(checking, most=_MAX_LISTED))
        if (failure := checking.first_failure) and failure.spans:
            return Reply(data, [f"Next: {call('span', failure.run, failure.spans[0])}"])
        return Reply(data)
