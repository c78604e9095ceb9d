"""A large run that grows is totalled from its tip, with the answers of a new index."""

import random

import msgspec
import pytest
from index.samples import append, fresh_answers
from msgspec.structs import replace
from support import T0, record, run_id, span, span_id, write

import afterlog
from afterlog.index import joins, parts
from afterlog.model import growth
from afterlog.model.records import END, START, UPDATE, Process, Usage
from afterlog.model.rows import RunFilter
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.storage import lines


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(growth, "RECENT", 2)
    monkeypatch.setattr(joins, "_LARGE_RUN", 4)
    monkeypatch.setattr(parts, "_SHORT_RUN", 2)


def totals(store):
    store.index.refresh()
    runs = store.index.runs(RunFilter())
    spans = [store.index.spans(run.id) for run in runs]
    return runs, spans, [store.index.spend(RunFilter(runs=(run.id,))) for run in runs]


def story(rng):
    """An agent at work, and now and then something that upsets what went before."""
    odd = rng.choice((0.0, 0.02, 0.06, 0.15))
    origin = rng.choice((None, None, "import"))
    stack, count = [1], 1

    def rarely(*values, usual=None):
        return rng.choice(values) if rng.random() < odd else usual

    def fields(kind):
        data = {"model": rng.choice("abc")} if kind == "model" else {}
        return {
            "data": data | rarely({"agent": "x"}, {"agent": "y"}, {"provider": "p"}, usual={}),
            "usage": rarely(Usage(1, 2), None, usual=Usage(9, 1) if kind == "model" else None),
            "call": rarely("c1", "c2", f"c{rng.randint(1, count)}", usual=kind and f"c{count}"),
            "writer": rarely(Process("here", 1), Process("there", 2)),
            "scope": rarely(None, None, "one", "two"),
            "origin": rarely("hook", "http", None, usual=origin),
        }

    if rng.random() < 0.8:
        yield record(START, 0, span=1, kind="agent", name="root", **fields(None))
    for step in range(150):
        at, old = rarely(0, step + 400, step - 9, usual=step), rng.randint(1, count + 2)
        if (choice := rng.random()) < 0.5:
            count += 1
            kind = rng.choice(("model", "model", "tool", "tool", None))
            parent = rarely(None, old, old, 0, usual=stack[-1])
            name = rng.choice(("turn", "step"))
            yield record(START, at, span=count, parent=parent, kind=kind, name=name, **fields(kind))
            if kind and rng.random() < 0.9:
                yield record(END, at + 1, span=count, status=rng.choice(("ok", "error")))
            else:
                stack.append(count)
        elif choice < 0.7 and len(stack) > 1:
            yield record(END, at, span=stack.pop(), status=rng.choice(("ok", "cancelled")))
        elif choice < 0.8:
            yield record(rng.choice(("log", "annotation")), at, span=rarely(old, usual=count))
        elif rng.random() < 3 * odd:
            place = {"span": rng.choice((old, *stack)), "parent": rarely(old)}
            kind = rarely("model", "tool")
            yield record(rng.choice((UPDATE, END)), at, kind=kind, **place, **fields(None))
        elif rng.random() < odd:  # another run, which replays a call and may be the earlier one
            call = {"kind": "model", "call": f"c{old}", "usage": Usage(5, 5), "run": 2}
            yield from span(old, "replay", 0, at + 3, **call)


@pytest.mark.parametrize("seed", range(12))
def test_totals_from_the_tip_are_those_of_the_whole(store, store_path, seed, small):
    rng = random.Random(seed)
    whole = store_path.with_name("whole")
    for one in story(rng):
        name = "traces/b/1.ndjson" if rng.random() < 0.99 else "traces/a/1.ndjson"
        for folder in (store_path, whole):
            append(folder / name, msgspec.json.encode(one) + b"\n")
        if rng.random() < 0.5:
            store.index.refresh()
        if rng.random() < 0.1:
            with afterlog.Store(whole) as rebuilt:
                rebuilt.index.rebuild()
                assert totals(store) == totals(rebuilt)


