"""One index under many writers, readers and threads."""

import subprocess
import threading

from index.samples import answers, fresh_answers, sample
from support import python, run_id

import afterlog
from afterlog.model.rows import RunFilter


def test_sixteen_writers_and_four_readers_start_on_an_empty_store(store, store_path):
    code = """
        import os, traceback
        import afterlog.operations.store

        def write():
            for _ in range(5):
                with afterlog.span("run"):
                    for step in range(10):
                        with afterlog.span("step", output=f"text {os.getpid()} " * 200):
                            afterlog.event("note")

        def read():
            for _ in range(5):
                with afterlog.Store() as store:
                    for run in store.runs(limit=3):
                        assert run.status in ("ok", "running"), run
                        store.trace(run.id, content=True)
                    store.search("text", limit=3)
                    store.sql("SELECT count(*) FROM events")
                    assert not store.index._database.in_memory

        for job in [read, write, write, write, write] * 4:
            if os.fork() == 0:
                try:
                    job()
                except BaseException:
                    traceback.print_exc()
                os._exit(0)
        for _ in range(20):
            os.wait()
    """
    assert subprocess.run(python(code), capture_output=True, text=True).stderr == ""
    assert [(run.status, run.spans) for run in store.runs()] == [("ok", 11)] * 80
    assert len(store.search("text")) == 800
    assert store.sql("SELECT count(*) FROM events").rows == [(800,)]


def test_a_writer_that_ends_just_after_the_files_are_read_has_not_crashed(store, store_path):
    store.runs()
    code = "with afterlog.span('job'): input('ready\\n')"
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        with afterlog.Store(store_path) as other:
            other.index.refresh()
            store.index.rebuild()
            child.communicate(b"\n")
            (writer,) = store.index.runs(RunFilter())[0].writers
            assert store.index.liveness(writer) == other.index.liveness(writer) == "running"
    assert store.run().status == "ok"


def test_threads_share_a_store(store, store_path):
    found = []

    def work(run):
        sample(store_path, run)
        found.append((len(store.search(f"end {run}")), len(store.trace(run_id(run)).spans)))
        found.append(
            store.sql(f"SELECT 1, count(*) FROM spans WHERE run = '{run_id(run)}'").rows[0]
        )

    threads = [threading.Thread(target=work, args=[run]) for run in range(1, 9)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [(1, 3)] * 16


def test_other_commands_go_on_during_a_search(store, store_path, cli):
    sample(store_path)
    hits = store.iter_search("text")
    next(hits)
    sample(store_path, run=2)
    assert (len(cli.json("show", run_id(2), timeout=60)), len(store.runs())) == (3, 2)
    assert [hit.run for hit in hits] == [run_id(1)]


def test_a_reader_that_is_killed_while_it_catches_up(store, store_path):
    sample(store_path)
    store.runs()
    sample(store_path, run=2)
    code = """
        import os
        from afterlog.index.sqlite import runs
        update = runs.update
        runs.update = lambda *all: (update(*all), os.kill(os.getpid(), 9))
        afterlog.Store().runs()
    """
    assert subprocess.run(python(code)).returncode == -9
    assert answers(store) == fresh_answers(store_path)
