import dataclasses
import datetime
import enum
import json
import pathlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import outline, stored_lines

import afterlog
from afterlog.model.records import Finding, Usage


def test_a_bad_value_costs_only_its_own_field(store):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    cycle, deep, bomb = {}, [], ["x" * 1000]
    cycle["self"] = cycle
    for _ in range(5000):
        deep = [deep]
    for _ in range(40):
        bomb = [bomb, bomb]
    bad = {"cycle": cycle, "keys": {(1, 2): 3}, "hostile": Hostile(), "big": 2**199, "bomb": bomb}
    afterlog.span("step", good=1, deep=deep, huge="x" * (64 * 2**20 + 1), **bad).end()
    data = store.trace(content=True).root.data
    assert "[cut: deeper than 64 levels]" in json.dumps(data.pop("deep"))
    assert data == {
        "good": 1,
        "cycle": {"self": "[cut: holds itself]"},
        "keys": {"(1, 2)": 3},
        "hostile": "[unprintable Hostile]",
        "big": f"[200-bit integer: {2**199}]",
        "bomb": "[cut: a list of over 64 MiB]",
        "huge": "[cut: a str of over 64 MiB]",
    }


def test_everyday_types_become_json_and_no_iterator_is_used_up(store):
    @dataclasses.dataclass
    class Point:
        x: int
        hidden: str = dataclasses.field(default="h", repr=False)

    colour = enum.Enum("Colour", {"RED": "red"}).RED
    numbers = iter([1, 2])
    values = [Point(1), colour, pathlib.Path("a/b"), datetime.date(2027, 1, 2), {3}, (4,), b"\xff"]
    afterlog.span("step", values=values, numbers=numbers).end()
    stored = store.trace(content=True).root.data["values"]
    assert stored == [{"x": 1}, "red", "a/b", "2027-01-02", [3], [4], b"\xff"]
    assert list(numbers) == [1, 2]


def test_lines_are_strict_json_and_the_three_non_numbers_differ(store, store_path):
    afterlog.span("step", a=float("nan"), b=float("inf"), c=[float("-inf")]).end()
    for line in stored_lines(store_path):
        json.loads(line, parse_constant=pytest.fail)
    assert store.trace().root.data == {"a": "NaN", "b": "Infinity", "c": ["-Infinity"]}


def test_fields_cannot_overwrite_the_envelope(store):
    fields = dict.fromkeys(["type", "run", "name", "ts", "span", "self", "status", "data"], "mine")
    with afterlog.span("step", **fields) as span:
        span.set(kind="mine")
        afterlog.event("thing", kind="mine", **fields)
        afterlog.event("span.end")
        assert store.trace().root.status == "running"
    trace = store.trace()
    assert outline(trace) == [(0, "step", "step", "ok")]
    assert trace.root.data == trace.events[0].data == fields | {"kind": "mine"}


def test_lone_surrogates_are_written_and_shown(store, cli):
    with afterlog.span("bad \ud800", value={"\udc80": "x\udfff"}) as span:
        span.artifact("a\ud800", "text \ud800")
    assert store.trace().root.data == {"value": {"\\udc80": "x\\udfff"}}
    assert "bad \\ud800" in cli("show").stdout


def test_wrong_arguments_never_raise_and_never_spoil_a_line(store):
    with afterlog.span(404, kind=None) as span:
        span.usage(input="many", output=-1, cache_read=7.0, cache_write=10**30)
        span.findings("lone-rule")
        span.findings(None)
        span.artifact(None, object)
        afterlog.event(None)
    root = store.trace().root
    assert (root.name, root.usage, root.findings) == (
        "404",
        Usage(cache_read=7),
        [Finding("lone-rule")],
    )


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.binary(max_size=8)
    | st.builds(
        lambda text, times: text * times, st.text('aé\n"\\{', max_size=9), st.integers(0, 900)
    ),
    lambda inner: (
        st.lists(inner)
        | st.dictionaries(st.sampled_from(["a", "$afterlog", "sha256", "$$afterlog:"]), inner)
    ),
)


def test_any_json_value_reads_back_exactly_from_short_lines(store, store_path):
    @given(st.dictionaries(st.text("abc$", min_size=1), _JSON), _JSON)
    def check(fields, content):
        with afterlog.span("step", **fields) as span:
            span.artifact("it", content)
        assert store.trace(span.run, content=True).root.data == fields
        assert store.artifact(span.run, "it") == content

    check()
    assert max(map(len, stored_lines(store_path))) < 16 * 1024


def test_a_record_with_too_much_in_it_stays_whole_and_its_line_short(store, store_path):
    fields = {f"field{n}": "v" * 500 for n in range(200)}
    rules = [{"rule": f"rule-{n}", "message": "m" * 100} for n in range(300)]
    with pytest.raises(ValueError), afterlog.span("\0" * 9000, model="m", **fields) as span:
        span.findings(rules)
        raise ValueError("e" * 50_000)
    root = store.trace(content=True).root
    assert max(map(len, stored_lines(store_path))) < 16 * 1024
    assert root.data.items() >= fields.items() and store.run().model == "m"
    assert (root.data["full_findings"], len(root.findings)) == (rules, 300)
    assert root.data["full_error"] == "ValueError: " + "e" * 50_000


def test_large_values_are_whole_and_stored_once(store, store_path):
    rng = random.Random(0)
    prompt, image = rng.randbytes(2_500_000).hex(), rng.randbytes(3_000_000)
    with afterlog.span("run", prompt=prompt):
        for _ in range(130):
            afterlog.span("look", image=image).end()
    spans = store.trace().spans
    assert store.resolve(spans[0].data) == {"prompt": prompt}
    assert store.resolve(spans[-1].data) == {"image": image}
    assert sum(p.stat().st_size for p in store_path.rglob("*.content")) < 9_100_000


@pytest.mark.parametrize("marks_last_message", [False, True])
def test_a_growing_history_is_stored_once(store, store_path, marks_last_message):
    rng, history, sent = random.Random(0), [], []
    with afterlog.span("run"):
        for _ in range(600 if not marks_last_message else 150):
            history.append({"role": "user", "content": rng.randbytes(150).hex()})
            last = history[-1] | {"cache": True} if marks_last_message else history[-1]
            sent.append([*history[:-1], last])
            afterlog.span("chat", kind="model", input=sent[-1]).end()
    assert [span.data["input"] for span in store.trace(content=True).spans[1:]] == sent
    assert sum(p.stat().st_size for p in store_path.rglob("*.content")) < 3 * len(
        json.dumps(history)
    )
