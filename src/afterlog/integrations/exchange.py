"""Recording an HTTP exchange with a model as a span, whatever carries it.

`instrument()` and the proxy both drive it: `Exchanges.begin` with the request, then `on_response`,
`on_chunk` for each chunk, and `on_end` or `on_close`. None of these raises.
"""

import os
import sys
from collections.abc import Callable, Mapping
from http.client import responses as status_phrases
from threading import get_ident
from time import perf_counter_ns
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from afterlog.formats.model_apis.answer import REPLAY_HEADER
from afterlog.formats.model_apis.content_encoding import decompressor
from afterlog.formats.model_apis.reader import ReplyReader, error_message
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.model_apis.routes import lower_case
from afterlog.formats.usage import Bill
from afterlog.integrations.call import ModelCall
from afterlog.integrations.call_ids import CallIds
from afterlog.integrations.common import guarded
from afterlog.integrations.histories import Histories
from afterlog.integrations.pieces import PieceWriter
from afterlog.integrations.retries import FailedCalls
from afterlog.model.tree import REPLAY_OF
from afterlog.recording import fields
from afterlog.recording.recorder import BaseRecorder
from afterlog.recording.span import Span
from afterlog.recording.start import start
from afterlog.storage.json_values import to_json_fields

SAVE_EVERY_NS = 10**9
_SHORTEST_KEY = 8
_SHORTEST_KEY_IN_TEXT = 16  # local servers take stand-ins such as `lm-studio`, which are no secret
_PASSING_STATUSES = (408, 409, 429)
_REDIRECTS = (307, 308)


class Exchanges:
    """Begins exchanges, and remembers what the next ones need of them.

    Args:
        by_response_id: As in `CallIds`.
    """

    def __init__(self, by_response_id: bool = True) -> None:
        self.failed, self.call_ids = FailedCalls(), CallIds(by_response_id)
        self._histories = Histories()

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
        caller = (os.getpid(), id(parent.sink), parent.id)
        if call := self.failed.take(caller, request):
            call.limit = attempt_limit or call.limit
            call.retry()
            return Exchange(self, caller, request, call)
        name = "embeddings" if request.api.name == "embeddings" else "chat"
        for key in request.credentials():
            # A key in the URL is quoted by the errors that a program raises for a bad status.
            is_quoted = quote(key) in request.url.query or key.encode() in request.content
            if len(key) >= _SHORTEST_KEY_IN_TEXT and is_quoted:
                parent.sink.learn("api_key", key)
        data = request.fields() | data
        for field in ("input", "tools") if name == "chat" else ():
            if type(items := data.get(field)) is list:
                data[field] = self._histories.share(parent, field, items, len(request.content))
        if isinstance(under, Span):
            span = start(parent.sink, parent, name, "model", data)
        else:
            span = under._span(name, "model", data)
        return Exchange(self, caller, request, ModelCall(span)) if span.sink else None


class Exchange:
    """One request to a model, and its response.

    It holds no object of the transport, since dropping a response is one way to close it.

    Attributes:
        call: The call that it is an attempt of. `call.span` is the model span.
        call_id: What other reports of the call know it by. Unless it is set, `CallIds` chooses.
        status: The response's HTTP status, once that has come.
        reader: What decodes the response, if that is a success. `reader.reply` is the reply.
    """

    def __init__(
        self, exchanges: Exchanges, caller: object, request: ModelRequest, call: ModelCall
    ) -> None:
        self.request, self.call = request, call
        self.call_id: str | None = None
        self.status: int | None = None
        self.reader: ReplyReader | None = None
        self._exchanges, self._caller = exchanges, caller
        self._next_url = request.url
        self._decompress: Callable[[bytes], bytes] | None = None
        self._error_body = bytearray()
        self._pieces = PieceWriter(call.span)
        self._saved_ns = self._reading_thread = 0
        self._paused = self._finished = False

    @guarded
    def on_response(self, status: int, headers: Mapping[str, Any]) -> None:
        """Note the response's status and headers."""
        self.status, headers = status, lower_case(headers)
        self.note_replay(headers.get(REPLAY_HEADER))
        if status < 300:
            self.reader = ReplyReader(self.request, headers)
        elif status in _REDIRECTS:
            self._next_url = urlsplit(urljoin(self.request.url.geturl(), headers.get("location")))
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
        self._paused, self._reading_thread = False, get_ident()
        if self._decompress and not decompressed:
            chunk = self._decompress(chunk)
        if not (reader := self.reader):
            self._error_body += chunk
            return
        reader.feed(chunk)
        if self._saved_ns:
            if perf_counter_ns() - self._saved_ns > SAVE_EVERY_NS:
                self._save()
        elif reader.reply.streamed:
            data = {"ttft_ms": (perf_counter_ns() - self.call.sent_ns) // 1000 / 1000}
            self.call.span._update(lambda: {"data": data, "usage": reader.bill().usage})
            self._keep_saving()

    def _keep_saving(self) -> None:
        """Save now and, if there is an event loop, every second: the stream may stall."""
        if self._reading_thread != get_ident():  # the program has handed the stream to a worker
            return
        self._save()
        asyncio = sys.modules.get("asyncio")
        if not self._finished and (loop := asyncio and asyncio._get_running_loop()):
            loop.call_later(SAVE_EVERY_NS / 10**9, self._keep_saving)

    @guarded
    def _save(self) -> None:
        """Store what has arrived of a stream."""
        if self.reader and not (self._finished or self._paused):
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
            self._end(None, early=True, final=not self.reader)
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
            reader.catch_up() if reader.is_stream and not final else reader.finish()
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
            self._mask_quoted_keys(str(output), _SHORTEST_KEY_IN_TEXT)
        if not self.call_id and reader:
            self.call_id = self._exchanges.call_ids.choose(
                self.call.span.id, data.get("response_id")
            )
        self.call.end(at_ns, status, reason, bill, data=data or None, call=self.call_id)
        # A reply that broke off is billed, so what follows it is a call of its own.
        if final and status == "error" and not (bill.usage or output):
            is_refusal = self.status in range(400, 500) and self.status not in _PASSING_STATUSES
            self.call.is_worth_retrying = not is_refusal
            self.call.was_redirected = self.status in _REDIRECTS
            self._exchanges.failed.add(self._caller, self.request, self.call, self._next_url)

    def _http_error(self) -> str | None:
        if self.status is None:
            return None
        message = error_message(bytes(self._error_body)) or status_phrases.get(self.status, "error")
        return f"HTTP {self.status}: {message}"

    def _mask_quoted_keys(self, text: str, shortest: int) -> None:
        """Register the request's keys as secrets if this text quotes them.

        A key may match no known pattern, and an error goes on to end the enclosing spans.
        """
        sink = self.call.span.sink
        for key in self.request.credentials() if text else ():
            if sink and len(key) >= shortest and key in text:
                sink.learn("api_key", key)
