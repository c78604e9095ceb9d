"""A figure without `+` is the whole list price of what happened."""

import pytest
from cost.scenes import HAIKU, OPUS, USED, call, session, stated
from msgspec.structs import replace
from support import span, write

from afterlog.analysis.cost_rates import charge, prompt_prices, rates_at
from afterlog.model.records import Usage
from afterlog.operations.price_list import lookup_prices

OSS = "openai/gpt-oss-120b"
ON_GROQ = 0.1 * 0.15 + 0.02 * 0.6
SONNET = 0.1 * 3 + 0.02 * 15
GPT_5 = 0.1 * 1.25 + 0.02 * 10


@pytest.mark.parametrize(
    ("data", "usd", "is_lower_bound"),
    [
        ({}, 1, False),
        ({"inference_geo": "us"}, 1.1, False),
        ({"inference_geo": "not_available"}, 1, False),
        ({"inference_geo": "eu"}, 1, True),
        ({"inference_geo": "us", "service_tier": "batch"}, 0.55, False),
        ({"inference_geo": "us", "model": "claude-sonnet-4-5"}, SONNET, False),
        ({"web_searches": 3}, 1.03, False),
        ({"web_searches": 3, "model": OSS, "provider": "groq"}, ON_GROQ, True),
        ({"surcharge": "12-hour cache writes"}, 1, True),
        ({"service_tier": "priority"}, 1, True),
        ({"service_tier": "flex"}, None, True),
        ({"model": "anthropic/claude-sonnet-4-5", "provider": "anthropic"}, SONNET, False),
        ({"model": "anthropic/claude-sonnet-4-5", "provider": "openai"}, SONNET, False),
        ({"model": "anthropic/claude-sonnet-4-5", "server": "llm.example.com"}, SONNET, False),
        ({"model": "gpt-5", "provider": "proxy"}, GPT_5, False),
        ({"model": "gpt-5", "server": "localhost"}, GPT_5, False),
        ({"model": OSS, "server": "api.groq.com"}, ON_GROQ, False),
        ({"model": OSS, "provider": "openai", "server.address": "api.groq.com"}, ON_GROQ, False),
        ({"model": OSS, "provider": "groq.chat"}, ON_GROQ, False),
        ({"model": f"groq/{OSS}", "server": "localhost"}, ON_GROQ, False),
        ({"model": OSS, "server": "llm.example.com"}, None, True),
        ({"model": OSS, "server": "litellm"}, None, True),
        ({"model": OSS, "provider": "proxy"}, None, True),
        ({"model": "gpt-oss:20b", "server": "127.0.0.1"}, 0, False),
        ({"model": OSS, "provider": "openai", "server.address": "192.168.1.4"}, 0, False),
        ({"model": "deepseek-chat", "provider": "ollama"}, 0, False),
        ({"model": "ollama_chat/house"}, 0, False),
        ({"model": "gpt-oss:120b-cloud", "provider": "ollama"}, None, True),
        ({"model": "house-1", "server": "localhost"}, None, True),
    ],
)
def test_a_call_is_priced_whole_or_marked(store, store_path, data, usd, is_lower_bound):
    write(store_path, call(1, **data))
    trace, total = store.trace(), store.cost().total
    expected = (None if usd is None else pytest.approx(usd), is_lower_bound)
    assert (trace.run.cost_usd, trace.run.lower_bound) == expected
    assert (total.cost_usd, total.lower_bound) == expected
    assert (trace.root.cost_usd, trace.root.lower_bound) == expected


def test_a_tier_costs_at_least_the_standard_rate_before_its_price_is_listed():
    standard, priority = (lookup_prices("gpt-5", "openai", tier) for tier in (None, "priority"))
    early, late = (rates_at(priority, at_us, 1) for at_us in (-1, 2 * 10**15))
    assert (early.input, early.is_floor) == (rates_at(standard, -1, 1).input, True)
    assert (late.input, late.is_floor) == (2.5, False)


