"""The prices that ship with genai-prices, as tariffs. Importing this takes a quarter second."""

import re
from datetime import UTC, date, datetime, time

from genai_prices import types
from msgspec.structs import replace

from afterlog.analysis.cost_rates import UNKNOWN, CallRates, Period, PriceHistory, map_rates
from afterlog.model.billing import split_seller, split_terms
from afterlog.model.records import TOKEN_FIELDS
from afterlog.model.times import SECOND, from_datetime, to_datetime
from afterlog.operations.price_sellers import find_listing, is_self_hosted

_FREE = CallRates(0.0, 0.0, 0.0, 0.0, 0.0)
_DEARER_TIERS = ("priority", "fast", "ultrafast")

# The library has no prices by region. Anthropic adds a tenth in the US, from Claude 4.6 on.
_US_PREMIUM = 1.1
_BEFORE_REGIONS = re.compile(r"claude-(?:[123]|\w+-4(?:-[0-5])?(?:$|-\d{8}))")


def lookup_prices(model: str, seller: str | None, terms: str | None = None) -> PriceHistory:
    """Return a model's prices over time. `seller` and `terms` are as in `model.billing`."""
    provider, server = split_seller(seller and seller.lower())
    if is_self_hosted(model.lower(), provider, server):
        return (Period(((0, _FREE),)),)
    if not (listing := find_listing(model.lower(), provider, server)):
        return UNKNOWN
    (listed_provider, listed), (tier, region, surcharge) = listing, split_terms(terms)
    tariff = tariff_of(listed)
    if tier:
        otherwise = _as_floor(tariff) if tier in _DEARER_TIERS else UNKNOWN
        # A reseller may borrow a maker's standard prices, but not its classes of service.
        is_own = listed in listed_provider.models
        tariff = otherwise + (_tier_periods(listed, tier) if is_own else ())
    if region and not _BEFORE_REGIONS.match(listed.id):
        is_known = (listed_provider.id, region) == ("anthropic", "us")
        tariff = map_rates(tariff, _in_us) if is_known else _as_floor(tariff)
    return _as_floor(tariff) if surcharge else tariff


def tariff_of(model: types.ModelInfo) -> PriceHistory:
    if isinstance(model.prices, types.ModelPrice):
        return (Period(_steps(model.prices)),)
    return tuple(map(_period, model.prices))


def _as_floor(tariff: PriceHistory) -> PriceHistory:
    return map_rates(tariff, lambda rates: replace(rates, is_floor=rates.input is not None))


def _in_us(rates: CallRates) -> CallRates:
    listed = {name: rate for name in TOKEN_FIELDS if (rate := getattr(rates, name))}
    return replace(rates, **{name: rate * _US_PREMIUM for name, rate in listed.items()})


def _tier_periods(model: types.ModelInfo, tier: str) -> PriceHistory:
    """Return the prices of a class of service, from the first day that it is listed."""
    context = dict.fromkeys(("speed", "service_tier", "processing"), tier)
    variants = [item for item in model.price_variants or () if item.when.items() <= context.items()]
    if not variants:
        return ()
    starts = {_start_us(item.constraint) for item in variants}
    starts |= {item.since_us for item in tariff_of(model) if item.since_us > min(starts)}
    return tuple(
        Period(_steps(model.get_prices(to_datetime(at), context)), at) for at in sorted(starts)
    )


def _start_us(when: object) -> int:
    return _instant(when.start_date, time()) if isinstance(when, types.StartDateConstraint) else 0


def _period(price: types.ConditionalPrice) -> Period:
    steps, when = _steps(price.prices), price.constraint
    if isinstance(when, types.TimeOfDateConstraint):
        return Period(
            steps, daily_us=(_time_of_day_us(when.start_time), _time_of_day_us(when.end_time))
        )
    return Period(steps, _start_us(when))


def _instant(day: date, clock: time) -> int:
    return from_datetime(datetime.combine(day, clock, clock.tzinfo or UTC))


def _time_of_day_us(clock: time) -> int:
    return _instant(date(2000, 1, 1), clock) % (86_400 * SECOND)


def _steps(prices: types.ModelPrice) -> tuple[tuple[int, CallRates], ...]:
    """Return each input size at which the rates change, largest first, with the rates above it."""
    tiered = [price for price in vars(prices).values() if isinstance(price, types.TieredPrices)]
    sizes = {0} | {tier.start for price in tiered for tier in price.tiers}
    return tuple((size, _rates(prices, size + 1)) for size in sorted(sizes, reverse=True))


def _rates(prices: types.ModelPrice, size: int) -> CallRates:
    listed = {
        key: float(types.calc_unit_price(price, 1, size, 1))
        for key, price in vars(prices).items()
        if price is not None
    }
    if not listed:  # this is how the library spells a free model
        return _FREE
    if "input_mtok" not in listed:  # sold by the page or by the hour, which no span records
        return CallRates()
    input_rate = listed["input_mtok"]
    # With no cache prices, cached tokens are plain input. But a one-hour write is never the price
    # of a five-minute one, so where only that is listed, the other is not known.
    return CallRates(
        input=input_rate,
        output=listed.get("output_mtok", 0.0),
        cache_read=listed.get("cache_read_mtok", input_rate),
        cache_write=listed.get("cache_write_mtok", input_rate),
        cache_write_1h=listed.get("cache_write_1h_mtok"),
        call=listed.get("requests_kcount", 0) / 1000 or None,
        web_search=listed.get("web_searches_kcount", 0) / 1000 or None,
    )
