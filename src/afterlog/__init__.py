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
    from afterlog.record.recorder import AMBIENT, OFF, Recorder
    from afterlog.record.span import Span
    from afterlog.store import posix
finally:
    if _was_collecting:
        gc.enable()

span = AMBIENT.span
event = AMBIENT.event
wait = AMBIENT.wait
attempt = AMBIENT.attempt
traced = AMBIENT.traced
current = AMBIENT.current
instrument = AMBIENT.instrument
carry = AMBIENT.carry
environ = AMBIENT.environ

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
    from afterlog.service.store import Store
else:

    def __getattr__(name: str) -> object:
        """`Store` loads at its first use, so that a program that only records never pays for it."""
        if name != "Store":
            raise AttributeError(f"module 'afterlog' has no attribute {name!r}")
        if not posix.SUPPORTED:
            raise AfterlogError(posix.UNSUPPORTED)
        from afterlog.service.store import Store

        return Store

    def __dir__() -> list[str]:
        return __all__
