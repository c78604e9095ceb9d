"""The same calls were made again and again, with the same results."""

from collections.abc import Iterator

from afterlog.analysis.calls import has_result
from afterlog.analysis.evidence import join_names, quote_span
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._repeats import (
    MAX_PERIOD,
    REPEATS,
    Burst,
    find_repeats,
    format_cost,
)
from afterlog.model.units import duration
from afterlog.model.verdicts import Symptom


def _find(context: Context) -> Iterator[Symptom]:
    """Yield one symptom for each cycle of calls, however often the run comes back to it."""
    for requests, bursts in context.cached(find_repeats).loops.items():
        yield _report(bursts, len(requests))


def _report(bursts: list[Burst], distinct_calls: int) -> Symptom:
    calls = [call for burst in bursts for call in burst.calls]
    names = join_names(map(quote_span, calls[:MAX_PERIOD]))
    if distinct_calls == 1:
        what = f"{names} was called {len(calls):,} times"
    else:
        what = f"{names} took turns for {len(calls):,} calls"
    how = "back to back" if len(bursts) == 1 else f"in {len(bursts):,} bursts"
    same = "arguments"
    if calls[0].error:
        same += " and error"
    elif has_result(calls[0]):
        same += " and result"
    cost = duration(sum(burst.duration_us for burst in bursts) / 1000)
    if spent := format_cost(bursts):
        cost += f" and {spent}"
    return SYMPTOM.report(f"{what} {how} with the same {same}, which cost {cost}.", calls)


SYMPTOM = SymptomType(
    name="loop",
    rank=50,
    description="Calls repeated with the same arguments and results.",
    find=_find,
    thresholds=(REPEATS,),
)
