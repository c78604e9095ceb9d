"""Sharing a large job among forked processes."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn, TypeVar

from afterlog.model.errors import AfterlogError

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    """How many processes are worth starting. A fork would copy other threads' locks, so then 1."""
    if hasattr(os, "sched_getaffinity") and os.path.isdir("/proc/self/task"):
        threads, usable = len(os.listdir("/proc/self/task")), len(os.sched_getaffinity(0))
    else:
        threads, usable = threading.active_count(), os.cpu_count() or 1
    return usable if threads == 1 else 1


def run_in_workers(work: Callable[[T], Iterable[R]], shares: Sequence[T]) -> Iterator[R]:
    """What `work` yields for each share, in a process of its own. No result may be None.

    A pool's workers would outlive a killed parent and keep its lock. These stop at their next
    result, which they can no longer send.
    """
    workers: dict[Any, int] = {}
    try:
        ours = [share for share in shares if not _start(work, share, workers)]
        for share in ours:
            yield from work(share)
        while workers:
            for pipe in wait(list(workers)):
                if (result := _received(pipe)) is None:
                    _stop(pipe, workers)
                else:
                    yield result
    finally:
        for pipe in list(workers):
            _stop(pipe, workers)


def _start(work: Callable[[T], Iterable[R]], share: T, workers: dict[Any, int]) -> bool:
    ours, theirs = Pipe()
    with theirs:
        try:
            pid = os.fork()
        except OSError:  # a limit on processes or on memory
            ours.close()
            return False
        if pid == 0:
            _serve(lambda: work(share), theirs, [*workers, ours])
    workers[ours] = pid
    return True


def _serve(work: Callable[[], Iterable[R]], pipe: Connection, others: list[Connection]) -> NoReturn:
    """None of the host's code runs here: not its signal handlers, nor what it does at exit."""
    try:
        for number in signal.valid_signals():
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        for other in others:
            other.close()
        for result in work():
            pipe.send(result)
        pipe.send(None)
    except Exception as error:
        pipe.send(error)
    finally:
        os._exit(0)


def _received(pipe: Any) -> Any:
    try:
        result = pipe.recv()
    except (EOFError, OSError):
        raise AfterlogError("A process that shared the work was killed. Run it again.") from None
    if isinstance(result, Exception):
        raise result
    return result


def _stop(pipe: Any, workers: dict[Any, int]) -> None:
    pipe.close()
    with suppress(ChildProcessError):  # the host reaps its children by itself
        os.waitpid(workers.pop(pipe), 0)
