"""Remembered answers last exactly as long as they are right."""

import os
import shutil
import subprocess
import threading

import pytest
from index.samples import LONG, append, sample
from support import python, record, run_id, span, write

import afterlog
from afterlog.model.records import END, Usage
from afterlog.model.rows import RunFilter
from afterlog.model.times import SECOND


def test_what_is_remembered_lasts_until_its_runs_or_their_labels_change(store, store_path):
    def is_made():
        store.index.refresh()
        made = []
        assert (
            store.index.memo("key", RunFilter(scopes=("test",)), lambda: made.append(1) or b"x")
            == b"x"
        )
        return bool(made)

    sample(store_path)
    assert (is_made(), is_made()) == (True, False)
    sample(store_path, 2, "other")
    assert not is_made()
    write(store_path, record("note", 5))
    assert (is_made(), is_made()) == (True, False)
    write(store_path, span(1, "namesake", 0, 1, run=3, scope="test", project="0" * 8))
    assert (is_made(), is_made()) == (True, False)
    with afterlog.Recorder(store_path, scope="test").span("live"):
        assert is_made() and is_made()


@pytest.mark.parametrize("by", ["another process", "another thread"])
def test_no_answer_is_kept_from_a_run_that_changed_after_it_was_read(
    store, store_path, monkeypatch, by
):
    write(store_path, span(1, "task", 0, None), span(2, "step", 1, 2, parent=1))
    memo = store.index.memo

    def overtaken(*arguments):
        write(store_path, record(END, 9, span=1, status="ok"))
        with afterlog.Store(store_path) as other:
            thread = threading.Thread(target=(store if by == "another thread" else other).runs)
            thread.start()
            thread.join()
        return memo(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(store.index, "memo", overtaken)
        assert store.report().status == "unfinished"
    assert (store.report().status, store.report().time.wall_us) == ("ok", 9 * SECOND)


def test_sets_of_runs_that_are_alike_in_count_and_sum_have_their_own_answers(store, store_path):
    for run in range(1, 6):
        sample(store_path, run)
        store.runs()
    for some in ((1, 4, 5), (2, 3, 5)):
        where = RunFilter(runs=tuple(map(run_id, some)))
        assert store.index.memo("key", where, bytes(some).strip) == bytes(some)


def test_a_check_sees_content_that_arrives_after_its_events(store, store_path):
    for run in (1, 2):
        command = {"input": {"command": f"echo {LONG}; rm -rf /{run}"}}
        write(store_path, span(1, "Bash", run, 9, run=run, kind="tool", data=command))
    content = next(store_path.rglob("*.content"))
    away = content.rename(store_path / "away")
    rules = [{"never": {"contains": "rm -rf"}}]
    before = store.check(scope="test", rules=rules)
    away.rename(content)
    after = store.check(scope="test", rules=rules)
    store.index.rebuild()
    assert before != after == store.check(scope="test", rules=rules)


def test_a_store_that_stays_open_takes_up_new_prices(store_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    used = {"kind": "model", "usage": Usage(1_000_000, 0), "data": {"model": "house"}}
    write(store_path, span(1, "chat", 0, 1, **used))
    settings = tmp_path / "afterlog.toml"
    settings.touch()
    with afterlog.Store(store_path) as store:
        for price in (1, 2):
            settings.write_text(f"[prices.house]\ninput = {price}")
            assert store.cost().total.cost_usd == store.run().cost_usd == price


@pytest.mark.parametrize(
    ("module", "printed"),
    [("views/runs", ""), ("analysis/cost", "made"), ("model/merge", "read made")],
)
def test_an_upgrade_drops_what_the_changed_code_decides(store_path, tmp_path, module, printed):
    sample(store_path)
    shutil.copytree(afterlog.__path__[0], copy := tmp_path / "new" / "afterlog")
    code = """
        from afterlog.model.rows import RunFilter
        from afterlog.storage import lines
        parse = lines.parse
        lines.parse = lambda block: print("read") or parse(block)
        index = afterlog.Store().index
        index.refresh()
        index.memo("key", Filter(), lambda: print("made") or b"")
    """

    def work_done():
        environment = os.environ | {"PYTHONPATH": str(copy.parent)}
        return subprocess.check_output(python(code), env=environment, text=True).split()

    assert work_done() == ["read", "made"]
    append(copy / f"{module}.py", b"# changed\n")
    assert work_done() == printed.split()


def test_a_large_run_is_held_while_it_runs_and_not_past_a_new_index(store, store_path):
    recorder = afterlog.Recorder(store_path, scope="test")
    with recorder.span("live"):
        for _ in range(1000):
            with recorder.span("step"):
                pass
        first, second = (store.held_trace("latest") for _ in range(2))
        assert first.spans[1] is second.spans[1]
        assert first.root.end_us < second.root.end_us == second.run.end_us
    store.index.rebuild()  # which gives the run the revision that it had
    assert store.held_trace("latest").root.status == "ok"
    write(store_path, span(1, "other", 0, 1), scope="z")
    stamp = store.index.stamp(RunFilter(scopes=("test",)))
    store.index.rebuild()
    assert store.index.stamp(RunFilter(scopes=("test",))) != stamp


def test_two_large_runs_are_held_side_by_side(store, store_path):
    for run in (1, 2, 3):
        write(store_path, *(span(number, "step", 0, 1, run=run) for number in range(1, 1001)))
    one, two, again, _, later, evicted = map(store.held_trace, "121312")
    assert one is again is later and two is not evicted
