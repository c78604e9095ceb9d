"""The `traced` decorator. It gives back the same kind of thing that it was given."""

import copy
import inspect
from collections.abc import Callable
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property, partial, partialmethod, singledispatchmethod, wraps
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from afterlog.recording.traced_calls import Function, OpenSpan, is_recording, recording

T = TypeVar("T")

_CONTEXT_MANAGERS: dict[object, Callable[[Any], Any]] = {
    decorator(print).__code__: decorator  # type: ignore[arg-type]
    for decorator in (contextmanager, asynccontextmanager)
}
"""Each of these decorators, by the code of the functions that it makes."""

_NOT_FORWARDED = {
    *("__new__", "__init__", "__del__", "__init_subclass__", "__subclasshook__", "__class__"),
    *("__class_getitem__", "__getattribute__", "__getattr__", "__call__", "__get__"),
}


def wrap(function: T, open_span: OpenSpan) -> T:
    """Record each call of a function, a method of any kind, a property, a class or an object."""
    return cast(T, _wrap_by_type(function, open_span))


def _wrap_by_type(function: Any, open_span: OpenSpan) -> Any:
    kind = type(function)
    if kind is FunctionType:
        return _wrap_function(function, open_span)
    if kind is MethodType:
        return MethodType(wrap(function.__func__, open_span), function.__self__)
    if kind is staticmethod or kind is classmethod:
        return kind(wrap(function.__func__, open_span))
    if kind is property:
        return _wrap_property(function, open_span)
    if kind is cached_property:
        copied = copy.copy(function)
        copied.func = wrap(function.func, open_span)
        return copied
    if isinstance(function, type):
        return _wrap_constructor(function, open_span)
    return _proxy(function, open_span)


def default_name(function: Any) -> str:
    """The name of the function that is behind a decorator or a partial, or else of the type."""
    if isinstance(function, property):
        return default_name(function.fget or function.fset)
    if isinstance(function, cached_property | partial | partialmethod | singledispatchmethod):
        return default_name(function.func)
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__


def _wrap_function(function: FunctionType, open_span: OpenSpan) -> Function:
    if decorator := _CONTEXT_MANAGERS.get(function.__code__):
        # The work is in the generator: the function only makes an object.
        return wraps(function)(decorator(wrap(vars(function)["__wrapped__"], open_span)))
    return wraps(function)(recording(function, open_span))


def _wrap_property(given: Any, open_span: OpenSpan) -> property:
    """Above `@x.setter`, the getter may be traced already."""
    getter, setter, deleter = (
        accessor if accessor is None or is_recording(accessor) else wrap(accessor, open_span)
        for accessor in (given.fget, given.fset, given.fdel)
    )
    return property(getter, setter, deleter, given.__doc__)


def _wrap_constructor(cls: Any, open_span: OpenSpan) -> Any:
    """Changes the class in place, so that it can still be subclassed, tested for and pickled."""
    own = vars(cls)
    if isinstance(own.get("__init__"), FunctionType):
        cls.__init__ = wrap(own["__init__"], open_span)
    elif isinstance(own.get("__new__"), staticmethod):
        cls.__new__ = wrap(own["__new__"], open_span)
    elif isinstance(cls.__init__, FunctionType) and not _may_become_a_dataclass(cls):

        @wraps(cls.__init__)
        def inherited(self: Any, /, *args: Any, **kwargs: Any) -> None:
            super(cls, self).__init__(*args, **kwargs)

        cls.__init__ = wrap(inherited, open_span)
    return cls


def _may_become_a_dataclass(cls: type) -> bool:
    """`@dataclass` and attrs write no `__init__` for a class that has one."""
    try:
        return bool(cls.__annotations__)
    except NameError:  # one of them names what is not defined yet
        return True


def _proxy(target: Any, open_span: OpenSpan) -> Any:
    """An object that acts as `target` does, with its attributes, and records its calls."""
    kind = type(target)

    def forward(name: str) -> Function:
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            given = (target if argument is self else argument for argument in args)
            return getattr(kind, name)(target, *given, **kwargs)

        return method

    def get_attribute(self: Any, name: str) -> Any:
        if name == "__reduce_ex__":
            return reduce
        if name in ("__call__", "__get__") and name in methods:
            return object.__getattribute__(self, name)
        return getattr(target, name)

    def reduce(protocol: int) -> Any:
        """What is pickled by name stays traced. Anything else arrives as the plain object."""
        by_name = target.__reduce_ex__(protocol)
        return by_name if isinstance(by_name, str) else (copy.copy, (target,))

    def bind(self: Any, instance: Any, owner: type | None = None) -> Any:
        if callable(target) or isinstance(target, singledispatchmethod | partialmethod):
            bound = kind.__get__(target, instance, owner)
            if type(bound) is MethodType and bound.__func__ is target:
                return MethodType(self, bound.__self__)
            return self if bound is target else wrap(bound, open_span)
        if instance is None:
            return kind.__get__(target, None, owner)
        return recording(lambda: kind.__get__(target, instance, owner), open_span)()

    # Python looks for special methods on the type, so each proxy has a type of its own.
    methods: dict[str, Any] = {
        name: forward(name) if method else None
        for name, method in inspect.getmembers_static(kind, lambda m: m is None or callable(m))
        if name.startswith("__") and name not in _NOT_FORWARDED
    }
    methods["__getattribute__"] = get_attribute
    if callable(target):
        methods["__call__"] = staticmethod(recording(target, open_span))
    if hasattr(kind, "__get__"):
        methods["__get__"] = bind
    return type(kind.__name__, (), methods)()
