"""Access control: the checks of Host, Origin and token, and the security headers."""

import ipaddress
import re
import secrets
from collections.abc import Collection
from hmac import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterlog.model.errors import UsageError

VIEWER_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
_IPV6, _NAME, _PORT = r"\[([0-9a-f:.]+)\]", r"([\w.-]+)", r":\d{1,5}"
_HOST = re.compile(f"(?:{_IPV6}|{_NAME})(?:{_PORT})?")


class Guard:
    """Decides who may use the server. Each check raises HTTPException to refuse a request."""

    def __init__(self, token: str | None, hosts: Collection[str], open_writes: bool) -> None:
        if token is not None and not re.fullmatch("[!-~]+", token):
            raise UsageError(
                "A token is one or more ASCII letters, digits or signs, with no space."
            )
        self._token = token
        self._tickets: set[str] = set()
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        self._open_writes = open_writes

    def new_ticket(self) -> str:
        """Return a secret to exchange for the token once. Any user can see a browser's argv."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return ticket

    def redeem_ticket(self, ticket: str) -> str | None:
        """Return the token if the ticket is valid, and invalidate the ticket."""
        if ticket not in self._tickets:
            return None
        self._tickets.remove(ticket)
        return self._token

    def check_host_and_origin(self, request: Request) -> None:
        """Refuse other sites. By DNS rebinding, a web page can reach us under its own name."""
        host = request.headers.get("host", "").lower()
        parts = _HOST.fullmatch(host)
        name = parts and (parts[1] or parts[2])
        if not name or not (name in self._hosts or _is_ip_address(name)):
            raise HTTPException(
                403,
                f"This server does not answer to the name {host[:80]!r}. "
                "Use its address, or allow the name with --allow-host, or `hosts` in create_app.",
            )
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "Pages from another origin may not use this server.")

    def check_reader(self, request: Request) -> None:
        self.check_host_and_origin(request)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token")
        if self._token is not None and not (
            given and compare_digest(given.encode(), self._token.encode())
        ):
            raise HTTPException(
                401,
                "This needs the token. Open the URL that `afterlog serve` printed, "
                "or send the header 'Authorization: Bearer TOKEN'.",
                {"www-authenticate": "Bearer"},
            )

    def check_writer(self, request: Request) -> None:
        if self._open_writes:
            self.check_host_and_origin(request)
        else:
            self.check_reader(request)


class SafeHeaders:
    """Middleware that adds the security headers which a response has not set itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, send_safely)


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
