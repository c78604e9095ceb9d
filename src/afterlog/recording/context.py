"""Which span is the parent of the next one: across tasks, threads, generators and processes."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

if TYPE_CHECKING:
    from afterlog.recording.span import Span

P = ParamSpec("P")
R = TypeVar("R")

CURRENT: ContextVar["Span | None"] = ContextVar("afterlog.span", default=None)

get_current, set_current, reset_current = CURRENT.get, CURRENT.set, CURRENT.reset
"""For the paths that every span takes, where looking these up each time would cost 4%."""

FOREIGN_SPAN_FINDERS: list[Callable[[], "Span | None"]] = []
"""Other tracers keep a current span of their own. Each of these finds our record of one."""

GENERATOR_FLAGS = 0x20 | 0x200  # inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_YIELDS_TO_ITS_BODY = ("__enter__", "__aenter__", "call_fixture_func")


class GeneratorFrame:
    """The generator in which a span was entered.

    A generator shares its consumer's context, so while it is paused at a `yield`, its span would
    otherwise adopt the consumer's work.
    """

    __slots__ = ("_frame", "_task")

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._task = _task()

    @classmethod
    def of(cls, frame: FrameType) -> "GeneratorFrame | None":
        """Return the home for a generator's frame.

        It is None for a context manager or a pytest fixture, whose span is meant for the caller.
        """
        driver = frame.f_back
        return None if driver and driver.f_code.co_name in _YIELDS_TO_ITS_BODY else cls(frame)

    def paused(self) -> bool:
        """Whether the generator is suspended at a `yield`, and its consumer is now running.

        To another task a generator also looks suspended while it awaits that very task.
        """
        return self._frame.f_back is None and self._task is _task()


def current_span() -> "Span | None":
    """Return the span that new work belongs to, from any tracer. The latest to begin wins."""
    span = CURRENT.get()
    if span is not None and (span.abandoned or span.home):
        span = current_own_span()
    for find in FOREIGN_SPAN_FINDERS:
        other = find()
        if other and (span is None or other._began > span._began):
            span = other
    return span


def current_own_span() -> "Span | None":
    """Return the innermost span that afterlog's own API has entered."""
    span = CURRENT.get()
    while span and (span.abandoned or (span.home and span.home.paused())):
        span = span.outer
    return span


class Carried(Generic[P, R]):
    """A function that runs under a given span, in any thread or, once pickled, any process."""

    def __init__(self, function: Callable[P, R], parent: "Span | None") -> None:
        self._function = function
        self._parent = parent

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        token = CURRENT.set(self._parent)
        try:
            return self._function(*args, **kwargs)
        finally:
            CURRENT.reset(token)


def _task() -> object:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.current_task() if asyncio else None
    except (RuntimeError, AttributeError):  # no running loop, or asyncio is still being imported
        return None
