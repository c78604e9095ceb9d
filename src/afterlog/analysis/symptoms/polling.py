"""The agent kept checking on something while it waited for it."""

from collections.abc import Iterator

from afterlog.analysis.evidence import join_names, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._repeats import REPEATS, Burst, find_repeats, format_cost
from afterlog.analysis.symptoms._sequences import call_sequences
from afterlog.model.units import duration, plural
from afterlog.model.verdicts import Symptom

# A few polls in a run that is busy with other work are not a symptom.
_MIN_SHARE = 0.1
_MANY_POLLS = 10


def _find(context: Context) -> Iterator[Symptom]:
    """Yield one symptom for all the run's polls, since one change of habit would end them all."""
    bursts = sorted(context.cached(find_repeats).polls, key=lambda burst: -len(burst.calls))
    if not bursts:
        return
    calls = [call for burst in bursts for call in burst.calls]
    sequences = context.cached(call_sequences)
    total, noun = sum(len(sequence.tools) for sequence in sequences), "tool call"
    if any(call.kind == "model" for call in calls):
        total, noun = total + sum(len(sequence.models) for sequence in sequences), "call"
    if len(calls) >= min(total * _MIN_SHARE, _MANY_POLLS):
        names = join_names(quote_span(burst.calls[0]) for burst in bursts)
        cost = format_cost(bursts)
        yield SYMPTOM.report(
            f"The run polled {names} {len(calls):,} times over {duration(_elapsed_ms(bursts))}, "
            f"{len(calls) / total:.0%} of its {plural(total, noun)}"
            f"{cost and f', which cost {cost}'}.",
            calls,
        )


def _elapsed_ms(bursts: list[Burst]) -> float:
    """Return the time in which any of the bursts went on."""
    total_us = end_us = 0
    for burst in sorted(bursts, key=lambda burst: burst.calls[0].start_us):
        start_us = max(end_us, burst.calls[0].start_us)
        end_us = max(start_us, burst.calls[-1].end_us)
        total_us += end_us - start_us
    return total_us / 1000


SYMPTOM = SymptomType(
    name="polling",
    rank=60,
    description="Calls kept checking on something while the agent waited for it.",
    find=_find,
    thresholds=(REPEATS,),
)
