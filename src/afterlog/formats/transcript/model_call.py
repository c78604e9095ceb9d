"""One request to a model, assembled from the rows of a transcript."""

from typing import Any

from afterlog.formats.transcript.spans import SpanBuilder, non_empty
from afterlog.formats.usage import Bill
from afterlog.model.api_errors import error_kind
from afterlog.model.ids import derive_span_id
from afterlog.model.merge import max_usage
from afterlog.model.records import Outcome, Usage


class ModelCall:
    """A model call in progress.

    Attributes:
        id: The source's ID for the reply.
        shared: Whether that ID is unique across all sessions, so that copies can be counted once.
        is_complete: Whether the whole reply has arrived.
        facts: Extra data for the end record.
    """

    def __init__(self, spans: SpanBuilder, span: str, turn: str, began: int) -> None:
        self.span = span
        self._turn = turn
        self.began = self.last = began
        self.id: str | None = None
        self.shared = self.is_complete = False
        self.model: str | None = None
        self.usage: Usage | None = None
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.tools: list[str] = []
        self._bill: Bill | None = None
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

    def add_usage(self, usage: Usage) -> None:
        """Take the larger of each count, since a reply's rows repeat a running total."""
        self.usage = max_usage(self.usage, usage) if self.usage and self.usage != usage else usage

    def add_bill(self, bill: Bill) -> None:
        """Add all that a provider's usage says. That of a later row replaces an earlier one's."""
        if bill.model:  # the earlier rows counted the tokens of a model that then declined
            self.model, self.usage = bill.model, None
        if bill.usage:
            self.add_usage(bill.usage)
        self.facts |= bill.fields
        self._bill = bill

    def note_output(self, at: int) -> None:
        """Note that some of the reply had arrived by this time."""
        if self._back_off:
            self._start_attempt(at)
        self.last = at
        self.status = self.status or "ok"
        self._deleted |= self._spans.is_deleted(at)

    def retry(self, at: int, error: str, delay_ms: float, limit: int | None) -> None:
        """Record a failed attempt, and the back-off before the next."""
        self._limit = limit
        self._spans.end(self._start_attempt(at), at, "error", error=error)
        self._failures += 1
        self._attempt, self._next_try = None, at + round(delay_ms * 1000)
        self._back_off = self._child_span("back-off")
        self._spans.start(self._back_off, at, self.span, "wait", "back-off")

    def stop(self, at: int, status: Outcome, error: str) -> None:
        """Mark the call as failed or cancelled."""
        if self._back_off and at < self._next_try:
            self._spans.end(self._back_off, at, status)
            self._back_off = None
        self.note_output(at)
        self.status, self.error = status, error

    def fail(self, at: int, message: str, code: object = None) -> None:
        """Mark the call as ended by an API error. `code` is the agent's own name for that."""
        self.stop(at, "error", message)
        self.facts["error_kind"] = error_kind(message, code)

    def write_end(self) -> None:
        """Write an end record with what has arrived. If more arrives, a later end replaces it."""
        if not self.status:
            return
        if self._attempt:
            self._spans.end(self._attempt, self.last, self.status, error=self.error)
        if self._deleted:
            self.thinking, self.text = [], []
        data = non_empty(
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
        if self._bill and self._bill.side_calls:
            self._write_side_calls(self._bill, call)

    def _write_side_calls(self, bill: Bill, call: str | None) -> None:
        for number, (name, model, usage) in enumerate(bill.side_calls):
            # A sibling, since the usage of a child would be counted in place of this call's.
            span = derive_span_id("advisor", self.span, str(number))
            self._spans.end(
                span,
                self.last,
                parent=self._turn,
                kind="model",
                name=name,
                call=call and f"{call}:advisor:{number}",
                usage=usage,
                data=non_empty(model=model, branch=self.facts.get("branch"), **bill.side_fields()),
            )

    def _start_attempt(self, at: int) -> str:
        """End any back-off, start the span of the next attempt, and return its ID."""
        began = min(self._next_try, at)
        if self._back_off:
            self._spans.end(self._back_off, began)
        self._back_off, self._attempt = None, self._child_span("attempt")
        data = non_empty(limit=self._limit)
        self._spans.start(self._attempt, began, self.span, "attempt", "request", data=data)
        return self._attempt

    def _child_span(self, role: str) -> str:
        return derive_span_id(role, self.span, str(self._failures))
