"""Every signal that can be caught reaches a wrapped command once."""

import os
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest
from command.test_process import RUN, script, started

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses real-time signals")

CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
ECHOES = """
    import signal
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    print("ready", flush=True)
    while True:
        print(int(signal.sigwait(signal.valid_signals())), flush=True)
"""


def heard_until_the_last(process, times=1):
    """The highest signal is taken last, so it shows that no other is on its way."""
    heard = [int(process.stdout.readline()) for _ in range(times)]
    process.send_signal(signal.SIGRTMAX)
    return heard + list(iter(lambda: int(process.stdout.readline()), signal.SIGRTMAX))


@pytest.fixture
def echoes():
    process = started(script(ECHOES))
    yield process
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(echoes, send):
    for number in CATCHABLE[:-1]:
        send(echoes.pid, number)
        assert heard_until_the_last(echoes) == [number]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_real_time_signals_keep_their_count(echoes, send):
    for _ in range(50):
        send(echoes.pid, signal.SIGRTMIN)
    assert heard_until_the_last(echoes, 50) == [signal.SIGRTMIN] * 50


def test_a_signal_that_the_caller_ignores_reaches_a_command_that_asks_for_it():
    argv = ["sh", "-c", 'trap "" HUP; exec "$@"', "sh", *RUN, *script(ECHOES)]
    with subprocess.Popen(argv, stdout=PIPE, process_group=0) as process:
        process.stdout.readline()
        for send in (os.kill, os.killpg):
            send(process.pid, signal.SIGHUP)
            assert heard_until_the_last(process) == [signal.SIGHUP]
        process.kill()


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGPWR, signal.SIGRTMIN + 3])
def test_a_signal_that_kills_the_command_is_recorded(number, store):
    process = started(["sh", "-c", "ulimit -c 0; echo ready; exec sleep 60"])
    process.send_signal(number)
    assert (process.wait(), store.run().status) == (-number, "error")


@pytest.mark.parametrize("resume", [os.kill, os.killpg])
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTSTP), (os.kill, signal.SIGTTIN), (os.killpg, signal.SIGSTOP)],
)
def test_a_job_stops_and_goes_on(send, number, resume):
    process = started(["sh", "-c", "echo ready; exec cat"], stdin=PIPE)
    send(process.pid, number)
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == number
    resume(process.pid, signal.SIGCONT)
    assert process.communicate(b"again")[0] == b"again"
