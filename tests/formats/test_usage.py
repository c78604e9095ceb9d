"""Each provider's own usage fields."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterlog.formats.usage import SideCall, anthropic, gemini, openai
from afterlog.model.records import Usage

TOTALS = {"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050}


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({}, Usage(1000, 50)),
        ({"prompt_tokens_details": {"cached_tokens": 900}}, Usage(100, 50, 900)),
        ({"prompt_cache_hit_tokens": 900, "prompt_cache_miss_tokens": 100}, Usage(100, 50, 900)),
        (
            {"cached_tokens": 900, "prompt_tokens_details": {"cached_tokens": 0}},
            Usage(100, 50, 900),
        ),
        (
            {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
            Usage(100, 50, 600, 300),
        ),
        ({"cache_read_input_tokens": 600, "total_tokens": 1650}, Usage(1000, 50, 600)),
        ({"completion_tokens_details": {"reasoning_tokens": 30}}, Usage(1000, 50)),
        (
            {"completion_tokens_details": {"reasoning_tokens": 30}, "total_tokens": 1080},
            Usage(1000, 80),
        ),
    ],
)
def test_hosts_that_imitate_openai_have_their_own_fields(extra, expected):
    assert openai.read_usage({"usage": TOTALS | extra}).usage == expected


def test_geminis_imitation_shows_its_thoughts_only_in_the_total():
    reply = {"model": "gemini-2.5-pro", "usage": TOTALS | {"total_tokens": 1450}}
    assert openai.read_usage(reply).usage == Usage(1000, 450)


def test_openai_names_searches_long_cache_writes_and_a_stated_cost():
    details = {"cache_write_tokens": 70, "cache_write_tokens_details": {"ttl_12h_tokens": 40}}
    usage = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details, "cost": 0.5}
    output = [{"type": "web_search_call", "action": {"type": a}} for a in ("search", "open_page")]
    bill = openai.read_usage({"usage": usage, "output": output})
    assert bill.usage == Usage(30, 5, None, 70)
    assert bill.fields == {
        "web_searches": 1,
        "surcharge": "12-hour cache writes",
        "stated_cost_usd": 0.5,
    }


def test_gemini_counts_thoughts_as_output():
    counts = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "thoughtsTokenCount": 7}
    reply = {"usageMetadata": counts | {"candidatesTokenCount": 3}}
    assert gemini.read_usage(reply).usage == Usage(40, 10, 60, 0)


@pytest.mark.parametrize(
    ("output", "category", "billed", "fields"),
    [
        (9, "cyber", True, {}),
        (0, "bio", True, {}),
        (0, "cyber", False, {}),
        (0, None, False, {"surcharge": "a declined attempt"}),
    ],
)
def test_an_attempt_before_a_fallback_counts_if_it_is_billed(output, category, billed, fields):
    last = {"input_tokens": 400, "output_tokens": 20}
    iterations = [
        {"type": "message", "model": "first", "input_tokens": 500, "output_tokens": output},
        {"type": "message", "model": "second", "input_tokens": 100, "output_tokens": 5},
        {"type": "fallback_message", "model": "second", "input_tokens": 300, "output_tokens": 15},
    ]
    content = [{"type": "fallback", "trigger": {"category": category}}] if category else []
    bill = anthropic.read_usage({"usage": last | {"iterations": iterations}, "content": content})
    assert (bill.usage, bill.model, bill.fields) == (Usage(400, 20), "second", fields)
    assert bill.side_calls == (SideCall("declined", "first", Usage(500, output)),) * billed


KEYS = st.sampled_from(
    """usage usageMetadata output content candidates input_tokens prompt_tokens output_tokens type
    total_tokens cached_tokens prompt_tokens_details iterations cost promptTokenCount""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["7", "fallback", "web_search_call"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_any_json_gives_no_usage_or_counts_that_can_be_stored(fields):
    for reader in (anthropic, gemini, openai):
        bill = reader.read_usage(fields | {"usage": fields, "usageMetadata": fields})
        counts = [getattr(bill.usage, name, None) or 0 for name in Usage.__struct_fields__]
        assert all(0 <= count <= 10**12 for count in counts)
