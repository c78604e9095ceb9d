import json
import os
import subprocess

import pytest
from faults.test_disks import on_own_disk
from removal.leaks import FILLER, SECRET, holders
from support import T0, python, record, run_id, span, write

import afterlog
from afterlog.model.times import SECOND, now
from afterlog.storage import state

TODAY = (now() - T0) / SECOND


def run_in(folder, code, **variables):
    folder.mkdir(exist_ok=True)
    subprocess.run(python(code), cwd=folder, env=os.environ | variables, check=True)


@pytest.mark.parametrize(("cleared", "kept"), [("a", "b"), ("b", "a")])
@pytest.mark.parametrize("layout", ["month", "run"])
@pytest.mark.parametrize("how", ["clear", "prune"])
def test_two_projects_that_share_a_run_name(store, tmp_path, cleared, kept, layout, how):
    for name in ("a", "b"):
        code = f"""
            with afterlog.span("root of {name}"):
                afterlog.Recorder(scope="helper").span("child of {name}").end()"""
        run_in(tmp_path / name, code, AFTERLOG_RUN="nightly", AFTERLOG_LAYOUT=layout)
    store.clear(cleared) if how == "clear" else store.prune("0s", scope=cleared)
    names = [one.name for one in store.trace("nightly").spans]
    assert names == [f"root of {kept}", f"child of {kept}"]
    assert holders(f"root of {cleared}") == holders(f"child of {cleared}") == []


def test_a_child_in_another_scope_goes_with_its_run(store, store_path):
    write(store_path, span(1, "root", 0, 5), scope="doomed")
    child = span(2, SECRET, 1, 2, parent=1, scope="other", data={"big": f"{SECRET} {FILLER}"})
    write(store_path, child, record("annotation", 3, data={"note": SECRET}), scope="other")
    write(store_path, span(1, "kept", 0, 1, run=2), scope="other")
    removal = store.clear("doomed")
    assert holders(SECRET) == holders("doomed") == [] and removal.runs == 1
    assert [run.name for run in store.runs()] == ["kept"]


def test_clearing_the_childs_scope_leaves_the_rest_of_its_run(store, store_path):
    write(store_path, span(1, "root", 0, 5, scope="main"), scope="main")
    write(store_path, span(2, SECRET, 1, 2, parent=1, scope="child"), scope="child")
    store.clear("child")
    assert holders(SECRET) == []
    assert [(one.name, one.status) for one in store.trace().spans] == [("root", "ok")]


def test_prune_removes_the_rest_of_a_run_from_a_pair_that_it_keeps(store, store_path):
    write(store_path, span(1, "old", 0, 5), scope="a")
    write(store_path, span(2, SECRET, 1, 2, parent=1), span(1, "new", TODAY, TODAY, run=2))
    assert store.prune("1d").runs == 1
    assert holders(SECRET) == [] and [run.name for run in store.runs()] == ["new"]


def test_what_an_earlier_release_only_hid_is_removed_by_the_next_removal(store, store_path):
    write(store_path, span(1, SECRET, 0, 1), span(1, "new", TODAY, TODAY, run=2))
    line = {"type": "pruned", "run": run_id(1), "until_us": T0 + SECOND}
    (store_path / "state.ndjson").write_text(json.dumps(line, separators=(",", ":")) + "\n")
    assert [run.name for run in store.runs()] == ["new"]
    store.prune("1d")
    assert holders(SECRET) == [] and [run.name for run in store.runs()] == ["new"]


@pytest.mark.parametrize("how", ["clear", "delete"])
@pytest.mark.parametrize("by_request", [False, True])
def test_a_run_from_a_clock_that_was_ahead_does_not_hide_the_next(
    store, store_path, how, by_request
):
    def sent(name, at):
        ts = record("log", at).ts
        body = {"type": "span.end", "run": run_id(1), "span": "1" * 16, "name": name, "ts": ts}
        store.receive(json.dumps(body).encode(), scope="test")

    tomorrow = TODAY + 86_400
    write(store_path, span(1, "ahead", tomorrow, tomorrow + 1))
    store.clear("test") if how == "clear" else store.delete("latest")
    present = (now() - T0) / SECOND
    if by_request:
        sent("ahead", tomorrow)
        sent("new", present)
    else:
        write(store_path, span(1, "new", present, present))
    assert [run.name for run in store.runs()] == ["new"] and holders("ahead") == []


@pytest.mark.parametrize("command", ["prune --older-than 1d", "clear doomed --yes"])
@pytest.mark.parametrize("indexed", ["true", '"$0" runs >/dev/null'])
def test_on_a_full_disk_it_frees_the_space(store_path, command, indexed):
    bulk = (span(n, "old", 0, 1, parent=1, data={"x": "x" * 900}) for n in range(2, 300))
    write(store_path, span(1, "root", 0, 1), *bulk, scope="doomed")
    write(store_path, span(300, SECRET, 0, 1, parent=1), span(1, "new", TODAY, TODAY, run=2))
    script = f"""cp -r "$1" disk/store; {indexed}; cat /dev/zero > disk/ballast || true
                 "$0" {command}; cp -r disk/store copy; head -c 250000 /dev/zero > disk/room"""
    on_own_disk(script, store_path)
    assert holders(SECRET, "copy") == holders('"old"', "copy") == []
    with afterlog.Store("copy") as copy:
        assert [run.name for run in copy.runs()] == ["new"]


@pytest.mark.parametrize("command", ["delete 1aaa --yes", "redact --stdin --yes < secret"])
def test_with_no_room_for_a_copy_nothing_is_lost_and_it_can_be_repeated(store_path, command):
    bulk = (span(n, "kept", 0, 1, run=2, data={"x": "x" * 900}) for n in range(1, 200))
    write(store_path, span(1, SECRET, 0, 1), *bulk)
    script = f"""cp -r "$1" disk/store; echo {SECRET} > secret; cat /dev/zero > disk/full || true
                 "$0" {command} && exit 9; rm disk/full; "$0" {command}; cp -r disk/store copy"""
    assert "The disk is full" in on_own_disk(script, store_path).stderr
    assert holders(SECRET, "copy") == []
    with afterlog.Store("copy") as copy:
        assert len(list(copy.events(run=run_id(2)))) == 398


def test_a_request_does_not_read_again_what_was_pruned(store, store_path, monkeypatch):
    state.append(store_path, (state.Pruned(f"{n:032x}", T0) for n in range(20_000)))
    body, read, decode = b'{"type":"log"}', [], state.decode
    store.receive(body)
    monkeypatch.setattr(
        state, "decode", lambda lines, shape: decode((read.append(x) or x for x in lines), shape)
    )
    state.append(store_path, [state.Pruned(run_id(1), now())])
    old = {"type": "log", "run": run_id(1), "ts": record("log", 0).ts}
    assert store.receive(json.dumps(old).encode()).runs == []
    assert 0 < len(read) < 5
