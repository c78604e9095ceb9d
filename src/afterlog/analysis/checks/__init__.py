"""A run, held against the user's rules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

from afterlog.analysis.checks.matching import (
    Matcher,
    NotStoredError,
    Step,
    describe,
    glob,
    times,
    title_of,
)
from afterlog.analysis.checks.rules import Rule, Selector
from afterlog.analysis.cost_rates import tidy
from afterlog.analysis.evidence import Resolve, closer, listed
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms import symptoms
from afterlog.analysis.timing import time_split
from afterlog.config.symptoms import SymptomSettings, length_ms
from afterlog.model.rows import OPEN_STATUSES, Span
from afterlog.model.scopes import split_key
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.units import duration, money, plural
from afterlog.model.verdicts import Verdict

Outcome = tuple[Literal["passed", "broken", "unknown", "skipped"], str, Sequence[Step]]

_COMPLETE = "the trace is complete"
_CLOCK_SLACK_US = 1000


class Checker:
    def __init__(
        self, trace: Trace, settings: SymptomSettings, roles: Roles, resolve: Resolve
    ) -> None:
        self._trace = trace
        self._settings = settings
        self._roles = roles
        self._matcher = Matcher(trace, roles, resolve)

    def check(self, rules: Sequence[Rule]) -> list[Verdict]:
        """A rule that holds on part of a run says little, so an incomplete trace fails."""
        scope = self._trace.run.scope
        fitting = [r for r in rules if any(map(glob(r.scope), (scope, split_key(scope)[0])))]
        verdicts = [self._verdict(_COMPLETE, gap) for gap in self._gaps() if fitting]
        for rule in fitting:
            for label, test in self._tests(rule):
                try:
                    outcome = test()
                except NotStoredError as error:
                    step = error.step
                    outcome = "unknown", f"The content of {title_of(step)} was not stored.", [step]
                verdicts.append(self._verdict(rule.name or label, outcome))
        return verdicts

    def _verdict(self, rule: str, outcome: Outcome) -> Verdict:
        result, message, steps = outcome
        ids = dict.fromkeys(s.id if isinstance(s, Span) else s.span or "" for s in steps)
        run, spans = self._trace.run.id, [id for id in ids if id in self._trace.by_id]
        return Verdict(rule, result, message, spans, run, closer("show", run, spans))

    def _gaps(self) -> Iterator[Outcome]:
        trace = self._trace
        if trace.run.status in OPEN_STATUSES and trace.run.spans:
            spans = [span for span in reversed(trace.spans) if span.is_open]
            yield "unknown", f"The run has not finished: it is {trace.run.status}.", spans
        if lost := [event for event in trace.events if event.type == "trace.dropped"]:
            yield "unknown", "Some of the run's records were lost when writes failed.", lost

    def _tests(self, rule: Rule) -> Iterator[tuple[str, Callable[[], Outcome]]]:
        if rule.after and rule.must_follow:
            label = f"{describe(rule.must_follow)} must follow {describe(rule.after)}"
            yield label, partial(self._order, rule.after, rule.must_follow, "after")
        if rule.before and rule.must_precede:
            label = f"{describe(rule.must_precede)} must precede {describe(rule.before)}"
            yield label, partial(self._order, rule.before, rule.must_precede, "before")
        if rule.never:
            yield f"never {describe(rule.never)}", partial(self._count, rule.never, None, 0)
        if rule.count:
            limits = (("at least", rule.min), ("at most", rule.max))
            bounds = " and ".join(f"{word} {n:,}" for word, n in limits if n is not None)
            test = partial(self._count, rule.count, rule.min, rule.max)
            yield f"{bounds} of {describe(rule.count)}", test
        if rule.max_time is not None:
            yield "time budget", partial(self._time, length_ms(rule.max_time))
        if (wait := rule.wait_budget_ms(self._trace.run.wall_ms)) is not None:
            yield "waiting budget", partial(self._waiting, wait)
        if rule.max_cost is not None:
            yield "cost budget", partial(self._cost, rule.max_cost)
        if rule.symptoms:
            label = "symptoms" if rule.no_symptoms is True else ", ".join(rule.symptoms)
            yield f"no {label}", partial(self._healthy, rule)

    def _order(self, trigger: Selector, needed: Selector, side: str) -> Outcome:
        """Only the last two candidates (or first two) matter: a step cannot answer for itself."""
        triggers = self._matcher.find(trigger)
        if not triggers:
            return "skipped", f"The run has nothing that fits {describe(trigger)}.", []
        found = self._matcher.successes(needed)
        if side == "after":
            alone = [t for t in triggers if not any(_in_order(t, one) for one in found[-2:])]
        else:
            first = sorted(found, key=lambda step: times(step)[1])[:2]
            alone = [t for t in triggers if not any(_in_order(one, t) for one in first)]
        if not alone:
            return "passed", f"It held for {plural(len(triggers), 'step')}.", []
        steps = listed(map(title_of, alone))
        message = f"{side.capitalize()} {steps}, {describe(needed)} was missing or did not succeed."
        return "broken", message, alone

    def _count(self, selector: Selector, least: int | None, most: int | None) -> Outcome:
        found = self._matcher.find(selector)
        if not found:
            events = plural(len(self._trace.events), "event")
            message = f"Nothing fits among {self._span_count()} and {events}."
            return "broken" if least else "passed", message, []
        times_seen = f"It happened {plural(len(found), 'time')}"
        if len(found) < (least or 0) or (most is not None and len(found) > most):
            return "broken", f"{times_seen}: {listed(map(title_of, found))}.", found
        return "passed", f"{times_seen}.", []

    def _time(self, budget_ms: float) -> Outcome:
        took = self._trace.run.wall_ms
        return _within(took, budget_ms, duration, "took", [self._trace.root])

    def _waiting(self, budget_ms: float) -> Outcome:
        waits = [span for span in self._trace.spans if span.kind == "wait"]
        waits.sort(key=lambda span: span.start_us - span.end_us)
        return _within(time_split(self._trace).wait_us / 1000, budget_ms, duration, "waited", waits)

    def _cost(self, budget: float) -> Outcome:
        """What is not known is not zero, so a budget that it might break is not kept."""
        calls = [span for span in self._trace.spans if span.is_call and not span.duplicate]
        if not calls:
            return "skipped", "The run has no model calls.", []
        known = tidy(sum(span.cost_usd or 0.0 for span in calls)) or 0.0
        unknown = [span for span in calls if span.cost_usd is None]
        if unknown and known <= budget:
            more = f"{plural(len(unknown), 'call')} with no usage or no price"
            spent = f"cost {money(known)} plus" if known else "made"
            return "unknown", f"The run {spent} {more}.", unknown
        calls.sort(key=lambda span: -(span.cost_usd or 0))
        return _within(known, budget, money, "cost", calls)

    def _healthy(self, rule: Rule) -> Outcome:
        """A symptom that the settings ignore still counts where a rule names it."""
        ignored = self._settings.ignore if rule.no_symptoms is True else ()
        wanted = set(rule.symptoms).difference(ignored)
        found = symptoms(self._trace, wanted, self._settings, self._roles)
        if not found:
            return "passed", f"None in {self._span_count()}.", []
        firsts: dict[str, str] = {}
        for one in found:
            firsts.setdefault(one.symptom, f"{one.symptom}: {one.message}")
        message = " ".join(firsts.values())
        return "broken", message, [self._trace.by_id[id] for one in found for id in one.spans]

    def _span_count(self) -> str:
        return plural(len(self._trace.spans) - (self._trace.root.id == SYNTHETIC_ROOT_ID), "span")


def _in_order(first: Step, second: Step) -> bool:
    (began, ended), (next_began, _) = times(first), times(second)
    return first is not second and next_began >= max(began, ended - _CLOCK_SLACK_US)


def _within(
    spent: float, budget: float, spell: Callable[[float], str], verb: str, spans: list[Span]
) -> Outcome:
    if spent <= budget:
        return "passed", f"The run {verb} {spell(spent)}, within a budget of {spell(budget)}.", []
    return "broken", f"The run {verb} {spell(spent)}, over a budget of {spell(budget)}.", spans
