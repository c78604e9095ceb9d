"""Everything that reports need to know about one run. The index caches it."""

from collections import Counter

from msgspec import Struct, msgpack

from afterlog.analysis.attempts import Attempt, attempts_in
from afterlog.analysis.calls import repeated_calls
from afterlog.analysis.failures import CALL_KINDS, FAILED, Causes, Failure, failures, is_replay
from afterlog.analysis.report import Cause
from afterlog.analysis.report.tables import Tables
from afterlog.analysis.report.tally import add_counts
from afterlog.analysis.timing import Split, Timing, between_turns
from afterlog.model.trace import Trace
from afterlog.model.values import one_line

decode_tables = msgpack.Decoder(Tables).decode
decode_attempts = msgpack.Decoder(list[Attempt]).decode


class Figures(Struct, array_like=True, gc=False):
    """The totals of some runs. `runs` includes `nested_runs`; `start_us` is the latest start."""

    start_us: int
    time: Split = Split()
    runs: int = 0
    nested_runs: int = 0
    failed_runs: int = 0
    idle_us: int = 0
    failed_us: int = 0
    repeated_us: int = 0
    calls: int = 0
    untagged_calls: int = 0
    series: int = 0
    not_converging: int = 0
    causes: dict[str, int] = {}

    def merge(self, other: "Figures") -> None:
        self.start_us = max(self.start_us, other.start_us)
        add_counts(self.causes, other.causes)
        for name in self.__struct_fields__[1:-1]:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class RunSummary(Struct, array_like=True, gc=False):
    """One run, with the runs that are shown inside it.

    The large parts stay encoded as MessagePack, because most reports do not need all of them.

    Attributes:
        ids: The run's own id, and then those of the runs inside it.
        checked_commands: The names of its commands that reported findings.
        tables: Its `Tables`.
        attempts: The attempts whose series lie within this run.
        commands: The attempts that may form a series with commands of the same name in other runs.
    """

    ids: list[str]
    scope: str
    figures: Figures
    checked_commands: list[str]
    tables: bytes
    attempts: bytes
    commands: bytes


def summarize(trace: Trace, causes: Causes, agent: str | None = None) -> RunSummary:
    """Summarize a run, or only the spans in it that have one agent tag."""
    run, spans, timing, tables = trace.run, trace.spans, Timing(trace), Tables()
    failed, attempts_by_span, idle = failures(trace), attempts_in(trace), between_turns(trace)
    selected = [i for i, span in enumerate(spans) if agent is None or span.agent == agent]
    working = [i for i in selected if spans[i].id not in idle]
    not_replayed = [i for i in working if not is_replay(spans[i])]
    ids = list({span.run: None for span in spans})

    figures = Figures(run.start_us, timing.split(agent), runs=len(ids), nested_runs=len(ids) - 1)
    figures.failed_runs = int(run.status in FAILED)
    idle_us = round(sum(timing.waited[i] for i in selected if spans[i].id in idle))
    figures.idle_us = min(idle_us, figures.time.wait_us)
    figures.failed_us, figures.repeated_us = _lost_time(timing, working, failed, attempts_by_span)
    figures.calls, figures.untagged_calls = tables.add_calls(timing, working)
    figures.causes = _add_failures(tables, failed, causes, agent)
    tables.add_steps(timing, not_replayed)

    span_ids = (spans[i].id for i in not_replayed)
    attempts = [attempts_by_span[span] for span in span_ids if span in attempts_by_span]
    commands = [attempt for attempt in attempts if not attempt.series]
    return RunSummary(
        ids=ids,
        scope=run.scope,
        figures=figures,
        checked_commands=sorted({c.name for c in commands if c.findings is not None}),
        tables=msgpack.encode(tables),
        attempts=msgpack.encode([attempt for attempt in attempts if attempt.series]),
        commands=msgpack.encode(commands),
    )


def _add_failures(
    tables: Tables, failed: list[Failure], causes: Causes, agent: str | None
) -> dict[str, int]:
    """Add the failures to the tables, and return how many have each cause."""
    counts: Counter[str] = Counter()
    for failure in failed:
        span = failure.span
        if agent is None or span.agent == agent:
            name, example = causes.of(failure), one_line(failure.message, 300)
            counts[name] += 1
            verbs = {failure.verb: 1}
            tables.add_cause(Cause(name, 1, verbs, example, span.run, span.id, span.start_us))
    return dict(counts)


def _lost_time(
    timing: Timing, positions: list[int], failed: list[Failure], attempts: dict[str, Attempt]
) -> tuple[int, int]:
    """Return the time spent in failed work, and in repeated calls.

    Time that is neither is added to `useful_us` of the attempt around it. A call or an attempt that
    failed loses all that ran inside it. A step or an agent may have done good work first, so it
    loses only its own time, and only if the failure began there.
    """
    spans = timing.trace.spans
    failure_origins = {failure.span.id for failure in failed}
    repeated = repeated_calls(spans)
    totals = {"failed": 0.0, "repeated": 0.0}
    # Where each span's time goes, which its children inherit: to one of `totals`, or to an attempt.
    accounts: list[str | Attempt | None] = [None] * len(spans)
    counted = set(positions)
    for i, span in enumerate(spans):
        account = accounts[timing.parents[i]]
        if not isinstance(account, str):
            fails_as_a_whole = span.kind in CALL_KINDS or span.kind == "attempt"
            if fails_as_a_whole and span.status in FAILED:
                account = "failed"
            elif span.id in repeated:
                account = "repeated"
            elif span.id in attempts and (account is None or attempts[span.id].findings):
                account = attempts[span.id]
        accounts[i] = account
        if span.id in failure_origins:
            account = "failed"
        if account and i in counted:
            if isinstance(account, str):
                totals[account] += timing.share[i]
            else:
                account.useful_us += int(timing.share[i])
    return int(totals["failed"]), int(totals["repeated"])
