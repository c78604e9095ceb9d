"""A process group that does not outlive its time limit, its request or the server."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
from time import monotonic
from typing import NamedTuple

_GRACE_SECONDS = 15
_POLL_SECONDS = 0.02
# Kills the group when its own input ends, which is when the server closes it, or dies in any way.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'


class ProcessResult(NamedTuple):
    pid: int
    code: int
    timed_out: bool


def run_group(
    argv: Sequence[str],
    environ: Mapping[str, str],
    seconds: float,
    check_cancelled: Callable[[], None],
) -> ProcessResult:
    """Run a program in a new process group, with no input or output, for at most `seconds`.

    `check_cancelled` is called often, and raises if the result is no longer wanted.
    """
    child = _start(argv, environ, DEVNULL)
    with child, _start(["/bin/sh", "-c", _WATCHDOG, str(child.pid)], {}, PIPE):
        deadline = monotonic() + seconds
        try:
            while not _wait(child, _POLL_SECONDS) and monotonic() < deadline:
                check_cancelled()
        finally:
            if timed_out := child.poll() is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGTERM)
                _wait(child, _GRACE_SECONDS)
    return ProcessResult(child.pid, child.returncode, timed_out)


def _start(argv: Sequence[str], environ: Mapping[str, str], stdin: int) -> Popen[bytes]:
    return Popen(
        argv, env=environ, stdin=stdin, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
    )


def _wait(child: Popen[bytes], seconds: float) -> bool:
    """Wait for at most `seconds`, and return whether the process has ended."""
    with suppress(TimeoutExpired):
        child.wait(seconds)
    return child.returncode is not None
