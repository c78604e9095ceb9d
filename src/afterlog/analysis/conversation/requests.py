"""The conversation in a program's model calls, each of which repeats all that came before it."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from afterlog.analysis.conversation.calls import Calls
from afterlog.analysis.conversation.messages import (
    TranscriptMessage,
    from_user,
    readable,
    said,
    text_in,
)
from afterlog.analysis.histories import Chats, History
from afterlog.model.messages import Message, Part
from afterlog.model.rows import Span

_MAX_WAITING = 256
_MAX_WRAPPING = 30
_KEPT_BY_SERVER = ("previous_response_id", "conversation")


class Requests:
    """Follows one agent's calls in time order, and gives each message the first time it is seen.

    A tool call that a reply asks for gets a message at once. The tool's own span takes its place,
    if one comes, and otherwise its result is read from the next request.
    """

    def __init__(self, chats: Chats, calls: Calls) -> None:
        self._chats, self._calls = chats, calls
        self._instructions: set[str] = set()
        self._answered: dict[History, bool] = {}
        self._latest: History | None = None
        self._replies: set[str] = set()
        self._ran: deque[TranscriptMessage] = deque(maxlen=_MAX_WAITING)
        self._waiting: deque[tuple[Part, TranscriptMessage]] = deque(maxlen=_MAX_WAITING)
        self._done: deque[tuple[Part, TranscriptMessage]] = deque(maxlen=_MAX_WAITING)

    def new_input(self, call: Span) -> Iterator[TranscriptMessage]:
        """Yield the messages of a call's request that no earlier call had, or gave as its reply."""
        history, instructions = self._chats.read(call.data["input"])
        if instructions and instructions not in self._instructions:
            self._instructions.add(instructions)
            yield said("injected", instructions, call, name="instructions")
        for message in self._new_messages(call, history):
            if message.role == "assistant":
                if text := text_in(message.parts):
                    yield said("reply", text, call)
                yield from self.reply(call, message.parts)
                continue
            for part in message.parts:
                if part.form == "result":
                    yield from self._result(call, part)
            text = text_in(message.parts)
            if message.role == "user" and not any(_repeats(text, tool) for tool in self._ran):
                yield from from_user(text, call)
            elif text:
                yield said("injected", text, call, name=message.role)
        self._answered.setdefault(history, False)
        self._latest = history
        self._ran.clear()

    def reply(self, call: Span, parts: list[Part]) -> Iterator[TranscriptMessage]:
        """Remember a reply, and yield a message for each tool call that it asks for."""
        if parts and self._latest:
            self._answered[self._latest] = True
        self._replies.update(_keys(parts))
        for part in parts:
            if part.form == "call":
                message = self._calls.requested(part, call, _parsed(part.value))
                self._waiting.append((part, message))
                yield message

    def take_place(self, tool: Span, message: TranscriptMessage) -> TranscriptMessage | None:
        """Return the message of the requested call that this span carried out, if there is one."""
        self._ran.append(message)
        ids = {tool.call, tool.label("gen_ai.tool.call.id"), tool.label("tool.id")}

        def likeness(pair: tuple[Part, TranscriptMessage]) -> tuple[bool, bool, bool]:
            part, asked = pair
            has_same_arguments = bool(asked.arguments) and asked.arguments == message.arguments
            return part.id in ids, asked.name == tool.name, has_same_arguments

        best = max(self._waiting, key=likeness, default=None)
        if not (best and any(likeness(best))):
            return None
        self._waiting.remove(best)
        part, requested = best
        if message.text == tool.name:  # its span does not have the arguments
            message.text, message.arguments = requested.text, requested.arguments
        self._done.append((part, message))
        return requested

    def _new_messages(self, call: Span, history: History) -> list[Message]:
        """Return the messages after the last one that is known, even if earlier ones changed."""
        parameters = call.data.get("parameters")
        has_only_new = type(parameters) is dict and any(map(parameters.get, _KEPT_BY_SERVER))
        is_asked_again = self._answered.get(history) and history is not self._latest
        new: list[Message] = []
        follows_reply = False
        for node in history.newest_first():
            assert node.message
            if node in self._answered and not has_only_new and (new or not is_asked_again):
                follows_reply = self._answered[node]
                break
            if node.message.role == "assistant" and self._replies & set(_keys(node.message.parts)):
                break
            new.append(node.message)
        while follows_reply and new and new[-1].role == "assistant":
            new.pop()  # the program's own copy of the reply, in other words
        return new[::-1]

    def _result(self, call: Span, part: Part) -> Iterator[TranscriptMessage]:
        """Give a result to its call. Yield a message for it only if the call was never seen."""
        for pairs in (self._done, self._waiting):
            for pair in pairs:
                asked, message = pair
                if asked.id == part.id if part.id and asked.id else part.name in ("", asked.name):
                    pairs.remove(pair)
                    if message.result is None:
                        self._calls.set_result(message, part.value)
                    if part.more.get("is_error") and not message.status:
                        message.status, message.error = "error", message.result
                    return
        if not self._ran:
            message = self._calls.requested(part, call, None)
            self._calls.set_result(message, part.value)
            yield message


def _keys(parts: list[Part]) -> Iterator[str]:
    """Yield what identifies a reply when it comes back in a request, in whichever API's form."""
    for part in parts:
        if part.form == "call":
            yield part.id or f"{part.name} {readable(_parsed(part.value))}"
        elif part.form == "text" and (text := readable(part.value).strip()):
            yield text


def _repeats(text: str, tool: TranscriptMessage) -> bool:
    """Return whether a user message only hands a tool's result to the model, as ReAct loops do."""
    start = (tool.result or "").removesuffix("…").strip()
    has_little_else = tool.is_cut or len(text) < len(start) + 2 * _MAX_WRAPPING
    return bool(start) and start in text[: len(start) + _MAX_WRAPPING] and has_little_else


def _parsed(arguments: Any) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(arguments) if type(arguments) is str else arguments
    return arguments
