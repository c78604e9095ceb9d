"""One request to a model, as a transcript tells it piece by piece."""

from typing import Any

from afterlog.formats.transcript.spans import Spans, given
from afterlog.model.ids import derive_span_id
from afterlog.model.merge import max_usage
from afterlog.model.records import Outcome, Usage


class ModelCall:
    """`id` is the source's name for the reply. Only one that is unique everywhere is `shared`."""

    def __init__(self, spans: Spans, span: str, turn: str, began: int) -> None:
        self.span = span
        self._turn = turn
        self.began = self.last = began
        self.id: str | None = None
        self.shared = self.is_whole = False
        self.model: str | None = None
        self.usage: Usage | None = None
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.tools: list[str] = []
        self.advisors: list[tuple[str | None, Usage]] = []
        self.facts: dict[str, Any] = {}
        self.status: Outcome | None = None
        self.error: str | None = None
        self._spans = spans
        self._deleted = False
        self._failures = 0
        self._limit: int | None = None
        self._next_try = began
        self._back_off: str | None = None
        self._attempt: str | None = None

    def count(self, usage: Usage) -> None:
        self.usage = max_usage(self.usage, usage) if self.usage and self.usage != usage else usage

    def heard(self, at: int) -> None:
        """Some of the reply had arrived by now."""
        if self._back_off:
            self._try_again(at)
        self.last = at
        self.status = self.status or "ok"
        self._deleted |= self._spans.is_deleted(at)

    def retry(self, at: int, error: str, delay_ms: float, limit: int | None) -> None:
        """An attempt failed, and the agent waits before the next."""
        self._limit = limit
        self._spans.end(self._try_again(at), at, "error", error=error)
        self._failures += 1
        self._attempt, self._next_try = None, at + round(delay_ms * 1000)
        self._back_off = self._child("back-off")
        self._spans.start(self._back_off, at, self.span, "wait", "back-off")

    def stop(self, at: int, status: Outcome, error: str) -> None:
        if self._back_off and at < self._next_try:
            self._spans.end(self._back_off, at, status)
            self._back_off = None
        self.heard(at)
        self.status, self.error = status, error

    def write_end(self) -> None:
        """What has arrived so far. If more comes, a later end replaces this one."""
        if not self.status:
            return
        if self._attempt:
            self._spans.end(self._attempt, self.last, self.status, error=self.error)
        if self._deleted:
            self.thinking, self.text = [], []
        data = given(
            model=self.model,
            thinking="\n\n".join(filter(None, self.thinking)),
            output="\n\n".join(filter(None, self.text)),
            tool_calls=[{"name": name} for name in self.tools],
            **self.facts,
        )
        call = self.id if self.shared else None
        self._spans.end(
            self.span,
            self.last,
            self.status,
            error=self.error,
            call=call,
            usage=self.usage,
            data=data,
        )
        for number, (model, usage) in enumerate(self.advisors):
            # Beside this call, since usage inside a model call would stand in for the call's own.
            span = derive_span_id("advisor", self.span, str(number))
            place = {"parent": self._turn, "kind": "model", "name": "advisor"}
            own = {"call": call and f"{call}:advisor:{number}", "data": given(model=model)}
            self._spans.end(span, self.last, "ok", usage=usage, **place, **own)

    def _try_again(self, at: int) -> str:
        began = min(self._next_try, at)
        if self._back_off:
            self._spans.end(self._back_off, began)
        self._back_off, self._attempt = None, self._child("attempt")
        data = given(limit=self._limit)
        self._spans.start(self._attempt, began, self.span, "attempt", "request", data=data)
        return self._attempt

    def _child(self, role: str) -> str:
        return derive_span_id(role, self.span, str(self._failures))
