"""A flight recorder for AI agents.

    with afterlog.span("fix login bug", kind="agent"):
        with afterlog.span("edit-file", kind="tool", path="src/cli.py"):
            ...

Then run `afterlog show`, or read the run back with `afterlog.Store()`.
"""

import gc
from typing import TYPE_CHECKING

# All that recording needs is imported here and now. A later import could be in progress when
# another thread forks or a signal handler records, and would then hang the child or fail.
_was_collecting = gc.isenabled()
gc.disable()  # modules are not garbage, and searching them takes a tenth of the time
try:
    from afterlog.model.errors import AfterlogError
    from afterlog.recording.recorder import DEFAULT_RECORDER, OFF, Recorder
    from afterlog.recording.span import Span
    from afterlog.storage import posix
finally:
    if _was_collecting:
        gc.enable()

span = DEFAULT_RECORDER.span
event = DEFAULT_RECORDER.event
wait = DEFAULT_RECORDER.wait
attempt = DEFAULT_RECORDER.attempt
traced = DEFAULT_RECORDER.traced
current = DEFAULT_RECORDER.current
instrument = DEFAULT_RECORDER.instrument
carry = DEFAULT_RECORDER.carry
environ = DEFAULT_RECORDER.environ

__all__ = [
    "OFF",
    "AfterlogError",
    "Recorder",
    "Span",
    "Store",
    "attempt",
    "carry",
    "current",
    "environ",
    "event",
    "instrument",
    "span",
    "traced",
    "wait",
]

if TYPE_CHECKING:
    from afterlog.operations.store import Store
else:

    def __getattr__(name: str) -> object:
        """`Store` loads at its first use, so that a program that only records never pays for it."""
        if name != "Store":
            raise AttributeError(f"module 'afterlog' has no attribute {name!r}")
        if not posix.SUPPORTED:
            raise AfterlogError(posix.UNSUPPORTED)
        from afterlog.operations.store import Store

        return Store

    def __dir__() -> list[str]:
        return __all__
