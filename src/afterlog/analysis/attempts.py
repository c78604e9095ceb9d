"""Compares a series of attempts: what each one fixed, what still fires, and what came back."""

from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from operator import add, attrgetter

from msgspec import Struct, structs
from msgspec.structs import astuple

from afterlog.analysis.failures import FAILED, call_name
from afterlog.analysis.timing import is_command, is_retry
from afterlog.model.json_output import JsonStruct
from afterlog.model.records import Finding, Status
from afterlog.model.rows import Span
from afterlog.model.trace import Trace


class Skipped(Struct, array_like=True, frozen=True, gc=False):
    """Counts of the attempts that `shorten_series` removed from a series.

    Attributes:
        count: All of them.
        tries: Those that had findings, or that failed before they were checked.
        fixed_nothing: The tries that fixed no rule, and had no fewer findings.
        relapses: Those in which a fixed rule fired again.
    """

    count: int = 0
    tries: int = 0
    fixed_nothing: int = 0
    relapses: int = 0

    def __add__(self, other: "Skipped") -> "Skipped":
        return Skipped(*map(add, astuple(self), astuple(other)))


_NONE_SKIPPED = Skipped()


class Attempt(JsonStruct, omit_defaults=True, gc=False):
    """An attempt, a command, or another span that has findings.

    Attributes:
        series: Its series within a run. If None, it belongs with the commands of the same name in
            its scope.
        findings: What its checks found, or None if they never ran.
        useful_us: Its time, less what went to failed or repeated calls.
        checks: If its findings are those of steps inside it, the rules that fired in each of
            these, by the step's name. Comparing adds those of the steps that it did not reach.
        skipped: The attempts just before it that `shorten_series` removed.
        compared: Whether `fixed` and `still` have been set.
        improved: Whether it fixed a rule, or reached every check and had fewer findings.
        fixed: The rules that fired in the previous checked attempt, and not in this one.
        still: The rules that fired in both.
        returned: The rules that had been fixed, and fire again.
        unchecked: The rules that fired before, and whose check this attempt died before reaching.
    """

    run: str
    span: str
    scope: str
    name: str
    status: Status
    start_us: int
    duration_ms: float | None = None
    series: str | None = None
    findings: list[Finding] | None = None
    useful_us: int = 0
    checks: dict[str, list[str]] = {}
    skipped: Skipped = _NONE_SKIPPED
    compared: bool = False
    improved: bool = False
    fixed: tuple[str, ...] = ()
    still: tuple[str, ...] = ()
    returned: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    @property
    def rules(self) -> list[str]:
        """The distinct rules that fired, in order."""
        return list({finding.rule: None for finding in self.findings or ()})

    @property
    def rule_states(self) -> dict[str, Sequence[str]]:
        """The rules by what became of them in this attempt, worst first."""
        known = {*self.still, *self.returned}
        return {
            "came back": self.returned,
            "new": [rule for rule in self.rules if rule not in known],
            "still": self.still,
            "fixed": self.fixed,
            "not checked": self.unchecked,
        }


class SeriesAttempt(Attempt, kw_only=True):
    """An attempt and its number in a series. `findings` is null if it was never checked."""

    json_keys = (
        *("attempt", "run", "span", "status", "duration_ms", "findings"),
        *("fixed", "still", "returned", "unchecked", "start_us"),
    )

    attempt: int


class Series(JsonStruct, gc=False):
    """Attempts at one thing, oldest first.

    Attributes:
        count: How many attempts there were. `attempts` may hold only the latest of them.
        checked: Whether the checks of any attempt ran.
        not_converging: Why the series is not converging, or None if it is.
    """

    name: str
    scope: str
    count: int
    attempts: list[Attempt]
    checked: bool = True
    not_converging: str | None = None

    json_keys = ("name", "scope", "count", "not_converging", "attempts_json")

    @property
    def attempts_json(self) -> list[SeriesAttempt]:
        numbered = enumerate(self.attempts, self.count - len(self.attempts) + 1)
        return [
            SeriesAttempt(**structs.asdict(attempt), attempt=number) for number, attempt in numbered
        ]


