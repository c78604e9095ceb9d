"""Listening to `aiohttp`, which the async clients of `google-genai` and `aiobotocore` use."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

import wrapt

from afterlog.formats.model_apis.answer import Answer
from afterlog.integrations.exchange import Exchange
from afterlog.integrations.patches import patch
from afterlog.integrations.transports.listener import Listener


def install(listener: Listener, undo: ExitStack) -> None:
    """Patch the library until `undo` is closed."""
    wrappers = {
        # Every verb's method calls this one. No public hook sees a request's body before it goes.
        "ClientSession._request": _Hooks(listener).request,
        "ClientResponse.release": listener.on_close,
        "ClientResponse.close": listener.on_close,
    }
    patch("aiohttp", wrappers, undo)


class _Hooks:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    async def request(self, method: Any, session: Any, args: Any, kwargs: Any) -> Any:
        def body() -> object:
            value = kwargs.get("json")
            return kwargs.get("data") if value is None else session.json_serialize(value)

        try:
            verb, url = args[0], str(session._build_url(args[1]))
            headers = {**session.headers, **dict(kwargs.get("headers") or {})}
        except Exception:  # the library has its own error for a bad request
            return await method(*args, **kwargs)
        if not (sending := self._listener.on_request(verb, url, headers, body)):
            return await method(*args, **kwargs)
        if changed := sending.changed:
            args, headers = (verb, changed.url.geturl()), changed.headers
            kwargs = kwargs | {"json": None, "data": changed.content}
        if sending.headers or changed:
            kwargs = kwargs | {"headers": {**headers, **sending.headers}}
        with sending:
            answer = sending.answer
            response = await (_response(answer) if answer else method(*args, **kwargs))
            if exchange := sending.on_response(response, response.status, response.headers):
                decompressed = kwargs.get("auto_decompress")
                decompressed = session.auto_decompress if decompressed is None else decompressed
                response.content = _RecordedContent(response.content, exchange, decompressed)
            return response


def _recorded(name: str) -> Callable[..., Awaitable[Any]]:
    """Return a method of `_RecordedContent` that reads, and shows the bytes to the exchange."""

    async def read(self: Any, *args: Any, **kwargs: Any) -> Any:
        exchange: Exchange = self._self_exchange
        try:
            result = await getattr(self.__wrapped__, name)(*args, **kwargs)
        except BaseException as error:
            exchange.on_end(error)
            raise
        exchange.on_chunk(result[0] if name == "readchunk" else result, self._self_decompressed)
        if self.__wrapped__.at_eof():
            exchange.on_end()
        return result

    return read


def _iterating(name: str) -> Callable[..., Any]:
    """Return a method of `_RecordedContent` that is the library's own, but reads through ours."""
    return lambda self, *args, **kwargs: getattr(self.__class__, name)(self, *args, **kwargs)


class _RecordedContent(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """A response's `StreamReader`."""

    def __init__(self, content: Any, exchange: Exchange, decompressed: bool) -> None:
        super().__init__(content)
        self._self_exchange, self._self_decompressed = exchange, decompressed

    read, readany, readchunk = map(_recorded, ("read", "readany", "readchunk"))
    readline, readuntil, readexactly = map(_recorded, ("readline", "readuntil", "readexactly"))
    __aiter__, iter_any = map(_iterating, ("__aiter__", "iter_any"))
    iter_chunks, iter_chunked = map(_iterating, ("iter_chunks", "iter_chunked"))


async def _response(answer: Answer) -> Any:
    """Return a real response with this content.

    The library has no way to make one but to read it, so it is read from a pair of sockets.
    """
    import asyncio
    import socket

    aiohttp = sys.modules["aiohttp"]
    loop, (ours, theirs) = asyncio.get_running_loop(), socket.socketpair()
    headers = {**answer.headers, "content-length": str(len(answer.body)), "connection": "close"}
    lines = [f"HTTP/1.1 {answer.status} ", *map(": ".join, headers.items()), "", ""]

    class Connector(aiohttp.BaseConnector):  # type: ignore[name-defined,misc]
        async def _create_connection(self, *args: Any, **kwargs: Any) -> Any:
            return (await loop.create_connection(self._factory, sock=theirs))[1]

    reader, writer = await asyncio.open_connection(sock=ours)

    async def serve() -> None:
        await reader.readuntil(b"\r\n\r\n")
        writer.write("\r\n".join(lines).encode("latin-1") + answer.body)
        writer.close()

    size = len(answer.body) + 1
    async with aiohttp.ClientSession(connector=Connector(), read_bufsize=size) as session:
        response, _ = await asyncio.gather(session.get("http://replay.invalid/"), serve())
        await response.content.wait_eof()
        return response
