"""What the decoders of all APIs share."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from afterlog.formats.usage import Bill

Json = dict[str, Any]
Channel = Literal["output", "thinking", "tool_arguments"]


class Reply(ABC):
    """The part of a model's reply that has arrived so far. Each API has a subclass.

    Attributes:
        counts: The API's own `usage` object.
        details: What it takes to serve the reply again, beside its output.
        streamed: The text that a stream has brought, in the order of arrival.
        complete: Whether the model has finished.
    """

    def __init__(self) -> None:
        self.model: str | None = None
        self.id: str | None = None
        self.counts: Json = {}
        self.details: Json = {}
        self.streamed: defaultdict[Channel, list[str]] = defaultdict(list)
        self.tier: str | None = None
        self.finish_reason: str | None = None
        self.error: str | None = None
        self.complete = False

    @abstractmethod
    def read_body(self, body: Json) -> None:
        """Read the body of a reply that was not streamed."""

    def read_event(self, event: Json) -> None:
        """Read one event of a streamed reply. In some APIs it has the shape of a body."""
        self.read_body(event)

    @abstractmethod
    def output(self) -> Any:
        """Return the text if the reply is only text, or else a list of messages."""

    @abstractmethod
    def bill(self) -> Bill:
        """Return what the reply is billed for, as far as that has arrived."""

    def read_common_fields(self, body: Json) -> None:
        """Read the fields that have the same name in most APIs."""
        self.model = body.get("model") or self.model
        self.id = body.get("id") or self.id
        self.tier = body.get("service_tier") or self.tier
        self.read_counts(body)
        if body.get("error"):
            self.error = error_text(body["error"])

    def read_counts(self, holder: Json) -> None:
        """Read the `usage` in an object, if it has any. Later counts replace earlier ones."""
        if counts := holder.get("usage"):
            self.counts |= {key: count for key, count in counts.items() if count is not None}

    def keep_details(self, holder: Json, *keys: str) -> None:
        """Copy those of an object's fields that have a value into `details`."""
        self.details |= {key: holder[key] for key in keys if holder.get(key)}

    def note_text(self, channel: Channel, piece: object) -> None:
        """Add a piece to `streamed`, if it is text."""
        if piece and type(piece) is str:
            self.streamed[channel].append(piece)

    def fields(self, bill: Bill) -> Json:
        """Return the fields to store in the span's data, given the reply's `bill`."""
        fields = {"output": self.output(), "finish_reason": self.finish_reason}
        fields |= {"model": bill.model or self.model, "response_id": self.id}
        # The tier that served the call sets its price, and may not be the one that was requested.
        fields |= {"service_tier": self.tier or self.counts.get("service_tier")}
        details = self.details | ({"usage": self.counts} if self.counts else {})
        fields |= {"speed": self.counts.get("speed"), "reply_details": details} | bill.fields
        return {key: value for key, value in fields.items() if value}


class Api(NamedTuple):
    """A model API: its name, the class of its replies, and how to read a request's body."""

    name: str
    reply: Callable[[], Reply]
    input: Callable[[Json], Any]
    tools: Callable[[Json], Any] = lambda body: body.get("tools")


class PartialObject:
    """A JSON object whose fields arrive in pieces. Text is joined only when it is read."""

    def __init__(self, fields: Json | None = None) -> None:
        self.fields = dict(fields or {})
        self._pieces: dict[str, list[str]] = {}

    def add(self, key: str, piece: object) -> None:
        """Extend a field with more text or more items. Any other value replaces it."""
        if not piece:
            return
        if type(piece) is str:
            self._pieces.setdefault(key, []).append(piece)
        elif type(piece) is list:
            if not self.fields.get(key):
                self.fields[key] = []
            self.fields[key] += piece
        else:
            self.fields[key] = piece

    def value(self) -> Json:
        """Return the object as it is so far."""
        value = self.fields.copy()
        for key, pieces in self._pieces.items():
            start, text = value.get(key) or "", "".join(pieces)
            # Mistral streams its thinking as a list of parts, and then its answer as text.
            is_list = type(start) is list
            value[key] = [*start, {"type": "text", "text": text}] if is_list else f"{start}{text}"
        return value


def first_of(holder: Json, keys: tuple[str, ...]) -> Any:
    """Return the first of these fields that has a value, or None."""
    return next(filter(None, map(holder.get, keys)), None)


def with_system(system: object, messages: object) -> list[Any]:
    """Return a request's messages, after one for its system prompt if it has any."""
    first = [{"role": "system", "content": system}] if system else []
    return first + messages if isinstance(messages, list) else first


def chat_input(body: Json) -> list[Any]:
    """Return the messages of a request that has `messages`, and perhaps `system`."""
    return with_system(body.get("system"), body.get("messages"))


def text_or_message(parts: list[Any]) -> Any:
    """Return the text if the parts are one plain text, or else a list of one message."""
    match parts:
        case [{"text": str(text), **rest}]:
            is_text = rest.pop("type", "text") in ("text", "output_text")
            if is_text and not any(rest.values()):
                return text
    return parts and [{"role": "assistant", "content": parts}]


def text_or_messages(messages: list[Json]) -> Any:
    """Return the text if there is one message with nothing else, or else the messages."""
    match messages:
        case [{"content": str() | None as text} as message] if len(message) == 2:
            return text
    return messages


def error_text(error: object) -> str:
    """Return an API's error object as "code: message"."""
    if not isinstance(error, dict):
        return str(error)
    # Google's `code` repeats the HTTP status, and its `status` is the name.
    name = error["status"] if type(error.get("status")) is str else error.get("code")
    parts = (name or error.get("type"), error.get("message") or error.get("Message"))
    return ": ".join(str(part) for part in parts if part) or "error"
