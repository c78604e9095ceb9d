"""Telling a signal that was sent to the wrapper alone from one that was sent to its group."""

import os
import select
import signal
from collections.abc import Collection, Iterable
from contextlib import suppress

SHELL = "/bin/sh"

_SCRIPT = r"""
for number in $SIGNALS; do trap "woken=1 seen=\"\$seen $number\"" $number; done
while woken=; do
    if read -r line; then child=$line told=$seen seen=; echo $told; else [ "$woken" ] || break; fi
done
kill -s KILL "$child"; [ -f "$LEFTOVER" ] && rm -f "$LEFTOVER"
"""
_ANSWER_SECONDS = 0.05


class Witness:
    """A small shell in the same process group, which notes the signals that it gets.

    A signal does not say whether it was sent to one process or, like Ctrl-C, to the group. If the
    witness got it too then so did the command, which must not get it twice. The witness also sees
    the wrapper die of SIGKILL: it then kills the command and removes the file `leftover`.
    """

    def __init__(self, signals: Collection[int], leftover: str, close: Iterable[int]) -> None:
        (its_input, self._questions), (self._answers, its_output) = os.pipe(), os.pipe()
        actions = [
            *((os.POSIX_SPAWN_CLOSE, fd) for fd in close),
            (os.POSIX_SPAWN_DUP2, its_input, 0),
            (os.POSIX_SPAWN_DUP2, its_output, 1),
            (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
        ]
        numbers = " ".join(f"{number:d}" for number in signals)
        self._pid = 0
        with suppress(OSError):  # with no shell it sees nothing, and every signal is passed on
            self._pid = os.posix_spawn(
                SHELL,
                ["sh", "-c", _SCRIPT],
                {"PATH": os.defpath, "LEFTOVER": leftover, "SIGNALS": numbers},
                file_actions=actions,
                setsigmask=(),
                setsigdef=signals,  # a shell cannot trap one that starts out ignored
            )
        os.close(its_input)
        os.close(its_output)
        self._child = ""
        self._early: set[int] = set()
        self.seen()  # once it has answered, its traps are set

    def watch(self, child: int) -> None:
        self._child = str(child)
        self._early = self.seen()

    def seen(self) -> set[int]:
        """The signals that it got since it was last asked."""
        with suppress(BrokenPipeError):
            os.write(self._questions, f"{self._child}\n".encode())
        ours: set[int] = set()
        while not select.select([self._answers], [], [], _ANSWER_SECONDS)[0]:
            if self._is_stopped():  # the group was stopped, and only the wrapper continued
                os.kill(self._pid, signal.SIGCONT)
                ours.add(signal.SIGCONT)
        numbers = set(map(int, os.read(self._answers, 65536).split()))
        early, self._early = self._early, set()
        return early | (numbers - ours)

    def dismiss(self) -> None:
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)

    def _is_stopped(self) -> bool:
        pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED)
        if pid and not os.WIFSTOPPED(status):
            self._pid = 0
        return bool(pid and self._pid)
