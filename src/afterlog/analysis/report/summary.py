"""Everything that reports need to know about one run. The index caches it."""

from collections.abc import Sequence

from msgspec import Struct, msgpack

from afterlog.analysis.attempts import Attempt, RuleCounts, Series, attempts_in, group_into_series
from afterlog.analysis.causes import Causes
from afterlog.analysis.failures import FAILED, Failure, Failures, Resolve, is_replay
from afterlog.analysis.report import Cause
from afterlog.analysis.report.figures import Figures
from afterlog.analysis.report.lost_time import LostTime, lost_time
from afterlog.analysis.report.periods import split_figures
from afterlog.analysis.report.tables import Tables
from afterlog.analysis.timing import Timing, between_turns, lacks_model_times
from afterlog.model.trace import Trace
from afterlog.model.values import one_line

decode_tables = msgpack.Decoder(Tables).decode
decode_attempts = msgpack.Decoder(list[Attempt]).decode
decode_series = msgpack.Decoder(list[Series]).decode


class RunSummary(Struct, array_like=True, gc=False):
    """One run, with the runs that are shown inside it.

    The large parts stay encoded as MessagePack, because most reports do not need all of them.

    Attributes:
        ids: The run's own id, and then those of the runs inside it.
        checked_commands: The names of its commands that reported findings.
        rules: What became of each rule in its `series`.
        tables: Its `Tables`.
        series: The series of attempts that lie within this run.
        commands: The attempts that may form a series with commands of the same name in other runs.
        periods: Its `figures` in each period, if it was summarized with `edges`.
    """

    ids: list[str]
    scope: str
    figures: Figures
    checked_commands: list[str]
    rules: list[RuleCounts]
    tables: bytes
    series: bytes
    commands: bytes
    periods: list[Figures] | None = None


def summarize(
    trace: Trace,
    causes: Causes,
    resolve: Resolve,
    agent: str | None = None,
    edges: Sequence[int] = (),
) -> RunSummary:
    """Summarize a run, or only the spans in it that have one agent tag.

    `edges` are the instants between which to divide its figures. A failure outside is left out.
    """
    run, spans, timing, tables = trace.run, trace.spans, Timing(trace), Tables()
    attempts_by_span, idle = attempts_in(trace), between_turns(trace)
    failures = Failures(trace, resolve)
    origins = failures.origins() + failures.blocked_calls()
    selected = [i for i, span in enumerate(spans) if agent is None or span.agent == agent]
    working = [i for i in selected if spans[i].id not in idle]
    not_replayed = [i for i in working if not is_replay(spans[i])]
    ids = list({span.run: None for span in spans})

    figures = Figures(run.start_us, timing.split(agent), runs=len(ids), nested_runs=len(ids) - 1)
    figures.failed_runs = int(run.status in FAILED)
    figures.untimed_runs = int(lacks_model_times(trace))
    idle_us = round(sum(timing.waited[i] for i in selected if spans[i].id in idle))
    figures.idle_us = min(idle_us, figures.time.wait_us)
    origin_ids = {failure.span.id for failure in origins}
    lost = lost_time(timing, working, failures.ids, origin_ids, attempts_by_span)
    figures.failed_us, figures.repeated_us = round(lost.failed), int(lost.repeated)
    figures.calls, figures.untagged_calls = tables.add_calls(timing, working, failures.ids)
    listed = [f for f in origins if agent in (None, f.span.agent)]
    listed = [f for f in listed if not edges or edges[0] <= f.span.start_us < edges[-1]]
    names = _add_failures(tables, listed, causes, lost)
    figures.causes = {name: cause.count for name, cause in tables.causes.items()}
    tables.add_steps(timing, not_replayed)

    span_ids = (spans[i].id for i in not_replayed)
    attempts = [attempts_by_span[span] for span in span_ids if span in attempts_by_span]
    commands = [attempt for attempt in attempts if not attempt.series]
    series = group_into_series(attempt for attempt in attempts if attempt.series)
    rules: dict[str, RuleCounts] = {}
    redone = [attempt for one_series in series for attempt in one_series.attempts[:-1]]
    figures.repeated_us += sum(map(redone_us, redone))
    for one_series in series:
        figures.series += 1
        figures.not_converging += bool(one_series.not_converging)
        for attempt in one_series.attempts:
            count_rules(attempt, rules)
    periods = None
    if edges:
        failed_at = zip((failure.span.start_us for failure in listed), names, strict=True)
        redone_at = ((attempt.start_us, redone_us(attempt)) for attempt in redone)
        periods = split_figures(timing, edges, agent, lost.by_span, redone_at, failed_at)
    return RunSummary(
        ids=ids,
        scope=run.scope,
        figures=figures,
        checked_commands=sorted({c.name for c in commands if c.findings is not None}),
        rules=list(rules.values()),
        tables=msgpack.encode(tables),
        series=msgpack.encode(series),
        commands=msgpack.encode(commands),
        periods=periods,
    )


def redone_us(attempt: Attempt) -> int:
    """Return the time that an attempt lost, given that another came after it."""
    return attempt.useful_us if attempt.findings else 0


def count_rules(attempt: Attempt, counts: dict[str, RuleCounts]) -> None:
    """Add to `counts` the rules that fired in an attempt, and those that it fixed."""
    for name in (*attempt.rules, *attempt.fixed):
        rule = counts.get(name) or counts.setdefault(name, RuleCounts(name))
        if name in attempt.fixed:
            rule.fixed += 1
        else:
            rule.fired += 1
            rule.still += name in attempt.still
            rule.returned += name in attempt.returned


def _add_failures(
    tables: Tables, failures: list[Failure], causes: Causes, lost: LostTime
) -> list[str]:
    """Add one run's failures to its tables, and return the name of each one's cause."""
    names = []
    for failure in failures:
        span, named = failure.span, causes.of(failure)
        cause = Cause(
            cause=named.name,
            count=1,
            runs=0,
            lost_us=round(lost.by_origin.get(span.id, 0)),
            verbs={failure.verb: 1},
            commands={failure.command: 1} if failure.command and span.check == "failed" else {},
            rules=dict.fromkeys(named.rules, 1),
            advice=named.advice,
            example=one_line(named.example, 300),
            run=span.run,
            span=span.id,
            start_us=span.start_us,
        )
        tables.add_cause(cause)
        names.append(named.name)
    for cause in tables.causes.values():
        cause.runs = 1
    return names
