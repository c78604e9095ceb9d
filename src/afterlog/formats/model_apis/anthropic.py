"""Anthropic's Messages API, which Bedrock and Vertex also serve."""

from collections import defaultdict
from typing import Any

from afterlog.formats.genai.messages import parse_if_json
from afterlog.formats.model_apis.base import (
    Api,
    Channel,
    Json,
    PartialObject,
    Reply,
    chat_input,
    text_or_message,
)
from afterlog.formats.usage import Bill, anthropic

_CHANNELS: dict[str, Channel] = {
    "text": "output",
    "thinking": "thinking",
    "partial_json": "tool_arguments",
}


class MessagesReply(Reply):
    """Its output is one message, whose content is the reply's blocks."""

    def __init__(self) -> None:
        super().__init__()
        self._blocks: defaultdict[int, PartialObject] = defaultdict(PartialObject)

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        self._blocks.update(enumerate(map(PartialObject, body.get("content") or ())))
        self._read_stop(body)

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                block = self._blocks[event["index"]]
                for key, piece in event["delta"].items():
                    if key in _CHANNELS:
                        self.note_text(_CHANNELS[key], piece)
                    if key == "citation":
                        block.add("citations", [piece])
                    elif key != "type":
                        block.add(key, piece)
            case "message_start":
                self.read_body(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = PartialObject(event["content_block"])
            case "message_delta":
                self.read_common_fields(event)
                self._read_stop(event["delta"])
                self.complete = True
            case "error":
                self.read_common_fields(event)

    def _read_stop(self, holder: Json) -> None:
        self.finish_reason = holder.get("stop_reason")
        self.keep_details(
            holder, "stop_sequence", "stop_details", "container", "incomplete_content"
        )

    def output(self) -> Any:
        blocks = [block.value() for block in self._blocks.values()]
        for block in blocks:
            if "partial_json" in block:
                block["input"] = parse_if_json(block.pop("partial_json"))
        return text_or_message(blocks)

    def bill(self) -> Bill:
        reply = {"usage": self.counts, "content": [block.fields for block in self._blocks.values()]}
        return anthropic.read_usage(reply, partial=not self.complete)


MESSAGES = Api("messages", MessagesReply, chat_input)
