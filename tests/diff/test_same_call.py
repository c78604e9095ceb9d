"""What differs by chance, and when two calls are the same."""

import copy
import random
import string
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterlog.analysis.calls import call_key, repeated_calls, result_key
from afterlog.analysis.chance import without_chance
from afterlog.model.rows import Span

ONE, TWO = (str(uuid.UUID(int=random.Random(seed).getrandbits(128))) for seed in (1, 2))


def tool(number=0, name="lookup", **data):
    return Span("run", str(number), 0, 0, kind="tool", name=name, status="ok", data=data)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (f"job {ONE} queued", f"job {TWO} queued"),
        ({"request_id": "9f3ac1d2"}, {"request_id": "0b77e5aa"}),
        ({"ticket": {"id": "tk_8Hq2mZ7pL"}}, {"ticket": {"id": "tk_w3Rr9xY1b"}}),
        ("Chunk ID: 5f3ac1\nok", "Chunk ID: 0b77e5\nok"),
        ({"role": "tool", "tool_call_id": "1"}, {"role": "tool", "tool_call_id": "2"}),
        (
            {"type": "tool_use", "id": "a", "name": "x"},
            {"type": "tool_use", "id": "b", "name": "x"},
        ),
        ({"arguments": '{"a": 1, "b": 2}'}, {"arguments": '{"b":2,"a":1}'}),
        ("Now: 2027-01-02T10:31:07.5Z", "Now: 2027-01-03 08:00:00.25+01:00"),
        ("[10:31:07] up", "[10:31:59] up"),
        ({"timestamp": "2027-01-02T10:00:00Z"}, {"timestamp": "2027-01-02T10:05:00Z"}),
        ({"created": 1798915805, "elapsed_ms": 3}, {"created": 1798915999, "elapsed_ms": 41}),
        ({"seen": 1798918133.2048}, {"seen": 1798918190.5511}),
        ("created job 88ec44db", "created job 31f53064"),
        ("3 passed in 0.12s", "3 passed in 1m2.5s"),
        ("ok  \tshop/cart\t0.4s", "ok  \tshop/cart\t12.9s"),
        ("/tmp/tmpab_12cd9/out <Job at 0x7f3a2c10>", "/tmp/tmpzzqq0011/out <Job at 0x7f99aa00>"),
    ],
)
def test_what_differs_by_chance_is_left_out(a, b):
    assert without_chance(a) == without_chance(b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("approved", "DENIED"),
        ({"id": 7}, {"id": 8}),
        ({"order_id": "A-1001"}, {"order_id": "A-1002"}),
        ({"id": 7, "role": "admin"}, {"id": 8, "role": "admin"}),
        ("paid 1234567890123456", "paid 1234567890123457"),
        ("due 2027-01-02", "due 2027-01-03"),
        ({"starts": "2027-01-02T10:30:00Z"}, {"starts": "2027-01-02T11:30:00Z"}),
        ("Ready in 5 seconds", "Ready in 50 seconds"),
        ({"revenue": 1798918133.25}, {"revenue": 1798918190.5}),
        ("timeout: 30s", "timeout: 60s"),
        ("the record is 9.58 s", "the record is 9.69 s"),
        ("3 passed in 0.1s", "4 passed in 0.1s"),
        ("sha256 " + "a1" * 32, "sha256 " + "b2" * 32),
        ("call_handler failed", "call_callback failed"),
    ],
)
def test_what_has_a_meaning_stays(a, b):
    assert without_chance(a) != without_chance(b)


def test_any_fresh_id_of_a_usual_form_is_left_out():
    chance = random.Random(0)

    def ids():
        token = "".join(chance.choices(string.ascii_letters + string.digits, k=24))
        fresh = uuid.UUID(int=chance.getrandbits(128))
        return f"call_{token} toolu_01{token} chatcmpl-{token} lc_run--{fresh}-0 {fresh.hex}"

    assert len({without_chance(ids()) for _ in range(500)}) == 1


KEYS = st.sampled_from(["id", "type", "role", "ts", "content", "span", "x_id"])
LEAVES = st.none() | st.integers() | st.text('{}[]":1a ', max_size=8) | st.just(ONE)


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)))
def test_a_value_is_not_changed_and_a_second_pass_finds_nothing(value):
    before = copy.deepcopy(value)
    cleaned = without_chance(value)
    assert value == before
    assert without_chance(cleaned) == cleaned


def test_calls_are_the_same_by_their_arguments():
    first = call_key(tool(input={"command": "ls", "description": "List"}))
    assert first == call_key(tool(input={"description": "Look", "command": "ls"}, output="a"))
    assert first != call_key(tool(name="ssh", input={"command": "ls"}))
    assert call_key(tool(input={"user": ONE})) != call_key(tool(input={"user": TWO}))
    assert call_key(tool(input={"description": "a"})) != call_key(tool(input={"description": "b"}))
    traced = [tool(output="ok", **{"gen_ai.tool.call.id": fresh}) for fresh in "ab"]
    assert call_key(traced[0]) == call_key(traced[1]) is not None
    assert call_key(tool()) is call_key(tool(input="[not stored]", output="x")) is None


def test_a_call_is_repeated_if_it_ended_alike():
    outputs = [f"job {ONE} pending", f"job {TWO} pending", f"job {TWO} done"]
    calls = [tool(number, input="status", output=text) for number, text in enumerate(outputs)]
    assert result_key(calls[0]) == result_key(calls[1]) != result_key(calls[2])
    assert repeated_calls(calls) == {"1"}
