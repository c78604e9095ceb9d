"""Output that cannot be written fails a wrapped command as it fails an unwrapped one."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from subprocess import PIPE

import pytest
from command.test_process import RUN, script, started

ON_A_SMALL_DISK = "mkdir -p disk && mount -t tmpfs -o size=8k none disk && "
ALREADY_FULL = ON_A_SMALL_DISK + "head -c 8192 /dev/zero > disk/ballast && "
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and namespaces")


def both(line, *before, **options):
    """The exit codes of a shell line, without the wrapper in place of `{run}` and with it."""
    lines = (line.format(run=run) for run in ("", shlex.join(RUN)))
    argvs = ([*before, "sh", "-c", one] for one in lines)
    return [subprocess.run(argv, stderr=PIPE, **options).returncode for argv in argvs]


@linux_only
@pytest.mark.parametrize(
    ("line", "code", "error"),
    [
        ("{run} seq 5000 > /dev/full", 1, "No space left on device"),
        ("{run} yes > /dev/full", 1, "No space left on device"),
        ("{run} sh -c 'seq 5 >&2' 2> /dev/full", 1, "exit code 1"),
        ("{run} seq 5 > /dev/full 2>&1", 1, "exit code 1"),
        ("{run} seq 5 1< /dev/null", 1, "Bad file descriptor"),
        ("{run} seq 5 >&-", 1, "Bad file descriptor"),
        ("{run} sh -c 'echo lost; exit 0' > /dev/full", 0, None),
    ],
)
def test_a_target_that_takes_nothing(line, code, error, store):
    assert both(line) == [code, code]
    run = store.run()
    assert run.status == ("error" if code else "ok")
    assert error in run.error if error else run.error is None


@linux_only
@pytest.mark.parametrize(
    ("line", "code"),
    [
        (ON_A_SMALL_DISK + "{run} seq 5000 > disk/out", 1),
        (ON_A_SMALL_DISK + "{run} yes > disk/out", 1),
        (ON_A_SMALL_DISK + "{run} sh -c 'yes >&2; exit $?' 2> disk/out", 1),
        (ALREADY_FULL + "{run} sh -c 'seq 3; sleep 0.1; echo more; seq 3 || exit 7' > disk/out", 7),
    ],
)
def test_a_full_disk(line, code, store):
    if subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("needs user namespaces")
    assert both(line, "unshare", "-Urm") == [code, code]
    assert store.run().status == "error"
    assert "No space left on device" in store.run().error


@linux_only
def test_a_limit_on_file_size(store):
    assert both("ulimit -c 0; ulimit -f 100; exec {run} seq 12000 > out") == [-signal.SIGXFSZ] * 2
    assert store.run().error == "cannot write standard output: File too large"


@pytest.mark.parametrize("make", [os.pipe, lambda: [end.detach() for end in socket.socketpair()]])
def test_a_reader_that_left_before_the_start(make, store):
    source, target = make()
    os.close(source)
    assert both("exec {run} echo short", stdout=target) == [-signal.SIGPIPE] * 2
    os.close(target)
    assert store.run().status == "cancelled"


def test_a_reader_that_leaves_while_the_command_is_quiet():
    waits = """
        import select, signal
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        print("ready", flush=True)
        select.select([1], [], [], 20)
        print("unread", flush=True)
    """
    process = started(script(waits))
    process.stdout.close()
    assert process.wait() == -signal.SIGPIPE


def test_a_reader_that_leaves_more_unread_than_a_pipe_holds():
    process = subprocess.Popen([*RUN, "sh", "-c", "seq 20000; touch done"], stdout=PIPE)
    while not os.path.exists("done"):
        continue
    process.stdout.close()
    assert process.wait() == -signal.SIGPIPE


def test_a_reader_that_takes_only_the_first_line_of_a_short_output():
    process = started(["printf", r"ready\nmore\n"])
    process.stdout.close()
    assert process.wait() == 0


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("kill -ABRT $$", -signal.SIGABRT),
        ("kill -KILL $$", -signal.SIGKILL),
        ("trap 'exit 0' HUP; kill -HUP $PPID; while :; do :; done", 0),
    ],
)
def test_a_reader_that_pauses_gets_all_that_was_written(ending, code):
    argv = ["sh", "-c", f"ulimit -c 0; head -c 120000 /dev/zero; {ending}"]
    process = subprocess.Popen([*RUN, *argv], stdout=PIPE)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1.5)
    assert (len(process.stdout.read()), process.wait()) == (120_000, code)


def test_a_job_that_is_ended_with_output_unread_does_not_succeed(store):
    fills = "trap 'exit 0' TERM; head -c 120000 /dev/zero; kill $PPID; while :; do :; done"
    process = subprocess.Popen([*RUN, "sh", "-c", fills], stdout=PIPE)
    assert process.wait() == -signal.SIGTERM
    assert store.run().error == "ended before its output was read"
