"""A model's prices, which vary with time and input size, and the cost of tokens at them."""

from collections.abc import Callable

from msgspec import Struct, structs, to_builtins

from afterlog.config.sections import Rates
from afterlog.model.records import Usage
from afterlog.model.rows import PromptPrices, UsageRow
from afterlog.model.times import SECOND

_DAY = 86_400 * SECOND


class CallRates(Rates, frozen=True):
    """The rates of a call. If `is_floor`, its own are not listed, but cannot be below these."""

    is_floor: bool = False


class Period(Struct, frozen=True, omit_defaults=True, gc=False):
    """Rates that apply from an instant on, or between two times of each UTC day.

    Attributes:
        steps: (size, rates) pairs, largest first. A call with more input tokens than the size pays
            those rates on all its tokens. The last step is for every other call.
        since_us: When the rates came into force.
        daily_us: The start and end of the daily window, if there is one. It may span midnight.
    """

    steps: tuple[tuple[int, CallRates], ...]
    since_us: int = 0
    daily_us: tuple[int, int] | None = None

    def applies_at(self, at_us: int) -> bool:
        if self.daily_us is None:
            return at_us >= self.since_us
        (start, end), time_of_day = self.daily_us, at_us % _DAY
        return start <= time_of_day < end if start <= end else not end <= time_of_day < start


PriceHistory = tuple[Period, ...]
"""A model's price history. The last period that applies is used, or else the first."""

UNKNOWN: PriceHistory = (Period(((0, CallRates()),)),)


def rates_at(tariff: PriceHistory, at_us: int, size: int) -> CallRates:
    """Return the rates for a call at this instant that has `size` input tokens in all."""
    for period in reversed(tariff):
        if period.applies_at(at_us):
            break
    for min_size, rates in period.steps:
        if size > min_size:
            return rates
    return period.steps[-1][1]


def map_rates(tariff: PriceHistory, change: Callable[[CallRates], CallRates]) -> PriceHistory:
    """Return the tariff with a change made to each of its sets of rates."""
    return tuple(
        structs.replace(period, steps=tuple((size, change(rates)) for size, rates in period.steps))
        for period in tariff
    )


def with_overrides(tariff: PriceHistory, overrides: Rates) -> PriceHistory:
    """Return the tariff with each rate that is set in `overrides` in place of the listed one."""
    given = to_builtins(overrides)
    if "input" in given and "output" in given:
        given["is_floor"] = False
    return map_rates(tariff, lambda rates: structs.replace(rates, **given))


def prompt_prices(rates: Rates, usage: Usage) -> PromptPrices:
    """Return what a call pays for each token of its prompt. A write's price is their average."""
    *_, (short, short_rate), (long, long_rate) = _with_rates(rates, usage)
    write_rate = short_rate or 0
    if long:
        write_rate = ((short or 0) * write_rate + long * (long_rate or 0)) / ((short or 0) + long)
    return PromptPrices((rates.cache_read or 0) / 1e6, write_rate / 1e6, (rates.input or 0) / 1e6)


def charge(
    rates: Rates, usage: UsageRow | Usage, calls: int = 1, searches: int = 0
) -> tuple[float | None, int]:
    """Price the usage of some calls.

    Returns:
        The dollars, or None if nothing has a price, and the number of tokens that have no price.
    """
    fees = calls * (rates.call or 0) + searches * (rates.web_search or 0)
    usd, unpriced = fees or None, 0
    for tokens, rate in _with_rates(rates, usage):
        if not tokens:
            continue
        if rate is None:
            unpriced += tokens
        else:
            usd = (usd or 0.0) + tokens * rate / 1e6
    if usd is None and not unpriced and rates.input is not None:
        return 0.0, 0
    return usd, unpriced


def charge_row(rates: Rates, row: UsageRow) -> tuple[float | None, int]:
    """Return what `charge` does for the calls of a row."""
    return charge(rates, row, row.calls, row.web_searches)


def underpriced_calls(rates: CallRates, calls: int, searches: int) -> int:
    """Return how many calls may cost more than the rates give, other than by unpriced tokens."""
    if rates.is_floor:
        return calls
    return min(calls, searches) if rates.web_search is None else 0


def _with_rates(
    rates: Rates, usage: UsageRow | Usage
) -> tuple[tuple[int | None, float | None], ...]:
    written = usage.cache_write or 0
    for_an_hour = min(usage.cache_write_1h or 0, written)
    return (
        (usage.input, rates.input),
        (usage.output, rates.output),
        (usage.cache_read, rates.cache_read),
        (written - for_an_hour, rates.cache_write),
        (for_an_hour, rates.cache_write_1h),
    )


def round_usd(usd: float | None) -> float | None:
    """Round away floating-point noise, which would depend on the order of addition."""
    return usd and round(usd, 10)
