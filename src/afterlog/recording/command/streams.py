"""Relaying a command's output to its destination, byte for byte, and keeping its tail."""

import errno
import fcntl
import os
import select
import shutil
import signal
import stat
import termios
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple

from afterlog.recording.command.output import Output
from afterlog.recording.command.terminal import PseudoTerminal, job_control

_CHUNK = 64 * 1024
_PIPE_CAPACITY = 64 * 1024
_MOST_BUFFERED = 1024 * 1024
_TERMINAL_POLL_SECONDS = 0.02
_STALLED_SECONDS = 0.5
_EXIT_CODE_FOR_ERRNO = {errno.EPIPE: -signal.SIGPIPE, errno.EFBIG: -signal.SIGXFSZ}


def reserve_standard_descriptors() -> None:
    """Occupy descriptors 0 to 2 if they are closed, so that none of our files takes their place."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        continue
    os.close(fd)


class WriteFailure(NamedTuple):
    """Output was lost. `code` is how a command usually ends that meets this error itself."""

    code: int
    reason: str


class Streams:
    """Standard output and error. If they are one file they share a relay, which keeps the order."""

    def __init__(self) -> None:
        self._relays: list[_Relay] = []
        self.inlets: dict[int, int] = {}
        for fd in filter(os.get_inheritable, (1, 2)):
            with suppress(OSError, termios.error):  # with no relay, the command writes directly
                if _will_fail(fd):
                    continue
                if not (self._relays and os.path.sameopenfile(1, 2)):
                    self._relays.append(_Relay(fd))
                self.inlets[fd] = self._relays[-1].inlet
        self.outputs = [relay.output for relay in self._relays]

    def start(self) -> None:
        for relay in self._relays:
            relay.start()

    def resize(self) -> None:
        for relay in self._relays:
            if relay.terminal and not relay.ended:
                relay.terminal.resize()

    def flush(self) -> None:
        """Relay what is waiting for a terminal, before a stop. A pipe's reader may be stopped."""
        for relay in self._relays:
            if relay.terminal:
                relay.flush()

    def failure(self) -> WriteFailure | None:
        return next(filter(None, (relay.failure for relay in self._relays)), None)

    def finish(self, told_to_end: Callable[[], int | None]) -> bool:
        """Relay the rest, and return whether all was delivered.

        It gives up on a reader that takes nothing once `told_to_end` returns a signal.
        """
        for relay in self._relays:
            last = threading.Thread(target=relay.finish, daemon=True)
            last.start()
            while last.is_alive():
                before = relay.output.size
                last.join(_STALLED_SECONDS)
                if last.is_alive() and relay.output.size == before and (number := told_to_end()):
                    relay.failure = WriteFailure(-number, "ended before its output was read")
                    return False
        return True


