"""Running one call in a span, which lasts until its coroutine or generator has finished."""

import inspect
import types
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from sys import _getframe, getrefcount
from types import CoroutineType, FrameType
from typing import Any, NamedTuple

from afterlog.recording.context import CURRENT, is_context_manager
from afterlog.recording.span import Span

Function = Callable[..., Any]
Begin = Callable[[tuple[Any, ...], dict[str, Any]], Span]
Choose = Callable[[tuple[Any, ...], dict[str, Any]], Function]


class OpenSpan(NamedTuple):
    """The name and kind of a function's spans. `open` starts one, given how to name arguments."""

    name: str
    kind: str
    open: Callable[[Callable[[], dict[str, Any]]], Span]


STAND_INS: list[Callable[[OpenSpan, Function, dict[str, Any], bool], Function]] = []
"""The last of these chooses what runs in place of a traced function that is not a generator.

It is given the function, its arguments by name, and whether its result is awaited.
"""


def recording(function: Function, open_span: OpenSpan) -> Function:
    """Return a function of the same kind (plain, async or generator) that records each call."""
    try:
        parameters = inspect.signature(function).parameters.values()
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    except (TypeError, ValueError, NameError):
        names = []

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        return open_span.open(lambda: _arguments(names, args, kwargs))

    def choose(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Function:
        is_async = any(map(inspect.iscoroutinefunction, (body, inner)))
        return STAND_INS[-1](open_span, function, _arguments(names, args, kwargs), is_async)

    body = _body(function)
    inner = inspect.unwrap(body, stop=lambda wrapper: not inspect.isfunction(wrapper))
    if inspect.isasyncgenfunction(body):
        return _async_generator(function, begin)
    if inspect.iscoroutinefunction(body):
        return _coroutine(function, begin, choose)
    if inspect.isgeneratorfunction(body):
        call = _generator(function, begin)
        is_awaitable = body.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE
        return types.coroutine(call) if is_awaitable else call
    # A plain decorator around a generator function still returns its generator.
    yields = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
    return _plain(function, begin, choose, yields)


def is_recording(function: object) -> bool:
    """Whether `recording` made this function."""
    return getattr(function, "__globals__", None) is globals()


def _body(function: Any) -> Any:
    """Return the function that runs when a partial or a callable object is called."""
    while isinstance(function, partial):
        function = function.func
    call = inspect.getattr_static(type(function), "__call__", None)
    return call if inspect.isfunction(call) else function


def _arguments(names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments by name, without `self` and `cls`."""
    named = {name: v for name, v in zip(names, args, strict=False) if name not in ("self", "cls")}
    if extra := args[len(names) :]:
        named["args"] = extra
    return named | kwargs


def _record_output(span: Span, result: Any) -> Any:
    """Record a call's result as the span's `output`, and return it."""
    if result is not None:
        span.set(output=result)
    return result


def _plain(function: Function, begin: Begin, choose: Choose, yields: bool) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        outside = CURRENT.get()
        span = begin(args, kwargs).__enter__()
        try:
            chosen = choose(args, kwargs) if STAND_INS and not yields else function
            result = chosen(*args, **kwargs)
            if (yields or type(result) is CoroutineType) and span.sink:
                unshared = object()  # what others hold too must come back as itself
                if getrefcount(result) == getrefcount(unshared) and (
                    rest := _wrap_unstarted(result, span)
                ):
                    CURRENT.set(outside)
                    return rest
            _record_output(span, result)
        except BaseException as error:
            span.__exit__(type(error), error, error.__traceback__)
            raise
        span.__exit__(None, None, None)
        return result

    return call


class _Pending:
    """What a plain function returned, with its span. If it is never started, the span ends too."""

    def __init__(self, work: Any, span: Span) -> None:
        self.work, self.span = work, span

    def __del__(self) -> None:
        if type(self.work) is CoroutineType:
            self.work.close()  # or Python would warn of it as well as of its replacement
        self.span.end(status="cancelled")


def _wrap_unstarted(work: Any, span: Span) -> Any:
    """Wrap a coroutine or generator that has not started, so that it ends the span. Else None."""
    run: Callable[[Function, Begin], Callable[..., Any]]
    if inspect.iscoroutine(work) and inspect.getcoroutinestate(work) == inspect.CORO_CREATED:
        run = _coroutine
    elif inspect.isgenerator(work) and inspect.getgeneratorstate(work) == inspect.GEN_CREATED:
        run = _generator
    elif inspect.isasyncgen(work):
        run = _async_generator
    else:
        return None
    pending = _Pending(work, span)
    rest: Any = run(lambda: pending.work, lambda args, kwargs: pending.span)()
    rest.__name__, rest.__qualname__ = pending.work.__name__, pending.work.__qualname__
    return rest


def _coroutine(
    function: Function, begin: Begin, choose: Choose | None = None
) -> Callable[..., Coroutine[Any, Any, Any]]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as span:
            chosen = choose(args, kwargs) if STAND_INS and choose else function
            return _record_output(span, await chosen(*args, **kwargs))

    return call


class _Resumed:
    """Around each step of a generator: its own innermost span is current, and only then."""

    def __init__(self, span: Span) -> None:
        self._inside = span if span.sink else CURRENT.get()

    def __enter__(self) -> None:
        self._outside = CURRENT.get()
        CURRENT.set(self._inside)

    def __exit__(self, *error: object) -> None:
        self._inside = CURRENT.get()
        CURRENT.set(self._outside)


class _Ending:
    """Ends a span without making it the current one."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._span.end(error)


def _contexts(span: Span, generator: FrameType) -> tuple[AbstractContextManager[Any, None], ...]:
    """What to enter for a generator's whole life, and what for each step.

    The span of a context manager stays current, as the parent of the work in its `with` block.
    """
    if is_context_manager(generator):
        return span, nullcontext()
    return _Ending(span), _Resumed(span)


def _generator(function: Function, begin: Begin) -> Function:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        span = begin(args, kwargs)
        whole, each_step = _contexts(span, _getframe())
        step, given = inner.send, None
        with whole:
            while True:
                try:
                    with each_step:
                        item = step(given)
                except StopIteration as stop:
                    return _record_output(span, stop.value)
                try:
                    step, given = inner.send, (yield item)
                except BaseException as thrown:
                    step, given = inner.throw, thrown

    return call


def _async_generator(function: Function, begin: Begin) -> Function:
    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        whole, each_step = _contexts(begin(args, kwargs), _getframe())
        step, given = inner.asend, None
        with whole:
            while True:
                try:
                    with each_step:
                        item = await step(given)
                except StopAsyncIteration:
                    return
                try:
                    step, given = inner.asend, (yield item)
                except BaseException as thrown:
                    step, given = inner.athrow, thrown

    return call
