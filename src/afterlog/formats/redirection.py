"""Pointing a program's model calls at afterlog's proxy: what the code for each program is given."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from afterlog.formats.model_apis.request import ModelRequest

Rewrite = Callable[[str, Mapping[str, str]], str]
"""Given a request's URL and headers, returns the URL that the program would have sent it to."""

SessionFinder = Callable[[ModelRequest], str | None]
"""Returns the agent's own ID for the session that a request belongs to, if it is the agent's."""

PROXY_VARIABLES = (
    "https_proxy",
    "HTTPS_PROXY",
    "http_proxy",
    "HTTP_PROXY",
    "all_proxy",
    "ALL_PROXY",
)
LOOPBACK = "127.0.0.1"


class CannotRedirectError(Exception):
    """Where the program sends its calls is not certain, or cannot be changed. It runs as it is."""


class Router(Protocol):
    def __call__(
        self, url: str, rewrite: Rewrite | None = None, *, refuse_websockets: bool = False
    ) -> str:
        """Return a base URL on the proxy that forwards to this one."""


class Launch(Struct, kw_only=True):
    """A command that is about to start. A redirect changes it in place.

    Attributes:
        argv: Its words.
        first_argument: The index of the word after the agent's name, which may follow a launcher.
        environ: The variables that it will get.
        network: The variables that choose its own proxy and certificates. A redirect adds those
            that the program reads from its settings.
        route: Opens a route on the proxy.
        folder: A private folder that lasts as long as the command.
        notes: Sentences that say what was not redirected, and why.
    """

    argv: list[str]
    first_argument: int
    environ: dict[str, str]
    network: dict[str, str]
    route: Router
    folder: Path
    notes: list[str] = []

    def options(self, *names: str) -> Iterator[tuple[slice, str]]:
        """Yield the words and the value of each use of an option: `-c V`, `-cV` or `--long=V`."""
        for index, word in enumerate(self.arguments(), self.first_argument):
            for name in names:
                joined = f"{name}=" if name.startswith("--") else name
                if word == name and index + 1 < len(self.argv):
                    yield slice(index, index + 2), self.argv[index + 1]
                elif word.startswith(joined):
                    yield slice(index, index + 1), word.removeprefix(joined).removeprefix("=")

    def option(self, *names: str) -> str | None:
        """Return the last value that is given for an option."""
        return next((value for _, value in reversed([*self.options(*names)])), None)

    def arguments(self) -> list[str]:
        """Return the agent's arguments, up to any `--`."""
        words = self.argv[self.first_argument :]
        return words[: words.index("--")] if "--" in words else words

    def write_json(self, name: str, value: Any) -> str:
        """Write a file into `folder`, and return its path."""
        (path := self.folder / name).write_text(json.dumps(value))
        return str(path)

    def proxy_exemption(self) -> dict[str, str]:
        """Return the variables that keep a program from asking its own proxy for ours."""
        exempt = self.network.get("no_proxy") or self.network.get("NO_PROXY")
        if exempt == "*" or not any(map(self.network.get, PROXY_VARIABLES)):
            return {}
        return dict.fromkeys(
            ("no_proxy", "NO_PROXY"), f"{exempt},{LOOPBACK}" if exempt else LOOPBACK
        )


class Redirect(NamedTuple):
    """How to capture a coding agent.

    Attributes:
        programs: The names that start it: its command, and its package for `npx`.
        apply: Changes a launch. It may raise `CannotRedirectError`.
        session_finder: Makes the function that finds a request's session, for one command.
        has_reply_ids: Whether its transcript has the provider's ID for each reply.
    """

    programs: tuple[str, ...]
    apply: Callable[[Launch], None]
    session_finder: Callable[[], SessionFinder]
    has_reply_ids: bool = True
