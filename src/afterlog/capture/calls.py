"""Recording the model calls that pass through the proxy. Nothing here raises."""

import os
from collections.abc import Mapping

from msgspec.structs import replace

from afterlog.formats.agents import load_redirects
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import read_request
from afterlog.formats.transcript.ids import session_run
from afterlog.integrations.common import guarded
from afterlog.integrations.exchange import Exchange, Exchanges
from afterlog.integrations.handover import handover_headers
from afterlog.model.captured import RAN_SESSION
from afterlog.model.tree import IN_SESSION
from afterlog.recording.command.session import session_of
from afterlog.recording.span import Span


class Calls:
    """Records model calls under a command's span, and notes which agent's session they are in.

    Args:
        command: The command's span.
        is_agent: Whether the command is a coding agent itself. Then a call that is in no session
            is made by something that the agent ran.

    Attributes:
        seen: How many requests to a model there have been.
        notes: Sentences that say what was forwarded and not recorded.
    """

    def __init__(self, command: Span, is_agent: bool) -> None:
        self.seen = 0
        self.notes: set[str] = set()
        self._command, self._is_agent = command, is_agent
        self._exchanges = Exchanges()
        self._redirects = load_redirects()
        self._finders = {name: each.session_finder() for name, each in self._redirects.items()}
        self._sessions: set[str | None] = set()

    def mask(self, token: str) -> None:
        """Keep a token of the proxy's out of the store. The program may print it, or be told it."""
        if sink := self._command.sink:
            sink.learn("proxy_token", token)

    @guarded
    def read(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes
    ) -> ModelRequest | None:
        """Decode a request, if it calls a model."""
        request = read_request(method, url, headers, content)
        self.seen += request is not None
        if not request:
            self.notes.add("A request to a model's path could not be decoded.")
        return request

    @guarded
    def begin(self, request: ModelRequest, parent: str | None) -> Exchange | None:
        """Record that a request is about to be sent.

        Args:
            request: From `read`.
            parent: The id of the program's own span that makes the call, if it names one.
        """
        agent, session = self._find_session(request) or ("", "")
        run = session_run(agent, session) if session else None
        if run or not self._is_agent:
            self._link(run)
        fields = {"agent": agent, "session.id": session} if session else {}
        exchange = self._exchanges.begin(request, self._span(parent), None, **fields)
        if exchange and run and not self._redirects[agent].has_reply_ids:
            exchange.call_id = IN_SESSION + run
        return exchange

    def handover_headers(self, url: str, parent: str | None) -> dict[str, str]:
        """Return the headers that leave a request to the proxy of a capture around this one."""
        return handover_headers(url, self._span(parent))

    def _span(self, span_id: str | None) -> Span:
        return replace(self._command, id=span_id) if span_id else self._command

    @guarded
    def _find_session(self, request: ModelRequest) -> tuple[str, str] | None:
        """Return the coding agent that sent a request, and its own ID for the session."""
        found = ((agent, find(request)) for agent, find in self._finders.items())
        return next(((agent, session) for agent, session in found if session), None)

    def _link(self, run: str | None) -> None:
        """Have the command shown as its session, for as long as all of its calls are in that one.

        A command that is part of a larger run or session stays there.
        """
        if run in self._sessions or not (sink := self._command.sink):
            return
        self._sessions.add(run)
        if any(self._sessions) and not (sink.settings.run or session_of(os.environ)):
            is_only = len(self._sessions) == 1
            self._command.set(**{"session_run": run if is_only else "", RAN_SESSION: is_only})
