import random
import subprocess
from datetime import date

import genai_prices
import pytest
from genai_prices import types
from genai_prices.data import providers
from support import python, span, write

from afterlog.analysis.cost_rates import charge, rates_at
from afterlog.config.settings import user_folder
from afterlog.model.records import Usage
from afterlog.model.rows import Span
from afterlog.model.times import QUARTER_HOUR, parse_timestamp, to_datetime
from afterlog.model.totals import PRICE_STEPS, usage_rows
from afterlog.operations.price_list import lookup_prices, tariff_of

MODELS = [(provider, model) for provider in providers for model in provider.models]
TARIFFS = [tariff_of(model) for _, model in MODELS]


def test_the_index_keeps_calls_apart_at_every_size_where_a_price_steps():
    sizes = {size for tariff in TARIFFS for period in tariff for size, _ in period.steps}
    variants = (one.prices for _, model in MODELS for one in model.price_variants or ())
    prices = (price for one in variants for price in vars(one).values())
    sizes |= {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    assert len(sizes) > 1
    assert sizes <= set(PRICE_STEPS)


def test_every_price_changes_on_a_quarter_of_an_hour():
    instants = {
        at for t in TARIFFS for period in t for at in (period.since_us, *(period.daily_us or ()))
    }
    assert len(instants) > 10
    assert {at % QUARTER_HOUR for at in instants} == {0}


def test_every_condition_on_a_price_is_of_a_kind_that_is_understood():
    dated = [model.prices for _, model in MODELS if isinstance(model.prices, list)]
    kinds = {type(price.constraint) for prices in dated for price in prices}
    assert kinds == {type(None), types.StartDateConstraint, types.TimeOfDateConstraint}


def test_each_call_costs_what_the_library_says_for_every_listed_model():
    chance = random.Random(1)
    compared = 0
    for (provider, model), tariff in zip(MODELS, TARIFFS, strict=True):
        edges = [at for p in tariff for at in (p.since_us, *(p.daily_us or ())) if len(tariff) > 1]
        steps = [size for period in tariff for size, _ in period.steps if size] or [5000]
        instants = [max(0, at - before) for at in set(edges) for before in (0, 1)] or [10**15]
        for at in instants:
            for size in {step + above for step in steps for above in (0, 1)}:
                hourly = rates_at(tariff, at, size).cache_write_1h is not None
                read, written = chance.randrange(2000), chance.randrange(1, 2000)
                hour = chance.randrange(written) if hourly else 0
                used = Usage(size - read - written, chance.randrange(9000), read, written, hour)
                [row] = usage_rows([Span("r", "s", at, at, usage=used)], "scope")
                usd, unpriced = charge(rates_at(tariff, row.at_us, row.context + 1), row)
                theirs = model.calc_price(
                    _their_usage(used), provider, genai_request_timestamp=to_datetime(at)
                )
                if usd is None:
                    assert theirs.model_price.input_mtok is None
                else:
                    expected = pytest.approx(float(theirs.total_price))
                    assert (usd, unpriced) == (expected, 0), (provider.id, model.id)
                    compared += 1
    assert compared > len(MODELS)


@pytest.mark.parametrize(
    ("model", "key", "tier"),
    [
        ("claude-opus-4-8", "speed", "fast"),
        ("claude-haiku-4-5", "processing", "batch"),
        ("gpt-5", "service_tier", "priority"),
        ("gpt-5", "service_tier", "flex"),
    ],
)
def test_a_class_of_service_has_its_own_price(store, store_path, model, key, tier):
    used = Usage(1000, 2000, 3000, 0, 0)
    given = {"speed" if key == "speed" else "service_tier": tier}
    for number, data in enumerate([given, {"service_tier": "auto"}, {"speed": "warp"}], 1):
        data = data | {"model": model}
        write(store_path, span(number, "chat", number, 9, kind="model", usage=used, data=data))
    when = {"genai_request_timestamp": store.run().start}
    special, usual = (
        float(
            genai_prices.calc_price(_their_usage(used), model, price_context=c, **when).total_price
        )
        for c in ({key: tier}, None)
    )
    assert special != usual
    assert [one.cost_usd for one in store.trace().spans[1:]] == pytest.approx(
        [special, usual, None]
    )
    total = store.cost().total
    assert (total.cost_usd, total.unpriced_tokens) == (pytest.approx(special + usual), 6000)


def _their_usage(used):
    return genai_prices.Usage(
        input_tokens=used.input + used.cache_read + used.cache_write,
        output_tokens=used.output,
        cache_read_tokens=used.cache_read,
        cache_write_tokens=used.cache_write,
        cache_write_1h_tokens=used.cache_write_1h,
    )


def test_spans_runs_and_totals_agree_with_the_library_through_a_store(store, store_path):
    chance = random.Random(2)
    models = ["claude-opus-4-6", "claude-sonnet-4-5", "gpt-5", "gemini-2.5-pro", "deepseek-chat"]
    records = span(1, "job", -4e7, 10)
    for number in range(2, 200):
        used = Usage(*(chance.randrange(150_000) for _ in range(4)), 0)
        at = -chance.randrange(4 * 10**7)
        data = {"model": chance.choice(models)}
        records += span(number, "chat", at, at + 1, parent=1, kind="model", usage=used, data=data)
    write(store_path, records)
    trace = store.trace()
    calls = trace.spans[1:]
    expected = [
        float(
            genai_prices.calc_price(
                _their_usage(call.usage), call.model, genai_request_timestamp=call.start
            ).total_price
        )
        for call in calls
    ]
    assert [call.cost_usd for call in calls] == pytest.approx(expected)
    assert trace.run.cost_usd == pytest.approx(sum(expected))
    for by in ("day", "model", "scope", "run"):
        cost = store.cost(by)
        assert cost.total.cost_usd == pytest.approx(sum(expected))
        assert sum(row.cost_usd for row in cost.rows) == pytest.approx(sum(expected))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (("GPT-5", None), ("gpt-5", "openai")),
        (("openai/gpt-5", None), ("gpt-5", "openai")),
        (("gpt-4.1", "azure.ai.openai"), ("gpt-4.1", "azure")),
        (("models/gemini-2.5-pro", "gcp.gen_ai"), ("gemini-2.5-pro", "google")),
        (
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None),
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
        ),
    ],
)
def test_other_spellings_of_a_model(given, meant):
    assert lookup_prices(*given) == lookup_prices(*meant)
    assert rates_at(lookup_prices(*given), parse_timestamp(str(date(2026, 12, 1))), 1).input > 0


