"""Splitting a streamed reply into its events. Each `feed` takes bytes that are cut anywhere."""

import binascii
import struct
from collections.abc import Iterator

from afterlog.formats.decoding import decode

_PRELUDE = struct.Struct(">III")
"""An AWS event begins with its length, the length of its headers, and a checksum."""
_CHECKSUM_BYTES = 4
_STRING = 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""The size of each type of header value that does not begin with its size."""


class JsonLines:
    """One JSON object a line, as Ollama sends."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._ended_with_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """Return the events that `data` completes."""
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if not end:
            self._unread += data
            return []
        text, self._unread = bytes(self._unread) + data[:end], bytearray(data[end:])
        if self._ended_with_cr:  # a CRLF may have been cut in two
            text = text.removeprefix(b"\n")
        self._ended_with_cr = text.endswith(b"\r")
        return text.splitlines()

    def unfinished(self) -> bytes:
        """Return the last event, if the server has not ended it."""
        return bytes(self._unread)


class ServerSentEvents:
    """The `data` of each server-sent event."""

    def __init__(self) -> None:
        self._lines = JsonLines()
        self._data: list[bytes] = []

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield the events that `data` completes."""
        for line in self._lines.feed(data):
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line and self._data:
                event, self._data = b"\n".join(self._data), []
                yield event

    def unfinished(self) -> bytes:
        """Return the last event, if the server has not ended it."""
        return b"\n".join([*self._data, self._lines.unfinished().removeprefix(b"data:")])


class AwsEvents:
    """Bedrock's binary event stream.

    Each event is given as `{"<its type>": <its payload>}`, and an exception as `{"error": ...}`.
    A `chunk` of InvokeModel is given as the model's own event that it wraps.
    """

    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Yield the events that `data` completes."""
        self._unread += data
        while len(self._unread) >= _PRELUDE.size:
            size, headers_size, _ = _PRELUDE.unpack_from(self._unread)
            if not _PRELUDE.size + headers_size + _CHECKSUM_BYTES <= size <= len(self._unread):
                return
            message = bytes(self._unread[_PRELUDE.size : size - _CHECKSUM_BYTES])
            del self._unread[:size]
            try:
                yield _aws_event(_aws_headers(message[:headers_size]), message[headers_size:])
            except (ValueError, LookupError, TypeError):
                continue

    def unfinished(self) -> bytes:
        """Return nothing: a part of a binary event cannot be read."""
        return b""


def _aws_event(headers: dict[bytes, bytes], payload: bytes) -> bytes:
    if name := headers.get(b":exception-type") or headers.get(b":error-code"):
        return b'{"exception":"%s","error":%s}' % (name, payload or b"{}")
    if headers[b":event-type"] == b"chunk":
        return binascii.a2b_base64(decode(payload, dict)["bytes"])
    return b'{"%s":%s}' % (headers[b":event-type"], payload)


def _aws_headers(data: bytes) -> dict[bytes, bytes]:
    """Return those of an event's headers that are text."""
    headers, at = {}, 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, kind, at = data[at + 1 : name_end], data[name_end], name_end + 1
        if kind in _VALUE_SIZES:
            at += _VALUE_SIZES[kind]
            continue
        start, at = at + 2, at + 2 + int.from_bytes(data[at : at + 2])
        if kind == _STRING:
            headers[name] = data[start:at]
    return headers
