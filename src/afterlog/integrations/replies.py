"""Read a model's reply from a whole body, or from server-sent events as they arrive."""

from abc import ABC, abstractmethod
from typing import Any

from afterlog.formats.decoding import decode
from afterlog.formats.usage import Bill

Json = dict[str, Any]

_BATCH_BYTES = 64 * 1024


class Reply(ABC):
    """The part of a model's reply that has arrived so far. Each API has a subclass."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.id: str | None = None
        self.counts: Json = {}
        self.tier: str | None = None
        self.finish_reason: str | None = None
        self.error: str | None = None
        self.complete = self.has_output = False

    @abstractmethod
    def read_body(self, body: Json) -> None:
        """Read the body of a reply that was not streamed."""

    @abstractmethod
    def read_event(self, event: Json) -> None:
        """Read one event of a streamed reply."""

    @abstractmethod
    def output(self) -> Any:
        """Return the text if the reply is only text, or else a list of messages."""

    @abstractmethod
    def bill(self) -> Bill:
        """Return what the reply is billed for, as far as that has arrived."""

    def read_common_fields(self, body: Json) -> None:
        """Read the fields that have the same name in every API."""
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

    def fields(self, bill: Bill) -> Json:
        """Return the fields to store in the span's data, given the reply's `bill`."""
        fields = {"output": self.output(), "finish_reason": self.finish_reason}
        fields |= {"model": bill.model or self.model, "response_id": self.id}
        # The tier that served the call sets its price, and may not be the one that was requested.
        fields |= {"service_tier": self.tier or self.counts.get("service_tier")}
        fields |= {"speed": self.counts.get("speed")} | bill.fields
        return {key: value for key, value in fields.items() if value}


class ReplyReader:
    """Parses chunks of bytes, split anywhere, into a `Reply`. A malformed event is skipped."""

    def __init__(self, reply: Reply, stream: bool) -> None:
        self.reply = reply
        self._stream = stream
        self._unread = bytearray()
        self._event_data: list[bytes] = []
        self._ended_with_cr = False

    def feed(self, chunk: bytes) -> None:
        """Add a chunk. After the first token, events are parsed in batches, which is cheaper."""
        self._unread += chunk
        due = not self.reply.has_output or len(self._unread) > _BATCH_BYTES
        if self._stream and due and (b"\n" in chunk or b"\r" in chunk):
            self._read_lines()

    def result(self) -> Reply:
        """Parse whatever is still buffered, and return the reply."""
        if self._stream:
            self._read_lines()
        else:
            self._decode(bytes(self._unread))
        return self.reply

    def _read_lines(self) -> None:
        end = max(self._unread.rfind(b"\n"), self._unread.rfind(b"\r")) + 1
        if not end:
            return
        text, self._unread = bytes(self._unread[:end]), self._unread[end:]
        if self._ended_with_cr:  # a CRLF may have been cut in two
            text = text.removeprefix(b"\n")
        self._ended_with_cr = text.endswith(b"\r")
        for line in text.splitlines():
            if line.startswith(b"data:"):
                self._event_data.append(line[5:])
            elif not line and self._event_data:
                self._decode(b"\n".join(self._event_data).strip())
                self._event_data.clear()

    def _decode(self, text: bytes) -> None:
        try:
            if self._stream:
                self.reply.read_event(decode(text, dict))
            else:
                self.reply.read_body(decode(text, dict))
                self.reply.complete = True
        except (ValueError, LookupError, TypeError, AttributeError):
            self.reply.complete |= text == b"[DONE]"


class PartialObject:
    """A JSON object whose text fields arrive in pieces. They are joined only when it is read."""

    def __init__(self, fields: Json | None = None) -> None:
        self.fields = fields or {}
        self._pieces: dict[str, list[str]] = {}

    def add(self, key: str, piece: object) -> None:
        if piece and isinstance(piece, str):
            self._pieces.setdefault(key, []).append(piece)

    def value(self) -> Json:
        joined = {key: "".join(pieces) for key, pieces in self._pieces.items()}
        return self.fields | {key: f"{self.fields.get(key) or ''}{joined[key]}" for key in joined}


def error_text(error: object) -> str:
    """Return an API's error object as "code: message"."""
    if not isinstance(error, dict):
        return str(error)
    parts = (error.get("code") or error.get("type"), error.get("message"))
    return ": ".join(str(part) for part in parts if part) or "error"