def test_a_local_server_is_not_charged_a_vendors_prices():
    assert rates_at(lookup_prices("deepseek-chat", "ollama"), 0, 1).input == 0


PROBE = """
    import sys
    print(afterlog.Store().runs()[0].cost_usd, "genai_prices" in sys.modules)
"""


def probe():
    return subprocess.check_output(python(PROBE), text=True).split()


@pytest.fixture
def cache(store_path):
    used = Usage(input=1_000_000)
    write(store_path, span(1, "chat", 0, 1, kind="model", usage=used, data={"model": "gpt-5"}))
    return user_folder("cache") / "prices"


def test_the_library_is_loaded_once_and_a_damaged_cache_changes_no_answer(cache):
    assert probe() == ["1.25", "True"]
    assert probe() == ["1.25", "False"]
    good = cache.read_bytes()
    other_version = good.replace(genai_prices.__version__.encode(), b"0.0.1", 1)
    for damaged in (good.replace(b"1.25", b"9.25"), good[:-9], other_version):
        cache.write_bytes(damaged)
        assert probe() == ["1.25", "True"]
        assert cache.read_bytes() == good


def test_a_cache_that_cannot_be_written_changes_no_answer(cache, store):
    cache.mkdir(parents=True)
    assert store.runs()[0].cost_usd == 1.25
