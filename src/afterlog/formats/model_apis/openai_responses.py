"""OpenAI's Responses API."""

from typing import Any

from afterlog.formats.model_apis.base import (
    Api,
    Json,
    PartialObject,
    Reply,
    error_text,
    text_or_message,
    with_system,
)
from afterlog.formats.usage import Bill, openai


class ResponsesReply(Reply):
    """Its output is one message, whose content is the reply's items.

    An item of type `message` is replaced by its parts. `details["messages"]` has the rest of each:
    its `id` and `phase`, the index of its `first` part, and its number of `parts`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, PartialObject] = {}

    def read_body(self, body: Json) -> None:
        self.read_common_fields(body)
        if body.get("output"):
            self._items = dict(enumerate(map(PartialObject, body["output"])))
        if body.get("status") not in ("queued", "in_progress"):
            cut_off_reason = (body.get("incomplete_details") or {}).get("reason")
            self.finish_reason, self.complete = cut_off_reason or body.get("status"), True

    def read_event(self, event: Json) -> None:
        kind = event.get("type", "")
        if kind == "error" or event.get("error"):
            self.error = error_text(event.get("error") or event)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.read_body(event["response"])
        elif "response" in event:
            self.read_common_fields(event["response"])
        elif kind.startswith("response.output_item."):
            # Some hosts number nothing, and send each item only when it is done.
            last = len(self._items) - 1
            is_last = last in self._items and self._is_same(self._items[last], event["item"])
            index = event.get("output_index", last if is_last else last + 1)
            self._items[index] = PartialObject(event["item"])
        elif kind.endswith(".delta") and "audio" not in kind:
            self._read_delta(kind, event)

    @staticmethod
    def _is_same(item: PartialObject, other: Json) -> bool:
        return all(item.fields.get(key) == other.get(key) for key in ("type", "id", "call_id"))

    def _read_delta(self, kind: str, event: Json) -> None:
        index, piece = event.get("output_index", max(len(self._items) - 1, 0)), event["delta"]
        if index not in self._items:
            self._items[index] = PartialObject({"type": "message"})
        if "_call" in kind:
            self._items[index].add("arguments" if "arguments" in kind else "input", piece)
            self.note_text("tool_arguments", piece)
        else:
            self._items[index].add("text", piece)
            self.note_text("thinking" if "reasoning" in kind else "output", piece)

    def output(self) -> Any:
        parts: list[Any] = []
        messages = []
        for item in (partial.value() for partial in self._items.values()):
            if item.get("type") != "message":
                parts.append(item)
                continue
            unfinished = [{"type": "output_text", "text": item["text"]}] if "text" in item else []
            content = unfinished or item.get("content") or []
            kept = {key: item[key] for key in ("id", "phase") if item.get(key)}
            messages.append(kept | {"first": len(parts), "parts": len(content)})
            parts += content
        self.keep_details({"messages": messages}, "messages")
        return text_or_message(parts)

    def bill(self) -> Bill:
        reply = {"usage": self.counts, "output": [item.fields for item in self._items.values()]}
        return openai.read_usage(reply, partial=not self.complete)


def _input(body: Json) -> list[Any]:
    value = body.get("input") or []
    items = value if isinstance(value, list) else [value]
    return with_system(body.get("instructions"), [_as_message(item) for item in items])


def _as_message(item: object) -> object:
    """Wrap an item as a message. Tool calls and results have no role in this API."""
    if not isinstance(item, dict):
        return {"role": "user", "content": item}
    if "role" in item:
        return item
    is_result = str(item.get("type")).endswith(("_output", "_response"))
    return {"role": "tool" if is_result else "assistant", "content": [item]}


RESPONSES = Api("responses", ResponsesReply, _input)
