"""Checks a run against the user's rules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from afterlog.analysis.checks.matching import (
    Matcher,
    NotStoredError,
    Step,
    describe_selector,
    glob,
    quote_step,
    time_range,
)
from afterlog.analysis.checks.rules import Rule, Selector
from afterlog.analysis.cost_rates import round_usd
from afterlog.analysis.evidence import inspect_command, join_names
from afterlog.analysis.roles import Resolve, Roles
from afterlog.analysis.symptoms import Context, find_symptoms
from afterlog.analysis.timing import time_split
from afterlog.config.symptoms import SymptomSettings, length_ms
from afterlog.model.rows import OPEN_STATUSES, Span
from afterlog.model.scopes import split_key
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.units import duration, money, plural
from afterlog.model.verdicts import Verdict

Outcome = tuple[Literal["passed", "broken", "unknown", "skipped"], str, Sequence[Step]]
"""The result of one test, a sentence about it, and the steps that show it."""

_COMPLETENESS_RULE = "the trace is complete"
_CLOCK_SLACK_US = 1000


class Checker:
    """Checks one run against rules.

    Args:
        trace: The run, with the commands that ran inside it.
        settings: The thresholds of the symptoms, and which are enabled.
        roles: Tells which spans edit code and which verify it.
        resolve: Loads content that is stored by reference.
    """

    def __init__(
        self, trace: Trace, settings: SymptomSettings, roles: Roles, resolve: Resolve
    ) -> None:
        self._trace = trace
        self._settings = settings
        self._roles = roles
        self._matcher = Matcher(trace, roles, resolve)

    def check(self, rules: Sequence[Rule]) -> list[Verdict]:
        """Return a verdict for each test of each rule that applies to the run's scope.

        A rule that holds on part of a run says little, so an incomplete trace also fails.
        """
        scope = self._trace.run.scope
        applicable = [
            rule for rule in rules if any(map(glob(rule.scope), (scope, split_key(scope)[0])))
        ]
        verdicts = [
            self._verdict(_COMPLETENESS_RULE, problem)
            for problem in self._completeness_problems()
            if applicable
        ]
        for rule in applicable:
            for label, test in self._tests(rule):
                try:
                    outcome = test()
                except NotStoredError as error:
                    step = error.step
                    outcome = (
                        "unknown",
                        f"The content of {quote_step(step)} was not stored.",
                        [step],
                    )
                verdicts.append(self._verdict(rule.name or label, outcome))
        return verdicts

    def _verdict(self, rule: str, outcome: Outcome) -> Verdict:
        result, message, steps = outcome
        ids = dict.fromkeys(
            step.id if isinstance(step, Span) else step.span or "" for step in steps
        )
        run, spans = self._trace.run.id, [id for id in ids if id in self._trace.by_id]
        return Verdict(rule, result, message, spans, run, inspect_command("show", run, spans))

    def _completeness_problems(self) -> Iterator[Outcome]:
        trace = self._trace
        if trace.run.status in OPEN_STATUSES and trace.run.spans:
            spans = [span for span in reversed(trace.spans) if span.is_open]
            yield "unknown", f"The run has not finished: it is {trace.run.status}.", spans
        if lost := [event for event in trace.events if event.type == "trace.dropped"]:
            yield "unknown", "Some of the run's records were lost when writes failed.", lost

    def _tests(self, rule: Rule) -> Iterator[tuple[str, Callable[[], Outcome]]]:
        """Yield a label and a function for each test that the rule asks for."""
        if rule.after and rule.must_follow:
            label = (
                f"{describe_selector(rule.must_follow)} must follow {describe_selector(rule.after)}"
            )
            yield label, partial(self._test_order, rule.after, rule.must_follow, "after")
        if rule.before and rule.must_precede:
            needed, trigger = describe_selector(rule.must_precede), describe_selector(rule.before)
            label = f"{needed} must precede {trigger}"
            yield label, partial(self._test_order, rule.before, rule.must_precede, "before")
        if rule.never:
            yield (
                f"never {describe_selector(rule.never)}",
                partial(self._test_count, rule.never, None, 0),
            )
        if rule.count:
            limits = (("at least", rule.min), ("at most", rule.max))
            bounds = " and ".join(f"{word} {n:,}" for word, n in limits if n is not None)
            test = partial(self._test_count, rule.count, rule.min, rule.max)
            yield f"{bounds} of {describe_selector(rule.count)}", test
        if rule.max_time is not None:
            yield "time budget", partial(self._test_time, length_ms(rule.max_time))
        if (wait := rule.wait_budget_ms(self._trace.run.wall_ms)) is not None:
            yield "waiting budget", partial(self._test_waiting, wait)
        if rule.max_cost is not None:
            yield "cost budget", partial(self._test_cost, rule.max_cost)
        if rule.symptoms:
            label = "symptoms" if rule.no_symptoms is True else ", ".join(rule.symptoms)
            yield f"no {label}", partial(self._test_symptoms, rule)

    def _test_order(self, trigger: Selector, needed: Selector, side: str) -> Outcome:
        """Test that a successful `needed` step comes before or after (`side`) each trigger."""
        triggers = self._matcher.find(trigger)
        if not triggers:
            return "skipped", f"The run has nothing that fits {describe_selector(trigger)}.", []
        candidates = self._matcher.successes(needed)
        doubtful = self._matcher.doubtful_checks(needed)
        if not (unmatched := _unmatched(triggers, candidates, side)):
            return "passed", f"It held for {plural(len(triggers), 'step')}.", []
        if not _unmatched(unmatched, doubtful, side):
            check = doubtful[-1 if side == "after" else 0]
            return (
                "unknown",
                f"The trace does not show whether {quote_step(check)} passed.",
                [check],
            )
        steps, wanted = join_names(map(quote_step, unmatched)), describe_selector(needed)
        message = f"{side.capitalize()} {steps}, {wanted} was missing or did not succeed."
        return "broken", message, unmatched

    def _test_count(self, selector: Selector, minimum: int | None, maximum: int | None) -> Outcome:
        steps = self._matcher.find(selector)
        if not steps:
            events = plural(len(self._trace.events), "event")
            message = f"Nothing fits among {self._span_count()} and {events}."
            return "broken" if minimum else "passed", message, []
        times_seen = f"It happened {plural(len(steps), 'time')}"
        if len(steps) < (minimum or 0) or (maximum is not None and len(steps) > maximum):
            return "broken", f"{times_seen}: {join_names(map(quote_step, steps))}.", steps
        return "passed", f"{times_seen}.", []

    def _test_time(self, budget_ms: float) -> Outcome:
        elapsed_ms = self._trace.run.wall_ms
        return _budget_outcome(elapsed_ms, budget_ms, duration, "took", [self._trace.root])

    def _test_waiting(self, budget_ms: float) -> Outcome:
        waits = [span for span in self._trace.spans if span.kind == "wait"]
        waits.sort(key=lambda span: span.start_us - span.end_us)
        return _budget_outcome(
            time_split(self._trace).wait_us / 1000, budget_ms, duration, "waited", waits
        )

    def _test_cost(self, budget: float) -> Outcome:
        """Test the cost budget. The result is unknown if unpriced calls might break it."""
        calls = [span for span in self._trace.spans if span.is_call and not span.duplicate]
        if not calls:
            return "skipped", "The run has no model calls.", []
        known = round_usd(sum(span.cost_usd or 0.0 for span in calls)) or 0.0
        unknown = [span for span in calls if span.lower_bound and not _is_only_partial(span)]
        if unknown and known <= budget:
            more = f"{plural(len(unknown), 'call')} with no usage or no price"
            spent = f"cost {money(known)} plus" if known else "made"
            return "unknown", f"The run {spent} {more}.", unknown
        run = self._trace.run
        if run.below_stated and known <= budget:
            stated = known + sum(entry.extra_usd for entry in run.stated)
            if stated > budget:
                more = f"its agent states {money(stated)}"
                return "unknown", f"The run cost at least {money(known)}, and {more}.", []
        calls.sort(key=lambda span: -(span.cost_usd or 0))
        return _budget_outcome(known, budget, money, "cost", calls)

    def _test_symptoms(self, rule: Rule) -> Outcome:
        """Test for symptoms. One that is not enabled still counts if the rule names it."""
        names = self._settings.enabled if rule.no_symptoms is True else rule.symptoms
        symptoms = find_symptoms(Context(self._trace, self._settings, self._roles), names)
        if not symptoms:
            return "passed", f"None in {self._span_count()}.", []
        first_of_kind: dict[str, str] = {}
        for symptom in symptoms:
            first_of_kind.setdefault(symptom.symptom, f"{symptom.symptom}: {symptom.message}")
        spans = [self._trace.by_id[id] for symptom in symptoms for id in symptom.spans]
        return "broken", " ".join(first_of_kind.values()), spans

    def _span_count(self) -> str:
        return plural(len(self._trace.spans) - (self._trace.root.id == SYNTHETIC_ROOT_ID), "span")


def _unmatched(triggers: list[Step], candidates: list[Step], side: str) -> list[Step]:
    """Return the triggers that have no candidate before or after (`side`) them.

    Only the first or last two candidates matter: two, since a step cannot satisfy itself.
    """
    if side == "after":
        last = candidates[-2:]
        return [step for step in triggers if not any(_in_order(step, other) for other in last)]
    first = sorted(candidates, key=lambda step: time_range(step)[1])[:2]
    return [step for step in triggers if not any(_in_order(other, step) for other in first)]


def _in_order(first: Step, second: Step) -> bool:
    """Return whether `second` began after `first` ended, allowing for clock error."""
    (began, ended), (next_began, _) = time_range(first), time_range(second)
    return first is not second and next_began >= max(began, ended - _CLOCK_SLACK_US)


def _budget_outcome(
    spent: float, budget: float, format_amount: Callable[[float], str], verb: str, spans: list[Span]
) -> Outcome:
    if spent <= budget:
        return (
            "passed",
            f"The run {verb} {format_amount(spent)}, within a budget of {format_amount(budget)}.",
            [],
        )
    return (
        "broken",
        f"The run {verb} {format_amount(spent)}, over a budget of {format_amount(budget)}.",
        spans,
    )


def _is_only_partial(call: Span) -> bool:
    """Return whether a call has its price, but not its final count. Transcripts have many."""
    return call.cost_usd is not None and bool(call.usage and call.usage.partial)
