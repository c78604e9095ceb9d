"""Sharing a large job among forked processes. Only the command line does this."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from afterlog.model.errors import AfterlogError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
R = TypeVar("R")

_forking_allowed = False


def allow_forking() -> None:
    """Let this process fork workers. A library must not: the process is its caller's."""
    global _forking_allowed
    _forking_allowed = True


def usable_cores() -> int:
    """Return how many workers to start.

    It is 1 without `allow_forking`, and 1 if there are threads, whose locks a fork would copy.
    """
    if not _forking_allowed or threading.active_count() > 1:
        return 1
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_in_workers(work: Callable[[T], Iterable[R]], shares: Sequence[T]) -> Iterator[R]:
    """Run `work` on each share in its own process, and yield the results as they arrive.

    No result may be None. A share for which no process can be started is done in this one. An
    exception in a worker is raised here, and AfterlogError is raised if a worker is killed.

    A pool's workers would outlive a killed parent and keep its lock. These stop at their next
    result, which they can no longer send.
    """
    from multiprocessing.connection import wait  # slow to import, and most commands never fork

    pids: dict[Any, int] = {}  # by the pipe that each worker sends on
    try:
        not_started = [share for share in shares if not _start(work, share, pids)]
        for share in not_started:
            yield from work(share)
        while pids:
            for pipe in wait(list(pids)):
                if (result := _receive(pipe)) is None:
                    _stop(pipe, pids)
                else:
                    yield result
    finally:
        for pipe in list(pids):
            _stop(pipe, pids)


def _start(work: Callable[[T], Iterable[R]], share: T, pids: dict[Any, int]) -> bool:
    """Fork a worker, and return whether that was possible."""
    from multiprocessing.connection import Pipe

    parent_end, child_end = Pipe()
    with child_end:
        try:
            pid = os.fork()
        except OSError:  # a limit on processes or on memory
            parent_end.close()
            return False
        if pid == 0:
            _run_worker(lambda: work(share), child_end, [*pids, parent_end])
    pids[parent_end] = pid
    return True


def _run_worker(
    work: Callable[[], Iterable[R]], pipe: "Connection", inherited_pipes: list["Connection"]
) -> NoReturn:
    """Send each result and then None. The parent's signal and exit handlers do not run here."""
    try:
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        for inherited in inherited_pipes:
            inherited.close()
        for result in work():
            pipe.send(result)
        pipe.send(None)
    except Exception as error:
        pipe.send(error)
    finally:
        os._exit(0)


def _receive(pipe: Any) -> Any:
    try:
        result = pipe.recv()
    except (EOFError, OSError):
        raise AfterlogError("A process that shared the work was killed. Run it again.") from None
    if isinstance(result, Exception):
        raise result
    return result


def _stop(pipe: Any, pids: dict[Any, int]) -> None:
    pipe.close()
    with suppress(ChildProcessError):  # SIGCHLD is ignored, so the system has reaped it
        os.waitpid(pids.pop(pipe), 0)
