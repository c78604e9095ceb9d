"""A model's prices over time and input size, and what some tokens come to at them."""

from msgspec import Struct, structs, to_builtins

from afterlog.config.prices import Rates
from afterlog.model.records import Usage
from afterlog.model.rows import UsageRow
from afterlog.model.times import SECOND

_DAY = 86_400 * SECOND


class Period(Struct, frozen=True, omit_defaults=True, gc=False):
    """Rates that hold from an instant on, or between two times of each UTC day.

    Each step is (size, rates), largest first: a call with more input than the size pays those
    rates on all its tokens. The last step is for every other call.
    """

    steps: tuple[tuple[int, Rates], ...]
    since_us: int = 0
    daily_us: tuple[int, int] | None = None

    def holds(self, at_us: int) -> bool:
        if self.daily_us is None:
            return at_us >= self.since_us
        (start, end), clock = self.daily_us, at_us % _DAY
        return start <= clock < end if start <= end else not end <= clock < start


Tariff = tuple[Period, ...]
"""The last period that holds applies, else the first."""

UNKNOWN: Tariff = (Period(((0, Rates()),)),)


def rates_at(tariff: Tariff, at_us: int, size: int) -> Rates:
    """The rates for a call at this instant, with this many tokens of input in all."""
    for period in reversed(tariff):
        if period.holds(at_us):
            break
    for above, rates in period.steps:
        if size > above:
            return rates
    return period.steps[-1][1]


def overridden(tariff: Tariff, own: Rates) -> Tariff:
    """The tariff with each rate that the user gave in place of the listed one."""
    given = to_builtins(own)
    return tuple(
        structs.replace(
            period,
            steps=tuple((size, structs.replace(rates, **given)) for size, rates in period.steps),
        )
        for period in tariff
    )


def charge(rates: Rates, used: UsageRow | Usage, calls: int = 1) -> tuple[float | None, int]:
    """The dollars, or None if nothing has a price; and how many tokens have none."""
    written = used.cache_write or 0
    for_an_hour = min(used.cache_write_1h or 0, written)
    usd = calls * rates.call if rates.call else None
    unpriced = 0
    for tokens, rate in (
        (used.input, rates.input),
        (used.output, rates.output),
        (used.cache_read, rates.cache_read),
        (written - for_an_hour, rates.cache_write),
        (for_an_hour, rates.cache_write_1h),
    ):
        if not tokens:
            continue
        if rate is None:
            unpriced += tokens
        else:
            usd = (usd or 0.0) + tokens * rate / 1e6
    if usd is None and not unpriced and rates.input is not None:
        return 0.0, 0
    return usd, unpriced


def tidy(usd: float | None) -> float | None:
    """Without the noise of floating point, which would depend on the order of adding."""
    return usd and round(usd, 10)
