"""Replies of OpenAI's Responses API."""

from collections.abc import Iterator

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, present

_STATUSES = ("completed", "failed", "cancelled", "incomplete")
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}


def _body(reply: StoredReply) -> Json:
    body = _empty_response(reply) | {"output": _items(reply), "usage": reply.counts or None}
    if (reason := reply.finish_reason or "completed") in _STATUSES:
        return body | {"status": reason}
    return body | {"status": "incomplete", "incomplete_details": {"reason": reason}}


def _empty_response(reply: StoredReply) -> Json:
    return {
        "id": reply.id,
        "object": "response",
        "created_at": 1,
        "model": reply.model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "incomplete_details": None,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        **present(service_tier=reply.tier),
    }


def _items(reply: StoredReply) -> list[Json]:
    """Return the output's items, with the parts of each message put back into it."""
    items = reply.blocks(type="output_text", annotations=[])
    for message in reversed(reply.details.get("messages", ())):
        parts = slice(message["first"], message["first"] + message["parts"])
        item = {"type": "message", "role": "assistant", "status": "completed"}
        kept = present(id=message.get("id"), phase=message.get("phase"))
        items[parts] = [item | kept | {"content": items[parts]}]
    return items


def _events(reply: StoredReply) -> Iterator[Json]:
    yield {"type": "response.created", "response": _empty_response(reply)}
    for index, item in enumerate(_items(reply)):
        for event in _item_events(reply, item):
            yield event | {"output_index": index}


def _item_events(reply: StoredReply, item: Json) -> Iterator[Json]:
    kind, place = item.get("type", ""), {"item_id": item.get("id", "")}
    if kind == "message":
        start = item | {"content": [], "status": "in_progress"}
        yield {"type": "response.output_item.added", "item": start}
        for index, part in enumerate(item["content"]):
            for event in _part_events(reply, part):
                yield event | place | {"content_index": index}
    elif (key := _ARGUMENTS.get(kind)) and key in item:
        yield {"type": "response.output_item.added", "item": item | {key: ""}}
        yield {"type": f"response.{kind}_{key}.delta", "delta": item[key], **place}
        yield {"type": f"response.{kind}_{key}.done", key: item[key], **place}
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}


def _part_events(reply: StoredReply, part: Json) -> Iterator[Json]:
    if part.get("type") == "output_text":
        yield {"type": "response.content_part.added", "part": part | {"text": ""}}
        for piece in reply.pieces(part["text"]):
            yield {"type": "response.output_text.delta", "delta": piece, "logprobs": []}
        yield {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
    else:
        yield {"type": "response.content_part.added", "part": part}
    yield {"type": "response.content_part.done", "part": part}


def _last_events(reply: StoredReply) -> Iterator[Json]:
    body = _body(reply)
    status = "incomplete" if body["status"] == "cancelled" else body["status"]
    yield {"type": f"response.{status}", "response": body}


RESPONSES = Encoder(_body, _events, _last_events)
