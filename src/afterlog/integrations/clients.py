"""Record the model calls of any client library, by listening to the HTTP library under it."""

import weakref
from contextlib import ExitStack
from typing import Any

from afterlog.integrations.common import GetRecorder, guarded
from afterlog.integrations.patches import patch
from afterlog.integrations.transports import aiohttp, httpx, urllib3
from afterlog.integrations.transports.listener import Listener


def install(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Patch the HTTP libraries, now or when they are imported, until `undo` is closed."""
    listener = Listener(get_recorder)
    for transport in (httpx, urllib3, aiohttp):
        transport.install(listener, undo)

    @guarded
    def watch_loop(stream: Any, iterator: Any) -> None:
        """Notice a `break`, which closes nothing and only drops the loop's iterator."""
        if exchange := listener.open_responses.get(stream.response):
            exchange.on_resume()
            weakref.finalize(iterator, exchange.on_pause)

    def iterate(method: Any, stream: Any, args: Any, kwargs: Any) -> Any:
        iterator = method(*args, **kwargs)
        watch_loop(stream, iterator)
        return iterator

    for library in ("openai", "anthropic"):
        patch(library, {"Stream.__iter__": iterate, "AsyncStream.__aiter__": iterate}, undo)
