"""Which span is the parent of the next one: across tasks, threads, generators and processes."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

from msgspec.structs import replace

if TYPE_CHECKING:
    from afterlog.recording.span import Span

P = ParamSpec("P")
R = TypeVar("R")

CURRENT: ContextVar["Span | None"] = ContextVar("afterlog.span", default=None)
CURRENT_LABELS: ContextVar[dict[str, str] | None] = ContextVar("afterlog.labels", default=None)

get_current, set_current, reset_current = CURRENT.get, CURRENT.set, CURRENT.reset
get_labels = CURRENT_LABELS.get
"""For the paths that every span takes, where looking these up each time would cost 4%."""

FOREIGN_SPAN_FINDERS: list[Callable[[], "Span | None"]] = []
"""Other tracers keep a current span of their own. Each of these finds our record of one."""

GENERATOR_FLAGS = 0x20 | 0x200  # inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_YIELDS_TO_ITS_BODY = ("__enter__", "__aenter__", "call_fixture_func")

_spans_in_generators: dict[FrameType, tuple["Span", ...]] = {}
"""For each generator's frame, the spans whose `with` blocks it is in, outermost first."""


class GeneratorFrame:
    """The generator in which a span was entered. The span is current just while that runs.

    A generator has no context of its own. While it is paused at a `yield`, its span would adopt
    its consumer's work. And if each step runs in a new context, as when Starlette drives it from a
    thread pool, its span would be forgotten after the first.
    """

    __slots__ = ("_frame", "_task")

    def __init__(self, frame: FrameType, span: "Span") -> None:
        self._frame = frame
        self._task = _task()
        _spans_in_generators[frame] = (*_spans_in_generators.get(frame, ()), span)

    @classmethod
    def enter(cls, frame: FrameType, span: "Span") -> "GeneratorFrame | None":
        """Note that a generator has entered a span.

        The span of a context manager is meant for its caller. Return None if that is no generator.
        """
        while is_context_manager(frame):
            caller = frame.f_back and frame.f_back.f_back
            if not (caller and caller.f_code.co_flags & GENERATOR_FLAGS):
                return None
            frame = caller
        return cls(frame, span)

    def leave(self, span: "Span") -> None:
        """Note that the generator has left the span."""
        entered = _spans_in_generators.pop(self._frame, ())
        if others := tuple(other for other in entered if other is not span):
            _spans_in_generators[self._frame] = others

    def paused(self) -> bool:
        """Whether the generator is suspended at a `yield`, and its consumer is now running.

        To another task a generator also looks suspended while it awaits that very task.
        """
        return self._frame.f_back is None and self._task is _task()


def is_context_manager(generator: FrameType) -> bool:
    """Whether a generator that is starting is the body of a context manager or a pytest fixture."""
    driver = generator.f_back
    return driver is not None and driver.f_code.co_name in _YIELDS_TO_ITS_BODY


def current_span() -> "Span | None":
    """Return the span that new work belongs to, from any tracer. The latest to begin wins."""
    span = get_current()
    if _spans_in_generators or (span is not None and span.abandoned):
        span = current_own_span()
    for find in FOREIGN_SPAN_FINDERS:
        other = find()
        if other and (span is None or other._began > span._began):
            span = other
    return span


def current_own_span() -> "Span | None":
    """Return the innermost span that afterlog's own API has entered."""
    span = get_current()
    while span and (span.abandoned or (span.home and span.home.paused())):
        span = span.outer
    frame = sys._getframe(1) if _spans_in_generators else None
    while frame:
        if frame in _spans_in_generators and (entered := _spans_in_generators.get(frame)):
            return span if span and span._began > entered[-1]._began else entered[-1]
        frame = frame.f_back
    return span


class Carried(Generic[P, R]):
    """A function that runs under a span and labels, in any thread or, once pickled, any process."""

    def __init__(
        self, function: Callable[P, R], parent: "Span | None", labels: dict[str, str] | None
    ) -> None:
        if parent and parent.home:  # it stays the parent, even when its generator is not running
            parent = replace(parent, home=None, _open=False)
        self._function = function
        self._parent = parent
        self._labels = labels

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        span_token, labels_token = CURRENT.set(self._parent), CURRENT_LABELS.set(self._labels)
        try:
            return self._function(*args, **kwargs)
        finally:
            CURRENT.reset(span_token)
            CURRENT_LABELS.reset(labels_token)


def _task() -> object:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio.current_task() if asyncio else None
    except (RuntimeError, AttributeError):  # no running loop, or asyncio is still being imported
        return None
