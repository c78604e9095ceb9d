"""The proxy: a server on loopback that forwards a program's requests, and records its model calls.

Each route leads to one server, and its URL begins with a random token that only the program is
given. Nothing in a request can choose another server.
"""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Thread
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp
import uvloop
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from afterlog.capture.calls import Calls
from afterlog.capture.network import Network
from afterlog.capture.websockets import relay_websocket
from afterlog.formats.model_apis.answer import Answer
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import may_call_model
from afterlog.formats.redirection import LOOPBACK, Rewrite
from afterlog.integrations.handover import PARENT_HEADER

MAX_REQUEST_BYTES = 64 * 2**20
"""A larger request to a model is forwarded as it comes, and is not recorded."""

_TOO_LARGE = f"A request was over the limit of {MAX_REQUEST_BYTES >> 20} MiB."
_HOP_BY_HOP = (
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect", PARENT_HEADER),
)
_AUTOMATIC_HEADERS = ("accept", "accept-encoding", "content-type", "user-agent")
_HEADER_LIMITS: dict[str, Any] = {"max_line_size": 2**17, "max_field_size": 2**17}
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)  # the terminal is the command's


class Request(NamedTuple):
    """A request on its way to the server.

    Attributes:
        url: Where the program would have sent it.
        content: Its body as sent, if its path is a model's. Any other body is not read, and of one
            over the limit only the start is.
        model: The decoded request, if it calls a model.
    """

    method: str
    url: str
    headers: CIMultiDict[str]
    content: bytes | None
    model: ModelRequest | None


Intercept = Callable[[Request], Request | Answer]
"""Sees each request first. It returns an answer, or else the request to forward, perhaps changed.

If it raises, the program gets an error and nothing is forwarded.
"""


class _Route(NamedTuple):
    origin: str
    rewrite: Rewrite | None
    refuse_websockets: bool


