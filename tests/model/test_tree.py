"""From records to a tree: merging, stand-ins, statuses and totals."""

import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import record, run_id, span, span_id, write

from afterlog.model.merge import merge
from afterlog.model.records import END, START, UPDATE, Process, StoredRecord, Usage
from afterlog.model.rows import Span
from afterlog.model.tree import SYNTHETIC_ROOT_ID, build_tree


def merged(records):
    stored = [msgspec.convert(msgspec.to_builtins(one), StoredRecord) for one in records]
    return merge("run", "span", stored)


_RECORDS = st.builds(
    record,
    st.sampled_from([START, UPDATE, END]),
    st.integers(0, 3),
    name=st.none() | st.sampled_from("ab"),
    origin=st.sampled_from([None, "hook", "import"]),
    status=st.sampled_from([None, "ok", "error"]),
    ms=st.none() | st.floats(0, 9),
    usage=st.none() | st.builds(Usage, output=st.integers(0, 9), partial=st.booleans()),
    data=st.dictionaries(st.sampled_from("xy"), st.integers(0, 3)),
)


@given(st.lists(_RECORDS, min_size=1, max_size=6), st.randoms())
def test_records_merge_alike_in_any_order_and_when_repeated(records, rng):
    again = records + records[:2]
    rng.shuffle(again)
    assert merged(again) == merged(records)


def test_live_beats_hook_beats_import_and_tokens_take_the_maximum():
    result = merged(
        [
            record(UPDATE, 1, data={"a": "live"}, usage=Usage(output=9, partial=True)),
            record(UPDATE, 2, origin="hook", data={"a": "hook", "b": "hook"}),
            record(UPDATE, 4, origin="import", data={"b": "import", "c": "later"}),
            record(UPDATE, 3, origin="import", data={"c": "earlier"}, usage=Usage(5, 159)),
        ]
    )
    assert (result.data, result.usage) == ({"a": "live", "b": "hook", "c": "later"}, Usage(5, 159))


@given(st.lists(st.none() | st.integers(0, 9), max_size=9), st.randoms())
def test_any_parent_links_give_one_tree_with_every_span_once(links, rng):
    def spans():
        made = [
            Span("r", str(n), n, n, None if to is None else str(to)) for n, to in enumerate(links)
        ]
        return rng.sample(made, len(made))

    if not links:
        return
    ordered = build_tree("r", spans(), [])
    seen = {ordered[0].id: 0}
    for one in ordered[1:]:
        assert one.id not in seen and one.depth == seen[one.parent] + 1
        seen[one.id] = one.depth
    assert seen.keys() - {SYNTHETIC_ROOT_ID} == set(map(str, range(len(links))))
    assert build_tree("r", spans(), []) == ordered


def test_a_missing_root_gets_a_stand_in_until_it_arrives(store, store_path):
    write(store_path, span(2, "child", 1, 2, parent=1))
    root = store.trace().root
    assert (root.id, root.name, root.status) == (
        SYNTHETIC_ROOT_ID,
        "child (root missing)",
        "unfinished",
    )
    write(store_path, span(1, "root", 0, 3))
    assert [one.name for one in store.trace().spans] == ["root", "child"]
    assert (store.run().status, store.run().duration_ms) == ("ok", 3000)


@pytest.mark.parametrize(("second", "status"), [("test", "ok"), ("lint", "error")])
def test_of_several_roots_a_failure_stands_unless_it_was_run_again(
    store, store_path, second, status
):
    write(store_path, span(1, "test", 0, 1, status="error"), span(2, second, 2, 3))
    assert (store.run().status, store.run().spans) == (status, 2)


def test_a_writer_on_another_host_cannot_be_asked(store, store_path):
    write(store_path, span(1, "root", 0, None, writer=Process("elsewhere", 1)))
    assert (store.run().status, store.run().host) == ("unfinished", "elsewhere")


def test_a_session_takes_the_status_of_its_last_turn(store, store_path):
    def turn(number, end, status="ok"):
        return span(number, "turn", number, end, parent=1, status=status, origin="import")

    write(
        store_path, span(1, "session", 0, None, kind="agent", origin="import"), turn(2, 3, "error")
    )
    assert (store.run().status, store.run().duration_ms) == ("error", 3000)
    write(store_path, turn(4, None))
    assert store.run().status == "unfinished"
    write(store_path, turn(4, 5))
    assert store.run().status == "ok"


@pytest.mark.parametrize("seed", range(3))
def test_usage_that_a_parent_repeats_counts_once(store, store_path, seed):
    batches = [
        span(1, "agent", 0, 9, usage=Usage(input=30)),
        span(2, "between", 0, 9, parent=1),
        span(3, "a", 1, 2, parent=2, kind="model", usage=Usage(input=10)),
        span(4, "b", 3, 4, parent=2, kind="model", usage=Usage(input=20)),
    ]
    for batch in random.Random(seed).sample(batches, 4):
        write(store_path, batch)
        run = store.run()
    assert (run.tokens.input, run.model_calls) == (30, 2)


def test_a_call_made_by_a_tool_of_another_call_is_its_own(store, store_path):
    write(
        store_path,
        span(1, "outer", 0, 9, kind="model", usage=Usage(input=100)),
        span(2, "tool", 1, 8, parent=1, kind="tool"),
        span(3, "inner", 2, 3, parent=2, kind="model", usage=Usage(input=10), call="c"),
        span(
            4, "same, from the SDK", 2, 3, parent=3, kind="model", usage=Usage(input=10), call="c"
        ),
        span(5, "no usage", 4, 5, parent=2, kind="model"),
    )
    run = store.run()
    assert (run.tokens.input, run.model_calls, run.model_calls_without_usage) == (110, 2, 1)


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_a_replayed_call_counts_in_the_earliest_run(store, store_path, order):
    for run in order:
        call = span(
            2, "chat", 1, 2, parent=1, run=run, kind="model", usage=Usage(input=7), call="c"
        )
        write(store_path, span(1, "root", 0, 3 * run, run=run), call)
        store.runs()
    assert [store.run(run_id(run)).tokens.input for run in (1, 2)] == [7, None]


def test_attempts_are_numbered_within_their_series(store, store_path):
    def attempt(number, parent, **fields):
        return span(number, "try", number, number + 0.5, parent=parent, kind="attempt", **fields)

    calls = [span(n, "chat", n, n + 9, parent=1, kind="model") for n in (10, 20)]
    rounds = [span(n, "round", n, n + 9, parent=1) for n in (30, 40, 50)]
    retries = [attempt(11, 10), attempt(12, 10), attempt(21, 20)]
    lone = [attempt(31, 30), attempt(41, 40, findings=[]), attempt(51, 50)]
    write(store_path, span(1, "root", 0, 99), *calls, *rounds, *retries, *lone)
    numbers = {one.id: one.attempt for one in store.trace().spans if one.attempt}
    assert numbers == {span_id(n): a for n, a in {11: 1, 12: 2, 21: 1, 31: 1, 41: 2, 51: 1}.items()}
