"""The spans of one model call, which may take several HTTP requests."""

from time import perf_counter_ns
from typing import Any

from afterlog.formats.usage import Bill
from afterlog.integrations.common import end_span
from afterlog.model.records import UPDATE, VERSION, Outcome, Record
from afterlog.model.times import now
from afterlog.recording.span import NO_SPAN, Span
from afterlog.recording.start import start


class ModelCall:
    """A call that succeeds at once is one span. If it is retried, each attempt is a child span.

    Whether a client will retry cannot be seen. So a failure ends the call, and `retry` opens it
    again.

    Attributes:
        attempts: How many requests have been sent.
        limit: The most that the client will send, if that is known.
        sent_ns: When the latest was sent, by `perf_counter_ns`.
        ended_ns: When it ended.
        is_worth_retrying: Whether it failed for a reason that may pass.
        was_redirected: Whether it was told to go elsewhere, which takes no new attempt.
        replay_of: The recorded call that a replay answered it with, if any.
    """

    def __init__(self, span: Span) -> None:
        self.span = span
        self.attempts = 1
        self.limit: int | None = None
        self.sent_ns = self.ended_ns = span._began
        self.is_worth_retrying = self.was_redirected = False
        self.replay_of: str | None = None
        self._attempt = NO_SPAN
        self._error: str | None = None
        self._side_calls_recorded = 0

    def retry(self) -> None:
        """Open the call again: record the attempt that failed, the back-off and a new attempt."""
        span, now_ns = self.span, perf_counter_ns()
        assert span.sink
        ts, ms = span.clock.read()[1], (now_ns - span._began) // 1000 / 1000
        span.sink.write(Record(v=VERSION, ts=ts, type=UPDATE, run=span.run, span=span.id, ms=ms))
        if self.was_redirected:
            return
        data = {"limit": self.limit} if self.limit else {}
        if self.attempts == 1:
            first = self._child("request", "attempt", data, self.sent_ns)
            end_span(first, self.ended_ns - self.sent_ns, status="error", error=self._error)
        back_off = self._child("back-off", "wait", {}, self.ended_ns)
        end_span(back_off, now_ns - self.ended_ns, status="ok")
        self._attempt = self._child("request", "attempt", data)
        self.attempts += 1
        self.sent_ns = perf_counter_ns()

    def end(
        self, at_ns: int, status: Outcome, error: str | None, bill: Bill, **fields: Any
    ) -> None:
        """End the call and its latest attempt. A later end replaces this one."""
        self.ended_ns, self._error = at_ns, error
        end_span(self._attempt, at_ns - self.sent_ns, status=status, error=error)
        self._record_side_calls(bill, fields.get("call"))
        elapsed_ns = at_ns - self.span._began
        end_span(self.span, elapsed_ns, status=status, error=error, usage=bill.usage, **fields)

    def _child(self, name: str, kind: str, data: dict[str, Any], at_ns: int | None = None) -> Span:
        at = at_ns and now() - (perf_counter_ns() - at_ns) // 1000
        sink = self.span.sink
        return start(sink, self.span, name, kind, data, at=at) if sink else NO_SPAN

    def _record_side_calls(self, bill: Bill, call_id: str | None) -> None:
        """Record the models that the server called on this call's behalf.

        Each goes inside a tool span, since usage directly under this call would replace its own.
        """
        for number in range(self._side_calls_recorded, len(bill.side_calls)):
            self._side_calls_recorded += 1
            name, model, usage = bill.side_calls[number]
            if (tool := self._child(name, "tool", {})).sink:
                span = start(
                    tool.sink, tool, "chat", "model", {"model": model} | bill.side_fields()
                )
                end_span(span, 0, usage=usage, call=call_id and f"{call_id}:advisor:{number}")
                end_span(tool, 0)
