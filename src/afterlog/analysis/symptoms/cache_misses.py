"""Much of a run's cost went to sending again what the provider's cache had held."""

from collections.abc import Iterator
from operator import attrgetter

from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._money import (
    WASTED_USD,
    least_worth_saying,
    profile_if_dear,
    run_cost,
)
from afterlog.model.units import count, money, plural
from afterlog.model.verdicts import Symptom

_AVOIDABLE_CAUSES = ("expired", "model", "prefix")


def _find(context: Context) -> Iterator[Symptom]:
    if not (profile := context.cached(profile_if_dear)):
        return
    misses = [miss for miss in profile.cache_misses if miss.cause in _AVOIDABLE_CAUSES]
    misses.sort(key=attrgetter("extra_usd"), reverse=True)
    extra = sum(miss.extra_usd for miss in misses)
    if misses and extra >= least_worth_saying(context):
        which = "The dearest" if misses[1:] else "It"
        yield SYMPTOM.report(
            f"{plural(len(misses), 'cache miss', 'cache misses')} cost {money(extra)} extra, of "
            f"the run's {money(run_cost(context))}. {which} sent {count(misses[0].tokens)} tokens "
            f"again ({misses[0].explanation}).",
            [context.trace.by_id[miss.span] for miss in misses],
            command="context",
        )


SYMPTOM = SymptomType(
    name="cache-misses",
    rank=110,
    description="Pauses or changes to the prompt lost the cache, at a high price.",
    find=_find,
    thresholds=(WASTED_USD,),
)
