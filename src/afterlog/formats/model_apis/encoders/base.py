"""What the encoders of all APIs share."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import msgspec

from afterlog.formats.model_apis.base import Json

_WORD = re.compile(r"\s*\S+|\s+")


class StoredReply(NamedTuple):
    """A model's reply, as a span's data holds it.

    Attributes:
        output: The text, or a list of messages in the API's own structure.
        counts: The API's own `usage` object.
        details: The other fields that its decoder kept.
        error: Why it broke off. A stream then ends with this error.
    """

    output: Any
    model: str = ""
    id: str = ""
    finish_reason: str | None = None
    tier: str | None = None
    counts: Json = {}
    details: Json = {}
    error: str | None = None

    @classmethod
    def from_fields(cls, data: Json, error: str | None = None) -> Self:
        """Return the reply in a model span's data, whose references are resolved."""
        details = dict(data.get("reply_details") or {})
        return cls(
            data.get("output"),
            data.get("model") or "",
            data.get("response_id") or "",
            data.get("finish_reason"),
            data.get("service_tier"),
            details.pop("usage", {}),
            details,
            error,
        )

    def messages(self) -> list[Json]:
        """Return the output as messages, for an API whose `content` is text."""
        if type(self.output) is list:
            return self.output
        return [{"role": "assistant", "content": self.output}]

    def blocks(self, **text_fields: Any) -> list[Json]:
        """Return the output as one message's blocks. Bare text becomes one with these fields."""
        if type(self.output) is str:
            return [text_fields | {"text": self.output}]
        return list(self.output[0]["content"]) if self.output else []

    def pieces(self, text: str) -> list[str]:
        """Split a text into the deltas of a stream.

        A program that left a stream early may do so again, so such a reply comes word by word.
        """
        return _WORD.findall(text) if self.error else [text]


class Encoder(NamedTuple):
    """How one API gives a reply.

    Attributes:
        body: The reply when it is not streamed.
        events: The events that carry its content.
        last_events: Those that end a stream that is whole.
    """

    body: Callable[[StoredReply], Json]
    events: Callable[[StoredReply], Iterable[Json]]
    last_events: Callable[[StoredReply], Iterable[Json]]


def json_text(value: Any) -> str:
    """Return a tool call's arguments as text. Those that were not valid JSON are text already."""
    return value if type(value) is str else msgspec.json.encode(value).decode()


def present(**fields: Any) -> Json:
    """Return those of the fields that have a value."""
    return {key: value for key, value in fields.items() if value}
