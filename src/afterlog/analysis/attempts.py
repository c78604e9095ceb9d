"""Series of attempts: what each one fixed, what still fires, and what came back."""

from collections.abc import Iterable
from itertools import pairwise, takewhile
from operator import add, attrgetter

from msgspec import Struct
from msgspec.structs import astuple

from afterlog.analysis.failures import FAILED, verb
from afterlog.analysis.timing import is_command, is_retry
from afterlog.model.records import Finding, Status
from afterlog.model.rows import Span
from afterlog.model.times import format_timestamp
from afterlog.model.trace import Trace


class Skipped(Struct, array_like=True, frozen=True, gc=False):
    """Attempts that `shorten` took out. The `tries` had findings or failed."""

    count: int = 0
    tries: int = 0
    fixed_nothing: int = 0
    relapses: int = 0

    def __add__(self, other: "Skipped") -> "Skipped":
        return Skipped(*map(add, astuple(self), astuple(other)))


_NONE = Skipped()


class Attempt(Struct, omit_defaults=True, gc=False):
    """An attempt, a command, or another span that has findings.

    `findings` is None if its checks never ran. `fixed`, `still` and `returned` compare it with
    the last attempt whose checks did, once it is `compared`. With no `series`, it belongs with the
    commands of its name in its scope. `useful_us` is its time that neither failed nor repeated a
    call. `run_start_us` is that of the run it is shown in. The `skipped` came just before it.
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
    run_start_us: int = 0
    skipped: Skipped = _NONE
    compared: bool = False
    fixed: tuple[str, ...] = ()
    still: tuple[str, ...] = ()
    returned: tuple[str, ...] = ()

    @property
    def rules(self) -> list[str]:
        return list({finding.rule: None for finding in self.findings or ()})

    def as_json(self) -> dict[str, object]:
        keys = ("run", "span", "status", "duration_ms", "findings", "fixed", "still", "returned")
        return {key: getattr(self, key) for key in keys} | {
            "start": format_timestamp(self.start_us)
        }


class Series(Struct, gc=False):
    """Attempts at one thing, oldest first.

    `not_converging` is a sentence that says how, or None. `attempts` may hold only the latest of
    the `count` that there were. `checked` says whether the checks of any of them ran.
    """

    name: str
    scope: str
    count: int
    attempts: list[Attempt]
    checked: bool = True
    not_converging: str | None = None

    def as_json(self) -> dict[str, object]:
        numbered = enumerate(self.attempts, self.count - len(self.attempts) + 1)
        return {
            "name": self.name,
            "scope": self.scope,
            "count": self.count,
            "not_converging": self.not_converging,
            "attempts": [{"attempt": n} | attempt.as_json() for n, attempt in numbered],
        }


class Rule(Struct, gc=False):
    """In how many attempts a rule fired, and what became of it in the next that was checked."""

    rule: str
    fired: int = 0
    fixed: int = 0
    still: int = 0
    returned: int = 0
    scopes: int = 0
    about: str | None = None


def attempts_in(trace: Trace) -> dict[str, Attempt]:
    """By span id. One with no findings of its own takes those of the checks that ran inside it."""
    found: dict[str, Attempt] = {}
    takers: dict[str | None, Attempt] = {}
    for span in trace.spans:
        taker = takers.get(span.parent)
        if taker and span.kind != "attempt" and (taker.series or span.kind != "command"):
            takers[span.id] = taker
            if span.findings is not None:
                taker.findings = taker.findings or []
                taker.findings += span.findings
        elif span.kind in ("attempt", "command") or span.findings is not None:
            found[span.id] = attempt = _attempt(span, trace)
            if span.findings is None:
                takers[span.id] = attempt
    for attempt in takers.values():
        # It stopped part-way, so the checks that it did not reach may still fire.
        if attempt.status != "ok" and attempt.findings == []:
            attempt.findings = None
    return found


def _attempt(span: Span, trace: Trace) -> Attempt:
    parent = trace.parent(span)
    whole_run = parent is None or parent.run != span.run
    across_runs = span.kind == "command" or (whole_run and is_command(span))
    name = verb(parent) if parent and is_retry(span, parent) else span.name
    series = None if across_runs else f"{trace.run.id}/{span.series or span.name}"
    when = (span.start_us, span.duration_ms)
    attempt = Attempt(span.run, span.id, trace.run.scope, name, span.status, *when, series)
    attempt.findings = span.findings
    attempt.run_start_us = trace.run.start_us
    return attempt


def series_of(attempts: Iterable[Attempt]) -> list[Series]:
    """Those that have findings, or that took several attempts, in the order that they began."""
    found = []
    for group in _compared(attempts):
        first, checked = group[0], any(one.findings is not None for one in group)
        if checked or (first.series and len(group) > 1):
            count = len(group) + sum(one.skipped.count for one in group)
            found.append(Series(first.name, first.scope, count, group, checked, _verdict(group)))
    return found


def shorten(attempts: Iterable[Attempt], latest: int) -> tuple[list[Attempt], list[Attempt]]:
    """A few that stand for all of these in `series_of`, and the others, compared for good.

    Earlier and later attempts may join the few, but none from in between. They include the
    `latest` of each series, which is at least one.
    """
    kept, dropped = [], []
    for group in _compared(attempts):
        needed, skipped = _landmarks(group), _NONE
        for n, one in enumerate(group):
            if n in needed or n >= len(group) - latest:
                one.skipped, skipped = skipped + one.skipped, _NONE
                kept.append(one)
            else:
                skipped += _with_skipped(one)
                dropped.append(one)
    return kept, dropped


def _compared(attempts: Iterable[Attempt]) -> Iterable[list[Attempt]]:
    groups: dict[str | tuple[str, str], list[Attempt]] = {}
    for attempt in sorted(attempts, key=attrgetter("start_us", "run")):
        groups.setdefault(attempt.series or (attempt.scope, attempt.name), []).append(attempt)
    for group in groups.values():
        _compare([one for one in group if one.findings is not None])
    return groups.values()


def _compare(checked: list[Attempt]) -> None:
    seen: set[str] = set()
    for (firing, rules), attempt in zip(
        pairwise(one.rules for one in checked), checked[1:], strict=True
    ):
        seen.update(firing)
        if not attempt.compared:
            before, after = set(firing), set(rules)
            attempt.fixed = tuple(rule for rule in firing if rule not in after)
            attempt.still = tuple(rule for rule in rules if rule in before)
            attempt.compared = True
        still = set(attempt.still)
        attempt.returned = tuple(rule for rule in rules if rule in seen and rule not in still)


def _landmarks(attempts: list[Attempt]) -> set[int]:
    """The places of those whose comparison or verdict may depend on what comes before or after."""
    checked = [n for n, one in enumerate(attempts) if one.findings is not None]
    first_fired = {rule: n for n in reversed(checked) for rule in attempts[n].rules}
    clean = [n for n in checked if not attempts[n].findings][-1:]
    since = checked[checked.index(clean[0]) + 1 :] if clean else checked
    counts = [len(attempts[n].findings or ()) for n in since]
    falling = takewhile(lambda pair: pair[0] > pair[1], pairwise(counts))
    # Two more than the falls, so that the first step which was none is there to see.
    decline = since[: sum(1 for _ in falling) + 2]
    return {*checked[:1], *checked[-1:], *first_fired.values(), *clean, *decline}


def _with_skipped(attempt: Attempt) -> Skipped:
    tried = bool(attempt.findings) or (attempt.findings is None and attempt.status in FAILED)
    own = (tried, tried and not attempt.fixed, bool(attempt.returned))
    return attempt.skipped + Skipped(1, *map(int, own))


def _verdict(attempts: list[Attempt]) -> str | None:
    """Judge the attempts since the last clean one: a series that ends clean has converged."""
    stretch: list[Attempt] = []
    for attempt in attempts:
        if attempt.findings == []:
            stretch = []
        elif attempt.findings or stretch:
            stretch.append(attempt)
    later = sum(map(_with_skipped, stretch[1:]), _NONE)
    if later.tries < 2:
        return None
    counts = [len(attempt.findings) for attempt in stretch if attempt.findings]
    falling = len(counts) > 1 and all(a > b for a, b in pairwise(counts))
    if later.fixed_nothing * 2 > later.tries and not falling:
        return f"{later.fixed_nothing} of {later.tries} later attempts fixed nothing"
    if later.relapses >= 2 and counts[-1] >= counts[0]:
        some = f"{later.relapses} of {later.tries}"
        return f"{some} later attempts brought back a rule that was fixed"
    return None
