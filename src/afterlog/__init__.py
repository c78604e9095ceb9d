"""A flight recorder for AI agents.

    with afterlog.span("fix login bug", kind="agent"):
        with afterlog.span("edit-file", kind="tool", path="src/cli.py"):
            ...

Then run `afterlog show`, or read the run back with `afterlog.Store()`.
"""

import gc
from typing import TYPE_CHECKING

# Everything that recording needs is imported now. A later import could be in progress when
# another thread forks or a signal handler records, and would then hang the child or fail.
_was_collecting = gc.isenabled()
gc.disable()  # modules are not garbage, and searching them takes a tenth of the time
try:
    from afterlog.model.errors import AfterlogError, ReplayMismatch
    from afterlog.recording.recorder import AmbientRecorder, BaseRecorder, NullRecorder
    from afterlog.recording.span import Span
    from afterlog.storage import posix
finally:
    if _was_collecting:
        gc.enable()

if TYPE_CHECKING:
    from afterlog.integrations.instrument import Instrumentation, Target


class Recorder(BaseRecorder):
    """Records to one scope of one store.

    It is cheap to create, safe to share between threads, and has nothing to flush or close.

    Args:
        path: The store's folder. Defaults to what the environment says.
        scope: The scope's name. Defaults to what the environment says.
    """

    def instrument(self, *also: "Target") -> "Instrumentation":
        """Record the model calls that any library sends by `httpx`, `urllib3` or `aiohttp`.

        A target that cannot be instrumented gives a warning, never an exception.

        Args:
            *also: Any of "pydantic-ai", "openai-agents", "langchain", "langgraph", "celery",
                "otel" and "logging", to record those too, and "threads", to carry the current span
                into threads and pools.

        Returns:
            A handle. Its `undo()`, or the end of a `with` block, stops the recording.
        """
        from afterlog.integrations.instrument import Instrumentation  # most programs never need it

        return Instrumentation(self, also)


class _Default(AmbientRecorder, Recorder):
    """The recorder whose methods are this module's functions."""


class _Off(NullRecorder, Recorder):
    def __repr__(self) -> str:
        return "afterlog.OFF"


OFF: Recorder = _Off()
"""A recorder that discards everything: the default for a library that takes one."""

_default: Recorder = _Default()
span = _default.span
event = _default.event
wait = _default.wait
attempt = _default.attempt
traced = _default.traced
current = _default.current
instrument = _default.instrument
labels = _default.labels
score = _default.score
traceparent = _default.traceparent
resume = _default.resume
carry = _default.carry
environ = _default.environ

__all__ = [
    "OFF",
    "AfterlogError",
    "Recorder",
    "ReplayMismatch",
    "Span",
    "Store",
    "attempt",
    "carry",
    "current",
    "environ",
    "event",
    "instrument",
    "labels",
    "replay",
    "resume",
    "score",
    "span",
    "traced",
    "traceparent",
    "wait",
]

if TYPE_CHECKING:
    from afterlog.operations.store import Store
    from afterlog.replaying.block import replay
else:

    def __getattr__(name: str) -> object:
        """Import these on first use, so that a program that only records never loads them."""
        if name not in ("Store", "replay"):
            raise AttributeError(f"module 'afterlog' has no attribute {name!r}")
        if not posix.SUPPORTED:
            raise AfterlogError(posix.UNSUPPORTED)
        if name == "replay":
            from afterlog.replaying.block import replay

            return replay
        from afterlog.operations.store import Store

        return Store

    def __dir__() -> list[str]:
        return __all__
