"""The same call was made again and again, with pauses in between."""

from collections.abc import Iterator

from afterlog.analysis.evidence import join_names, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._repeats import MAX_PERIOD, REPEATS, find_repeats
from afterlog.analysis.symptoms._sequences import call_sequences
from afterlog.model.units import duration, plural
from afterlog.model.verdicts import Symptom

_MIN_SHARE = 0.1
"""A few polls in a run that is busy with other work are not a symptom."""


def _find(context: Context) -> Iterator[Symptom]:
    sequences = context.cached(call_sequences)
    groups = context.cached(find_repeats).polls.values()
    tool_calls = sum(len(sequence.tools) for sequence in sequences)
    model_calls = sum(len(sequence.models) for sequence in sequences)
    all_polls = sum(len(burst.calls) for bursts in groups for burst in bursts)
    for bursts in groups:
        calls = [call for burst in bursts for call in burst.calls]
        is_model = calls[0].kind == "model"
        total, noun = (model_calls, "model call") if is_model else (tool_calls, "tool call")
        if all_polls >= total * _MIN_SHARE:
            names = join_names(map(quote_span, calls[:MAX_PERIOD]))
            elapsed = duration(sum(burst.duration_us for burst in bursts) / 1000)
            yield SYMPTOM.report(
                f"The run polled {names} {len(calls):,} times over {elapsed}, "
                f"{len(calls) / total:.0%} of its {plural(total, noun)}.",
                calls,
            )


SYMPTOM = SymptomType(
    name="polling",
    rank=60,
    description="One call was repeated, with pauses in between.",
    find=_find,
    thresholds=(REPEATS,),
)
