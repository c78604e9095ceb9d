"""What is deleted, replaced or masked leaves the index too."""

import os
import shutil

import pytest
from index.samples import LONG, answers, overwrite, sample
from support import T0, record, run_id, span, write

import afterlog
from afterlog.index.base import RecordFilter
from afterlog.model.times import SECOND
from afterlog.storage import state


def in_index(store_path):
    return b"".join(path.read_bytes() for path in store_path.glob("index.db*"))


@pytest.mark.parametrize("how", ["prune", "delete the pair", "delete all", "edit", "replace"])
def test_text_that_is_gone_does_not_linger(store, store_path, how):
    sample(store_path, run=2, scope="kept")
    events = sample(store_path)
    write(store_path, span(4, "zqxjk", 0, 10, data={"x": "zqxjk é"}), record("zqxjk", 1))
    answers(store)
    assert b"zqxjk" in in_index(store_path)
    if how == "prune":
        state.append(store_path, [state.Pruned(run_id(1), T0 + 10 * SECOND)])
    elif how.startswith("delete"):
        shutil.rmtree(events.parent.parent if how == "delete all" else events.parent)
    elif how == "edit":
        events.write_bytes(events.read_bytes().replace(b"zqxjk", b"other"))
        os.utime(events, (1, 1))
    else:
        (new := events.with_name("new")).write_bytes(
            events.read_bytes().replace(b"zqxjk", b"other")
        )
        new.replace(events)
        sample(store_path, run=3)
    assert "zqxjk" not in str(answers(store))
    assert store.search("zqxjk") == []
    assert b"zqx" not in in_index(store_path)


def test_content_that_is_overwritten_in_place_is_searched_anew(store, store_path):
    write(store_path, span(1, "read", 0, 1, data={"output": f"{LONG} zqxjk {LONG}"}))
    assert len(store.search("zqxjk")) == 1
    content = next(store_path.rglob("*.content"))
    overwrite(content, content.read_bytes().index(b"zqxjk"), b"wwwww")
    os.utime(content, (1, 1))
    assert (len(store.search("wwwww")), store.search("zqxjk")) == (1, [])


def test_a_secret_never_reaches_the_index(store, store_path):
    secret = "sk-ant-" + "api03-" + "Zq9xJ4kW" * 6
    with afterlog.span(f"use {secret}", key=secret, output=f"{LONG} {secret}"):
        afterlog.event("note", note=secret)
    assert answers(store)["search"] and store.search(secret[-16:]) == []
    assert b"zq9" not in in_index(store_path).lower()


def test_a_pruned_run_is_hidden_but_may_go_on(store, store_path):
    sample(store_path)
    sample(store_path, run=2)
    state.append(store_path, [state.Pruned(run_id(1), T0 + 9 * SECOND)])
    assert run_id(1) not in str(answers(store))
    write(store_path, span(5, "later", 20, 21))
    assert [one.name for one in store.trace(run_id(1)).spans] == ["later"]


def test_following_loses_and_repeats_nothing_across_rebuilds(store, store_path):
    def note(name, scope="test"):
        write(store_path, record(name, 1, run=None), scope=scope)

    def arrived():
        return [found.type for _, found in next(steps)]

    note("before")
    note("before too", "other")
    store.index.refresh()
    steps = store.index.follow(RecordFilter(), 0)
    assert (arrived(), arrived()) == ([], [])
    note("one")
    (store_path / "index.db").unlink()
    assert arrived() == ["one"]
    note("two")
    with afterlog.Store(store_path) as other:
        other.index.rebuild()
    note("three")
    assert arrived() == ["two", "three"]
    shutil.rmtree(store_path / "traces" / "other")
    note("four")
    note("five, in a longer file with the old name", "other")
    assert arrived() == ["five, in a longer file with the old name", "four"]
    assert arrived() == []
