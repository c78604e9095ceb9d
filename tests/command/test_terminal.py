"""A wrapped command on a real pseudo-terminal."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import termios
import textwrap
from pathlib import Path

import pytest
from support import AFTERLOG

_LOG_IN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, *argv):
        self.fd, inner = os.openpty()
        termios.tcsetwinsize(inner, (31, 97))
        environ = os.environ | {"TERM": "xterm", "PS1": "prompt> "}
        words = [sys.executable, "-Sc", _LOG_IN, *argv]
        self.process = subprocess.Popen(words, stdin=inner, env=environ)
        os.close(inner)
        self._unread = b""

    def type(self, keys):
        os.write(self.fd, keys)

    def until(self, text):
        while text not in self._unread:
            self._unread += os.read(self.fd, 4096)
        before, _, self._unread = self._unread.partition(text)
        return before


@pytest.fixture
def terminal():
    opened = []
    yield lambda *argv: opened.append(Terminal(*argv)) or opened[-1]
    for one in opened:
        os.close(one.fd)
        one.process.wait()


def wrapped(code):
    Path("job.py").write_text(textwrap.dedent(code))
    return [AFTERLOG, "run", "--name", "job", "--", sys.executable, "-Su", "job.py"]


def test_the_command_sees_a_terminal_and_its_size(terminal, store):
    screen = terminal(*wrapped("""
        import os, signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        print(*map(os.isatty, range(3)), *os.get_terminal_size(1), end="\\n\\x1b[1m.")
        while os.get_terminal_size(1).columns == 97:
            signal.sigwait([signal.SIGWINCH])
        print(*os.get_terminal_size(1))
    """))  # fmt: skip
    assert screen.until(b".") == b"True True True 97 31\r\n\x1b[1m"
    termios.tcsetwinsize(screen.fd, (40, 120))
    assert screen.until(b"afterlog: job ok") == b"120 40\r\n"
    assert store.trace().root.data["output"] == "True True True 97 31\n.120 40"


def test_prompts_work_on_stdin_and_on_dev_tty(terminal):
    screen = terminal(*wrapped("""
        import getpass
        print(input("Name: ").upper(), len(getpass.getpass("Word: ")))
    """))  # fmt: skip
    screen.until(b"Name: ")
    screen.type(b"ada\n")
    screen.until(b"Word: ")
    screen.type(b"hidden\n")
    assert screen.until(b"afterlog: job ok") == b"\r\nADA 6\r\n"


def test_ctrl_c_arrives_once(terminal):
    screen = terminal(*wrapped("""
        import signal
        numbers = {signal.SIGINT, signal.SIGTERM}
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        print("ready")
        while signal.sigwait(numbers) == signal.SIGINT:
            print("interrupt")
    """))  # fmt: skip
    screen.until(b"ready")
    screen.type(b"\x03")
    screen.until(b"interrupt")
    screen.process.terminate()
    assert b"interrupt" not in screen.until(b"afterlog: job ok")


def test_ctrl_c_kills_the_wrapper_as_it_does_the_command(terminal, store):
    screen = terminal(AFTERLOG, "run", "--", "sh", "-c", "echo ready; exec sleep 60")
    screen.until(b"ready")
    screen.type(b"\x03")
    screen.until(b"afterlog: sh FAILED (interrupted)")
    assert screen.process.wait() == -signal.SIGINT
    assert store.run().status == "cancelled"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell with job control")
def test_ctrl_z_stops_the_job_and_fg_resumes_it(terminal):
    job = wrapped("print('ready'); print(input().upper())")
    screen = terminal("bash", "--norc", "-i")
    screen.type(shlex.join(job).encode() + b"\n")
    screen.until(b"ready")
    for _ in range(2):
        screen.type(b"\x1a")
        screen.until(b"Stopped")
        screen.until(b"prompt> ")
        _bring_to_front(screen)
    screen.type(b"again\n")
    screen.until(b"AGAIN\r\nafterlog: job ok")


def _bring_to_front(screen):
    screen.type(b"fg\n")
    screen.until(b"job.py")
    while os.tcgetpgrp(screen.fd) == screen.process.pid or _stopped(os.tcgetpgrp(screen.fd)):
        continue


def _stopped(group):
    rows = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True).splitlines()
    return any(row.split()[0] == str(group) and "T" in row for row in rows)


def test_curses_gets_single_keys_and_the_modes_come_back(terminal):
    screen = terminal(*wrapped("""
        import curses
        def ask(window):
            window.addstr("ready")
            return window.getkey()
        print("got", curses.wrapper(ask))
    """))  # fmt: skip
    screen.until(b"ready")
    screen.type(b"k")
    screen.until(b"got k\r\n")
    screen.until(b"afterlog: job ok")
    assert termios.tcgetattr(screen.fd)[3] & termios.ECHO


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who waits for keys")
def test_a_pager_that_reads_keys_from_its_stderr_gets_them(terminal):
    screen = terminal(*wrapped("""
        import os, tty
        keys = os.open(os.ttyname(2), os.O_RDONLY)
        tty.setcbreak(keys)
        print("ready")
        print("got", os.read(keys, 1))
    """))  # fmt: skip
    screen.until(b"ready")
    screen.type(b"q")
    screen.until(b"got b'q'")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs a shell with job control")
@pytest.mark.parametrize("use", ["input()", "import tty; tty.setcbreak(1); input()"])
def test_a_background_job_that_uses_the_terminal_stops_until_fg(terminal, use):
    job = wrapped(f"{use}; print('went' + 'on')")
    screen = terminal("bash", "--norc", "-b", "-i")
    screen.type(shlex.join(job).encode() + b" &\n")
    screen.until(b"Stopped")
    _bring_to_front(screen)
    screen.type(b"\n")
    screen.until(b"wenton")
