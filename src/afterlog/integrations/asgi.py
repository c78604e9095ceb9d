"""An ASGI middleware that records each HTTP request as a run."""

import re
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

        async def watched_send(message: Message) -> None:
            await send(message)
            _on_sent(span, scope, message)

        with span:
            try:
                await self.app(scope, receive, watched_send)
            finally:
                _name_after_route(span, scope)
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


@guarded
def _on_sent(span: Span, scope: Scope, message: Message) -> None:
    """Record the response's status code, and how long the client waited for the last byte."""
    if message["type"] == "http.response.start":
        span.set(status_code=int(message["status"]))
        if message["status"] >= 500:
            span.fail(f"HTTP {int(message['status'])}")
    elif message["type"] == "http.response.body" and not message.get("more_body"):
        span.set(response_ms=(perf_counter_ns() - span._began) // 1000 / 1000)


@guarded
def _name_after_route(span: Span, scope: Scope) -> None:
    """Rename a span from `GET /chats/7` to `GET /chats/{id}`, if the router has said what matched.

    The route's own template lacks the prefixes of the routers around it.
    """
    template = getattr(scope.get("route"), "path", None)
    if template is None or span.sink is None:
        return
    path = scope["path"] if span.sink.privacy.content else template
    for key, value in scope.get("path_params", {}).items():
        path = re.sub(rf"(?<=/){re.escape(str(value))}(?![^/.:])", f"{{{key}}}", path, count=1)
    span._update(lambda: {"name": f"{scope['method']} {path}"})
