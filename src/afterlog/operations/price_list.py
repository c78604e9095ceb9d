"""The prices that ship with genai-prices, as tariffs. Importing this takes a quarter second."""

import re
from datetime import UTC, date, datetime, time

from genai_prices import types
from genai_prices.data import providers
from genai_prices.data_snapshot import DataSnapshot

from afterlog.analysis.cost_rates import UNKNOWN, Period, PriceHistory
from afterlog.config.sections import Rates
from afterlog.model.times import SECOND, from_datetime, to_datetime

# Not the library's current snapshot: a host program may have told it to download another.
_BUNDLED = DataSnapshot(providers, from_auto_update=False)
# OpenTelemetry's names for providers, where the library would not know them or would mistake them.
_PROVIDERS = {
    "az.ai.inference": "azure",
    "az.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "gcp.gen_ai": "google",
    "x_ai": "x-ai",
}
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon)\.")


def lookup_prices(model: str, provider: str | None, tier: str | None = None) -> PriceHistory:
    """Return a model's prices over time. An unlisted provider, such as a local server, has none."""
    # As `litellm`, the library takes the provider from the model's name, or from a prefix to it.
    implied = "aws" if _BEDROCK_ID.match(model) else "litellm"
    seller = _PROVIDERS.get(provider.lower(), provider) if provider else implied
    try:
        name = model.removeprefix("models/")
        listed_provider, listed = _BUNDLED.find_provider_model(name, None, seller, None)
    except LookupError:
        return UNKNOWN
    if tier is None:
        return tariff_of(listed)
    # A reseller may borrow a maker's standard prices, but not its classes of service.
    return _tier_tariff(listed, tier.lower()) if listed in listed_provider.models else UNKNOWN


def tariff_of(model: types.ModelInfo) -> PriceHistory:
    if isinstance(model.prices, types.ModelPrice):
        return (Period(_steps(model.prices)),)
    return tuple(map(_period, model.prices))


def _tier_tariff(model: types.ModelInfo, tier: str) -> PriceHistory:
    """Return the prices of a class of service, unknown until the first day that it is listed."""
    context = dict.fromkeys(("speed", "service_tier", "processing"), tier)
    variants = [item for item in model.price_variants or () if item.when.items() <= context.items()]
    if not variants:
        return UNKNOWN
    starts = {_start_us(item.constraint) for item in variants}
    starts |= {item.since_us for item in tariff_of(model) if item.since_us > min(starts)}
    return UNKNOWN + tuple(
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


def _steps(prices: types.ModelPrice) -> tuple[tuple[int, Rates], ...]:
    """Return each input size at which the rates change, largest first, with the rates above it."""
    tiered = [price for price in vars(prices).values() if isinstance(price, types.TieredPrices)]
    sizes = {0} | {tier.start for price in tiered for tier in price.tiers}
    return tuple((size, _rates(prices, size + 1)) for size in sorted(sizes, reverse=True))


def _rates(prices: types.ModelPrice, size: int) -> Rates:
    listed = {
        key: float(types.calc_unit_price(price, 1, size, 1))
        for key, price in vars(prices).items()
        if price is not None
    }
    if not listed:  # this is how the library spells a free model
        return Rates(0.0, 0.0, 0.0, 0.0, 0.0)
    if "input_mtok" not in listed:  # sold by the page or by the hour, which no span records
        return Rates()
    input_rate = listed["input_mtok"]
    # With no cache prices, cached tokens are plain input. But a one-hour write is never the price
    # of a five-minute one, so where only that is listed, the other is not known.
    return Rates(
        input=input_rate,
        output=listed.get("output_mtok", 0.0),
        cache_read=listed.get("cache_read_mtok", input_rate),
        cache_write=listed.get("cache_write_mtok", input_rate),
        cache_write_1h=listed.get("cache_write_1h_mtok"),
        call=listed.get("requests_kcount", 0) / 1000 or None,
    )
