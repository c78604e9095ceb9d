"""`instrument()`: switching the integrations on, and off again."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from importlib import import_module
from typing import Literal, Self, get_args

from afterlog.recording.recorder import DEFAULT_RECORDER, OFF, Recorder
from afterlog.recording.sink import warn

Target = Literal["pydantic-ai", "openai-agents", "langchain", "langgraph", "otel", "logging"]

# Each target's module and function here, and what it needs installed.
_TARGETS = {
    "clients": ("clients", "install", "afterlog"),
    "logging": ("logs", "install", "afterlog"),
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
_SAME_AS = {"langgraph": "langchain", "openai": "clients", "anthropic": "clients"}

_lock = threading.RLock()
_switches: dict[str, "_Switch"] = {}


class Instrumentation:
    """What one call of `instrument()` switched on. `undo()`, or leaving a `with` block, ends it.

    While several are in force, each call is recorded once, by the recorder of the latest.
    """

    def __init__(self, recorder: Recorder, also: Iterable[str] = ()) -> None:
        self.recorder = recorder
        if recorder is not DEFAULT_RECORDER and recorder.sink is None:
            return
        with _lock:
            for target in dict.fromkeys(_SAME_AS.get(t, t) for t in ("clients", *map(str, also))):
                if target in _switches:
                    _switches[target].users.append(self)
                elif switch := _switch_on(target, self):
                    _switches[target] = switch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()

    def undo(self) -> None:
        """Stop recording, and restore whatever no other call of `instrument()` still needs."""
        with _lock:
            for target, switch in list(_switches.items()):
                switch.users = [user for user in switch.users if user is not self]
                if not switch.users:
                    del _switches[target]
                    switch.off()


class _Switch:
    def __init__(self, user: Instrumentation) -> None:
        self.users = [user]
        self.undo = ExitStack()

    def recorder(self) -> Recorder:
        users = self.users
        return users[-1].recorder if users else OFF

    def off(self) -> None:
        self.users = []
        try:
            self.undo.close()
        except Exception as error:
            warn("cannot undo all of instrument()", repr(error))


def _switch_on(target: str, user: Instrumentation) -> _Switch | None:
    problem = f"cannot instrument {target!r}"
    if target not in _TARGETS:
        warn(problem, f"choose from {', '.join(get_args(Target))}.")
        return None
    module, function, packages = _TARGETS[target]
    switch = _Switch(user)
    try:
        getattr(import_module(f"{__package__}.{module}"), function)(switch.recorder, switch.undo)
    except ImportError as error:
        warn(problem, f"{error}. Run: pip install {packages}")
    except Exception as error:
        warn(problem, f"{error!r}. The program goes on.")
    else:
        return switch
    switch.off()
    return None