class RuleCounts(Struct, gc=False):
    """How many attempts a rule fired in, and what became of it in the next checked attempt."""

    rule: str
    fired: int = 0
    fixed: int = 0
    still: int = 0
    returned: int = 0
    scopes: int = 0
    about: str | None = None


def attempts_in(trace: Trace, top: Span | None = None) -> dict[str, Attempt]:
    """Return a run's attempts by span id, or only those from the span `top` down.

    An attempt with no findings of its own inherits those of the checks that ran inside it.
    """
    attempts: dict[str, Attempt] = {}
    heirs: dict[str | None, Attempt] = {}  # by span id, the attempt that inherits its findings
    for span in trace.subtree(top) if top else trace.spans:
        heir = heirs.get(span.parent)
        if heir and span.kind != "attempt" and (heir.series or span.kind != "command"):
            heirs[span.id] = heir
            if span.findings is not None:
                heir.findings = heir.findings or []
                heir.findings += span.findings
                if heir.series:
                    rules = heir.checks.setdefault(span.name, [])
                    rules += [finding.rule for finding in span.findings]
        elif span.kind in ("attempt", "command") or span.findings is not None:
            attempts[span.id] = attempt = _to_attempt(span, trace)
            if span.findings is None:
                heirs[span.id] = attempt
    for attempt in heirs.values():
        # It stopped part-way, so the checks that it did not reach may still fire.
        if attempt.status != "ok" and attempt.findings == []:
            attempt.findings = None
    return attempts


def _to_attempt(span: Span, trace: Trace) -> Attempt:
    parent = trace.parent(span)
    is_run_root = parent is None or parent.run != span.run
    across_runs = span.kind == "command" or (is_run_root and is_command(span))
    name = call_name(parent) if parent and is_retry(span, parent) else span.name
    series = None if across_runs else f"{trace.run.id}/{span.series or span.name}"
    timing = (span.start_us, span.duration_ms)
    attempt = Attempt(span.run, span.id, trace.run.scope, name, span.status, *timing, series)
    attempt.findings = span.findings
    return attempt


def group_into_series(attempts: Iterable[Attempt]) -> list[Series]:
    """Group attempts into series, in order of start, and compare the attempts of each.

    A series is left out unless it was checked, or has several attempts within a run.
    """
    series = []
    for group in _group_and_compare(attempts):
        first, checked = group[0], any(attempt.findings is not None for attempt in group)
        if checked or (first.series and len(group) > 1):
            count = len(group) + sum(attempt.skipped.count for attempt in group)
            verdict = _why_not_converging(group)
            series.append(Series(first.name, first.scope, count, group, checked, verdict))
    return series


def most_urgent_first(series: Series) -> tuple[bool, bool, int, str, str]:
    """Return a sort key: those that do not converge, then those that were checked, newest first."""
    last = series.attempts[-1]
    return not series.not_converging, not series.checked, -last.start_us, last.run, last.span


def shorten_series(attempts: Iterable[Attempt], latest: int) -> tuple[list[Attempt], list[Attempt]]:
    """Reduce attempts to a few for which `group_into_series` gives the same counts and verdicts.

    Earlier and later attempts may be added to the few afterwards, but none from in between.

    Args:
        attempts: Attempts of any number of series. They are changed in place.
        latest: How many of the last attempts of each series to keep in any case. At least 1.

    Returns:
        The attempts to keep, and the others, whose comparisons are now final.
    """
    kept, dropped = [], []
    for group in _group_and_compare(attempts):
        needed, skipped = _essential_indexes(group), _NONE_SKIPPED
        for index, attempt in enumerate(group):
            if index in needed or index >= len(group) - latest:
                attempt.skipped, skipped = skipped + attempt.skipped, _NONE_SKIPPED
                kept.append(attempt)
            else:
                skipped += _counts_with_skipped(attempt)
                dropped.append(attempt)
    return kept, dropped


