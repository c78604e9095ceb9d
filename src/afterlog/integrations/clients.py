"""Record the model calls of the `openai` and `anthropic` clients, which share one design.

Every API method of either client goes through `request`. For each attempt, that calls
`_build_request`, and then `_sleep_for_retry` or `_process_response`. A streamed reply is read
afterwards, from the HTTP response.
"""

import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Self

import wrapt

from afterlog.integrations.call import ModelCall
from afterlog.integrations.common import GetRecorder, guarded
from afterlog.integrations.patches import Wrapper, around, around_async, patch
from afterlog.recording.context import CURRENT


def install(get_recorder: GetRecorder, undo: ExitStack) -> None:
    """Patch both clients, and the HTTP libraries under them, until `undo` is closed."""
    hooks = _Hooks(get_recorder)
    client: dict[str, Wrapper] = {"BaseClient._build_request": hooks.build_request}
    for owner, wrap in (("SyncAPIClient", around), ("AsyncAPIClient", around_async)):
        client[f"{owner}.request"] = wrap(hooks.request)
        client[f"{owner}._sleep_for_retry"] = wrap(hooks.sleep_for_retry)
        client[f"{owner}._process_response"] = wrap(hooks.process_response)
    stream = {"Stream.__iter__": hooks.iterate, "AsyncStream.__aiter__": hooks.iterate}
    response = {
        "Response.iter_bytes": hooks.iter_bytes,
        "Response.aiter_bytes": hooks.aiter_bytes,
        "Response.close": around(hooks.close),
        "Response.aclose": around_async(hooks.close),
    }
    for library in ("httpx", "httpx2"):
        patch(library, response, undo)
    for library in ("openai", "anthropic"):
        patch(f"{library}._base_client", client, undo)
        patch(f"{library}._streaming", stream, undo)


class _Hooks:
    """Each method is named after the client's or response's method that it runs around."""

    def __init__(self, get_recorder: GetRecorder) -> None:
        self._get_recorder = get_recorder
        self._call: ContextVar[ModelCall | None] = ContextVar("afterlog.call", default=None)
        self._open_responses: weakref.WeakKeyDictionary[Any, ModelCall]
        self._open_responses = weakref.WeakKeyDictionary()

    @contextmanager
    def request(self, client: Any, *args: Any, **kwargs: Any) -> Iterator[None]:
        call = ModelCall.from_request(self._get_recorder(), client, args, kwargs)
        # The call makes its span current once it has one. Resetting `span_token` undoes that.
        call_token, span_token = self._call.set(call), CURRENT.set(CURRENT.get())
        try:
            yield
        except BaseException as error:
            if call:
                call.on_error(error)
            raise
        else:
            if call:
                self._on_return(call)
        finally:
            with suppress(ValueError):  # a dropped coroutine is closed in some other context
                CURRENT.reset(span_token)
                self._call.reset(call_token)

    @guarded
    def _on_return(self, call: ModelCall) -> None:
        if (response := call.on_return()) is not None:
            self._open_responses[response] = call
            weakref.finalize(response, call.on_close)

    def build_request(self, method: Any, client: Any, args: Any, kwargs: Any) -> Any:
        request = method(*args, **kwargs)
        if call := self._call.get():
            call.on_attempt(request)
        return request

    @contextmanager
    def sleep_for_retry(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        call = self._call.get()
        wait = call and call.on_retry(kwargs.get("response"), sys.exception())
        if wait:
            with wait:
                yield
        else:
            yield

    @contextmanager
    def process_response(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        if call := self._call.get():
            call.response = kwargs.get("response")
        yield

    @contextmanager
    def close(self, response: Any) -> Iterator[None]:
        try:
            yield
        finally:
            if call := self._open_responses.get(response):
                call.on_close()

    def iterate(self, method: Any, stream: Any, args: Any, kwargs: Any) -> Any:
        iterator = method(*args, **kwargs)
        self._watch_iterator(stream, iterator)
        return iterator

    @guarded
    def _watch_iterator(self, stream: Any, iterator: Any) -> None:
        """Notice a `break`, which closes nothing and only drops the loop's iterator."""
        if call := self._open_responses.get(stream.response):
            call.on_loop_start()
            weakref.finalize(iterator, call.on_loop_exit)

    def iter_bytes(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        chunks, call = method(*args, **kwargs), self._open_responses.get(response)
        return _record_chunks(chunks, call) if call else chunks

    def aiter_bytes(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        chunks, call = method(*args, **kwargs), self._open_responses.get(response)
        return _RecordedAsyncChunks(chunks, call) if call else chunks


def _record_chunks(chunks: Any, call: ModelCall) -> Iterator[bytes]:
    """Yield a response's chunks, and show each one to the call."""
    try:
        call.reading = True
        for chunk in chunks:
            call.on_chunk(chunk)
            yield chunk
            call.reading = True
    except BaseException as error:
        call.on_body_end(error)
        chunks.close()
        raise
    call.on_body_end(None)


class _RecordedAsyncChunks(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """The async form of `_record_chunks`, as a proxy for the response's async generator.

    The clients check its type before they close it. And a second generator would race with the
    first when an event loop shuts down and closes both.
    """

    def __init__(self, chunks: Any, call: ModelCall) -> None:
        super().__init__(chunks)
        self._self_call = call  # wrapt keeps names with this prefix on the proxy itself

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        call = self._self_call
        call.reading = True
        try:
            chunk: bytes = await anext(self.__wrapped__)
        except BaseException as error:
            call.on_body_end(None if isinstance(error, StopAsyncIteration) else error)
            raise
        call.on_chunk(chunk)
        return chunk
