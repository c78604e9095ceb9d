"""Repeated attempts are not reducing their findings, in one run or across runs."""

import shlex
from collections.abc import Iterable, Iterator
from itertools import islice

from afterlog.analysis.attempts import (
    Attempt,
    Series,
    attempts_in,
    group_into_series,
    shorten_series,
)
from afterlog.analysis.evidence import inspect_command, join_names, quote
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.model.trace import Trace
from afterlog.model.verdicts import Symptom

_MAX_SPANS = 1000


def _find(context: Context) -> Iterator[Symptom]:
    trace = context.trace
    for series in group_into_series(attempts_in(trace).values()):
        if series.not_converging:
            yield _report(series, inspect_command("report", trace.run.id))


def commands_to_compare(trace: Trace) -> list[Attempt]:
    """Return the run's commands that were checked or failed, for `not_converging_across_runs`."""
    commands = (attempt for attempt in attempts_in(trace).values() if not attempt.series)
    return [
        command for command in commands if command.findings is not None or command.status != "ok"
    ]


def not_converging_across_runs(commands: Iterable[Attempt]) -> Iterator[Symptom]:
    """Yield a symptom for each series of commands that spans several runs and is not converging.

    `commands` come oldest first. For a very long series, only the latest spans are listed.
    """
    kept: list[Attempt] = []
    remaining = iter(commands)
    while batch := list(islice(remaining, _MAX_SPANS)):
        kept, _ = shorten_series(kept + batch, _MAX_SPANS)
    for series in group_into_series(kept):
        if series.not_converging and len({attempt.run for attempt in series.attempts}) > 1:
            yield _report(series, f"afterlog report --scope {shlex.quote(series.scope)}")


def _report(series: Series, command: str) -> Symptom:
    """Return the symptom. It lists the latest attempt first, and belongs to that attempt's run."""
    attempts = series.attempts[::-1]
    rules = next((attempt.rules for attempt in attempts if attempt.findings), [])
    firing = f"{join_names(map(quote, rules))} still {'fires' if len(rules) == 1 else 'fire'}"
    message = f"{quote(series.name)} is not converging: {series.not_converging}, and {firing}."
    spans = [attempt.span for attempt in attempts[:_MAX_SPANS]]
    return Symptom(SYMPTOM.name, message, spans, attempts[0].run, command)


SYMPTOM = SymptomType(
    name="not-converging",
    rank=80,
    description="Later attempts fix nothing, or fixed rules come back.",
    find=_find,
)
