"""Running the app by itself, on uvicorn."""

import asyncio
import errno
import ipaddress
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Collection
from contextlib import suppress
from types import FrameType
from urllib.parse import quote

from afterlog.model.errors import AfterlogError, missing_extra
from afterlog.operations.store import Store
from afterlog.web.app import create_app
from afterlog.web.saved_access import Access, load_access, save_access

try:
    import uvicorn
except ImportError:
    raise missing_extra("serve") from None

_GRACE_SECONDS = 5


class Server(uvicorn.Server):
    """A server that listens as soon as it is made. `url` opens the viewer, and holds the token.

    Writing needs no token only if nothing but this machine can reach it: an allowed name means
    that there is a proxy in front.

    With no `token`, it has the one that is kept for the store, which `renew` replaces. Port 0 is
    the one that the store last had if that is free, and else any.
    """

    def __init__(
        self,
        store: Store,
        host: str,
        port: int,
        token: str | None,
        hosts: Collection[str],
        renew: bool = False,
    ) -> None:
        saved = load_access(store)
        kept_token = Access().token if renew else saved.token
        token = kept_token if token is None else token
        try:
            self._listeners = _listen(host, port or saved.port)
        except AfterlogError:
            self._listeners = _listen(host, port)
        save_access(store, Access(kept_token, self._listeners[0].getsockname()[1]))
        addresses = [
            ipaddress.ip_address(listener.getsockname()[0]) for listener in self._listeners
        ]
        self.local = not hosts and all(address.is_loopback for address in addresses)
        self._app = create_app(store, token=token, hosts=[host, *hosts], open_writes=self.local)
        self.origin = _origin(self._listeners[0])
        self.url = f"{self.origin}/?token={quote(token, safe='')}"
        self._wake: Callable[[], object] = lambda: None
        config = uvicorn.Config(
            self._app,
            log_level="error",
            access_log=False,  # a URL may hold the token
            lifespan="off",
            ws="none",
            loop="asyncio",  # the same whether or not another extra has installed uvloop
            proxy_headers=False,
            server_header=False,
            date_header=False,  # it is kept up to date by the ticks that `main_loop` does without
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        super().__init__(config)

    def open_browser(self) -> None:
        """Open the viewer, unless there is no display: Python would start a text browser here."""
        variables = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
        if sys.platform == "darwin" or any(map(os.environ.get, variables)):
            url = f"{self.origin}/?ticket={self._app.state.guard.new_ticket()}"
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    def run_until_interrupted(self) -> None:
        with suppress(KeyboardInterrupt):
            self.run(self._listeners)

    async def main_loop(self) -> None:
        """Sleep until a signal. uvicorn's own loop wakes ten times a second."""
        loop, signalled = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.call_soon_threadsafe(signalled.set)
        if not self.should_exit:
            await signalled.wait()
        self._app.state.closing.set()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._wake()


def _listen(host: str, port: int) -> list[socket.socket]:
    """Listen on every address of the name: some exporters take `localhost` to be ::1 alone."""
    try:
        infos = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        (family, address), *others = sorted({(info[0], str(info[4][0])) for info in infos})
        listeners = [socket.create_server((address, port), family=family)]
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise AfterlogError(
                f"Port {port} is in use, perhaps by another `afterlog serve` or by a collector. "
                "Choose another with --port, or any free one with --port 0."
            ) from None
        raise AfterlogError(f"Cannot listen on {host!r}, port {port}: {error}.") from None
    port = listeners[0].getsockname()[1]
    for family, address in others:
        with suppress(OSError):  # IPv6 may be switched off
            listeners.append(socket.create_server((address, port), family=family))
    for listener in listeners:  # or else every answer waits 40 ms between its head and its body
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listeners


def _origin(listener: socket.socket) -> str:
    address, port, *_ = listener.getsockname()
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
