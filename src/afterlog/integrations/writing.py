"""What the integrations share: a guard, and an end record for a span that they time themselves."""

import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from afterlog.model.records import END, MAX_MS, VERSION, Record
from afterlog.recording.context import current_own_span
from afterlog.recording.recorder import DEFAULT_RECORDER, Recorder
from afterlog.recording.sink import warn
from afterlog.recording.span import Span
from afterlog.storage.signals import reraise_from_signal_handler

P = ParamSpec("P")
R = TypeVar("R")

Source = Callable[[], Recorder]
"""Gives the recorder to use now, which is `OFF` once the instrumentation is undone."""


def guarded(function: Callable[P, R]) -> Callable[P, R | None]:
    """For our code that another library calls: a failure counts as a lost record, and no more."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if sink := (current_own_span() or DEFAULT_RECORDER).sink:
                sink.lost(error)
            else:
                reraise_from_signal_handler(error)
                warn("cannot record", f"{error!r}. The program goes on.")
            return None

    return call


def finish(span: Span, nanoseconds: int, **fields: Any) -> None:
    """End a span, with any last fields in the same line. Of two ends, readers take the later."""
    if span.sink and span._pid == os.getpid():
        ms = min(max(nanoseconds, 0) // 1000 / 1000, MAX_MS)
        place: dict[str, Any] = {"ts": span.clock.read()[1], "run": span.run, "span": span.id}
        span.sink.write(Record(v=VERSION, type=END, ms=ms, **place, **fields))
