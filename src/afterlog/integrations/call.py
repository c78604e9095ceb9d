"""Record one call of a model client, from its first attempt to the last byte of its reply."""

import json
from time import perf_counter_ns
from typing import Any

from afterlog.formats.usage import Bill, SideCall
from afterlog.integrations.apis import Api, api_for_url, request_fields
from afterlog.integrations.common import end_span, guarded
from afterlog.integrations.replies import ReplyReader, error_text
from afterlog.model.times import now
from afterlog.recording import fields
from afterlog.recording.context import CURRENT
from afterlog.recording.recorder import BaseRecorder
from afterlog.recording.span import NO_SPAN, Span
from afterlog.recording.start import start
from afterlog.storage.json_values import to_json_fields

_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    ".azure.com": "azure",
    ".amazonaws.com": "aws",
    ".googleapis.com": "google",
    "openrouter.ai": "openrouter",
}
_USUAL_PORTS = {11434: "ollama", 4000: "litellm"}
_CREDENTIALS = ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token")


class ModelCall:
    """Turns what a client does during one model call into spans.

    A call that succeeds at once is one span. If it is retried, each attempt is a child span.

    It must not keep a streamed response alive, since dropping that is one way to close it.

    Attributes:
        response: The HTTP response of the latest attempt, until the request returns.
        reading: Whether the client is now waiting for a chunk of the response.
    """

    def __init__(
        self, recorder: BaseRecorder, api: Api, client: Any, options: Any, stream: bool
    ) -> None:
        self.response: Any = None
        self.reading = False
        self._recorder, self._api = recorder, api
        self._client, self._stream = client, stream
        self._limit = options.get_max_retries(client.max_retries) + 1
        # Bedrock and Vertex move the model out of the body before it is sent.
        self._model = options.json_data.get("model")
        self._reader = ReplyReader(api.reply(), stream)
        self._span = self._attempt = NO_SPAN
        self._attempts = self._side_calls_recorded = 0
        self._attempt_start_us = self._attempt_start_ns = 0
        self._attempt_open = self._saw_first_token = self._needs_end = self._finished = False

    @staticmethod
    @guarded
    def from_request(
        recorder: BaseRecorder, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> "ModelCall | None":
        """Create a call from the arguments of a client's `request`. None if it calls no model."""
        options = kwargs.get("options") or args[1]
        api = options.method.lower() == "post" and api_for_url(str(options.url))
        if not (api and isinstance(options.json_data, dict) and recorder.current().sink):
            return None
        return ModelCall(recorder, api, client, options, bool(kwargs.get("stream")))

    @guarded
    def on_attempt(self, request: Any) -> None:
        """Note that the client is about to send this HTTP request."""
        if self._attempts == 0:
            self._begin(json.loads(request.content))
        else:
            self._fail_attempt("sent again by the client's middleware")
            self._attempt = self._start_attempt()
        self._attempts += 1
        self._attempt_open, self.response = True, None
        self._attempt_start_us, self._attempt_start_ns = now(), perf_counter_ns()

    @guarded
    def on_retry(self, response: Any, error: BaseException | None) -> Span:
        """End the failed attempt, and return a span for the wait before the next."""
        response = getattr(error, "response", None) if response is None else response
        if response is None:
            self._fail_attempt(f"{type(error).__name__}: {error}")
        else:
            self._fail_attempt(f"HTTP {response.status_code}: {_error_message(response)}")
        return self._child("back-off", "wait", {})

    @guarded
    def on_error(self, error: BaseException) -> None:
        """End the call with the exception that the client raised."""
        if self._attempts == 0:
            self._begin({})
        # A helper such as `parse` can refuse a reply that was complete, and is billed.
        if self.response is not None and self.response.is_success:
            self._reader.feed(_body(self.response))
        self.response = None
        self._end(error)

    def on_return(self) -> Any:
        """End the call, unless its response is still to be read. If so, return the response."""
        response, self.response = self.response, None
        if response is not None and not response.is_closed:
            self._needs_end = True
            return response
        self._reader.feed(_body(response))
        self._end()
        return None

    @guarded
    def on_chunk(self, chunk: bytes) -> None:
        """Read a chunk of the response, and record the time to the first token."""
        self.reading, self._needs_end = False, True
        self._reader.feed(chunk)
        if self._stream and not self._saw_first_token and self._reader.reply.has_output:
            self._saw_first_token = True
            self._span.set(ttft_ms=(perf_counter_ns() - self._attempt_start_ns) // 1000 / 1000)
            if usage := self._reader.reply.bill().usage:
                self._span._update(lambda: {"usage": usage})

    @guarded
    def on_body_end(self, error: BaseException | None) -> None:
        """End the call, because the body was read to its end, failed or was abandoned."""
        self.reading = False
        if isinstance(error, GeneratorExit):
            self.on_close()
        else:
            self._end(error)

    @guarded
    def on_close(self) -> None:
        """End the call for good, because its response was closed or dropped."""
        # A response that fails closes itself before it raises, and `on_body_end` gets the error.
        if not self.reading:
            self.on_loop_exit()
            self._finished = True

    def on_loop_start(self) -> None:
        """Note that the program has started a loop over the stream."""
        self._needs_end = True

    @guarded
    def on_loop_exit(self) -> None:
        """End the call, as the program stopped reading. If it reads on, a later end is written."""
        if self._needs_end and not self.reading:
            self._end(early=True)

    def _begin(self, body: dict[str, Any]) -> None:
        server = self._client.base_url.host
        data = {"model": body.get("model", self._model), "api": self._api.name, "server": server}
        if host := next(filter(server.endswith, _PROVIDERS), None):
            data["provider"] = _PROVIDERS[host]
        elif self._client.base_url.port in _USUAL_PORTS:
            data["provider"] = _USUAL_PORTS[self._client.base_url.port]
        data |= request_fields(self._api, body)
        # Not before now: the client may have begun an OpenTelemetry span that ours belongs under.
        self._span = self._recorder.span("chat", kind="model", **data)
        if self._span.sink:
            self._span.outer = CURRENT.get()
            CURRENT.set(self._span)

    def _start_attempt(self, at: int | None = None) -> Span:
        return self._child("request", "attempt", {"limit": self._limit}, at)

    def _child(self, name: str, kind: str, data: dict[str, Any], at: int | None = None) -> Span:
        sink = self._span.sink
        return start(sink, self._span, name, kind, data, at=at) if sink else NO_SPAN

    def _fail_attempt(self, failure: str) -> None:
        if self._attempt_open:
            elapsed_ns = perf_counter_ns() - self._attempt_start_ns
            attempt = (
                self._attempt if self._attempts > 1 else self._start_attempt(self._attempt_start_us)
            )
            self._mask_quoted_key(failure)
            end_span(attempt, elapsed_ns, status="error", error=failure)
            self._attempt_open = False

    def _end(self, error: BaseException | None = None, *, early: bool = False) -> None:
        """Write the end record. `early` means that the program may yet read more."""
        if self._finished:
            return
        ended = perf_counter_ns()
        self._needs_end, self._finished = False, not early
        reply = self._reader.result()
        cancelled = early and not (reply.complete or reply.error)
        ending = fields.ending(error, reply.error, "cancelled" if cancelled else None)
        status = ending["status"]
        reason = "left before the end of the reply" if cancelled else ending["error"]
        if reason:
            self._mask_quoted_key(reason)
        if self._attempt_open:
            end_span(self._attempt, ended - self._attempt_start_ns, status=status, error=reason)
        bill = reply.bill()
        for call in bill.side_calls[self._side_calls_recorded :]:
            self._record_side_call(call, bill)
        data = to_json_fields(reply.fields(bill)) | (ending["data"] or {})
        end_fields = {
            "status": status,
            "error": reason,
            "data": data or None,
            "usage": bill.usage,
        }
        end_span(self._span, ended - self._span._began, **end_fields)

    def _record_side_call(self, call: SideCall, bill: Bill) -> None:
        """Record a model that the server called on this call's behalf.

        It goes inside a tool span, since usage directly under this call would replace the call's
        own.
        """
        self._side_calls_recorded += 1
        if sink := self._span.sink:
            tool = self._child(call.name, "tool", {})
            data = {"model": call.model} | bill.side_fields()
            end_span(start(sink, tool, "chat", "model", data), 0, usage=call.usage)
            end_span(tool, 0)

    def _mask_quoted_key(self, message: str) -> None:
        """Register the client's key as a secret if an error message quotes it.

        The key may match no known pattern, and the error goes on to end the enclosing spans.
        """
        for name in _CREDENTIALS:
            secret = getattr(self._client, name, None)
            quoted = isinstance(secret, str) and len(secret) >= 8 and secret in message
            if quoted and self._span.sink:
                self._span.sink.learn(name, str(secret))


def _body(response: Any) -> bytes:
    try:
        return bytes(response.content)
    except (AttributeError, RuntimeError):  # there is no response, or it has not been read
        return b""


def _error_message(response: Any) -> str:
    try:
        return error_text(json.loads(_body(response))["error"])
    except (ValueError, LookupError, TypeError):
        return str(response.reason_phrase)
