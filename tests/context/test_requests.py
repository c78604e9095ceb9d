"""`context` on programs' own calls, with their whole requests or with none."""

import random

import pytest
from context.made_up import MODEL, text_of_size
from support import run_id, span, write

import afterlog
from afterlog.model.records import Usage

TOOLS = [
    {"type": "function", "function": {"name": name, "description": "does it " * 200}}
    for name in ("search", "refund")
]


def call(messages, tokens, *, read=0, written=0, output=30, tools=TOOLS, reply="ok"):
    with afterlog.span("chat", kind="model", model=MODEL, input=messages, tools=tools) as model:
        model.set(output=reply)
        model.usage(
            input=tokens - read - written, output=output, cache_read=read, cache_write=written
        )


def exchange(vendor, key, result):
    """An assistant's call of `search` and its result, as each API spells them."""
    if vendor == "openai":
        asked = {"id": key, "type": "function", "function": {"name": "search", "arguments": "{}"}}
        return [
            {"role": "assistant", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": key, "content": result},
        ]
    if vendor == "anthropic":
        asked = {"type": "tool_use", "id": key, "name": "search", "input": {}}
        given = {"type": "tool_result", "tool_use_id": key, "content": result}
        return [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [given]}]
    asked = {"functionCall": {"name": "search", "args": {}}}
    given = {"functionResponse": {"name": "search", "response": {"output": result}}}
    return [{"role": "model", "parts": [asked]}, {"role": "user", "parts": [given]}]


def opening(question, system="Be brief."):
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


@pytest.mark.parametrize("seed", range(6))
def test_parallel_conversations_and_forks_are_told_apart(seed, store):
    rng, sizes, calls = random.Random(seed), {}, {}
    vendor = ("openai", "anthropic", "gemini")[seed % 3]
    with afterlog.span("agent", kind="agent"):
        chats = [(opening(question), 1000, []) for question in ("tea?", "coffee?")]
        for messages, tokens, _ in chats:
            call(messages, tokens)
        for step in range(25):
            messages, tokens, held = rng.choice(chats)  # any earlier point, so some are forks
            size = sizes[step] = 100 + step * 150
            messages = [*messages, *exchange(vendor, f"c{step}", f"{step} {text_of_size(size)}")]
            chats.append((messages, tokens + 30 + size, [*held, size]))
            call(*chats[-1][:2])
            calls |= {size: calls.get(size, 0) + 1 for size in chats[-1][2]}
    report = store.context()
    results = [item for item in report.items if item.kind == "result"]
    assert {item.tokens: item.calls for item in results} == calls
    assert all(item.cost_usd == pytest.approx(item.tokens * item.calls * 3e-6) for item in results)
    assert {item.tool for item in results} == {"search"}
    assert sum(item.cost_usd for item in report.items) == pytest.approx(store.run().cost_usd)
    assert sum(item.tokens for item in report.items if item.kind == "start") == 2000


def test_the_start_is_split_and_a_result_leads_to_its_span(store):
    with afterlog.span("agent", kind="agent"):
        messages = opening("tea?", text_of_size(2000))
        call(messages, 3000)
        with afterlog.span("search", kind="tool", query="tea") as tool:
            pass
        call([*messages, *exchange("openai", "c1", text_of_size(500))], 3530)
    report = store.context()
    items = {item.name: item for item in report.items}
    assert items["instructions"].tokens == pytest.approx(2000, rel=0.05)
    assert items["definition of refund"].tokens == pytest.approx(490, rel=0.05)
    assert (items["tea"].span, items["tea"].tokens) == (tool.id, 500)
    assert [total.name for total in report.unused_tools] == ["refund"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"system": "It is 12:01. Be brief."}, 'the instructions, at "It is 12:01. Be brief."'),
        ({"tools": TOOLS[::-1]}, "the order of the tools"),
        ({"tools": TOOLS[:1]}, "tool refund was removed"),
        ({"first": "cut"}, "message 3"),
    ],
)
def test_a_miss_names_the_part_that_changed(change, named, store):
    def history(system="It is 12:00. Be brief.", first="long " * 9000, tools=None):
        return [*opening("tea?", system), *exchange("anthropic", "c1", first)]

    with afterlog.span("agent", kind="agent"):
        call(history(), 20_000, written=20_000)
        messages = [*history(**change), *exchange("anthropic", "c2", "short")]
        call(messages, 20_050, written=20_050, tools=change.get("tools", TOOLS))
    (miss,) = store.context().cache_misses
    assert (miss.cause, miss.changed, miss.tokens) == ("prefix", named, 20_000)
    assert miss.extra_usd == pytest.approx(20_000 * (3.75 - 0.3) / 1e6)


def test_a_moving_cache_marker_changes_nothing(store):
    marked = [{"type": "text", "text": "tea?", "cache_control": {"type": "ephemeral"}}]
    with afterlog.span("agent", kind="agent"):
        call(opening(marked), 9000, written=9000)
        call([*opening("tea?"), *exchange("anthropic", "c1", "green")], 9050, read=9000)
    report = store.context()
    assert report.cache_misses == []
    assert {item.calls for item in report.items if item.kind == "start"} == {2}


def test_calls_with_no_stored_input_follow_one_another(store, store_path):
    def model(number, at, tokens):
        usage = Usage(input=tokens, output=50)
        return span(number, "chat", at, at + 1, parent=1, kind="model", usage=usage, data=data)

    data = {"model": MODEL}
    write(
        store_path,
        span(1, "agent", 0, 9, kind="agent"),
        model(2, 1, 1000),
        span(3, "lookup", 2, 3, parent=1, kind="tool"),
        model(4, 4, 5050),
        model(5, 6, 300),
    )
    items = store.context(run_id(1)).items
    assert [(item.kind, item.tokens, item.calls) for item in items if item.kind != "reply"] == [
        ("result", 4000, 1),
        ("start", 1000, 2),
        ("start", 300, 1),
    ]


def test_a_run_with_no_usage_or_no_price_says_so(store, cli):
    with afterlog.span("agent"), afterlog.span("chat", kind="model", model="home-made") as model:
        model.usage(input=500, output=5)
    assert "no price in 1 model call" in cli("context").stdout
    assert (store.context().lower_bound, store.context().items[0].tokens) == (True, 500)
    with afterlog.span("nothing"):
        pass
    assert "No model call reported its usage" in cli("context").stdout
