"""Wrap another library's methods, now or when it is imported, in a way that can be undone."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from types import ModuleType
from typing import Any

import wrapt

from afterlog.recording.sink import warn

Wrapper = Callable[[Any, Any, Any, Any], Any]
"""Runs in place of a method. Its arguments are (bound method, instance, args, kwargs)."""

Manager = Callable[..., AbstractContextManager[None]]


def around(manager: Manager) -> Wrapper:
    """Return a wrapper that runs a method inside `manager(instance, *args, **kwargs)`."""

    def wrapper(method: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with manager(instance, *args, **kwargs):
            return method(*args, **kwargs)

    return wrapper


def around_async(manager: Manager) -> Wrapper:
    """Like `around`, for an async method."""

    async def wrapper(method: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        with manager(instance, *args, **kwargs):
            return await method(*args, **kwargs)

    return wrapper


def patch(module_name: str, wrappers: Mapping[str, Wrapper], undo: ExitStack) -> None:
    """Wrap methods of a module without importing it: at once if it is loaded, or else when it is.

    Args:
        module_name: The module's full name.
        wrappers: The wrapper for each method, keyed by "Class.method".
        undo: Closing it restores the original methods.
    """
    pending = dict(wrappers)
    undo.callback(pending.clear)  # wrapt cannot unregister an import hook

    def apply(module: ModuleType) -> None:
        for path, wrapper in list(pending.items()):
            try:
                class_name, name = path.split(".")
                _wrap(getattr(module, class_name), name, wrapper, undo)
            except Exception as error:
                warn(f"cannot instrument this version of {module_name}", repr(error))

    wrapt.register_post_import_hook(apply, module_name)


def _wrap(owner: type, name: str, wrapper: Wrapper, undo: ExitStack) -> None:
    original = vars(owner)[name]
    wrapped = wrapt.FunctionWrapper(original, wrapper)
    setattr(owner, name, wrapped)

    @undo.callback
    def restore() -> None:
        # If another tool has since wrapped ours, removing ours would remove theirs too.
        if vars(owner)[name] is wrapped:
            setattr(owner, name, original)
