"""Helpers that all the integrations use."""

import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from afterlog.model.records import END, MAX_MS, VERSION, Record
from afterlog.recording.context import current_own_span
from afterlog.recording.recorder import AMBIENT, BaseRecorder
from afterlog.recording.sink import warn
from afterlog.recording.span import Span
from afterlog.storage.signals import reraise_from_signal_handler

P = ParamSpec("P")
R = TypeVar("R")

GetRecorder = Callable[[], BaseRecorder]
"""Returns the recorder to use now. Once the instrumentation is undone, it discards everything."""


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """Decorate a hook that another library calls, so that our failure never reaches it.

    An exception counts as a lost record, and the hook returns None.
    """

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if sink := (current_own_span() or AMBIENT).sink:
                sink.lost(error)
            else:
                reraise_from_signal_handler(error)
                warn("cannot record", f"{error!r}. The program goes on.")
            return None

    return call


def end_span(span: Span, nanoseconds: int, **fields: Any) -> None:
    """Write a span's end record, with a duration that the caller measured and any last fields.

    It may be called again for the same span. Readers use the later end.
    """
    if span.sink and span._pid == os.getpid():
        ms = min(max(nanoseconds, 0) // 1000 / 1000, MAX_MS)
        identity: dict[str, Any] = {"ts": span.clock.read()[1], "run": span.run, "span": span.id}
        span.sink.write(Record(v=VERSION, type=END, ms=ms, **identity, **fields))
