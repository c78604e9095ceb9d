"""Work is shared among forked processes, but only by the command line."""

import subprocess

import pytest
from support import python

SHARED = """
import atexit, os, signal, threading
from afterlog.storage import workers
forks = []
os.register_at_fork(after_in_parent=lambda: forks.append(1))
work = lambda share: [share, share * 10]
{}
print(sorted(workers.run_in_workers(work, [1, 2])), len(forks))
"""


def run(code):
    return subprocess.run(python(code), capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("setup", "printed"),
    [
        ("print('once'); atexit.register(print, 'end')", "once\n[1, 2, 10, 20] 2\nend\n"),
        ("signal.signal(signal.SIGCHLD, signal.SIG_IGN)", "[1, 2, 10, 20] 2\n"),
        ("def fail(): raise BlockingIOError\nos.fork = fail", "[1, 2, 10, 20] 0\n"),
    ],
    ids=["output", "reaps its children", "cannot fork"],
)
def test_every_result_arrives_once(setup, printed):
    done = run(SHARED.format(setup))
    assert (done.stdout, done.stderr) == (printed, "")


def test_a_worker_that_is_killed_is_an_error():
    done = run(SHARED.format("work = lambda share: os.kill(os.getpid(), 9)"))
    assert "AfterlogError: A process that shared the work was killed" in done.stderr


def test_only_the_command_line_forks_and_only_while_it_has_no_threads():
    code = """
        import os, sys, threading
        from afterlog.__main__ import main
        from afterlog.storage.workers import usable_cores
        os.sched_getaffinity = lambda pid: range(3)
        cores = [usable_cores()]
        sys.argv = ["afterlog", "runs", "--json"]
        try:
            main()
        except SystemExit:
            cores.append(usable_cores())
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        print([*cores, usable_cores()])
    """
    assert run(code).stdout == "[1, 3, 1]\n"
