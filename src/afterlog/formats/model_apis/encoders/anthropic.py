"""Replies of Anthropic's Messages API."""

from collections.abc import Iterator

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, json_text


def _body(reply: StoredReply) -> Json:
    return _empty_message(reply) | {"content": reply.blocks(type="text")} | _stop(reply)


def _empty_message(reply: StoredReply) -> Json:
    message = {"id": reply.id, "type": "message", "role": "assistant", "model": reply.model}
    stop = {"stop_reason": None, "stop_sequence": None}
    return {**message, **stop, "content": [], "usage": reply.counts}


def _stop(reply: StoredReply) -> Json:
    return {"stop_reason": reply.finish_reason, "stop_sequence": None} | reply.details


def _events(reply: StoredReply) -> Iterator[Json]:
    yield {"type": "message_start", "message": _empty_message(reply)}
    for index, block in enumerate(reply.blocks(type="text")):
        start, deltas = _split(reply, block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}


def _split(reply: StoredReply, block: Json) -> tuple[Json, list[Json]]:
    """Return a block as it is when it starts, and the deltas that complete it."""
    match block:
        case {"type": "text", "text": text}:
            citations = block.get("citations") or []
            deltas = [{"type": "citations_delta", "citation": item} for item in citations]
            deltas += [{"type": "text_delta", "text": piece} for piece in reply.pieces(text)]
            return block | {"text": ""} | ({"citations": []} if citations else {}), deltas
        case {"type": "thinking", "thinking": text, "signature": signature}:
            return block | {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": text},
                {"type": "signature_delta", "signature": signature},
            ]
        case {"input": arguments}:
            delta = {"type": "input_json_delta", "partial_json": json_text(arguments)}
            return block | {"input": {}}, [delta]
    return block, []


def _last_events(reply: StoredReply) -> Iterator[Json]:
    yield {"type": "message_delta", "delta": _stop(reply), "usage": reply.counts}
    yield {"type": "message_stop"}


MESSAGES = Encoder(_body, _events, _last_events)
