"""Finding the calls that paid again for tokens which the provider's cache had held."""

from typing import Literal

from afterlog.analysis.context_window.items import Call
from afterlog.model.json_output import JsonStruct
from afterlog.model.rows import PromptPrices
from afterlog.model.times import SECOND
from afterlog.model.units import duration

Cause = Literal["expired", "model", "compaction", "prefix", "unknown"]

_FEWEST_TOKENS = 4096
"""Providers cache in blocks, and only past a minimum, so a small shortfall is no miss."""
_SHORT_LIFE_US = 5 * 60 * SECOND
_LONG_LIFE_US = 60 * 60 * SECOND
_EXPLANATIONS = {"model": "another model", "compaction": "a compaction", "unknown": "unknown"}


class CacheMiss(JsonStruct):
    """A call that had to send again what the call before it had left in the cache.

    Attributes:
        tokens: How many tokens were not read from the cache.
        extra_usd: What they cost beyond a hit.
        pause_us: The time since the call before it began.
        changed: For the cause `prefix`, the part of the prompt that changed, if that is known.
    """

    run: str
    span: str
    tokens: int
    extra_usd: float
    cause: Cause
    pause_us: int
    changed: str | None = None

    @property
    def explanation(self) -> str:
        """The cause, in a few words."""
        if self.cause == "expired":
            return f"expired in a pause of {duration(self.pause_us / 1000)}"
        if self.cause == "prefix":
            return f"the prompt changed: {self.changed or 'earlier messages were dropped'}"
        return _EXPLANATIONS[self.cause]


def find_miss(call: Call, keeps_for_an_hour: bool) -> CacheMiss | None:
    """Return a call's miss, not yet priced. `keeps_for_an_hour` is how the cache was written."""
    usage, previous = call.span.usage, call.previous
    if not previous or not usage or usage.cache_read is None:
        return None
    lost = min(_cached_by(previous), call.tokens) - usage.cache_read
    if lost < _FEWEST_TOKENS:
        return None
    pause_us = call.span.start_us - previous.span.start_us
    cause: Cause = "unknown"
    if call.compaction:
        cause = "compaction"
    elif call.span.model != previous.span.model:
        cause = "model"
    elif pause_us > (_LONG_LIFE_US if keeps_for_an_hour else _SHORT_LIFE_US):
        cause = "expired"
    elif call.changed or call.tokens < previous.tokens:
        cause = "prefix"
    changed = call.changed if cause == "prefix" else None
    return CacheMiss(call.span.run, call.span.id, lost, 0.0, cause, pause_us, changed)


def _cached_by(call: Call) -> int:
    """Return how many tokens a call left in the cache.

    A provider that charges for writing to its cache says how many. Others keep the whole prompt.
    """
    usage, prices = call.span.usage, call.span.prompt_prices or PromptPrices()
    if not usage:
        return 0
    has_cache = usage.cache_read or 0 < prices.cache_read < prices.uncached
    if usage.cache_write or prices.cache_write > prices.uncached or not has_cache:
        return (usage.cache_read or 0) + (usage.cache_write or 0)
    return call.tokens
