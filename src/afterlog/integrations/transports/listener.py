"""What the hooks of all HTTP libraries share."""

import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple, Self

from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import may_call_model, read_request
from afterlog.integrations.common import GetRecorder, guarded
from afterlog.integrations.exchange import Exchange, Exchanges
from afterlog.integrations.handover import handover_headers
from afterlog.recording.context import CURRENT


class Answer(NamedTuple):
    """An HTTP response that is given in place of the network's."""

    status: int
    headers: dict[str, str]
    body: bytes


RESPONDERS: list[Callable[[ModelRequest, Exchange | None], Answer | None]] = []
"""The last of these is asked before each model call is sent, and may answer it.

It gets the exchange too, unless recording is off. An answer is recorded like any response. With
None, the request goes to the network. An exception reaches the client, as a transport's would.
"""

_path_in_flight: ContextVar[str | None] = ContextVar("afterlog.request", default=None)


class Listener:
    """Picks the model calls out of all requests, and knows the responses that are still open."""

    def __init__(self, get_recorder: GetRecorder) -> None:
        self.open_responses: weakref.WeakKeyDictionary[Any, Exchange] = weakref.WeakKeyDictionary()
        self._get_recorder = get_recorder
        self._exchanges = Exchanges()

    @guarded
    def on_request(
        self, method: str, url: str, headers: Mapping[str, Any] | None, body: Callable[[], object]
    ) -> "Sending | None":
        """Begin to record a request, if it calls a model. `body` is called only if it may."""
        if not may_call_model(method, url):
            return None
        recorder = self._get_recorder()
        if not (RESPONDERS or recorder.current().sink):
            return None
        content = body()
        content = content.encode() if isinstance(content, str) else content
        if not isinstance(content, bytes | bytearray):  # to read a stream would use it up
            return None
        request = read_request(method, url, headers or {}, bytes(content))
        # One library may send through another, as LiteLLM's httpx does through aiohttp.
        if not request or request.url.path == _path_in_flight.get():
            return None
        if handover := handover_headers(url, recorder.current()):
            return Sending(self, request, None, handover)
        exchange = self._exchanges.begin(request, recorder, attempt_limit=_attempt_limit(request))
        return Sending(self, request, exchange)

    def on_close(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        """A wrapper for a method that closes a response."""
        if exchange := self.open_responses.get(response):
            exchange.on_close()
        return method(*args, **kwargs)


class Sending:
    """A `with` block in which a model call is sent. Its span is current, and an error ends it.

    Attributes:
        headers: To add to the request. There are none unless afterlog's own proxy will get it.
    """

    def __init__(
        self,
        listener: Listener,
        request: ModelRequest,
        exchange: Exchange | None,
        headers: Mapping[str, str] = {},
    ) -> None:
        self.headers = headers
        self._listener, self._request, self._exchange = listener, request, exchange

    def __enter__(self) -> Self:
        self._path_token = _path_in_flight.set(self._request.url.path)
        self._span_token = CURRENT.set(
            self._exchange.call.span if self._exchange else CURRENT.get()
        )
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with suppress(ValueError):  # a dropped coroutine is closed in some other context
            CURRENT.reset(self._span_token)
            _path_in_flight.reset(self._path_token)
        if error and self._exchange:
            self._exchange.on_end(error)

    def answer(self) -> Answer | None:
        """Return the response to give without sending the request, if a responder has one."""
        return RESPONDERS[-1](self._request, self._exchange) if RESPONDERS else None

    @guarded
    def on_response(
        self, response: Any, status: int, headers: Mapping[str, Any], body: bytes | None = None
    ) -> Exchange | None:
        """Note the response. Unless its whole `body` is given, return the exchange to feed."""
        if not (exchange := self._exchange):
            return None
        exchange.on_response(status, headers)
        if body is not None:
            exchange.on_chunk(body, decompressed=True)
            exchange.on_end()
            return None
        self._listener.open_responses[response] = exchange
        weakref.finalize(response, exchange.on_close)
        return exchange


def _attempt_limit(request: ModelRequest) -> int | None:
    """Return how often `openai` or `anthropic` will send a request that it is retrying.

    No header says so, but their retry loop is on the stack.
    """
    is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
    frame: FrameType | None = sys._getframe() if is_retry else None
    while frame:
        if "max_retries" in frame.f_code.co_varnames:
            retries = frame.f_locals.get("max_retries")
            return retries + 1 if type(retries) is int else None
        frame = frame.f_back
    return None
