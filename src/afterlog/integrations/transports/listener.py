"""What the hooks of all HTTP libraries share."""

import os
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from types import FrameType
from typing import Any, Self

from afterlog.formats.model_apis.answer import REPLAY_HEADER, Answer
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import may_call_model, read_request
from afterlog.integrations.common import GetRecorder, guarded
from afterlog.integrations.exchange import Exchange, Exchanges
from afterlog.integrations.handover import REPLAY_VARIABLE, ask_replay, handover_headers
from afterlog.recording.context import CURRENT
from afterlog.recording.recorder import BaseRecorder

RESPONDERS: list[Callable[[ModelRequest], Answer | ModelRequest]] = []
"""The last of these is asked before each model call is sent. It must not raise.

It returns an answer, which is recorded like any response, or else the request to send. That may
have another path or body.
"""

_path_in_flight: ContextVar[str | None] = ContextVar("afterlog.request", default=None)


class Listener:
    """Picks the model calls out of all requests, and knows the responses that are still open."""

    def __init__(self, get_recorder: GetRecorder) -> None:
        self.open_responses: weakref.WeakKeyDictionary[Any, Exchange] = weakref.WeakKeyDictionary()
        self._get_recorder = get_recorder
        self._exchanges = Exchanges(by_response_id=False)

    @guarded
    def on_request(
        self, method: str, url: str, headers: Mapping[str, Any] | None, body: Callable[[], object]
    ) -> "Sending | None":
        """Begin to record a request, if it calls a model. `body` is called only if it may."""
        if not may_call_model(method, url):
            return None
        recorder = self._get_recorder()
        if not (RESPONDERS or recorder.current().sink or REPLAY_VARIABLE in os.environ):
            return None
        content = body()
        content = content.encode() if isinstance(content, str) else content
        if not isinstance(content, bytes | bytearray):  # to read a stream would use it up
            return None
        request = read_request(method, url, headers or {}, bytes(content))
        # One library may send through another, as LiteLLM's httpx does through aiohttp.
        if not request or request.url.path == _path_in_flight.get():
            return None
        return self._begin(request, recorder)

    def _begin(self, request: ModelRequest, recorder: BaseRecorder) -> "Sending":
        if not RESPONDERS and (answer := ask_replay(request, recorder.current())):
            return Sending(self, request, None, answer=answer)
        decided = RESPONDERS[-1](request) if RESPONDERS else request
        answer, sent = (decided, request) if isinstance(decided, Answer) else (None, decided)
        changed = None if sent is request else sent
        if not answer and (handover := handover_headers(sent.url.geturl(), recorder.current())):
            return Sending(self, sent, None, handover, changed=changed)
        exchange = self._exchanges.begin(sent, recorder, _attempt_limit(sent), **_working_folder())
        if exchange and answer and answer.failure:  # there may be no response
            exchange.note_replay(answer.headers.get(REPLAY_HEADER))
        return Sending(self, sent, exchange, answer=answer, changed=changed)

    def on_close(self, method: Any, response: Any, args: Any, kwargs: Any) -> Any:
        """A wrapper for a method that closes a response."""
        if exchange := self.open_responses.get(response):
            exchange.on_close()
        return method(*args, **kwargs)


class Sending:
    """A `with` block in which a model call is sent. Its span is current, and an error ends it.

    Attributes:
        headers: To add to the request. There are none unless afterlog's own proxy will get it.
        answer: The response to give without sending the request, if a replay has one.
        changed: The request to send instead, if a replay has changed its path or body.
    """

    def __init__(
        self,
        listener: Listener,
        request: ModelRequest,
        exchange: Exchange | None,
        headers: Mapping[str, str] = {},
        *,
        answer: Answer | None = None,
        changed: ModelRequest | None = None,
    ) -> None:
        self.headers, self.answer, self.changed = headers, answer, changed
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


def _working_folder() -> dict[str, str]:
    """Return the field by which a replay in another folder keeps tools out of this one."""
    with suppress(OSError):  # it was deleted
        return {"cwd": os.getcwd()}
    return {}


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
