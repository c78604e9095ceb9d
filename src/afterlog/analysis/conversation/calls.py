"""Tool calls and sub-agents as messages of a transcript."""

from typing import Any

from afterlog.analysis.captions import caption
from afterlog.analysis.conversation.messages import (
    Resolve,
    TranscriptMessage,
    readable,
    said,
)
from afterlog.analysis.edits import Edit
from afterlog.analysis.outcomes import unwrap_result
from afterlog.analysis.shell import arguments
from afterlog.model.colours import without_colours
from afterlog.model.messages import Part
from afterlog.model.rows import UNNAMED, Span
from afterlog.model.trace import Trace
from afterlog.model.values import is_ref, one_line

_MAX_START = 400
_TASK_KEYS = ("prompt", "message", "task", "input", "query")
_NOT_ARGUMENTS = ("output", "result", "exit_code", "agent", "stage", "traceback")


class Calls:
    """Makes the messages of a run's tool calls.

    Args:
        trace: The run.
        resolve: Loads stored content.
        edits: The edits of each span, by its id.
        whole: Whether to give whole arguments and results, and not only their start.
    """

    def __init__(
        self, trace: Trace, resolve: Resolve, edits: dict[str, list[Edit]], whole: bool
    ) -> None:
        self._trace, self._resolve, self._edits, self._whole = trace, resolve, edits, whole

    def tool(self, span: Span) -> TranscriptMessage:
        """Return the message of a tool call that has a span."""
        data, edits = span.data, self._edits.get(span.id, [])
        message = said(
            "tool",
            self._headline(span),
            span,
            name=span.name,
            duration_ms=span.duration_ms,
            status=span.status,
            check=span.check,
            error=span.error or (span.check_line if span.check == "failed" else None),
            edits=edits,
        )
        given = data.get("input")
        if given is None:
            given = {key: value for key, value in data.items() if key not in _NOT_ARGUMENTS}
        message.arguments = self._start(message, given or None)
        self.set_result(message, data.get("output", data.get("result")))
        return message

    def requested(self, part: Part, call: Span, given: Any) -> TranscriptMessage:
        """Return the message of a tool call that is known only from a model's reply."""
        stand_in = Span(call.run, call.id, 0, 0, name=part.name or "tool", data={"input": given})
        message = said("tool", self._headline(stand_in), call, name=stand_in.name)
        message.arguments = self._start(message, given)
        return message

    def set_result(self, message: TranscriptMessage, result: Any) -> None:
        """Give a tool call's message its result."""
        message.result = self._start(message, result, is_result=True)

    def sub_agent(self, span: Span, inside: list[TranscriptMessage]) -> TranscriptMessage:
        """Return the message that stands for a sub-agent, given its own messages.

        `span` is the sub-agent's, or that of the tool call that started it.
        """
        below = list(self._trace.subtree(span))
        agent = next((other for other in below if other.kind == "agent"), span)
        message = self.tool(span)
        message.kind, message.name = "agent", span.name if agent.name == UNNAMED else agent.name
        prompts = (m.text for m in inside if m.kind == "prompt")
        message.task = self._task(span) or self._task(agent) or next(prompts, None)
        given = arguments(span)
        purpose = given.get("description") or given.get("task_name") or message.task or ""
        message.text = f"{one_line(message.name)} {one_line(purpose)}".rstrip()
        replies = (m.text for m in reversed(inside) if m.kind == "reply" and not m.depth)
        if is_background := bool(agent.data.get("background")):  # the call returned at once
            message.status, message.error = agent.status, agent.error
            message.duration_ms = agent.duration_ms
        returned = None if is_background else span.data.get("output")
        answer = self._text(agent.data.get("output")) or next(replies, "") or self._text(returned)
        message.result = answer or None
        message.tool_calls = sum(m.kind in ("tool", "agent") for m in inside)
        costs = [s.cost_usd for s in below if s.usage and not s.duplicate and s.cost_usd]
        message.cost_usd = sum(costs) if costs else None
        return message

    def _task(self, span: Span) -> str:
        values = filter(None, map(arguments(span).get, _TASK_KEYS))
        return self._text(next(values, None))

    def _text(self, value: Any) -> str:
        return readable(unwrap_result(self._resolve(value)))

    def _headline(self, span: Span) -> str:
        name, request = one_line(span.name), one_line(caption(span, self._trace.root))
        return request if f"{request} ".startswith(f"{name} ") else f"{name} {request}".rstrip()

    def _start(self, message: TranscriptMessage, value: Any, is_result: bool = False) -> str | None:
        """Return a value as text, and note in its message if that is only its start."""
        value = self._resolve(value) if self._whole else value
        text = without_colours(readable(_previews(unwrap_result(value) if is_result else value)))
        is_long = len(text) > _MAX_START and not self._whole
        message.is_cut |= (
            is_long or is_ref(value) or (type(value) is dict and any(map(is_ref, value.values())))
        )
        return (f"{text[:_MAX_START]}…" if is_long else text) or None


def _previews(given: Any) -> Any:
    """Return an object with a preview in place of each field that is stored by reference."""
    if type(given) is not dict or is_ref(given):
        return given
    return {key: readable(value) if is_ref(value) else value for key, value in given.items()}
