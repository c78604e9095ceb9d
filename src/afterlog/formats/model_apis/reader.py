"""Reading a model's reply from the bytes of an HTTP response, as they arrive."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from afterlog.formats.decoding import decode
from afterlog.formats.model_apis.base import Json, Reply, error_text
from afterlog.formats.model_apis.framing import AwsEvents, JsonLines, ServerSentEvents
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.usage import Bill, bedrock

_BATCH_BYTES = 64 * 1024
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
_BEDROCK_COUNTS = "amazon-bedrock-invocationMetrics"


class ReplyReader:
    """Parses a successful response, in chunks that are cut anywhere. A bad event is skipped.

    Whether it is a stream, and of what kind, is told from its first byte: servers and gateways
    often give a wrong `Content-Type`, or none.

    Args:
        request: What it answers.
        headers: The response's headers, with names in lower case.
    """

    def __init__(self, request: ModelRequest, headers: Mapping[str, str]) -> None:
        self.reply: Reply = request.api.reply()
        self.reply.id = headers.get("x-amzn-requestid")
        self._has_json_lines = request.stream and request.api.name.startswith("ollama")
        self._events: JsonLines | ServerSentEvents | AwsEvents | None = None
        self._first_byte = b""
        self._unread = bytearray()
        # Whatever the model, Bedrock's InvokeModel counts its tokens in headers or the last event.
        self._bedrock_counts: Any = {
            f"{side}Tokens": headers.get(f"x-amzn-bedrock-{side}-token-count")
            for side in ("input", "output")
        }

    @property
    def is_stream(self) -> bool:
        return self._events is not None

    def feed(self, chunk: bytes) -> None:
        """Add a chunk. After the first token, events are parsed in batches, which is cheaper."""
        self._unread += chunk
        if not self._first_byte:
            if BOM_UTF8.startswith(self._unread):
                return
            self._unread = self._unread.removeprefix(BOM_UTF8).lstrip()
            self._choose_framing(bytes(self._unread[:1]))
        if not self.reply.streamed or len(self._unread) > _BATCH_BYTES:
            self.catch_up()

    def catch_up(self) -> None:
        """Parse the events of a stream that are still buffered."""
        if self._events:
            data, self._unread = bytes(self._unread), bytearray()
            for event in self._events.feed(data):
                self._read_event(event)

    def finish(self) -> None:
        """Parse all that is left, since the response has ended."""
        self.catch_up()
        if self._events:
            self._read_event(self._events.unfinished())
            return
        with suppress(*_MALFORMED):
            # Without `alt=sse`, Gemini streams one JSON array.
            is_array, text = self._first_byte == b"[", bytes(self._unread)
            for body in decode(text, list) if is_array else [decode(text, dict)]:
                self.reply.read_body(body)
            self.reply.complete = True
            self._unread.clear()

    def bill(self) -> Bill:
        """Return what the reply is billed for, as far as that has been parsed."""
        bill = self.reply.bill()
        return bill if bill.usage else bedrock.read_usage({"usage": self._bedrock_counts})

    def _choose_framing(self, first_byte: bytes) -> None:
        self._first_byte = first_byte
        if first_byte == b"\0":
            self._events = AwsEvents()
        elif first_byte == b"{" and self._has_json_lines:
            self._events = JsonLines()
        elif first_byte not in (b"", b"{", b"["):
            self._events = ServerSentEvents()

    def _read_event(self, text: bytes) -> None:
        try:
            event: Json = decode(text, dict)
            if "exception" in event:
                self.reply.error = error_text(event["error"] | {"type": event["exception"]})
                return
            if _BEDROCK_COUNTS in event:
                self._bedrock_counts = event[_BEDROCK_COUNTS]
            self.reply.read_event(event)
        except _MALFORMED:
            self.reply.complete |= text.strip() == b"[DONE]"


def error_message(body: bytes) -> str | None:
    """Return what the body of a failed response says, or None if it is in no API's shape."""
    with suppress(ValueError):
        match decode(body, object):
            case {"error": error} | [{"error": error}, *_] | {"detail": str(error)}:
                return error_text(error)
            case {"message": _} | {"Message": _} as error:
                return error_text(error)
    return None
