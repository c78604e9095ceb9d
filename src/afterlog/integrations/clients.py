"""Where we attach to the `openai` and `anthropic` clients, which are built alike.

Every method of either client goes through `request`. For each try, that calls `_build_request`,
then `_sleep_for_retry` or `_process_response`. A stream is then read from the HTTP response.
"""

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from types import AsyncGeneratorType
from typing import Any, Self

from afterlog.integrations.call import Call
from afterlog.integrations.patches import Method, Methods, Patches, Wrap, around
from afterlog.integrations.writing import Source, guarded
from afterlog.recording.context import CURRENT


def install(source: Source, undo: ExitStack) -> None:
    hooks = _Hooks(source)
    client: dict[str, Wrap] = {"BaseClient._build_request": hooks.build_request}
    for owner in ("SyncAPIClient", "AsyncAPIClient"):
        client[f"{owner}.request"] = around(hooks.requesting)
        client[f"{owner}._sleep_for_retry"] = around(hooks.backing_off)
        client[f"{owner}._process_response"] = around(hooks.processing)
    stream = {"Stream.__iter__": hooks.loop, "AsyncStream.__aiter__": hooks.loop}
    response = {
        "Response.iter_bytes": hooks.iter_bytes,
        "Response.aiter_bytes": hooks.aiter_bytes,
        "Response.close": around(hooks.closing),
        "Response.aclose": around(hooks.closing),
    }
    modules: dict[str, Methods] = {"httpx": response, "httpx2": response}
    for library in ("openai", "anthropic"):
        modules |= {f"{library}._base_client": client, f"{library}._streaming": stream}
    Patches(modules, undo)


class _Hooks:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._call: ContextVar[Call | None] = ContextVar("afterlog.call", default=None)
        self._streams: weakref.WeakKeyDictionary[Any, Call] = weakref.WeakKeyDictionary()

    @contextmanager
    def requesting(self, client: Any, *args: Any, **kwargs: Any) -> Iterator[None]:
        call = Call.of(self._source(), client, args, kwargs)
        # The call makes its span current once it has one, and this takes that back.
        outer_call, outer_span = self._call.set(call), CURRENT.set(CURRENT.get())
        try:
            yield
        except BaseException as error:
            if call:
                call.raised(error)
            raise
        else:
            if call:
                self._returned(call)
        finally:
            with suppress(ValueError):  # a dropped coroutine is closed in some other context
                CURRENT.reset(outer_span)
                self._call.reset(outer_call)

    @guarded
    def _returned(self, call: Call) -> None:
        if (response := call.returned()) is not None:
            self._streams[response] = call
            weakref.finalize(response, call.closed)

    def build_request(self, original: Method) -> Method:
        def build(*args: Any, **kwargs: Any) -> Any:
            request = original(*args, **kwargs)
            if call := self._call.get():
                call.trying(request)
            return request

        return build

    @contextmanager
    def backing_off(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        call = self._call.get()
        wait = call and call.retrying(kwargs.get("response"), sys.exception())
        if wait:
            with wait:
                yield
        else:
            yield

    @contextmanager
    def processing(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        if call := self._call.get():
            call.response = kwargs.get("response")
        yield

    @contextmanager
    def closing(self, response: Any) -> Iterator[None]:
        try:
            yield
        finally:
            if call := self._streams.get(response):
                call.closed()

    def loop(self, original: Method) -> Method:
        """A `break` closes nothing. All that it does is drop the loop's iterator."""

        @guarded
        def watch(stream: Any, iterator: Any) -> None:
            if call := self._streams.get(stream.response):
                call.looping()
                weakref.finalize(iterator, call.left)

        def iterate(stream: Any) -> Any:
            iterator = original(stream)
            watch(stream, iterator)
            return iterator

        return iterate

    def iter_bytes(self, original: Method) -> Method:
        def read(response: Any, *args: Any, **kwargs: Any) -> Any:
            chunks = original(response, *args, **kwargs)
            call = self._streams.get(response)
            return _tapped(chunks, call) if call else chunks

        return read

    def aiter_bytes(self, original: Method) -> Method:
        def read(response: Any, *args: Any, **kwargs: Any) -> Any:
            chunks = original(response, *args, **kwargs)
            call = self._streams.get(response)
            return _TappedAsync(chunks, call) if call else chunks

        return read


def _tapped(chunks: Any, call: Call) -> Iterator[bytes]:
    try:
        call.reading = True
        for chunk in chunks:
            call.received(chunk)
            yield chunk
            call.reading = True
    except BaseException as error:
        call.stopped(error)
        chunks.close()
        raise
    call.stopped(None)


class _TappedAsync:
    """Passes for the async generator that it reads, which the clients check before closing it.

    A second generator would race with the first when an event loop shuts down and closes both.
    """

    __class__ = AsyncGeneratorType  # type: ignore[assignment]

    def __init__(self, chunks: Any, call: Call) -> None:
        self._chunks = chunks
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        self._call.reading = True
        try:
            chunk: bytes = await anext(self._chunks)
        except BaseException as error:
            self._call.stopped(None if isinstance(error, StopAsyncIteration) else error)
            raise
        self._call.received(chunk)
        return chunk
