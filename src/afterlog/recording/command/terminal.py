"""A pseudo-terminal that stands in for the real one as a command's output."""

import os
import select
import signal
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_OUTPUT_FLAGS = 1


@contextmanager
def job_control() -> Iterator[None]:
    """Let the terminal stop a background job that uses it, which a blocked SIGTTOU prevents."""
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTTOU])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class PseudoTerminal:
    """The command writes to `inner` and the wrapper reads `outer`.

    Bytes cross it unchanged, since the real terminal does its own newline handling.
    """

    def __init__(self, real: int) -> None:
        self._real = real
        self.outer, self.inner = os.openpty()
        self._name = os.ttyname(self.inner)
        modes = termios.tcgetattr(real)
        self._processing = modes[_OUTPUT_FLAGS] & termios.OPOST
        modes[_OUTPUT_FLAGS] &= ~termios.OPOST
        termios.tcsetattr(self.inner, termios.TCSANOW, modes)
        termios.tcsetwinsize(self.inner, termios.tcgetwinsize(real))
        self._modes = termios.tcgetattr(self.outer)

    def resize(self) -> None:
        with suppress(termios.error, OSError):
            size = termios.tcgetwinsize(self._real)
            if size != termios.tcgetwinsize(self.outer):
                termios.tcsetwinsize(self.outer, size)
                os.killpg(0, signal.SIGWINCH)  # at the first one, the size was still the old

    def follow_modes(self) -> None:
        """Curses and pagers switch echo and line editing off through their output."""
        with suppress(termios.error):
            modes = termios.tcgetattr(self.outer)
            if modes != self._modes:
                self._modes = list(modes)
                modes[_OUTPUT_FLAGS] |= self._processing
                with job_control():
                    termios.tcsetattr(self._real, termios.TCSADRAIN, modes)

    def pass_keys(self) -> None:
        """Pagers also read keys from their output. Keys are taken only while one is waiting."""
        with suppress(OSError):
            if select.select([self._real], [], [], 0)[0] and self._has_reader():
                os.write(self.outer, os.read(self._real, 1024))

    def _has_reader(self) -> bool:
        """Linux refuses even an empty read while another process is blocked in one."""
        probe = os.open(self._name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            os.read(probe, 0)
        except BlockingIOError:
            return True
        finally:
            os.close(probe)
        return False
