"""Recording an HTTP exchange with a model as a span, whatever carries it.

`instrument()` and the proxy both drive it: `Exchanges.begin` with the request, then `on_response`,
`on_chunk` for each chunk, and `on_end` or `on_close`. None of these raises.
"""

import os
import re
from collections.abc import Callable, Mapping
from http.client import responses as status_phrases
from time import perf_counter_ns
from typing import Any

import msgspec

from afterlog.formats.model_apis.answer import REPLAY_HEADER
from afterlog.formats.model_apis.content_encoding import decompressor
from afterlog.formats.model_apis.reader import ReplyReader, error_message
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import lower_case
from afterlog.formats.usage import Bill, is_unique_id
from afterlog.integrations.call import ModelCall
from afterlog.integrations.common import guarded
from afterlog.integrations.pieces import PieceWriter
from afterlog.model.tree import REPLAY_OF
from afterlog.recording import fields
from afterlog.recording.recorder import BaseRecorder
from afterlog.recording.span import Span
from afterlog.recording.start import start
from afterlog.storage.json_values import to_json_fields

SAVE_EVERY_NS = 10**9
_LONGEST_BACK_OFF_NS = 300 * 10**9
_MOST_REMEMBERED = 1000
_SHORTEST_KEY = 8
_SHORTEST_KEY_IN_TEXT = 16  # local servers take stand-ins such as `lm-studio`, which are no secret
_PASSING_STATUSES = (408, 409, 429)
_AWS_ATTEMPT = re.compile(r"attempt=(\d{1,4})(?:; max=(\d{1,4}))?")


class Exchanges:
    """Begins exchanges, and knows a retry: the same request again, soon after it failed."""

    def __init__(self) -> None:
        self._failed: dict[object, list[ModelCall]] = {}
        self._response_ids: dict[str, None] = {}

    @guarded
    def begin(
        self,
        request: ModelRequest,
        under: BaseRecorder | Span,
        /,
        attempt_limit: int | None = None,
        **data: object,
    ) -> "Exchange | None":
        """Record that a request is about to be sent.

        Args:
            request: From `formats.model_apis.routes.read_request`.
            under: The parent span, or a recorder, whose current span is then the parent.
            attempt_limit: The most times that the client will send it, if that is known.
            **data: More fields for the span.

        Returns:
            The exchange, or None if nothing is being recorded.
        """
        parent = under if isinstance(under, Span) else under.current()
        if not parent.sink:
            return None
        place = (os.getpid(), id(parent.sink), parent.id, request.url.netloc, request.url.path)
        if call := self._failed and self._take_failed(place, request):
            call.limit = attempt_limit or call.limit
            call.retry()
            return Exchange(self, place, request, call)
        name = "embeddings" if request.api.name == "embeddings" else "chat"
        for key in request.credentials():
            if len(key) >= _SHORTEST_KEY_IN_TEXT and key.encode() in request.content:
                parent.sink.learn("api_key", key)
        data = request.fields() | data
        if isinstance(under, Span):
            span = start(parent.sink, parent, name, "model", data)
        else:
            span = under._span(name, "model", data)
        return Exchange(self, place, request, ModelCall(span)) if span.sink else None

    def note_failure(self, place: object, request: ModelRequest, call: ModelCall) -> None:
        """Remember a call that its client may send again."""
        if len(self._failed) >= _MOST_REMEMBERED:
            self._failed.pop(next(iter(self._failed)), None)
        self._failed.setdefault((place, hash(request.content)), []).append(call)

    def is_new_id(self, response_id: str) -> bool:
        """Whether no other reply had this id. A server that repeats one has no real ids."""
        if len(self._response_ids) >= _MOST_REMEMBERED:
            self._response_ids.pop(next(iter(self._response_ids)), None)
        is_new = response_id not in self._response_ids
        self._response_ids[response_id] = None
        return is_new

    def _take_failed(self, place: object, request: ModelRequest) -> ModelCall | None:
        """Return the call that a request tries again, if there is one."""
        attempt, limit = stated_attempt(request.headers)
        calls = self._failed.get(key := (place, hash(request.content)), [])
        since_ns = perf_counter_ns() - _LONGEST_BACK_OFF_NS
        for call in reversed(calls):
            is_next = attempt == call.attempts + 1 if attempt else call.is_worth_retrying
            if is_next and call.ended_ns > since_ns:
                calls.remove(call)
                if not calls:
                    self._failed.pop(key, None)
                call.limit = limit or call.limit
                return call
        return None


def stated_attempt(headers: Mapping[str, str]) -> tuple[int | None, int | None]:
    """Return which attempt a request says that it is, and of how many."""
    if match := _AWS_ATTEMPT.search(headers.get("amz-sdk-request", "")):
        return int(match[1]), int(match[2]) if match[2] else None
    retries = headers.get("x-stainless-retry-count", "")
    # Claude Code retries by itself, so its client library takes each attempt for the first.
    if retries.isdecimal() and not headers.get("user-agent", "").startswith("claude-cli"):
        return int(retries) + 1, None
    return None, None