def test_a_prompts_tokens_have_a_price_by_kind():
    rates = rates_at(lookup_prices(OPUS, None), 2 * 10**15, 1)
    used = Usage(1000, 0, 3000, 4000, 1000)
    read, written, uncached = prompt_prices(rates, used)
    assert (read, written, uncached) == pytest.approx((0.5e-6, (3 * 6.25e-6 + 10e-6) / 4, 5e-6))
    assert 3000 * read + 4000 * written + 1000 * uncached == pytest.approx(charge(rates, used)[0])


def test_own_rates_are_found_by_the_server_and_are_exact(store, store_path):
    with open("afterlog.toml", "w") as file:
        file.write('[prices."example/*"]\ninput = 10\noutput = 0\n')
    write(store_path, call(1, server="llm.example.com", service_tier="priority"))
    run = type(store)(store_path).run()
    assert (run.cost_usd, run.lower_bound) == (1, False)


def test_a_higher_stated_total_is_shown_by_model(store, store_path, cli):
    models = {f"{OPUS}[1m]": stated(1), f"{HAIKU}-20251001": stated(0.45)}
    write(store_path, session(models, call(2, parent=1), cost_usd=1.45))
    run, cost = store.run(), store.cost("model")
    assert (run.cost_usd, run.lower_bound) == (1, True)
    assert [(row.key, row.lower_bound, row.unrecorded_usd) for row in cost.rows] == [
        (OPUS, False, 0),
        (f"{HAIKU}-20251001", True, 0.45),
    ]
    for by in ("day", "run", "scope"):
        (row,) = store.cost(by).rows
        assert (row.cost_usd, row.calls, row.lower_bound, row.unrecorded_usd) == (1, 1, True, 0.45)
    for command in ("show", "cost"):
        text = cli(command).stdout
        assert "$1.00+" in text
        assert "$1.45, which is $0.45 more and 120.0k more tokens than recorded" in text
        assert f"{HAIKU}-20251001: $0.45" in text


@pytest.mark.parametrize(
    ("models", "totals", "is_lower_bound"),
    [
        ({OPUS: stated(1)}, {}, False),
        ({OPUS: stated(0.8)}, {}, False),
        ({"opus": stated(1)}, {}, False),
        ({OPUS: stated(1.01)}, {}, True),
        ({OPUS: stated(None, calls=2)}, {}, True),
        ({OPUS: stated(0)}, {}, False),
        ({}, {"cost_usd": 1.5}, True),
        ({OPUS: stated(1)}, {"cost_usd": 1.5}, True),
        ({OPUS: "much"}, {}, False),
    ],
)
def test_only_the_calls_before_a_total_are_compared(
    store, store_path, models, totals, is_lower_bound
):
    write(store_path, session(models, call(2, parent=1), call(3, 200, parent=1), **totals))
    run, total = store.run(), store.cost().total
    assert (run.cost_usd, run.lower_bound, total.lower_bound) == (2, is_lower_bound, is_lower_bound)


@pytest.mark.parametrize(("usd", "calls", "extra"), [(2, 2, 0), (1, 1, 0), (1.5, 1, 0.5)])
def test_a_forks_total_may_include_its_parents(store, store_path, usd, calls, extra):
    copied, own = call(2, run=2, parent=1, call="a"), call(3, 5, run=2, parent=1)
    write(
        store_path, call(2, -9, call="a"), session({OPUS: stated(usd, calls)}, copied, own, run=2)
    )
    total = store.cost().total
    assert (total.cost_usd, total.unrecorded_usd, total.lower_bound) == (2, extra, bool(extra))


def test_costs_that_are_stated_for_each_call_are_added_up(store, store_path):
    write(store_path, call(1, stated_cost_usd=1.25), call(2, stated_cost_usd=1), call(3))
    (entry,) = store.run().stated
    assert (entry.stated_usd, entry.cost_usd, entry.tokens) == (2.25, 2, 2 * USED.total)
    assert store.run().lower_bound


def test_a_sessions_web_search_is_a_call_that_was_not_recorded(store, store_path):
    records = span(1, "session", 0, 9, kind="agent", data={"session": "s"})
    records += span(3, "WebSearch", 2, 3, parent=1, kind="tool")
    write(store_path, [replace(record, origin="import") for record in records], call(2, parent=1))
    assert (store.run().cost_usd, store.run().lower_bound) == (1, True)
