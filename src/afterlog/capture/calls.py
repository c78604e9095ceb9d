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
from afterlog.model.tree import CALL_IN
from afterlog.recording.command.session import session_of
from afterlog.recording.span import Span


class Calls:
    """Records model calls under a command's span, and notes which agent's session they are in.

    Attributes:
        seen: How many requests to a model there have been.
    """

    def __init__(self, command: Span) -> None:
        self.seen = 0
        self._command = command
        self._exchanges = Exchanges()
        self._redirects = load_redirects()
        self._finders = {name: each.session_finder() for name, each in self._redirects.items()}
        self._sessions: set[str] = set()

    @guarded
    def read(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes
    ) -> ModelRequest | None:
        """Decode a request, if it calls a model."""
        request = read_request(method, url, headers, content)
        self.seen += request is not None
        return request

    @guarded
    def begin(self, request: ModelRequest, parent: str | None) -> Exchange | None:
        """Record that a request is about to be sent.

        Args:
            request: From `read`.
            parent: The id of the program's own span that makes the call, if it names one.
        """
        fields = self._session_fields(request) or {}
        return self._exchanges.begin(request, self._span(parent), None, **fields)

    def handover_headers(self, url: str, parent: str | None) -> dict[str, str]:
        """Return the headers that leave a request to the proxy of a capture around this one."""
        return handover_headers(url, self._span(parent))

    def _span(self, span_id: str | None) -> Span:
        return replace(self._command, id=span_id) if span_id else self._command

    @guarded
    def _session_fields(self, request: ModelRequest) -> dict[str, str]:
        """Return the fields that match a coding agent's call with its transcript."""
        for agent, find_session in self._finders.items():
            if session := find_session(request):
                self._link(run := session_run(agent, session))
                fields = {"agent": agent, "session.id": session}
                return fields if self._redirects[agent].has_reply_ids else fields | {CALL_IN: run}
        return {}

    def _link(self, run: str) -> None:
        """Have the command shown with its session, unless it has several or is part of more."""
        if run in self._sessions or not (sink := self._command.sink):
            return
        self._sessions.add(run)
        if not (sink.settings.run or session_of(os.environ)):
            is_only = len(self._sessions) == 1
            self._command.set(**{"session_run": run if is_only else "", RAN_SESSION: is_only})
