"""Carry the current span and labels into threads, and into the standard library's pools."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from afterlog.integrations.common import GetRecorder
from afterlog.integrations.patches import Wrapper, patch
from afterlog.recording.context import Carried
from afterlog.recording.recorder import AMBIENT

_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")
"""Every other method of `multiprocessing`'s pools that takes a function calls one of these."""


def install(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Run each thread and each task of a pool under the span that began it, until `undo` closes."""
    patch("threading", {"Thread.start": _start_thread}, undo)
    patch("concurrent.futures.thread", {"ThreadPoolExecutor.submit": _submit}, undo)
    patch("concurrent.futures.process", {"ProcessPoolExecutor.submit": _submit}, undo)
    methods: dict[str, Wrapper] = {f"Pool.{name}": _submit for name in _POOL_METHODS}
    patch("multiprocessing.pool", methods, undo)


def _start_thread(start: Callable[..., None], thread: Any, args: Any, kwargs: Any) -> None:
    own_run, carried = vars(thread).get("run"), AMBIENT.carry(thread.run)

    def run() -> None:
        # Put back at once, or the thread would refer to itself and outlive its last user.
        if own_run is None:
            del thread.run
        else:
            thread.run = own_run
        carried()

    if thread.ident is None:  # or else `start` only raises
        thread.run = run
    start(*args, **kwargs)


def _submit(submit: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    interpreters = sys.modules.get("concurrent.futures.interpreter")
    if isinstance(pool, getattr(interpreters, "InterpreterPoolExecutor", ())):
        return submit(*args, **kwargs)  # a subinterpreter cannot import our C extensions
    if args:
        args = (AMBIENT.carry(args[0]), *args[1:])
    elif "func" in kwargs:
        kwargs = kwargs | {"func": AMBIENT.carry(kwargs["func"])}
    # A pool starts its workers on demand, and they must not keep the span of their first task.
    return Carried(submit, None, None)(*args, **kwargs)