USED = {"kind": "model", "usage": Usage(1, 1)}
ROOT = span(1, "root", 0, None)
STAGE = ROOT + span(2, "stage", 0, None, parent=1, data={"agent": "x"})
LATER = span(90, "later", 90, 91, parent=1) + span(91, "later", 91, 92, parent=1)
RIVAL = [
    *span(4, "outer", 0, None, parent=1),
    *span(5, "inner", 0, None, parent=4),
    *span(6, "at depth 3", 0, None, parent=5, data={"model": "b"}, **USED),
]
UPSETS = {
    "moved up": (
        ROOT + RIVAL + span(2, "stage", 0, None, parent=4),
        record(UPDATE, 99, span=2, parent=1),
    ),
    "moved into a call": (
        STAGE + span(3, "call", 0, None, parent=1, **USED),
        record(UPDATE, 99, span=2, parent=3),
    ),
    "another agent": (STAGE, record(UPDATE, 99, span=2, data={"agent": "y"})),
    "usage around it": (STAGE, record(UPDATE, 99, span=2, usage=Usage(5, 5))),
    "a call again": (STAGE, span(99, "again", 99, 100, parent=1, call="c12", **USED)),
    "a late child": (STAGE, span(99, "child", 99, 100, parent=32, **USED)),
    "a late event": (span(1, "root", 0, 1) + STAGE[1:], record("log", 99, span=12)),
    "a second root": (STAGE, span(99, "second", 99, None)),
    "a parent of zeros": (
        [replace(record(END, 0, span=5, name="first"), parent=SYNTHETIC_ROOT_ID), *STAGE[1:]],
        record("log", 99),
    ),
    "a loop that opens": (
        ROOT + RIVAL + span(2, "stage", 50, None, parent=3) + span(3, "in", 51, None, parent=2),
        record(UPDATE, 99, span=2, parent=4),
    ),
}


@pytest.mark.parametrize(("before", "upset"), UPSETS.values(), ids=UPSETS)
def test_a_record_that_changes_what_was_set_aside(store, store_path, small, before, upset):
    def said(n):
        return {"model": "a", "agent": "x"} if n == 13 else {"model": "a"}

    steps = (
        span(n, "step", n, n + 1, parent=2)
        + span(n + 20, "chat", n, n + 1, parent=n, call=f"c{n}", data=said(n), **USED)
        for n in range(10, 30)
    )
    for records in ([before, *steps], [LATER], [upset]):
        write(store_path, *records)
        gradual = totals(store)
    store.index.rebuild()
    assert gradual == totals(store)


@pytest.mark.parametrize("forked", [False, True])
def test_a_new_record_reads_only_the_tip(store, store_path, monkeypatch, forked):
    def call(number, run=1):
        fields = {"kind": "model", "call": f"c{number}", "usage": Usage(1, 2), "run": run}
        return span(number, "chat", number, number + 1, parent=1, **fields)

    if forked:
        write(store_path, span(1, "first", 0, 9, run=2), call(2, run=2))
    write(store_path, span(1, "task", 0, None), *map(call, range(2, 3000)))
    for number in (3000, 3001):
        store.runs()
        write(store_path, call(number))
    store.runs()

    sizes, parse, arrange = [], lines.parse, parts.arrange
    with monkeypatch.context() as patch:
        patch.setattr(lines, "parse", lambda text: sizes.append(text.count(b"\n")) or parse(text))
        patch.setattr(parts, "arrange", lambda *all: sizes.append(len(all[1])) or arrange(*all))
        for number in range(3002, 3700, 50):
            write(store_path, *map(call, range(number, number + 50)))
            store.runs()
        write(store_path, record(END, 4000, span=1, status="ok"))
        run = store.run(run_id(1))
    assert max(sizes) < 5 * growth.RECENT
    assert (run.status, run.spans, run.model_calls) == ("ok", 3701, 3700 - forked)
    assert (run.start_us, run.wall_ms) == (T0, 4_000_000)

    write(store_path, record(UPDATE, 5, span=5, usage=Usage(1, 1002)))
    assert store.run(run_id(1)).tokens.output == 2 * (3700 - forked) + 1000
    assert store.span(span_id(5), run_id(1)).usage == Usage(1, 1002)
    assert store.runs() == fresh_answers(store_path)["runs"]
