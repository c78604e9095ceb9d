"""Cached summaries last exactly as long as they are right."""

import os
import re
import shutil
import subprocess
import threading

import pytest
from index.samples import LONG, append, sample
from support import T0, python, record, run_id, span, write

import afterlog
from afterlog.model.records import END, UPDATE, Usage
from afterlog.model.times import SECOND
from afterlog.operations.many_runs import cached_trace
from afterlog.operations.reading import why


def test_a_summary_lasts_until_its_run_or_its_label_changes(store, store_path, monkeypatch):
    read, spans = [], store.index.spans
    monkeypatch.setattr(store.index, "spans", lambda run: read.append(run) or spans(run))

    def is_computed():
        read.clear()
        store.report_scope("test")
        return bool(read)

    sample(store_path)
    assert (is_computed(), is_computed()) == (True, False)
    sample(store_path, 2, "other")
    assert not is_computed()
    write(store_path, record(UPDATE, 5, span=2, data={"stage": "plan"}))
    assert (is_computed(), is_computed()) == (True, False)
    write(store_path, span(1, "namesake", 0, 1, run=3, scope="test", project="0" * 8))
    assert (is_computed(), run_id(1) in read, is_computed()) == (True, True, False)
    with afterlog.Recorder(store_path, scope="test").span("live"):
        assert is_computed() and is_computed()


@pytest.mark.parametrize("by", ["another process", "another thread"])
@pytest.mark.parametrize("just_before", ["versions", "spans", "save_summaries"])
def test_no_summary_is_used_from_a_run_that_changed_while_it_was_read(
    store, store_path, monkeypatch, by, just_before
):
    write(store_path, span(1, "task", 0, None), span(2, "step", 1, 2, parent=1))
    method = getattr(store.index, just_before)

    def overtaken(*arguments):
        write(store_path, record(END, 9, span=1, status="ok"))
        with afterlog.Store(store_path) as other:
            thread = threading.Thread(
                target=(store if by == "another thread" else other).index.refresh
            )
            thread.start()
            thread.join()
        return method(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(store.index, just_before, overtaken)
        store.report_scope()
    assert store.report_scope().time.wall_us == 9 * SECOND


def test_a_run_that_is_deleted_while_it_is_summarized_leaves_no_text(
    store, store_path, monkeypatch
):
    write(store_path, span(1, "zqxjk", 0, 1, kind="tool"))
    sample(store_path, run=2)
    save = store.index.save_summaries

    def overtaken(*arguments):
        monkeypatch.setattr(store.index, "save_summaries", save)
        with afterlog.Store(store_path) as other:
            other.delete(run_id(1))
        store.index.refresh()
        save(*arguments)

    monkeypatch.setattr(store.index, "save_summaries", overtaken)
    store.report_scope()
    assert not any(b"zqxjk" in path.read_bytes() for path in store_path.glob("index.db*"))


def test_a_silent_run_is_examined_again_only_when_its_silence_reads_differently(
    store, store_path, monkeypatch
):
    write(store_path, span(1, "task", 0, None))
    read, spans, messages = [], store.index.spans, []
    monkeypatch.setattr(store.index, "spans", lambda run: read.append(run) or spans(run))
    for seconds in (1, 599, 7200, 7210, 10_800):
        monkeypatch.setattr(why, "now", lambda seconds=seconds: T0 + seconds * SECOND)
        messages += [symptom.message for symptom in store.why(scope="test").symptoms]
    assert [re.search(r"\dh\d\dm", message)[0] for message in messages] == [
        "2h00m",
        "2h00m",
        "3h00m",
    ]
    assert len(read) == 3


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
    [("index/sqlite/runs", ""), ("analysis/cost", "summarized"), ("model/merge", "summarized")],
)
def test_changed_rules_make_new_summaries_but_no_new_index(store_path, tmp_path, module, printed):
    sample(store_path)
    shutil.copytree(afterlog.__path__[0], copy := tmp_path / "new" / "afterlog")
    code = """
        from afterlog.index.sqlite import runs
        from afterlog.operations import report_totals
        update, summarize = runs.update, report_totals.summarize
        runs.update = lambda *all: print("indexed") or update(*all)
        report_totals.summarize = lambda *all: print("summarized") or summarize(*all)
        afterlog.Store().report_scope()
    """

    def work_done():
        environment = os.environ | {"PYTHONPATH": str(copy.parent)}
        return subprocess.check_output(python(code), env=environment, text=True).split()

    assert work_done() == ["indexed", "summarized"]
    append(copy / f"{module}.py", b"# changed\n")
    assert work_done() == printed.split()


def test_a_large_run_is_held_while_it_runs_and_not_past_a_new_index(store, store_path):
    recorder = afterlog.Recorder(store_path, scope="test")
    with recorder.span("live"):
        for _ in range(1000):
            with recorder.span("step"):
                pass
        first, second = (store.call(cached_trace, "latest") for _ in range(2))
        assert first.spans[1] is second.spans[1]
        assert first.root.end_us < second.root.end_us == second.run.end_us
    store.index.rebuild()
    assert store.call(cached_trace, "latest").root.status == "ok"


def test_two_large_runs_are_held_side_by_side(store, store_path):
    for run in (1, 2, 3):
        write(store_path, *(span(number, "step", 0, 1, run=run) for number in range(1, 1001)))
    one, two, again, _, later, evicted = (store.call(cached_trace, run) for run in "121312")
    assert one is again is later and two is not evicted
