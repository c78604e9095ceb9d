"""Whatever happens to the store, the program goes on."""

import shutil
import subprocess
import time

import pytest
from support import python

import afterlog
from afterlog.storage import open_pair


def names(store):
    return [record["name"] for record in store.events(types=["span.start"])]


def test_on_a_full_disk_losses_are_counted_said_once_and_then_recorded(store):
    code = """
        import resource
        limit = resource.RLIMIT_FSIZE
        afterlog.event("before")
        resource.setrlimit(limit, (130, -1))
        for _ in range(5): afterlog.event("lost")
        resource.setrlimit(limit, (-1, -1))
        afterlog.event("after")
        print("went on")"""
    done = subprocess.run(python(code), capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr.count("afterlog: cannot record")) == ("went on\n", 1)
    events = list(store.events())
    assert [event["type"] for event in events] == ["before", "after", "trace.dropped"]
    assert events[-1]["data"]["count"] == 5


def test_debug_prints_every_failure(store_path, monkeypatch, capsys):
    store_path.write_text("a file is in the way")
    monkeypatch.setenv("AFTERLOG_DEBUG", "1")
    recorder = afterlog.Recorder()
    recorder.span("step").end()
    assert recorder.dropped == capsys.readouterr().err.count("cannot record") == 2


def test_a_folder_that_cannot_be_written_is_used_once_it_can(store, store_path):
    store_path.write_text("a file is in the way")
    with afterlog.span("lost"):
        store_path.unlink()
        afterlog.span("kept").end()
    assert names(store) == ["kept"]
    assert [e["data"]["count"] for e in store.events(types=["trace.dropped"])] == [1]


def test_writing_resumes_where_readers_see_it_after_the_store_is_deleted(store, store_path):
    big = "x" * 5000
    with afterlog.span("root", big=big):
        assert names(store) == ["root"]
        shutil.rmtree(store_path)
        time.sleep(0.02)
        afterlog.span("after", big=big).end()
    assert names(store) == ["after"]
    assert store.trace(content=True).spans[1].data == {"big": big}


def test_a_host_that_closes_every_descriptor_keeps_its_own_files_clean(store, tmp_path):
    code = """
        import os, time
        afterlog.span("before").end()
        os.closerange(3, 100)
        files = [open(f"own{n}", "w") for n in range(4)]
        time.sleep(0.02)
        afterlog.span("after").end()
        for file in files: file.write("mine"); file.close()"""
    subprocess.run(python(code), check=True)
    assert {path.read_text() for path in (tmp_path / "project").iterdir()} == {"mine"}
    assert names(store) == ["before", "after"]


@pytest.mark.parametrize("handler", ["lambda *args: stop()", "lambda number, frame: stop()"])
def test_a_time_limit_that_a_signal_handler_raises_is_not_swallowed(handler):
    program = f"""
        import signal
        def stop():
            fired.append(1)
            raise TimeoutError
        def work():
            with afterlog.span("small", n=1) as span:
                span.set(ordinary={{1, 2}}, nested=[1])
                span.usage(input=1)
                afterlog.event("seen")
        signal.signal(signal.SIGALRM, {handler})
        fired, caught = [], 0
        work()
        for turn in range(300):
            try:
                with afterlog.span("run"):
                    signal.setitimer(signal.ITIMER_REAL, 0.0002 + turn / 10**6)
                    while len(fired) == turn:
                        work()
            except TimeoutError:
                caught += 1
        print(caught)"""
    done = subprocess.run(python(program), capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("300\n", "")


def test_recording_inside_a_signal_handler_does_not_hang(store):
    code = """
        import signal
        ticks = []
        signal.signal(signal.SIGALRM, lambda *_: ticks.append(afterlog.event("tick")))
        with afterlog.span("root"):
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
            while len(ticks) < 20: afterlog.span("step").end()
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(ticks))"""
    ticks = int(subprocess.check_output(python(code), timeout=60))
    assert len(store.trace().events) == ticks


@pytest.mark.parametrize("layout", ["month", "run"])
def test_each_rotated_pair_stands_alone(store, store_path, tmp_path, monkeypatch, layout):
    monkeypatch.setenv("AFTERLOG_LAYOUT", layout)
    monkeypatch.setattr(open_pair, "MAX_FILE_BYTES", 3000)
    big = "x" * 2000
    for run in ("one", "two"):
        with afterlog.span(run):
            for _ in range(12):
                time.sleep(0.011)
                afterlog.span("step", big=big).end()
    files = sorted(store_path.rglob("*.ndjson"))
    stems = {run.id for run in store.runs()} if layout == "run" else {time.strftime("%Y-%m")}
    assert {file.name.split(".")[0] for file in files} == stems and len(files) > len(stems)
    assert [run.spans for run in store.runs()] == [13, 13]
    copy = tmp_path / "copy/traces/anything"
    copy.mkdir(parents=True)
    for suffix in (".ndjson", ".content"):
        shutil.copy(files[1].with_suffix(suffix), copy)
    spans = afterlog.Store(tmp_path / "copy").trace(content=True).spans
    assert {span.data["big"] for span in spans if span.name == "step"} == {big}


@pytest.mark.parametrize(
    "scope", ["../../out", "/tmp/abs", "..", ".", "a/b\\c\n", "é" * 300, "%2E"]
)
def test_a_scope_may_be_any_text_and_stays_inside_the_store(store, store_path, tmp_path, scope):
    afterlog.Recorder(scope=scope).span("step").end()
    (file,) = tmp_path.rglob("*.ndjson")
    assert file.parent.parent == store_path / "traces"
    assert [run.scope for run in store.runs(scope=scope)] == [scope]
