"""OpenAI's Chat Completions API, which most other hosts imitate."""

from collections import defaultdict
from typing import Any, NamedTuple

from afterlog.formats.model_apis.base import (
    Api,
    Channel,
    Json,
    PartialObject,
    Reply,
    chat_input,
    text_or_messages,
)
from afterlog.formats.usage import Bill, openai

_CHANNELS: dict[str, Channel] = {
    "content": "output",
    "refusal": "output",
    "reasoning": "thinking",
    "reasoning_content": "thinking",
}


class _Call(NamedTuple):
    """A tool call that is being streamed."""

    id: object
    fields: Json
    function: PartialObject


class ChatReply(Reply):
    """Its output is a message for each choice."""

    def __init__(self) -> None:
        super().__init__()
        self._messages: defaultdict[int, PartialObject] = defaultdict(PartialObject)
        self._calls: defaultdict[int, dict[object, _Call]] = defaultdict(dict)

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        for index, choice in enumerate(body["choices"]):
            self._messages[index] = PartialObject(choice["message"])
            self.finish_reason = choice.get("finish_reason")

    def read_event(self, event: Json) -> None:
        self.read_common_fields(event)
        if "x_groq" in event:
            self.read_counts(event["x_groq"])
        for choice in event.get("choices") or ():
            index = choice.get("index", 0)
            for key, piece in (choice.get("delta") or {}).items():
                if piece and key != "role":
                    self._read_delta(index, key, piece)
            if reason := choice.get("finish_reason"):
                self.finish_reason, self.complete = reason, True
                self.read_counts(choice)  # where Moonshot puts them

    def _read_delta(self, index: int, key: str, piece: Any) -> None:
        message = self._messages[index]
        if key != "tool_calls":
            message.add(key, piece)
            if key in _CHANNELS:
                self.note_text(_CHANNELS[key], piece)
            return
        for part in piece:
            self._read_call(self._calls[index], part)

    def _read_call(self, calls: dict[object, _Call], part: Json) -> None:
        key, pieces = part.get("index", 0), part.get("function") or {}
        # Some hosts give every call the same index, or none.
        if key in calls and pieces.get("name") and part.get("id") not in (None, calls[key].id):
            calls[object()] = calls.pop(key)
        call = calls.setdefault(key, _Call(part.get("id"), {}, PartialObject()))
        call.fields.update(item for item in part.items() if item[1] and item[0] != "index")
        for name, text in pieces.items():
            call.function.add(name, text)
            self.note_text("tool_arguments", text)

    def output(self) -> Any:
        messages = []
        for index, partial in self._messages.items():
            message = {"role": "assistant", "content": None}
            message |= {key: value for key, value in partial.value().items() if value}
            calls = [
                c.fields | {"function": c.function.value()} for c in self._calls[index].values()
            ]
            messages.append(message | {"tool_calls": calls} if calls else message)
        return text_or_messages(messages)

    def bill(self) -> Bill:
        reply = {"usage": self.counts, "model": self.model}
        return openai.read_usage(reply, partial=not self.complete)


CHAT = Api("chat.completions", ChatReply, chat_input)
