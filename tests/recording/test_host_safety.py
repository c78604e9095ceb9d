"""Recording beside forks, signals, a moving clock, moving files and a platform with no fcntl."""

import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest
from support import python, stored_lines

import afterlog
from afterlog.storage import clock, open_pair


def test_recording_imports_nothing_after_the_package_itself():
    """A child forked during an import hangs on its lock; a signal handler sees half a module."""
    Path("afterlog.toml").write_text("[mask]\nkeys = ['pin']\npatterns = { a = 'TCK-\\d+' }")
    Path("broken").mkdir()
    Path(".git").mkdir()
    Path(".git/HEAD").write_text("ref: refs/heads/main")
    Path("broken/afterlog.toml").write_text("[mask]\nkyes = []")
    Path("work.py").write_text(
        textwrap.dedent("""
        import afterlog, os, sys
        imported = []
        sys.addaudithook(lambda event, args: event == "import" and imported.append(args[0]))
        os.environ["AFTERLOG_LABELS"] = "a=1,b=2"
        os.environ["MY_TOKEN"] = "plum-" + "Orchard é41"

        @afterlog.traced
        def work(items):
            yield {"é": 1}[items] + work.nmae

        for folder in (".", "broken"):
            os.chdir(folder)
            recorder = afterlog.Recorder()
            for fail in (lambda: [*work("é")], lambda: [*work("x")], lambda: eval("(")):
                try:
                    with recorder.span("run", text="password=" + "plumOrchard42 " * 200) as span:
                        span.set(raw=b"\\xff", odd={1, 2.5, object()}, lone="\\ud800")
                        span.artifact("a", [1] * 5000); span.findings(["r"]); span.usage(input=1)
                        afterlog.event("seen"); afterlog.environ(); afterlog.carry(len)("")
                        with afterlog.labels(n=1), afterlog.resume(afterlog.traceparent().encode()):
                            afterlog.span("job").end(); afterlog.score(span, "good", 1)
                        fail()
                except Exception:
                    pass
        print(imported)""")
    )
    assert subprocess.check_output([sys.executable, "work.py"], text=True) == "[]\n"


def test_a_child_forked_during_another_threads_first_call_can_record(store):
    program = """
        import os, signal, threading, warnings
        warnings.simplefilter("ignore")
        thread = threading.Thread(target=lambda: afterlog.span("first", password="x" * 9).end())
        thread.start()
        children = 0
        while thread.is_alive() or not children:
            if not os.fork():
                signal.alarm(20)
                afterlog.span("child", password="y" * 9).end()
                os._exit(0)
            children += 1
        assert {os.wait()[1] for _ in range(children)} == {0}
        print(children)"""
    children = int(subprocess.check_output(python(program), timeout=120))
    assert len(store.runs(limit=None)) == children + 1


def test_a_signal_handler_can_record_during_the_first_call(store):
    program = """
        import signal
        ticks = []
        def tick(*_):
            ticks.append(afterlog.event("tick", password="y" * 9))
            signal.setitimer(signal.ITIMER_REAL, 0.0002)
        signal.signal(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, 0.0002)
        afterlog.span("first", password="x" * 9).end()
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print(len(ticks))"""
    done = subprocess.run(python(program), capture_output=True, text=True, check=True, timeout=60)
    assert done.stderr == ""
    assert len(list(store.events(types=["tick"]))) == int(done.stdout) > 0


@pytest.mark.parametrize(("switch", "warnings"), [("1", 1), ("0", 0)])
def test_with_no_fcntl_recording_goes_off_and_says_so_once(
    store_path, monkeypatch, switch, warnings
):
    monkeypatch.setenv("AFTERLOG", switch)
    program = """
        import os, sys
        sys.modules["fcntl"] = None
        del os.register_at_fork, os.fork, os.O_NONBLOCK, os.uname, os.geteuid
        import afterlog
        for recorder in (afterlog, afterlog.Recorder(), afterlog):
            with recorder.span("step") as span:
                span.set(n=recorder.traced(len)("abc"))
                recorder.event("seen")
        try:
            afterlog.Store
        except afterlog.AfterlogError as error:
            print(error)"""
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "use WSL" in done.stdout and not store_path.exists()
    assert len(done.stderr.splitlines()) == done.stderr.count("recording is off") == warnings


def test_the_later_set_wins_if_the_clock_steps_back_while_another_run_starts(store, monkeypatch):
    with afterlog.span("run") as run:
        run.set(state="first")
        monkeypatch.setattr(clock, "time_ns", lambda: time.time_ns() - 5 * 10**9)
        (other := threading.Thread(target=lambda: afterlog.span("other").end())).start()
        other.join()
        run.set(state="second")
    assert store.trace(run.run).root.data == {"state": "second"}


def test_a_writer_that_is_suspended_while_its_pair_is_deleted_loses_nothing(
    store_path, monkeypatch
):
    afterlog.event("before")
    write = open_pair.write

    def suspended(fd, data):
        monkeypatch.setattr(open_pair, "write", write)
        for file in store_path.glob("traces/*/*"):
            file.unlink()
        time.sleep(2 * open_pair.CHECK_SECONDS)
        return write(fd, data)

    monkeypatch.setattr(open_pair, "write", suspended)
    afterlog.event("during")
    assert [b'"during"' in line for line in stored_lines(store_path)] == [True]


def test_a_host_that_closes_every_descriptor_at_once_loses_no_record_and_gets_none(store):
    program = """
        import os
        afterlog.event("before")
        for turn in range(3):
            os.closerange(3, 1024)
            files = [open(f"own{turn}{n}", "w") for n in range(8)]
            afterlog.event("after", big=str(turn) * 5000 * turn)
            for file in files: file.close()"""
    done = subprocess.run(python(program), capture_output=True, text=True, check=True)
    assert done.stderr == "" and {path.read_text() for path in Path.cwd().iterdir()} == {""}
    assert [event["type"] for event in store.events()] == ["before", *["after"] * 3]
