"""Checking runs against the user's rules."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from msgspec import Struct

from afterlog.analysis.checks import Checker
from afterlog.analysis.checks.rules import parse_rule, read_rules
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms import symptom_settings
from afterlog.config.files import FILE_NAME
from afterlog.model.errors import NotFoundError
from afterlog.model.rows import Run
from afterlog.model.verdicts import Checked, Checking, Verdict
from afterlog.operations import many_runs
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Request, RunOrLatest, operation
from afterlog.operations.filters import Filters, selects_many_runs
from afterlog.operations.run_lookup import find_run, run_trees
from afterlog.operations.traces import load_nested_trace, value_resolver

Rules = Sequence[Mapping[str, Any]]
"""Rules with the keys of `[[check]]` in afterlog.toml."""


class CheckRequest(Request, frozen=True, kw_only=True):
    run: RunOrLatest = None
    filters: Filters = {}


class VerdictList(Struct):
    """`passed` means that something was checked, and nothing failed."""

    passed: bool
    verdicts: list[Verdict]


@operation
def check(context: StoreContext, request: CheckRequest) -> VerdictList:
    """Hold a finished run against the [[check]] rules in afterlog.toml."""
    checked = check_all(context, request)
    return VerdictList(checked.passed, checked.verdicts)


def check_all(context: StoreContext, request: CheckRequest, rules: Rules | None = None) -> Checked:
    """Return the runs that were checked and all their verdicts, as lists."""
    combined = Checked([], [])
    for checked in check_each(context, request, rules):
        combined.runs.extend(checked.runs)
        combined.verdicts.extend(checked.verdicts)
    return combined


def check_each(
    context: StoreContext, request: CheckRequest, rules: Rules | None = None
) -> Checking:
    """Return the verdicts a run at a time. Raise NotFoundError if there is no rule or no run."""
    results = (Checked([run], verdicts) for run, verdicts in _verdicts(context, request, rules))
    first = next(results, None)
    if first is None:
        raise NotFoundError(f"No finished run fits in {context.location}, so none was checked.")
    return Checking(chain([first], results))


def _verdicts(
    context: StoreContext, request: CheckRequest, given: Rules | None
) -> Iterator[tuple[Run, list[Verdict]]]:
    rules = read_rules(context.settings) if given is None else [*map(parse_rule, given)]
    settings, resolve = symptom_settings(context.settings), value_resolver(context)
    roles = Roles(settings, resolve)

    def analyze(tree: list[Run]) -> list[Verdict]:
        if not rules:
            raise NotFoundError(
                f"There are no rules, so nothing was checked. Add a [[check]] to {FILE_NAME} "
                f"in {context.settings.cwd} or above it. See: afterlog check --help"
            )
        return Checker(load_nested_trace(context, tree), settings, roles, resolve).check(rules)

    if selects_many_runs(request.run, request.filters):
        question = ("check", settings, rules)
        yield from many_runs.analyze_each_run(
            context, request.filters, question, analyze, list[Verdict], running=False
        )
    else:
        (tree,) = run_trees(context, [find_run(context, request.run)])
        yield tree[0], analyze(tree)
