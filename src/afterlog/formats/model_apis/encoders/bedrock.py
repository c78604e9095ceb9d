"""Replies of Amazon Bedrock's Converse API."""

from collections.abc import Iterator

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, json_text, present


def _body(reply: StoredReply) -> Json:
    message = {"role": "assistant", "content": reply.blocks()}
    return {"output": {"message": message}} | _stop(reply) | _metadata(reply)


def _stop(reply: StoredReply) -> Json:
    return {"stopReason": reply.finish_reason} | reply.details


def _metadata(reply: StoredReply) -> Json:
    tier = present(serviceTier=present(type=reply.tier))
    return {"usage": reply.counts, "metrics": {"latencyMs": 0}} | tier


def _events(reply: StoredReply) -> Iterator[Json]:
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(reply.blocks()):
        place = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            start = {key: value for key, value in call.items() if key != "input"}
            yield {"contentBlockStart": {"start": {"toolUse": start}} | place}
        for delta in _deltas(reply, block):
            yield {"contentBlockDelta": {"delta": delta} | place}
        yield {"contentBlockStop": place}


def _deltas(reply: StoredReply, block: Json) -> list[Json]:
    match block:
        case {"text": text}:
            return [{"text": piece} for piece in reply.pieces(text)]
        case {"toolUse": call}:
            return [{"toolUse": {"input": json_text(call.get("input", {}))}}]
        case {"reasoningContent": {"reasoningText": reasoning}}:
            return [{"reasoningContent": {key: value}} for key, value in reasoning.items()]
        case {"citationsContent": {"content": content, "citations": citations}}:
            return [*content, *({"citation": citation} for citation in citations)]
    return [block]


def _last_events(reply: StoredReply) -> list[Json]:
    return [{"messageStop": _stop(reply)}, {"metadata": _metadata(reply)}]


CONVERSE = Encoder(_body, _events, _last_events)
