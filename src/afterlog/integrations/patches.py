"""Changing another library's methods, whenever it is imported, in a way that can be undone."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from afterlog.recording.sink import warn

Method = Callable[..., Any]
Wrap = Callable[[Method], Method]
Methods = Mapping[str, Wrap]
"""A module's methods, as `Class.method`, each with the function that wraps it."""


def around(manager: Callable[..., AbstractContextManager[None]]) -> Wrap:
    """Run a plain or async method inside a context manager, which is given its arguments."""

    def wrap(original: Method) -> Method:
        def call(*args: Any, **kwargs: Any) -> Any:
            with manager(*args, **kwargs):
                return original(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with manager(*args, **kwargs):
                return await original(*args, **kwargs)

        return call_async if inspect.iscoroutinefunction(inspect.unwrap(original)) else call

    return wrap


class Patches:
    """Wraps methods in the modules that are loaded, and in the others when they load.

    It imports none of them. Closing `undo` puts the originals back.
    """

    def __init__(self, modules: Mapping[str, Methods], undo: ExitStack) -> None:
        self._undo = undo
        self._waiting = dict(modules)
        self._finding: set[str] = set()
        sys.meta_path.insert(0, self)
        undo.callback(self._stop_waiting)
        for name in modules:
            if module := sys.modules.get(name):
                self.apply(module)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self.apply)  # type: ignore[assignment]
        return spec

    def apply(self, module: ModuleType) -> None:
        for path, wrap in self._waiting.pop(module.__name__, {}).items():
            try:
                owner, name = path.split(".")
                self._replace(getattr(module, owner), name, wrap)
            except Exception as error:
                warn(f"cannot instrument this version of {module.__name__}", repr(error))

    def _replace(self, owner: type, name: str, wrap: Wrap) -> None:
        original = vars(owner)[name]
        wrapper = functools.wraps(original)(wrap(original))
        setattr(owner, name, wrapper)

        @self._undo.callback
        def restore() -> None:
            # If another tool has since wrapped ours, taking ours out would take theirs with it.
            if vars(owner)[name] is wrapper:
                setattr(owner, name, original)

    def _stop_waiting(self) -> None:
        self._waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, loaded: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(module)
