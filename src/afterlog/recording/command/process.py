"""Starting a command, passing signals to it, and ending the way that it did.

The command stays in the wrapper's process group, so the terminal, `/dev/tty` and job control reach
it directly.
"""

import errno
import os
import resource
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import Timer
from typing import NoReturn, Protocol, TypeVar

from afterlog.recording.command.witness import SHELL, Witness
from afterlog.storage import system

T = TypeVar("T")

_ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_SUSPENDING = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)
_CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_HARMLESS = ("SIGCHLD", "SIGWINCH", "SIGCONT", "SIGURG", "SIGIO", "SIGINFO")


class Screen(Protocol):
    def resize(self) -> None: ...
    def flush(self) -> None: ...


class Child:
    """Signals are held from the moment this is made, so make it before any thread."""

    def __init__(self, kill_after: float | None = None) -> None:
        """`kill_after` is how many seconds the command may outlive a SIGTERM."""
        self._kill_after = kill_after
        self._killer: Timer | None = None
        self._ending = {number for number in _ENDING if signal.getsignal(number) != signal.SIG_IGN}
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _CATCHABLE)
        for number in _CATCHABLE & {getattr(signal, name, 0) for name in _HARMLESS}:
            if number == signal.SIGCHLD or signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda *_: None)  # BSD drops those that have no handler
        self.received: set[int] = set()

    def start(
        self, argv: Sequence[str], environ: Mapping[str, str], outputs: Mapping[int, int], temp: str
    ) -> None:
        """Start the command. Raises OSError if it cannot be started.

        `outputs` maps descriptors to their replacements. `temp` is removed if the wrapper is
        killed.
        """
        self._witness = Witness(_CATCHABLE, temp, close=_inherited_descriptors())
        spawn = partial(
            os.posix_spawnp,
            file_actions=[(os.POSIX_SPAWN_DUP2, new, fd) for fd, new in outputs.items()],
            setsigmask=self._mask,
            setsigdef=_PYTHON_IGNORES,
        )
        try:
            self._pid = _start_like_a_shell(spawn, argv, environ)
        except OSError:
            self._witness.dismiss()
            raise
        self._witness.watch(self._pid)
        _close_inherited_descriptors()

    def wait(self, screen: Screen) -> int:
        """Forward signals until the command ends. Return its exit code, or minus its signal."""
        while True:
            if arrived := _next_signal(_CATCHABLE):
                self._forward_signals(arrived, screen)
            pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED)
            if pid and not os.WIFSTOPPED(status):
                if self._killer:
                    self._killer.cancel()
                self._witness.dismiss()
                # The last output may yet wait for a pager, and Ctrl-Z must stop the whole job.
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _SUSPENDING)
                return os.waitstatus_to_exitcode(status)
            # A debugger's SIGSTOP is not followed: its SIGCONT would never reach the wrapper.
            if pid and os.WSTOPSIG(status) in _SUSPENDING:
                self._suspend(os.WSTOPSIG(status), screen)
            elif pid and signal.SIGTSTP in self.received:
                self._suspend(signal.SIGTSTP, screen)

    def told_to_end(self, code: int) -> int | None:
        """The signal, if any, whose sender wants the job gone now that the command has ended.

        A SIGINT or SIGHUP that the command handled does not count: it may have gone on for hours.
        """
        earlier = self.received & {signal.SIGTERM, -code}
        return max(self._ending & (earlier | signal.sigpending()), default=None)

    def _forward_signals(self, arrived: list[int], screen: Screen) -> None:
        """Forward signals to the command, but not those that its process group got too.

        More may arrive while the witness process answers, and its answer may already include them.
        """
        to_group = self._witness.seen()
        while signal.sigpending():
            while pending := signal.sigpending():
                arrived += _next_signal(pending)
            to_group |= self._witness.seen()
        self.received.update(arrived)
        if signal.SIGWINCH in arrived:
            screen.resize()
        if signal.SIGTERM in arrived and self._kill_after and not self._killer:
            self._killer = Timer(self._kill_after, os.kill, [self._pid, signal.SIGKILL])
            self._killer.start()
        with suppress(ProcessLookupError, PermissionError):
            in_group = os.getpgid(self._pid) == os.getpgrp()
            for number in arrived:  # with repeats, since real-time signals are counted
                if not (in_group and number in to_group):
                    os.kill(self._pid, number)

    def _suspend(self, number: int, screen: Screen) -> None:
        """Stop as the command did. The SIGCONT that follows is passed on like any signal."""
        self.received.discard(signal.SIGTSTP)
        screen.flush()
        if signal.SIGCONT not in signal.sigpending():
            _raise_with_default_action(number)
            signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        if signal.SIGCONT not in signal.sigpending():  # a job with no shell above it cannot stop
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self._pid, signal.SIGCONT)
        screen.resize()


def _next_signal(numbers: Iterable[int]) -> list[int]:
    """Wait for a signal. It is left out if the wrapper's own child or own write caused it."""
    if sys.platform == "darwin":  # which does not say who sent it
        number = signal.sigwait(numbers)
        return [] if number in (signal.SIGCHLD, *_PYTHON_IGNORES) else [number]
    info = signal.sigwaitinfo(numbers)
    if info.si_signo == signal.SIGCHLD and info.si_code > 0:
        return []
    return (
        [] if info.si_signo in _PYTHON_IGNORES and info.si_pid == os.getpid() else [info.si_signo]
    )


def exec_command(argv: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
    """Replace this process with the command. Raises OSError if it cannot be started."""
    for number in _PYTHON_IGNORES:
        signal.signal(number, signal.SIG_DFL)
    _start_like_a_shell(os.execvpe, argv, environ)
    raise AssertionError("exec returned")


def exit_like(code: int) -> NoReturn:
    """Exit with the command's code, or die of its signal: a shell tells the two apart."""
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the core that matters is the command's
        _raise_with_default_action(-code)
    os._exit(code if code >= 0 else 128 - code)  # nothing is buffered, so Python need not tidy up


def without_python_locale(environ: dict[str, str]) -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE for itself. A child must get the caller's, or none."""
    if (original := system.environment(os.getpid())) is not None:
        environ.pop("LC_CTYPE", None)
        for name, _, value in (entry.partition(b"=") for entry in original):
            if name == b"LC_CTYPE":
                environ["LC_CTYPE"] = os.fsdecode(value)
    return environ


def _start_like_a_shell(
    start: Callable[..., T], argv: Sequence[str], environ: Mapping[str, str]
) -> T:
    """Start a program. As in a shell, an executable text file with no `#!` is a script."""
    if not argv[0]:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    try:
        return start(argv[0], argv, environ)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return start(SHELL, ["sh", shutil.which(argv[0]) or argv[0], *argv[1:]], environ)


def _raise_with_default_action(number: int) -> None:
    """Let a signal have its default effect on this process."""
    with suppress(OSError):  # SIGKILL has no other
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])


def _inherited_descriptors() -> list[int]:
    """Return the descriptors above 2 that the caller passed. Python's own are not inheritable."""
    descriptors = []
    for name in os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ():
        with suppress(OSError):  # the listing's own descriptor
            if int(name) > 2 and os.get_inheritable(int(name)):
                descriptors.append(int(name))
    return descriptors


def _close_inherited_descriptors() -> None:
    """Close the caller's descriptors, so that it sees the command close a pipe or a lock."""
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    for fd in (null, *_inherited_descriptors()):
        os.close(fd)