def _group_and_compare(attempts: Iterable[Attempt]) -> Iterable[list[Attempt]]:
    """Group attempts by series, oldest first, and compare the checked attempts of each."""
    groups: dict[str | tuple[str, str], list[Attempt]] = {}
    for attempt in sorted(attempts, key=attrgetter("start_us", "run")):
        groups.setdefault(attempt.series or (attempt.scope, attempt.name), []).append(attempt)
    for group in groups.values():
        _compare_neighbours([attempt for attempt in group if attempt.findings is not None])
    return groups.values()


def compare_findings(before: Attempt, after: Attempt, earlier_rules: Container[str]) -> None:
    """Set `fixed`, `still`, `unchecked` and `returned` on `after`. Both must have been checked.

    Args:
        before: The attempt to compare with.
        after: Changed in place. If it is `compared` already, only `returned` is set anew.
        earlier_rules: The rules that fired in any attempt that came before `after`.
    """
    if not after.compared:
        open_rules, rules = dict.fromkeys([*before.rules, *before.unchecked]), set(after.rules)
        gone = [rule for rule in open_rules if rule not in rules]
        # An attempt that died part-way says nothing about the checks that it did not reach.
        missed = {
            name: fired
            for name, fired in before.checks.items()
            if after.status != "ok" and after.checks and name not in after.checks
        }
        after.checks = after.checks | missed
        unchecked = {rule for fired in missed.values() for rule in fired}
        after.unchecked = tuple(rule for rule in gone if rule in unchecked)
        after.fixed = tuple(rule for rule in gone if rule not in unchecked)
        after.still = tuple(rule for rule in after.rules if rule in open_rules)
        has_fewer = len(after.findings or ()) < len(before.findings or ()) and not after.unchecked
        after.improved, after.compared = bool(after.fixed) or has_fewer, True
    still = set(after.still)
    after.returned = tuple(r for r in after.rules if r in earlier_rules and r not in still)


def _compare_neighbours(checked: list[Attempt]) -> None:
    """Compare each attempt but the first with the one before it."""
    earlier_rules: set[str] = set()
    for before, after in pairwise(checked):
        earlier_rules.update(before.rules)
        compare_findings(before, after, earlier_rules)


def _essential_indexes(attempts: list[Attempt]) -> set[int]:
    """Return the indexes of the attempts that a longer series would need for its verdict.

    They are the first and last checked attempts, the first in which each rule fired, the last clean
    one, and the checked one after that.
    """
    checked = [index for index, attempt in enumerate(attempts) if attempt.findings is not None]
    first_fired = {rule: index for index in reversed(checked) for rule in attempts[index].rules}
    last_clean = [index for index in checked if not attempts[index].findings][-1:]
    since_clean = checked[checked.index(last_clean[0]) + 1 :] if last_clean else checked
    return {*checked[:1], *checked[-1:], *first_fired.values(), *last_clean, *since_clean[:1]}


def _counts_with_skipped(attempt: Attempt) -> Skipped:
    """Return the counts for this attempt, plus those of the attempts removed just before it."""
    tried = bool(attempt.findings) or (attempt.findings is None and attempt.status in FAILED)
    own = (tried, tried and not attempt.improved, bool(attempt.returned))
    return attempt.skipped + Skipped(1, *map(int, own))


def _why_not_converging(attempts: list[Attempt]) -> str | None:
    """Judge the attempts since the last clean one. Return None if they are converging."""
    since_clean: list[Attempt] = []
    for attempt in attempts:
        if attempt.findings == []:
            since_clean = []
        elif attempt.findings or since_clean:
            since_clean.append(attempt)
    later = sum(map(_counts_with_skipped, since_clean[1:]), _NONE_SKIPPED)
    if later.tries < 2:
        return None
    counts = [len(attempt.findings) for attempt in since_clean if attempt.findings]
    no_better = counts[-1] >= counts[0]
    stalled = later.fixed_nothing * 2 - later.tries
    if stalled > 0 or (stalled == 0 and later.fixed_nothing >= 2 and no_better):
        return f"{later.fixed_nothing} of {later.tries} later attempts fixed nothing"
    if later.relapses >= 2 and no_better:
        share = f"{later.relapses} of {later.tries}"
        return f"{share} later attempts brought back a rule that was fixed"
    return None
