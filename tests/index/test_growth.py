"""A run that grows has the same rows as in a new index."""

import random

import msgspec
import pytest
from index.samples import append
from support import record, span

import afterlog
from afterlog.model.records import END, START, UPDATE, Process, Usage
from afterlog.model.rows import RunFilter


def totals(store):
    store.index.refresh()
    runs = store.index.runs(RunFilter())
    spans = [store.index.spans(run.id) for run in runs]
    return runs, spans, [store.index.usage(RunFilter(runs=(run.id,))) for run in runs]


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
def test_totals_that_are_updated_are_those_of_a_new_index(store, store_path, seed):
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
