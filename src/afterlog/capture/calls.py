"""Recording the model calls that pass through the proxy. Nothing here raises."""

from collections.abc import Mapping
from typing import Any

from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import read_request
from afterlog.integrations.common import guarded
from afterlog.integrations.exchange import Exchange, Exchanges
from afterlog.recording.span import Span


class Calls:
    """Records model calls under a command's span.

    Attributes:
        seen: How many requests to a model there have been.
    """

    def __init__(self, command: Span) -> None:
        self.seen = 0
        self._command = command
        self._exchanges = Exchanges()

    @guarded
    def read(
        self, method: str, url: str, headers: Mapping[str, str], content: bytes
    ) -> ModelRequest | None:
        """Decode a request, if it calls a model."""
        request = read_request(method, url, headers, content)
        self.seen += request is not None
        return request

    @guarded
    def begin(self, request: ModelRequest, /, **data: Any) -> Exchange | None:
        """Record that a request is about to be sent, with these extra fields."""
        return self._exchanges.begin(request, self._command, **data)