class _Relay:
    """One stream, in a thread of its own, so that a slow reader of one never holds the other."""

    def __init__(self, target: int) -> None:
        self._target = target
        self._lock = threading.Lock()
        self.output = Output()
        self.ended = False
        self.failure: WriteFailure | None = None
        self._is_pipe = _is_pipe(target)
        self.terminal = PseudoTerminal(target) if os.isatty(target) else None
        ends = (self.terminal.outer, self.terminal.inner) if self.terminal else os.pipe()
        self._source, self.inlet = ends
        os.set_blocking(self._source, False)

    def start(self) -> None:
        os.close(self.inlet)
        threading.Thread(target=self._relay_until_ended, daemon=True).start()

    def flush(self) -> None:
        with self._lock:
            self._drain()

    def finish(self) -> None:
        """A process that the command left behind may still be writing: `cat` takes over for it."""
        with self._lock:
            self._drain()
            if not self.ended:
                self.ended = True
                with suppress(OSError):
                    _start_cat(self._source, self._target)

    def _relay_until_ended(self) -> None:
        timeout = _TERMINAL_POLL_SECONDS if self.terminal else None
        watched = [self._source, self._target] if self._is_pipe else [self._source]
        while not self.ended:
            ready = []
            with suppress(OSError):  # closed by another thread
                ready = select.select(watched, [], [], timeout)[0]
            with self._lock:
                self._relay_chunk()
                if self._target in ready and not self.ended:  # its reader has left
                    self._end()
                if self.terminal and not self.ended:
                    self.terminal.pass_keys()

    def _drain(self) -> None:
        """Move what is waiting, and no more than could be: a writer may never pause."""
        left = _MOST_BUFFERED
        while left > 0 and (moved := self._relay_chunk()):
            left -= moved

    def _relay_chunk(self) -> int:
        """Relay one chunk, and return its size."""
        if self.ended:
            return 0
        try:
            chunk = os.read(self._source, _CHUNK)
        except BlockingIOError:
            return 0
        except OSError:  # how a pseudo-terminal says that its last writer has gone
            chunk = b""
        finally:
            if self.terminal:
                self.terminal.follow_modes()
        self.output.add(chunk)
        try:
            with job_control() if self.terminal else nullcontext():
                self._write_all(chunk)
        except OSError as error:
            self._fail(error)
        if not (chunk or self.ended):
            self._end()
        return len(chunk)

    def _write_all(self, chunk: bytes) -> None:
        rest = memoryview(chunk)
        while rest:
            try:
                rest = rest[os.write(self._target, rest) :]
            except BlockingIOError:
                select.select([], [self._target], [])

    def _fail(self, error: OSError) -> None:
        with suppress(OSError):
            self.output.add(os.read(self._source, _MOST_BUFFERED))
        self._end()
        # Written a moment before the reader left, that much would have fitted in its pipe.
        if not (self._is_pipe and self.output.size <= _PIPE_CAPACITY):
            stream = "output" if self._target == 1 else "error"
            code = _EXIT_CODE_FOR_ERRNO.get(error.errno or 0, 1)
            self.failure = WriteFailure(code, f"cannot write standard {stream}: {error.strerror}")

    def _end(self) -> None:
        """Close both sides: the writer gets its SIGPIPE, or the reader its end of file."""
        self.ended = True
        os.close(self._source)
        if self._target == 1:  # standard error is still needed, for the last line
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, 1)
            os.close(null)


def _will_fail(fd: int) -> bool:
    """Whether writes are bound to fail. With no relay, the command meets the very error."""
    status = os.fstat(fd)
    if _access_mode(fd) == os.O_RDONLY:
        return True
    if stat.S_ISCHR(status.st_mode):
        return os.path.exists("/dev/full") and status.st_rdev == os.stat("/dev/full").st_rdev
    if stat.S_ISREG(status.st_mode):
        with suppress(OSError):
            disk = os.fstatvfs(fd)
            return disk.f_blocks > 0 and not (disk.f_bavail if os.geteuid() else disk.f_bfree)
    return _is_pipe(fd) and bool(select.select([fd], [], [], 0)[0])


def _is_pipe(fd: int) -> bool:
    """The writing end of one, which `select` shows as readable once its reader has left."""
    return stat.S_ISFIFO(os.fstat(fd).st_mode) and _access_mode(fd) == os.O_WRONLY


def _access_mode(fd: int) -> int:
    return fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE


def _start_cat(source: int, target: int) -> None:
    """Start a `cat` from `source` to `target`, with none of the wrapper's signals blocked."""
    os.set_blocking(source, True)
    actions = [
        (os.POSIX_SPAWN_DUP2, source, 0),
        (os.POSIX_SPAWN_DUP2, target, 1),
        (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
    ]
    os.posix_spawnp(
        shutil.which("cat", path=os.defpath) or "cat",
        ["cat", "-u"],
        {},
        file_actions=actions,
        setpgroup=0,  # many builds of Python cannot spawn into a new session
        setsigmask=(),
        setsigdef=[signal.SIGPIPE],
    )
