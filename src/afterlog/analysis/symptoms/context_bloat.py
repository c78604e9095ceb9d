"""Much of a run's cost went to carrying very large results, or a very long conversation."""

from collections.abc import Iterator

from afterlog.analysis.evidence import quote
from afterlog.analysis.symptoms._base import Context, SymptomType
from afterlog.analysis.symptoms._money import least_worth_saying, profile_if_dear, run_cost
from afterlog.model.units import count, money, plural
from afterlog.model.verdicts import Symptom

_LARGE_RESULT_TOKENS = 10_000
_LARGE_WINDOW_TOKENS = 200_000
_FEWEST_CALLS = 10
"""One large call is a large task, or a source that adds up a whole turn's usage."""


def _find(context: Context) -> Iterator[Symptom]:
    if not (profile := context.cached(profile_if_dear)):
        return
    by_id, least = context.trace.by_id, least_worth_saying(context)
    of_all = f"of the run's {money(run_cost(context))}"

    results = [item for item in profile.items if item.kind == "result"]
    large = [item for item in results if item.tokens >= _LARGE_RESULT_TOKENS]
    if large and (usd := sum(item.cost_usd for item in large)) >= least:
        worst = large[0]
        yield SYMPTOM.report(
            f"Carrying {plural(len(large), 'very large result')} cost {money(usd)}, {of_all}. "
            f"{quote(f'{worst.tool} {worst.name}')} gave {count(worst.tokens)} tokens, which went "
            f"into {plural(worst.calls, 'call')}.",
            [by_id[item.span or ""] for item in large],
            command="context",
        )

    windows = [window for window in profile.windows if window.tokens > _LARGE_WINDOW_TOKENS]
    calls = [by_id[window.span] for window in windows]
    # At the price of a hit, so that this does not count the cache misses again.
    usd = sum(
        (window.tokens - _LARGE_WINDOW_TOKENS) * call.prompt_prices.cache_read
        for window, call in zip(windows, calls, strict=True)
        if call.prompt_prices
    )
    if len(windows) >= _FEWEST_CALLS and usd >= least:
        yield SYMPTOM.report(
            f"The conversation grew to {count(max(window.tokens for window in windows))} tokens. "
            f"Re-reading the part over {count(_LARGE_WINDOW_TOKENS)}, in "
            f"{plural(len(calls), 'call')}, cost {money(usd)}, {of_all}.",
            calls[:1],
            command="context",
        )


SYMPTOM = SymptomType(
    name="context-bloat",
    rank=120,
    description="Very large results or a very long conversation took much of the cost.",
    find=_find,
)
