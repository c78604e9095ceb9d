"""The ASGI app. It names no path of its own, so a host can mount it under any prefix."""

from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from threading import Event
from urllib.parse import urlencode

import msgspec

from afterlog.model.errors import AfterlogError, NotFoundError, UsageError, missing_extra
from afterlog.operations.store import Store

try:
    from starlette.applications import Starlette
except ImportError:
    raise missing_extra("serve") from None

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from afterlog.analysis.media import OTHER_BYTES
from afterlog.model.json_output import to_json
from afterlog.web import openapi, parameters, routes, stream
from afterlog.web.figures import with_figures
from afterlog.web.guard import VIEWER_POLICY, Guard, SafeHeaders
from afterlog.web.receiver import JSON, PROTOBUF, Receiver, content_type, protobuf_status

Endpoint = Callable[[Request], Awaitable[Response]]

_READING_ROUTES = routes.ROUTES | {"/api/stream": routes.function_route(stream.stream)}
_WANTS_FIGURES = "afterlog-formatted"  # a header that the viewer sends
_STATIC = Path(__file__).with_name("static")


def create_app(
    store: Store, *, token: str | None, hosts: Collection[str] = (), open_writes: bool = False
) -> Starlette:
    """Return the ASGI app with the API, the OTLP receiver and the viewer for one store.

    Args:
        token: What readers must send. None is for a host that checks who is asking by itself.
        hosts: The names that the app answers to, besides `localhost` and IP addresses.
        open_writes: Let anyone write records without the token.

    Raises:
        UsageError: The token is empty, or is not printable ASCII without spaces.
    """
    guard, closing = Guard(token, hosts, open_writes), Event()
    receiver, files = Receiver(store, guard), StaticFiles(directory=_STATIC, check_dir=False)

    def reading(route: routes.Route) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            guard.check_reader(request)
            given = [*request.path_params.items(), *request.query_params.multi_items()]
            answer = partial(route.answer, store, **parameters.parse(route.parameters, given))
            return await run_in_threadpool(lambda: _response(answer(), request, closing))

        return endpoint

    async def description(request: Request) -> Response:
        guard.check_host_and_origin(request)
        prefix, needed = request.scope.get("root_path", ""), token is not None
        make = partial(openapi.describe, prefix=prefix, token=needed, open_writes=open_writes)
        return _json(await run_in_threadpool(make, _READING_ROUTES))

    async def viewer(request: Request) -> Response:
        """Its files hold no data, and so need no token."""
        guard.check_host_and_origin(request)
        if redeemed := guard.redeem_ticket(request.query_params.get("ticket", "")):
            return RedirectResponse(f"?{urlencode({'token': redeemed})}", 303)
        name = request.path_params.get("name", "index.html")
        response = await files.get_response(name, request.scope)
        response.headers["content-security-policy"] = VIEWER_POLICY
        response.headers["cache-control"] = "no-cache"
        return response

    endpoints = {path: {"GET": reading(route)} for path, route in _READING_ROUTES.items()}
    endpoints["/api/events"]["POST"] = receiver.events
    endpoints |= {
        "/api/score": {"POST": receiver.score},
        "/v1/traces": {"POST": receiver.traces},
        "/v1/logs": {"POST": receiver.other_signal},
        "/v1/metrics": {"POST": receiver.other_signal},
        "/api/openapi.json": {"GET": description},
        "/": {"GET": viewer},
        "/static/{name:path}": {"GET": viewer},
    }
    # Under a prefix such as /api/companion, a second /api may be left out.
    endpoints |= {path.removeprefix("/api"): methods for path, methods in endpoints.items()}
    app = Starlette(
        routes=[_route(path, methods) for path, methods in endpoints.items()],
        middleware=[Middleware(SafeHeaders)],
        exception_handlers=dict.fromkeys((HTTPException, AfterlogError, OSError), _error_response),
    )
    app.router.redirect_slashes = False  # a redirect would repeat an unchecked Host, and the token
    app.state.closing, app.state.guard = closing, guard
    return app


def _route(path: str, methods: dict[str, Endpoint]) -> Route:
    async def endpoint(request: Request) -> Response:
        return await methods["GET" if request.method == "HEAD" else request.method](request)

    return Route(path, endpoint, methods=list(methods))


def _response(result: object, request: Request, closing: Event) -> Response:
    match result:
        case routes.Content(body, media_type):
            return Response(body, media_type=media_type)
        case routes.Download(name, pieces):
            headers = {"content-disposition": f'attachment; filename="{name}"'}
            return StreamingResponse(pieces, headers=headers, media_type=OTHER_BYTES)
        case Iterator():
            messages = stream.poll(result, closing) if request.method == "GET" else ()
            return StreamingResponse(messages, media_type="text/event-stream")
    return _json(with_figures(result) if _WANTS_FIGURES in request.headers else result)


def _json(result: object) -> Response:
    return Response(msgspec.json.encode(to_json(result)), media_type=JSON)


async def _error_response(request: Request, error: Exception) -> Response:
    """Send the message, also valid as the `google.rpc.Status` of OTLP. Exporters retry a 503."""
    if not isinstance(error, HTTPException):
        error = HTTPException(_status_of(error), str(error))
    status, message = error.status_code, error.detail.encode(errors="backslashreplace").decode()
    headers = {**(error.headers or {}), **({"retry-after": "1"} if status == 503 else {})}
    if content_type(request) == PROTOBUF and "/v1/" in request.scope["path"]:
        return Response(protobuf_status(message), status, headers, PROTOBUF)
    return Response(msgspec.json.encode({"message": message}), status, headers, JSON)


def _status_of(error: Exception) -> int:
    if isinstance(error, UsageError):
        return 400
    return 404 if isinstance(error, NotFoundError) else 503
