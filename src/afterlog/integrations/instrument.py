"""The implementation of `instrument()`: install the integrations, and undo them."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import import_module
from typing import Literal, Self, get_args

from afterlog.recording.recorder import NULL, AmbientRecorder, BaseRecorder
from afterlog.recording.sink import warn

Target = Literal[
    "pydantic-ai", "openai-agents", "langchain", "langgraph", "celery", "otel", "logging", "threads"
]

# For each target: the module and function that install it, and the packages that it needs.
# The modules are imported on demand, because most of them import an optional package.
_TARGETS = {
    "clients": ("clients", "install", "afterlog"),
    "logging": ("logs", "install", "afterlog"),
    "threads": ("threads", "install", "afterlog"),
    "celery": (
        "frameworks",
        "celery",
        "'afterlog[otel]' celery opentelemetry-instrumentation-celery",
    ),
    "otel": ("otel", "install", "'afterlog[otel]'"),
    "pydantic-ai": ("frameworks", "pydantic_ai", "'afterlog[otel]' pydantic-ai-slim"),
    "openai-agents": (
        *("frameworks", "openai_agents"),
        "'afterlog[otel]' openai-agents openinference-instrumentation-openai-agents",
    ),
    "langchain": (
        *("frameworks", "langchain"),
        "'afterlog[otel]' langchain-core openinference-instrumentation-langchain",
    ),
}
_ALIASES = {"langgraph": "langchain", "openai": "clients", "anthropic": "clients"}

_lock = threading.RLock()
_installed: dict[str, "_Installation"] = {}


class Instrumentation:
    """What `instrument()` returns. Call `undo()`, or use it in a `with` block, to stop recording.

    While several are active, each call is recorded once, by the recorder of the newest.
    """

    def __init__(self, recorder: BaseRecorder, also: Iterable[str] = ()) -> None:
        self.recorder = recorder
        if not isinstance(recorder, AmbientRecorder) and recorder.sink is None:
            return
        names = ("clients", *map(str, also))
        targets = dict.fromkeys(_ALIASES.get(name, name) for name in names)
        with _lock:
            for target in targets:
                if target in _installed:
                    _installed[target].users.append(self)
                elif installation := _install(target, self):
                    _installed[target] = installation

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()

    def undo(self) -> None:
        """Stop recording, and restore whatever no other call of `instrument()` still needs."""
        with _lock:
            for target, installation in list(_installed.items()):
                installation.users = [user for user in installation.users if user is not self]
                if not installation.users:
                    del _installed[target]
                    installation.uninstall()


class _Installation:
    """One target's patches, and the calls of `instrument()` that still use them, oldest first."""

    def __init__(self, user: Instrumentation) -> None:
        self.users = [user]
        self.undo = ExitStack()

    def recorder(self) -> BaseRecorder:
        users = self.users
        return users[-1].recorder if users else NULL

    def uninstall(self) -> None:
        self.users = []
        try:
            self.undo.close()
        except Exception as error:
            warn("cannot undo all of instrument()", repr(error))


def _install(target: str, user: Instrumentation) -> _Installation | None:
    """Install one target. If that fails, warn and return None."""
    problem = f"cannot instrument {target!r}"
    if target not in _TARGETS:
        warn(problem, f"choose from {', '.join(get_args(Target))}.")
        return None
    module, function, packages = _TARGETS[target]
    installation = _Installation(user)
    try:
        getattr(import_module(f"{__package__}.{module}"), function)(
            installation.recorder, installation.undo
        )
    except ImportError as error:
        warn(problem, f"{error}. Run: pip install {packages}")
    except Exception as error:
        warn(problem, f"{error!r}. The program goes on.")
    else:
        return installation
    installation.uninstall()
    return None