class Proxy:
    """Open the routes with `route`, and then serve them in a `with proxy.serving(...)` block."""

    def __init__(self, calls: Calls, intercept: Intercept | None = None) -> None:
        self._calls, self._intercept = calls, intercept
        self._routes: dict[str, _Route] = {}
        self._socket = socket.create_server((LOOPBACK, 0))
        self.origin = f"http://{LOOPBACK}:{self._socket.getsockname()[1]}"

    def route(
        self, url: str, rewrite: Rewrite | None = None, *, refuse_websockets: bool = False
    ) -> str:
        """Return a base URL on the proxy that leads to this one. Any but an HTTP URL is kept."""
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.netloc:
            return url
        self._calls.mask(token := secrets.token_hex(16))
        self._routes[token] = _Route(f"{parts.scheme}://{parts.netloc}", rewrite, refuse_websockets)
        return f"{self.origin}/{token}{parts._replace(scheme='', netloc='').geturl()}"

    @contextmanager
    def serving(self, network: Network) -> Iterator[None]:
        """Serve in a thread until the block ends. Calls that are still open are then cancelled."""
        self._network = network
        loop, stop = uvloop.new_event_loop(), asyncio.Event()
        loop.set_exception_handler(lambda *_: None)
        thread = Thread(target=loop.run_until_complete, args=[self._serve(stop)], daemon=True)
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            loop.close()

    async def _serve(self, stop: asyncio.Event) -> None:
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # the program has its own
            skip_auto_headers=_AUTOMATIC_HEADERS,
            auto_decompress=False,
            **_HEADER_LIMITS,
        )
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=_SILENT,
            **_HEADER_LIMITS,
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        async with self._client:
            await runner.setup()
            await web.SockSite(runner, self._socket).start()
            await stop.wait()
            await runner.cleanup()

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        token = incoming.raw_path[1:].partition("/")[0].partition("?")[0]
        if not (route := self._routes.get(token)):
            return _error(403, "this proxy serves only the command that it was started for")
        is_websocket = incoming.headers.get("upgrade", "").lower() == "websocket"
        if is_websocket and route.refuse_websockets:
            return _error(426, "use HTTP, so that the calls can be recorded")
        request = await self._read(incoming, route, incoming.raw_path[1 + len(token) :])
        if self._intercept and _is_too_large(request.content):
            return _error(413, _TOO_LARGE)
        decided = self._intercept(request) if self._intercept else request
        if isinstance(decided, Answer):
            return self._answer(incoming, request, decided)
        try:
            if is_websocket:
                self._calls.notes.add("What goes over a WebSocket is not recorded.")
                url = URL(decided.url, encoded=True)
                options = self._network.options(url)
                return await relay_websocket(incoming, self._client, url, decided.headers, options)
            return await self._forward(incoming, decided, f"{self.origin}/{token}")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return _error(502, f"cannot reach {urlsplit(decided.url).hostname}: {_reason(error)}")

    async def _read(self, incoming: web.BaseRequest, route: _Route, path: str) -> Request:
        url, headers = route.origin + path, _end_to_end(incoming.headers)
        if route.rewrite:
            url = route.rewrite(url, headers)
        if incoming.headers.get("expect", "").lower() == "100-continue" and incoming.transport:
            incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        if not may_call_model(incoming.method, url):
            return Request(incoming.method, url, headers, None, None)
        if _is_too_large(content := await _read_up_to_limit(incoming.content)):
            self._calls.notes.add(_TOO_LARGE)
            return Request(incoming.method, url, headers, content, None)
        headers.popall("content-length", None)
        if "br" in (accepted := headers.get("accept-encoding", "")):  # Brotli could not be decoded
            others = [name for name in accepted.split(",") if "br" not in name]
            headers["Accept-Encoding"] = ",".join(others).strip() or "identity"
        model = self._calls.read(incoming.method, url, headers, content)
        return Request(incoming.method, url, headers, content, model)

    def _answer(self, incoming: web.BaseRequest, request: Request, answer: Answer) -> web.Response:
        parent = incoming.headers.get(PARENT_HEADER)
        if request.model and (exchange := self._calls.begin(request.model, parent)):
            exchange.on_response(answer.status, answer.headers)
            exchange.on_chunk(answer.body)
            exchange.on_end()
        return web.Response(status=answer.status, headers=answer.headers, body=answer.body)

    async def _forward(
        self, incoming: web.BaseRequest, request: Request, local: str
    ) -> web.StreamResponse:
        """Send a request on, and pass each chunk of the response back as it comes."""
        parent, exchange = incoming.headers.get(PARENT_HEADER), None
        if handover := self._calls.handover_headers(request.url, parent):
            request.headers.update(handover)
        elif request.model:
            exchange = self._calls.begin(request.model, parent)
        response = web.StreamResponse()
        try:
            async with self._send(incoming, request) as upstream:
                if exchange:
                    exchange.on_response(upstream.status, upstream.headers)
                response.set_status(upstream.status, upstream.reason)
                response.headers.extend(_end_to_end(upstream.headers))
                if location := response.headers.get("location"):
                    response.headers["Location"] = _relocated(location, upstream.url, local)
                await response.prepare(incoming)
                async for chunk in upstream.content.iter_any():
                    if exchange:
                        exchange.on_chunk(chunk)
                    await response.write(chunk)
                if exchange:
                    exchange.on_end()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            program = incoming.transport
            if exchange and program and not program.is_closing():
                exchange.on_end(ConnectionError(_reason(error)))
            if not response.prepared:
                raise
            if program:
                program.close()  # with no last chunk, so that the program sees the break
        finally:
            if exchange:
                exchange.on_close()
        return response

    def _send(self, incoming: web.BaseRequest, request: Request) -> Any:
        url, headers = URL(request.url, encoded=True), request.headers
        if url.user or url.password:
            headers.popall("authorization", None)  # the one in the URL wins, as in httpx
        body: bytes | AsyncIterator[bytes] | None = request.content
        if _is_too_large(request.content) or (body is None and incoming.body_exists):
            body = _stream(request.content or b"", incoming.content)
        return self._client.request(
            request.method,
            url,
            headers=headers,
            data=body,
            allow_redirects=False,
            **self._network.options(url),
        )


async def _read_up_to_limit(body: aiohttp.StreamReader) -> bytes:
    try:
        return await body.readexactly(MAX_REQUEST_BYTES + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


def _is_too_large(content: bytes | None) -> bool:
    return len(content or b"") > MAX_REQUEST_BYTES


async def _stream(start: bytes, rest: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest.iter_any():
        yield chunk


def _end_to_end(headers: Mapping[str, str]) -> CIMultiDict[str]:
    """Return the headers without those that concern only one connection."""
    kept = CIMultiDict(headers)
    for name in _HOP_BY_HOP:
        kept.popall(name, None)
    return kept


def _relocated(location: str, url: URL, local: str) -> str:
    """Keep a redirect within one server on the proxy: a client drops its key when that changes."""
    with suppress(ValueError):
        target = url.join(URL(location, encoded=True))
        return local + target.raw_path_qs if target.origin() == url.origin() else location
    return location


def _reason(error: Exception) -> str:
    """Describe a failure. Some of aiohttp's errors quote the URL, which may hold a key."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the HTTP proxy answered {error.status} {error.message}"
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{error.status} {error.message}"
    return "the URL is not valid" if isinstance(error, aiohttp.InvalidURL) else str(error)


def _error(status: int, message: str) -> web.Response:
    error = {"type": "proxy_error", "message": f"afterlog: {message}"}
    return web.json_response({"type": "error", "error": error}, status=status)