class Exchange:
    """One request to a model, and its response.

    It holds no object of the transport, since dropping a response is one way to close it.

    Attributes:
        call: The call that it is an attempt of. `call.span` is the model span.
        call_id: What other reports of this call know it by. Unless it is set before the end, it is
            the reply's id, if that looks unique.
        status: The response's HTTP status, once that has come.
        reader: What decodes the response, if that is a success. `reader.reply` is the reply.
    """

    def __init__(
        self, exchanges: Exchanges, place: object, request: ModelRequest, call: ModelCall
    ) -> None:
        self.request, self.call = request, call
        self.call_id: str | None = None
        self.status: int | None = None
        self.reader: ReplyReader | None = None
        self._exchanges, self._place = exchanges, place
        self._decompress: Callable[[bytes], bytes] | None = None
        self._error_body = bytearray()
        self._pieces = PieceWriter(call.span)
        self._saved_ns = 0
        self._paused = self._finished = False

    @guarded
    def on_response(self, status: int, headers: Mapping[str, Any]) -> None:
        """Note the response's status and headers."""
        self.status, headers = status, lower_case(headers)
        self.note_replay(headers.get(REPLAY_HEADER))
        if status < 300:
            self.reader = ReplyReader(self.request, headers)
        if encoding := headers.get("content-encoding"):
            self._decompress = decompressor(encoding)

    def note_replay(self, recorded: str | None) -> None:
        """Note which recorded call answers this one, if any. A retry may go live."""
        if recorded != self.call.replay_of:
            self.call.replay_of = recorded
            self.call.span.set(**{REPLAY_OF: recorded})

    @guarded
    def on_chunk(self, chunk: bytes, decompressed: bool = False) -> None:
        """Read the next bytes of the response's body, as they came unless `decompressed`."""
        self._paused = False
        if self._decompress and not decompressed:
            chunk = self._decompress(chunk)
        if not (reader := self.reader):
            self._error_body += chunk
            return
        reader.feed(chunk)
        if self._saved_ns:
            if perf_counter_ns() - self._saved_ns > SAVE_EVERY_NS:
                self.save()
        elif reader.reply.streamed:
            data = {"ttft_ms": (perf_counter_ns() - self.call.sent_ns) // 1000 / 1000}
            self.call.span._update(lambda: {"data": data, "usage": reader.bill().usage})
            self.save()

    @guarded
    def save(self) -> None:
        """Store what has arrived of a stream. `on_chunk` does so about once a second."""
        if self.reader and not self._finished:
            self.reader.catch_up()
            for field, pieces in self.reader.reply.streamed.items():
                self._saved_ns = perf_counter_ns()
                text = "".join(pieces)
                self._mask_quoted_keys(text, _SHORTEST_KEY_IN_TEXT)
                self._pieces.write(field, text)

    @guarded
    def on_end(self, error: BaseException | None = None) -> None:
        """End the exchange: the body was read to its end, or else this error stopped it."""
        self._end(error, early=False)

    @guarded
    def on_close(self) -> None:
        """End the exchange, as the program closed the response, perhaps before its end."""
        if not self._paused:
            self._end(None, early=True)
        self._finished = True

    @guarded
    def on_pause(self) -> None:
        """End the exchange, as the program stopped reading. If it reads on, so does the span."""
        if not (self._paused or self._finished):
            self._end(None, early=True, final=False)
            self._paused = True

    def on_resume(self) -> None:
        """Note that the program has begun to read again."""
        self._paused = False

    def _end(self, error: BaseException | None, *, early: bool, final: bool = True) -> None:
        if self._finished:
            return
        self._finished, at_ns = final, perf_counter_ns()
        bill, data = Bill(), {}
        if reader := self.reader:
            reader.finish() if final else reader.catch_up()
            bill = reader.bill()
            data = to_json_fields(reader.reply.fields(bill))
            failure = reader.reply.error
        else:
            failure = self._http_error()
        ending = fields.ending(None if failure else error, failure, None)
        status, reason = ending["status"], ending["error"]
        if early and status == "ok" and not (reader and reader.reply.complete):
            status, reason = "cancelled", "left before the end of the reply"
        self._mask_quoted_keys(reason or "", _SHORTEST_KEY)
        if output := data.get("output"):
            self._mask_quoted_keys(msgspec.json.encode(output).decode(), _SHORTEST_KEY_IN_TEXT)
        self._choose_call_id(data.get("response_id"))
        self.call.end(at_ns, status, reason, bill, data=data or None, call=self.call_id)
        # A reply that broke off is billed, so what follows it is a call of its own.
        if final and status == "error" and not (bill.usage or output):
            is_refusal = self.status in range(400, 500) and self.status not in _PASSING_STATUSES
            self.call.is_worth_retrying = not is_refusal
            self._exchanges.note_failure(self._place, self.request, self.call)

    def _http_error(self) -> str | None:
        if self.status is None:
            return None
        message = error_message(bytes(self._error_body)) or status_phrases.get(self.status, "error")
        return f"HTTP {self.status}: {message}"

    def _choose_call_id(self, response_id: object) -> None:
        if not self.call_id and is_unique_id(response_id):  # noqa: SIM102
            if self._exchanges.is_new_id(response_id):
                self.call_id = response_id

    def _mask_quoted_keys(self, text: str, shortest: int) -> None:
        """Register the request's keys as secrets if this text quotes them.

        A key may match no known pattern, and an error goes on to end the enclosing spans.
        """
        sink = self.call.span.sink
        for key in self.request.credentials() if text else ():
            if sink and len(key) >= shortest and key in text:
                sink.learn("api_key", key)
