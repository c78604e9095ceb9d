"""An ASGI middleware that records each HTTP request as a run."""

import re
import sys
from collections.abc import Awaitable, Callable, Collection, MutableMapping
from fnmatch import fnmatchcase
from time import perf_counter_ns
from typing import Any

from afterlog.integrations.common import guarded
from afterlog.model.ids import new_run_id, parse_traceparent
from afterlog.recording.context import current_own_span
from afterlog.recording.recorder import AMBIENT, BaseRecorder
from afterlog.recording.span import NO_SPAN, Span, remote_span
from afterlog.recording.start import start

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_SEEN = "afterlog.seen"


class AfterlogMiddleware:
    """Records each HTTP request as a run, with its streamed response and its background tasks.

    `app.add_middleware(AfterlogMiddleware)`, or `app = AfterlogMiddleware(app)`

    A request with a `traceparent` header joins that run. No other header is read, and neither the
    query string nor a body is stored.

    Args:
        app: Any ASGI application, such as FastAPI's, Starlette's or Django's.
        recorder: Where to record. Defaults to where `afterlog.span` does.
        exclude: Globs for the paths not to record, such as "/health".
    """

    def __init__(
        self, app: App, *, recorder: BaseRecorder = AMBIENT, exclude: Collection[str] = ()
    ) -> None:
        self.app = app
        self._recorder = recorder
        self._exclude = [exclude] if isinstance(exclude, str) else exclude

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        span = self._start(scope)
        if span is None:
            return await self.app(scope, receive, send)
        request = _Request(span, scope, receive, send)
        with span:
            try:
                await self.app(scope, request.receive, request.send)
            finally:
                request.finish()
        return None

    @guarded
    def _start(self, scope: Scope) -> Span | None:
        """Start the request's span, unless it is not to be recorded."""
        if scope["type"] != "http" or _SEEN in scope:
            return None
        scope[_SEEN] = True  # a mounted application may have this middleware too
        method, path = scope["method"], scope["path"]
        sink, parent = self._recorder._sink_and_parent()
        if sink is None or any(fnmatchcase(path, glob) for glob in self._exclude):
            return None
        # OpenTelemetry may have begun a span for this request. Any other is the whole server's.
        if parent is None or parent is current_own_span():
            header = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1")
            named_run = sink.settings.run if sink.settings.run_name else None
            ids = parse_traceparent(header) or (named_run or new_run_id(), "")
            parent = remote_span(sink, *ids)
        name = f"{method} {path}" if sink.privacy.content else method
        span = start(sink, parent, name, "step", {"method": method, "http.path": path})
        return None if span is NO_SPAN else span


class _Request:
    """Passes on a request's messages, and records what they say in its span."""

    def __init__(self, span: Span, scope: Scope, receive: Receive, send: Send) -> None:
        self._span, self._scope, self._receive, self._send = span, scope, receive, send
        self._answered = self._disconnected = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._disconnected |= message["type"] == "http.disconnect"
        return message

    async def send(self, message: Message) -> None:
        self._on_send(message)
        try:
            await self._send(message)
        except OSError:  # how a server says that the client has gone
            self._disconnected = True
            raise

    @guarded
    def _on_send(self, message: Message) -> None:
        """Record the response's status code, and how long the client waited for the last byte."""
        if message["type"] == "http.response.start":
            self._span.set(status_code=(code := int(message["status"])))
            if code >= 500:
                self._span.fail(f"HTTP {code}")
        elif message["type"] == "http.response.body" and not message.get("more_body"):
            self._answered = True
            self._span.set(response_ms=(perf_counter_ns() - self._span._began) // 1000 / 1000)

    @guarded
    def finish(self) -> None:
        """Name the span after its route, and cancel it if the client left before the end."""
        if route := self._route():
            self._span._update(lambda: {"name": f"{self._scope['method']} {route}"})
        if self._disconnected and not self._answered:
            self._span.fail("the client disconnected")
            self._span.end(sys.exception(), status="cancelled")

    def _route(self) -> str | None:
        """Return `/v1/chats/{id}` for `/v1/chats/7`, if a router has said what matched.

        The route's own template lacks the prefixes of the routers around it.
        """
        template: str | None = getattr(self._scope.get("route"), "path", None)
        if template is None or not (self._span.sink and self._span.sink.privacy.content):
            return template
        path: str = self._scope["path"]
        for key, value in self._scope.get("path_params", {}).items():
            segment = rf"(?<=/){re.escape(str(value))}(?![^/.:])"
            path = re.sub(segment, f"{{{key}}}", path, count=1)
        return path
