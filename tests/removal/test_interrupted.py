"""A removal that is killed before each of its changes to the files, in turn."""

import os
import shutil
import signal
import sys
from itertools import count

import pytest
from removal.leaks import FILLER, SECRET, holders, whole_runs
from support import T0, record, run_id, span, write

import afterlog
from afterlog.model.errors import NotFoundError
from afterlog.model.times import SECOND, now
from afterlog.storage import paths, removal

TODAY = (now() - T0) / SECOND
COMMANDS = {
    "delete": lambda store: store.delete(run_id(1)),
    "redact": lambda store: store.redact([SECRET]),
    "clear": lambda store: store.clear(f"of-{SECRET}"),
    "prune": lambda store: store.prune("1d"),
}


def killed_at(step, command, store_path):
    """Whether the command got as far as that step, where a real SIGKILL ended it."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0
    steps, code = count(), 1

    def watch(event, arguments):
        writes = event == "open" and type(arguments[2]) is int and arguments[2] & os.O_WRONLY
        changes = writes or event in ("os.rename", "os.remove", "os.rmdir")
        if changes and "index." not in str(arguments[0]) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.addaudithook(watch)
        command(afterlog.Store(store_path))
        code = 0
    finally:
        os._exit(code)


@pytest.mark.parametrize("name", COMMANDS)
def test_nothing_else_is_lost_or_doubled_and_a_second_try_finishes(tmp_path, monkeypatch, name):
    monkeypatch.setattr(removal, "_WAIT_FOR_WRITERS_SECONDS", 0)
    start, chat = tmp_path / "start", [FILLER[:900]] * 3
    scope = f"of-{SECRET}" if name in ("redact", "clear") else "other"
    write(start, span(1, "root", 0, 1, data={"input": [*chat, SECRET]}), scope=scope)
    write(start, span(2, SECRET, 0, 1, parent=1, data={"input": [*chat, SECRET]}))
    write(start, span(1, "kept", TODAY, TODAY, run=2, data={"input": [*chat, FILLER]}))
    write(start, record("log", TODAY, 2, id="e1"))
    with afterlog.Store(start) as store:
        store.verify(seal=True)
        before = whole_runs(store)
    for step in count():
        shutil.copytree(start, path := tmp_path / f"store{step}")
        was_killed = killed_at(step, COMMANDS[name], path)
        with afterlog.Store(path) as store:
            runs = whole_runs(store)
            assert runs[run_id(2)] == before[run_id(2)]
            assert len(runs.get(run_id(1), "ab")) == 2
            lines = b"".join(events.read_bytes() for events in paths.pairs(path))
            assert lines.count(run_id(2).encode()) == 3
            with afterlog.Recorder(path, scope="test").span("meanwhile", text=FILLER):
                pass
            assert store.verify().ok
            try:
                COMMANDS[name](store)
            except NotFoundError:
                assert name in ("delete", "clear")
            assert whole_runs(store)[run_id(2)] == before[run_id(2)]
            assert store.trace("latest", content=True).root.data == {"text": FILLER}
        assert holders(SECRET, path) == []
        assert [*path.rglob("*.tmp")] == []
        if not was_killed:
            break
    assert step > 10


def test_a_writer_that_comes_between_the_two_renames_keeps_its_content(store, store_path):
    write(store_path, span(1, SECRET, 0, 1))

    def interleaved(old, new):
        old.rename(new)
        write(store_path, span(1, "late", 0, 1, run=2, data={"text": FILLER}))
        paths.content_path(old).rename(paths.content_path(new))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(removal, "_rename", interleaved)
        store.delete(run_id(1))
    assert store.trace(content=True).root.data == {"text": FILLER}
