"""Listening to `httpx` and `httpx2`, which `openai`, `anthropic`, `google-genai` and `ollama` use.

The hook is where a client hands a request to its transport, so it covers custom transports too.
The public `send` would not do: `openai` reads responses differently when that is wrapped.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import Any

import wrapt

from afterlog.formats.model_apis.answer import Answer
from afterlog.integrations.exchange import Exchange
from afterlog.integrations.patches import patch
from afterlog.integrations.transports.listener import Listener, Sending


def install(listener: Listener, undo: ExitStack) -> None:
    """Patch both libraries until `undo` is closed."""
    for library in ("httpx", "httpx2"):
        hooks = _Hooks(listener, library)
        wrappers = {
            "Client._send_single_request": hooks.send,
            "AsyncClient._send_single_request": hooks.send_async,
        }
        patch(library, wrappers, undo)


class _Hooks:
    def __init__(self, listener: Listener, library: str) -> None:
        self._listener, self._library = listener, library

    def send(self, method: Any, client: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if not (sending := self._on_request(request)):
            return method(*args, **kwargs)
        with sending:
            answer = sending.answer
            response = self._response(answer, request) if answer else method(*args, **kwargs)
            return _watch(response, sending)

    async def send_async(self, method: Any, client: Any, args: Any, kwargs: Any) -> Any:
        request = args[0] if args else kwargs["request"]
        if not (sending := self._on_request(request)):
            return await method(*args, **kwargs)
        with sending:
            answer = sending.answer
            response = self._response(answer, request) if answer else await method(*args, **kwargs)
            return _watch(response, sending)

    def _on_request(self, request: Any) -> Sending | None:
        def body() -> bytes | None:
            # A request that follows a redirect has its bytes only as a stream.
            is_bytes = isinstance(request.stream, sys.modules[self._library].ByteStream)
            return b"".join(request.stream) if is_bytes else None

        sending = self._listener.on_request(request.method, str(request.url), request.headers, body)
        if sending and (changed := sending.changed):
            library = sys.modules[self._library]
            new = library.Request(
                "POST", changed.url.geturl(), headers=changed.headers, content=changed.content
            )
            vars(request).update(vars(new), extensions=request.extensions)
        if sending and sending.headers:
            request.headers.update(sending.headers)
        return sending

    def _response(self, answer: Answer, request: Any) -> Any:
        library = sys.modules[self._library]
        name, _, message = (answer.failure or "").partition(": ")
        if isinstance(kind := getattr(library, name, None), type):  # noqa: SIM102
            if issubclass(kind, library.TransportError):
                raise kind(message, request=request)
        stream = library.ByteStream(answer.body)
        response = library.Response(
            answer.status, headers=answer.headers, stream=stream, request=request
        )
        response.elapsed = timedelta()
        return response


def _body(response: Any) -> bytes | None:
    """Return a response's body, or None if that is still to be read."""
    with suppress(RuntimeError):
        return bytes(response.content)
    return None


def _watch(response: Any, sending: Sending) -> Any:
    status, headers = response.status_code, response.headers
    if exchange := sending.on_response(response, status, headers, _body(response)):
        response.stream = _RecordedStream(response.stream, exchange)
    return response


class _Proxy(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Stands in for an object whose type the library checks."""

    def __init__(self, wrapped: Any, exchange: Exchange) -> None:
        super().__init__(wrapped)
        self._self_exchange = exchange  # wrapt keeps names with this prefix on the proxy itself


class _RecordedStream(_Proxy):
    """A response's byte stream, sync or async, that shows each chunk to the exchange."""

    def __iter__(self) -> Iterator[bytes]:
        exchange = self._self_exchange
        try:
            for chunk in self.__wrapped__:
                exchange.on_chunk(chunk)
                yield chunk
        except GeneratorExit:
            exchange.on_close()
            raise
        except BaseException as error:
            exchange.on_end(error)
            raise
        exchange.on_end()

    def __aiter__(self) -> "_RecordedAsyncChunks":
        return _RecordedAsyncChunks(aiter(self.__wrapped__), self._self_exchange)

    def close(self) -> None:
        self._self_exchange.on_close()
        self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_exchange.on_close()
        await self.__wrapped__.aclose()


class _RecordedAsyncChunks(_Proxy):
    """Not a generator, which would race with the stream's own when an event loop closes both."""

    def __aiter__(self) -> "_RecordedAsyncChunks":
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk: bytes = await anext(self.__wrapped__)
        except BaseException as error:
            self._self_exchange.on_end(None if isinstance(error, StopAsyncIteration) else error)
            raise
        self._self_exchange.on_chunk(chunk)
        return chunk
