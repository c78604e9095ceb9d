"""One call of a model client, from its first try to the last byte of its reply, as spans."""

import json
from time import perf_counter_ns
from typing import Any

from afterlog.integrations.apis import Api, api_at, request_fields
from afterlog.integrations.replies import Reader, error_text
from afterlog.integrations.writing import finish, guarded
from afterlog.model.records import Usage
from afterlog.model.times import now
from afterlog.recording import fields
from afterlog.recording.context import CURRENT
from afterlog.recording.recorder import Recorder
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
_CREDENTIALS = ("api_key", "auth_token", "access_token", "aws_secret_key", "aws_session_token")


class Call:
    """A call that succeeds at once is one span. Once it is retried, each try is an attempt.

    It must not keep a streamed response alive, since dropping that is one way to close it.
    """

    def __init__(
        self, recorder: Recorder, api: Api, client: Any, options: Any, stream: bool
    ) -> None:
        self.response: Any = None
        self.reading = False
        self._recorder, self._api = recorder, api
        self._client, self._stream = client, stream
        self._limit = options.get_max_retries(client.max_retries) + 1
        # Bedrock and Vertex move the model out of the body before it is sent.
        self._model = options.json_data.get("model")
        self._reader = Reader(api.reply(), stream)
        self._span = self._attempt = NO_SPAN
        self._tries = self._advisors = self._tried_at = self._tried_ns = 0
        self._try_open = self._timed = self._news = self._over = False

    @staticmethod
    @guarded
    def of(
        recorder: Recorder, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> "Call | None":
        """From the arguments of the client's `request`. None for all but a call of a model."""
        options = kwargs.get("options") or args[1]
        api = options.method.lower() == "post" and api_at(str(options.url))
        if not (api and isinstance(options.json_data, dict) and recorder.current().sink):
            return None
        return Call(recorder, api, client, options, bool(kwargs.get("stream")))

    @guarded
    def trying(self, request: Any) -> None:
        if self._tries == 0:
            self._begin(json.loads(request.content))
        else:
            self._end_try("sent again by the client's middleware")
            self._attempt = self._start_attempt()
        self._tries += 1
        self._try_open, self.response = True, None
        self._tried_at, self._tried_ns = now(), perf_counter_ns()

    @guarded
    def retrying(self, response: Any, error: BaseException | None) -> Span:
        """End the failed try, and start the wait for the next."""
        response = getattr(error, "response", None) if response is None else response
        if response is None:
            self._end_try(f"{type(error).__name__}: {error}")
        else:
            self._end_try(f"HTTP {response.status_code}: {_complaint(response)}")
        return self._child("back-off", "wait", {})

    @guarded
    def raised(self, error: BaseException) -> None:
        if self._tries == 0:
            self._begin({})
        # A helper such as `parse` can refuse a reply that was complete, and is billed.
        if self.response is not None and self.response.is_success:
            self._reader.feed(_body(self.response))
        self.response = None
        self._end(error)

    def returned(self) -> Any:
        """End the call, unless its response is still to be read. If so, return that."""
        response, self.response = self.response, None
        if response is not None and not response.is_closed:
            self._news = True
            return response
        self._reader.feed(_body(response))
        self._end()
        return None

    @guarded
    def received(self, chunk: bytes) -> None:
        self.reading, self._news = False, True
        self._reader.feed(chunk)
        if self._stream and not self._timed and self._reader.reply.has_output:
            self._timed = True
            self._span.set(ttft_ms=(perf_counter_ns() - self._tried_ns) // 1000 / 1000)
            if usage := self._reader.reply.usage():
                self._span._update(lambda: {"usage": usage})

    @guarded
    def stopped(self, error: BaseException | None) -> None:
        """The body has come to its end, or reading it has failed or been given up."""
        self.reading = False
        if isinstance(error, GeneratorExit):
            self.closed()
        else:
            self._end(error)

    @guarded
    def closed(self) -> None:
        # A response that fails closes itself before it raises, and `stopped` gets the error.
        if not self.reading:
            self.left()
            self._over = True

    def looping(self) -> None:
        self._news = True

    @guarded
    def left(self) -> None:
        """The program has stopped reading. Should it read on, the span gets a later end."""
        if self._news and not self.reading:
            self._end(early=True)

    def _begin(self, body: dict[str, Any]) -> None:
        server = self._client.base_url.host
        data = {"model": body.get("model", self._model), "api": self._api.name, "server": server}
        if host := next(filter(server.endswith, _PROVIDERS), None):
            data["provider"] = _PROVIDERS[host]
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

    def _end_try(self, failure: str) -> None:
        if self._try_open:
            took = perf_counter_ns() - self._tried_ns
            attempt = self._attempt if self._tries > 1 else self._start_attempt(self._tried_at)
            self._mask_quoted_key(failure)
            finish(attempt, took, status="error", error=failure)
            self._try_open = False

    def _end(self, error: BaseException | None = None, *, early: bool = False) -> None:
        if self._over:
            return
        ended = perf_counter_ns()
        self._news, self._over = False, not early
        reply = self._reader.result()
        cancelled = early and not (reply.complete or reply.error)
        ending = fields.ending(error, reply.error, "cancelled" if cancelled else None)
        status = ending["status"]
        reason = "left before the end of the reply" if cancelled else ending["error"]
        if reason:
            self._mask_quoted_key(reason)
        if self._try_open:
            finish(self._attempt, ended - self._tried_ns, status=status, error=reason)
        for model, usage in reply.advisors()[self._advisors :]:
            self._advised(model, usage)
        data = to_json_fields(reply.fields()) | (ending["data"] or {})
        last = {"status": status, "error": reason, "data": data or None, "usage": reply.usage()}
        finish(self._span, ended - self._span._began, **last)

    def _advised(self, model: str | None, usage: Usage) -> None:
        """It is inside a tool, since usage directly inside this call would stand in for its own."""
        self._advisors += 1
        if sink := self._span.sink:
            tool = self._child("advisor", "tool", {})
            finish(start(sink, tool, "chat", "model", {"model": model}), 0, usage=usage)
            finish(tool, 0)

    def _mask_quoted_key(self, complaint: str) -> None:
        """A server may quote the key that it refuses, and a key may be of no known pattern.

        The masker must know it, since the error goes on to end the spans around this one.
        """
        for name in _CREDENTIALS:
            secret = getattr(self._client, name, None)
            quoted = isinstance(secret, str) and len(secret) >= 8 and secret in complaint
            if quoted and self._span.sink:
                self._span.sink.learn(name, str(secret))


def _body(response: Any) -> bytes:
    try:
        return bytes(response.content)
    except (AttributeError, RuntimeError):  # there is no response, or it has not been read
        return b""


def _complaint(response: Any) -> str:
    try:
        return error_text(json.loads(_body(response))["error"])
    except (ValueError, LookupError, TypeError):
        return str(response.reason_phrase)
