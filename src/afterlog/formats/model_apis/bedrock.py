"""Amazon Bedrock's Converse API. Amazon's own models answer InvokeModel in the same shape."""

from collections import defaultdict
from typing import Any

from afterlog.formats.genai.messages import parse_if_json
from afterlog.formats.model_apis.base import (
    Api,
    Json,
    PartialObject,
    Reply,
    chat_input,
    text_or_message,
)
from afterlog.formats.usage import Bill, bedrock, items_at, value_at


class ConverseReply(Reply):
    """Its output is one message, whose content is the reply's blocks."""

    def __init__(self) -> None:
        super().__init__()
        self._whole_blocks: list[Any] = []
        # Each block of a stream has an object for each kind of delta, such as `toolUse`.
        self._blocks: defaultdict[int, defaultdict[str, PartialObject]]
        self._blocks = defaultdict(lambda: defaultdict(PartialObject))

    def read_body(self, body: Json) -> None:
        self._whole_blocks = items_at(body, "output.message.content")
        self._read_stop(body)
        self._read_metadata(body)

    def read_event(self, event: Json) -> None:
        match event:
            case {"contentBlockDelta": {"delta": delta} as holder}:
                self._read_delta(self._blocks[holder.get("contentBlockIndex", 0)], delta)
            case {"contentBlockStart": {"start": start} as holder}:
                for kind, fields in start.items():
                    self._blocks[holder.get("contentBlockIndex", 0)][kind] = PartialObject(fields)
            case {"messageStop": stop}:
                self._read_stop(stop)
                self.complete = True
            case {"metadata": metadata}:
                self._read_metadata(metadata)

    def _read_delta(self, block: defaultdict[str, PartialObject], delta: Json) -> None:
        self.note_text("output", delta.get("text"))
        self.note_text("thinking", value_at(delta, "reasoningContent.text"))
        self.note_text("tool_arguments", value_at(delta, "toolUse.input"))
        for kind, value in delta.items():
            is_object = type(value) is dict and kind != "citation"
            for key, piece in value.items() if is_object else ():
                block[kind].add(key, piece)
            if not is_object:
                block[kind].add(kind, [value] if kind == "citation" else value)

    def _read_stop(self, holder: Json) -> None:
        self.finish_reason = holder.get("stopReason")
        self.keep_details(holder, "additionalModelResponseFields")

    def _read_metadata(self, holder: Json) -> None:
        self.read_counts(holder)
        self.tier = value_at(holder, "serviceTier.type")

    def output(self) -> Any:
        streamed = [
            _block({kind: part.value() for kind, part in block.items()})
            for block in self._blocks.values()
        ]
        return text_or_message(self._whole_blocks or [block for block in streamed if block])

    def bill(self) -> Bill:
        return bedrock.read_usage({"usage": self.counts}, partial=not self.complete)


def _block(deltas: dict[str, Json]) -> Json:
    """Return a streamed block in the shape that it has in a whole reply."""
    match deltas:
        case {"citation": {"citation": citations}}:
            content = [deltas["text"]] if "text" in deltas else []
            return {"citationsContent": {"content": content, "citations": citations}}
        case {"text": text}:
            return text
        case {"toolUse": call}:
            return {"toolUse": call | {"input": parse_if_json(call.get("input") or "{}")}}
        case {"reasoningContent": reasoning} if "redactedContent" not in reasoning:
            return {"reasoningContent": {"reasoningText": reasoning}}
    return deltas


def _tools(body: Json) -> list[Any]:
    return [value_at(tool, "toolSpec") or tool for tool in items_at(body, "toolConfig.tools")]


CONVERSE = Api("converse", ConverseReply, chat_input, _tools)
