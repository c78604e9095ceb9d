"""Odd programs and hostile values. Recording must neither harm them nor lose their records."""

import os
import subprocess
from collections.abc import Mapping
from itertools import count

import pytest
from support import python, record, span, stored_bytes, write

import afterlog
from afterlog.config.settings import Settings
from afterlog.storage import encoding, json_values, writer


def run(code, **options):
    done = subprocess.run(python(code), capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def names(store):
    return [record["name"] for record in store.events(types=["span.start"])]


def test_a_long_chain_of_tasks_that_each_start_the_next_can_be_freed():
    run("""
        import contextvars, threading
        def step():
            with afterlog.span("step"): return contextvars.copy_context()
        def chain():
            context = contextvars.copy_context()
            for _ in range(20_000): context = context.run(step)
        threading.stack_size(512 * 1024)
        threading.Thread(target=chain).start()""")


def test_a_warning_that_cannot_be_written_leaves_the_exit_code(store_path):
    store_path.write_text("a file is in the way")
    run("""
        import os
        reading, writing = os.pipe()
        os.dup2(writing, 2), os.close(reading)
        afterlog.span("lost").end()""")


def test_no_file_takes_the_place_of_a_closed_stdout_or_stderr(store, store_path):
    run("""
        import contextlib, os
        os.close(1), os.close(2)
        afterlog.span("kept").end()
        for fd in (1, 2):
            with contextlib.suppress(OSError): os.write(fd, b"from a native library")""")
    assert b"native" not in stored_bytes(store_path)
    assert names(store) == ["kept"]


def test_a_destructor_can_record_while_python_shuts_down(store):
    run("""
        class Client:
            def __del__(self, afterlog=afterlog):
                afterlog.event("closed", big="x" * 5000, url="db://me:" + "h7Tq9zLp2w@host")
        afterlog.span("first").end()
        client = Client()""")
    (event,) = store.events(types=["closed"])
    assert store.resolve(event["data"]) == {
        "big": "x" * 5000,
        "url": "db://me:[masked: url-password]@host",
    }


def test_a_program_with_no_home_and_no_working_folder_records_and_reads(monkeypatch):
    monkeypatch.delenv("HOME")
    said = run("""
        import os, pwd
        pwd.getpwuid = {}.__getitem__
        os.rmdir(os.getcwd())
        with afterlog.span("chat", kind="model", model="gpt-5") as call: call.usage(input=1000)
        print(afterlog.Store().run().cost_usd > 0)""")
    assert said == "True\n"


def test_a_forked_child_that_closes_what_it_inherited_keeps_its_own_files_clean(store):
    run("""
        import os
        for _ in range(10):
            afterlog.event("parent")
            if not os.fork():
                os.closerange(3, 100)
                files = [open(f"own{n}", "a") for n in range(4)]
                afterlog.event("child")
                os._exit(0)
            os.wait()""")
    assert [os.path.getsize(name) for name in os.listdir()] == [0] * 4
    assert len(list(store.events(types=["child"]))) == 10


def test_forking_while_another_thread_writes_loses_and_repeats_nothing(store):
    written = run("""
        import os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Python itself warns of such a fork
        steps, stop = [], threading.Event()
        def work():
            while not stop.wait(0.0005): steps.append(afterlog.span("thread", big="x" * 2000).end())
        afterlog.span("thread").end()
        (thread := threading.Thread(target=work)).start()
        for _ in range(30):
            if not os.fork():
                afterlog.span("child", big="x" * 2000).end()
                os._exit(0)
            os.wait()
        stop.set(), thread.join()
        print(len(steps) + 1)""")
    runs = [(one.name, one.status) for one in store.runs()]
    assert sorted(runs) == [("child", "ok")] * 30 + [("thread", "ok")] * int(written)


def test_many_recorders_do_not_use_up_the_hosts_descriptors(store):
    run("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        recorders = [afterlog.Recorder(scope=f"tenant {n}") for n in range(150)]
        for recorder in recorders * 2: recorder.span("request").end()""")
    assert len(store.runs()) == 300


def test_a_pair_that_is_pruned_while_a_record_is_prepared_does_not_take_it_along(
    store, store_path, monkeypatch
):
    def slowly(*given):
        monkeypatch.setattr(writer, "encode_record", encoding.encode_record)
        assert store.prune("1d").runs == 1
        return encoding.encode_record(*given)

    write(store_path, span(1, "old", -(10**8), -(10**8)))
    monkeypatch.setattr(writer, "encode_record", slowly)
    afterlog.Recorder(scope="test").span("new", big="x" * 2000).end()
    root = store.trace(content=True).root
    assert (root.name, root.data) == ("new", {"big": "x" * 2000})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file that is another user's")
def test_a_store_that_a_stranger_put_in_a_shared_folder_is_not_used(tmp_path):
    (planted := tmp_path / ".afterlog").mkdir()
    os.chown(planted, 54321, 54321)
    assert Settings.load(environ={}).store == planted
    tmp_path.chmod(0o1777)
    assert Settings.load(environ={}).store != planted


def test_collections_with_no_end_and_huge_keys_are_cut(store, monkeypatch):
    class Endless(list):
        __iter__ = count().__iter__

    class Lazy(Mapping):
        __iter__, __getitem__, __len__ = Endless.__iter__, str, None

    monkeypatch.setattr(json_values, "MAX_ITEMS", 1000)
    monkeypatch.setattr(json_values, "MAX_VALUE_BYTES", 1000)
    afterlog.span("step", a=Endless(), b=Lazy(), c={"k" * 1001: 1}, kept=1).end()
    data = store.trace().root.data
    assert data.pop("kept") == 1
    assert [value[:5] for value in data.values()] == ["[cut:"] * 3


def test_values_whose_every_method_raises_cost_only_themselves(store):
    def fail(*_):
        raise RuntimeError

    methods = ("repr", "str", "iter", "len", "getitem", "bool", "eq", "getattr", "int", "float")
    members = {f"__{name}__": fail for name in methods} | {"__hash__": lambda self: 1}
    bases = (object, str, dict, list, int, float, bytes, Exception)
    for value in (type("Odd", (base,), members)() for base in bases):
        with afterlog.span(value, kind=value, value=value, inside=[value], kept=1) as step:
            step.set(more=value)
            step.event(value, value=value)
            step.artifact(value, value)
            step.findings([value])
            step.fail(value)
    traces = [store.trace(run.id) for run in store.runs()]
    assert len(traces) == len(bases) and list(store.events(types=["trace.dropped"])) == []
    assert {(t.root.data["kept"], t.root.status, len(t.events)) for t in traces} == {
        (1, "error", 1)
    }


def test_a_line_stays_under_its_limit_when_every_letter_is_escaped(store, store_path):
    texts = dict.fromkeys(("name", "error", "summary", "source", "scope", "kind"), "\1" * 1000)
    write(store_path, record("span.end", 0, span=1, **texts))
    (path,) = store_path.glob("traces/*/*.ndjson")
    assert path.stat().st_size < encoding.MAX_LINE
    root = store.trace(content=True).root
    assert (root.data["full_error"], root.data["full_name"]) == ("\1" * 1000,) * 2
