"""What is particular to a coding agent's session: its turns, and what the agent adds to them."""

from collections import defaultdict
from collections.abc import Iterator

from afterlog.analysis.conversation.messages import (
    Resolve,
    TranscriptMessage,
    from_user,
    readable,
    said,
)
from afterlog.model.rows import Span
from afterlog.model.times import SECOND
from afterlog.model.trace import Trace
from afterlog.model.tree import TURN
from afterlog.model.values import NOT_STORED

_MAX_ECHO_DELAY = 5 * SECOND
"""Codex writes the prompt of a review again, as its reviewer starts."""


class Session:
    """Reads the turns of an imported session. `resolve` loads stored content."""

    def __init__(self, trace: Trace, resolve: Resolve) -> None:
        self._trace, self._resolve = trace, resolve
        waits = (span for span in trace.children(trace.root) if span.kind == "wait")
        self._woken_at = {wait.end_us for wait in waits if wait.name == "background task"}
        self._typed: defaultdict[str | None, list[tuple[int, str]]] = defaultdict(list)
        self._compactions = {event.span for event in trace.events if event.type == "compaction"}
        for event in trace.events:
            if event.type == "annotation" and event.data.get("by") == "person":
                text = readable(resolve(event.data.get("note")))
                self._typed[event.span].append((event.ts_us, text))

    def messages_of(self, span: Span) -> Iterator[TranscriptMessage]:
        """Yield the messages of a span that is not a call: a turn's prompts, or a compaction."""
        if span.id in self._compactions:
            yield said("notice", "The conversation was compacted.", span)
            if summary := readable(self._resolve(span.data.get("output"))):
                yield said("injected", summary, span, name="summary")
        elif span.name == TURN and span.kind == "step":
            yield from (opening := self._opening(span))
            for number, (at_us, text) in enumerate(self._typed[span.id]):  # as the agent worked
                is_echo = not number and [m.text for m in opening] == [text.strip()]
                is_echo &= at_us < span.start_us + _MAX_ECHO_DELAY
                yield from () if is_echo else _dated(at_us, *_from_person(text, span))
            if span.status == "cancelled":
                reason = span.error or "cancelled"
                notice = said("notice", reason[:1].upper() + reason[1:], span, status=span.status)
                yield from _dated(span.end_us, notice)
        elif span.kind == "agent" and "prompt" in span.data:  # a sub-agent's task
            yield said("notice", readable(self._resolve(span.data["prompt"])), span)

    def injected(self, call: Span) -> Iterator[TranscriptMessage]:
        """Yield what a model call was told, besides the prompts and the tools' results."""
        stored = self._resolve(call.data.get("input"))
        turn = self._trace.parent(call) or call
        for message in stored if type(stored) is list else ():
            if type(message) is not dict or message.get("role") == "tool":
                continue
            text, name = readable(message.get("content")), message.get("name")
            if message.get("role") == "user":
                prompt = readable(self._resolve(turn.data.get("prompt")))
                shown = (prompt, *(typed for _, typed in self._typed[turn.id]))
                text = _without(text, shown)
            if text := text.strip():
                yield said("injected", text, call, name=name and str(name))

    def _opening(self, turn: Span) -> list[TranscriptMessage]:
        stored = turn.data.get("prompt")
        text = NOT_STORED if stored == NOT_STORED else readable(self._resolve(stored))
        if turn.label("by") == "agent" or turn.start_us in self._woken_at:
            return [said("notice", text or "The agent went on by itself.", turn)]
        return _from_person(text, turn)


def _from_person(text: str, turn: Span) -> list[TranscriptMessage]:
    """Split a prompt. If the person wrote none of it, it is what the model answers all the same."""
    messages = list(from_user(text, turn))
    if all(message.kind == "injected" for message in messages):
        for message in messages:
            message.kind = "notice"
    return messages


def _without(text: str, prompts: tuple[str, ...]) -> str:
    """Return a user message less the prompt that it begins or ends with, if any."""
    text = text.strip()
    for prompt in filter(None, map(str.strip, prompts)):
        if text.startswith(prompt) or text.endswith(prompt):
            return text[len(prompt) :] if text.startswith(prompt) else text[: -len(prompt)]
    return text


def _dated(at_us: int, *messages: TranscriptMessage) -> tuple[TranscriptMessage, ...]:
    for message in messages:
        message.start_us = at_us
    return messages
