"""What a store needs of the operating system, which Windows does not have."""

import os
from collections.abc import Callable

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

__all__ = ["SUPPORTED", "UNSUPPORTED", "after_fork", "fcntl"]

SUPPORTED = fcntl is not None
UNSUPPORTED = "afterlog needs Linux or macOS. On Windows, use WSL."


def after_fork(function: Callable[[], object]) -> None:
    """Call a function in each child that this process forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)
