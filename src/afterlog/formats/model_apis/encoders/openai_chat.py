"""Replies of OpenAI's Chat Completions API."""

from collections.abc import Iterator

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, present


def _body(reply: StoredReply) -> Json:
    choices = [
        {"index": index, "message": message, "finish_reason": reply.finish_reason}
        for index, message in enumerate(reply.messages())
    ]
    return _envelope(reply, "chat.completion", choices) | present(usage=reply.counts)


def _envelope(reply: StoredReply, kind: str, choices: list[Json]) -> Json:
    fields = {"id": reply.id, "object": kind, "created": 1, "model": reply.model}
    return fields | present(service_tier=reply.tier) | {"choices": choices}


def _chunk(reply: StoredReply, index: int, delta: Json, finish_reason: str | None = None) -> Json:
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
    return _envelope(reply, "chat.completion.chunk", [choice])


def _events(reply: StoredReply) -> Iterator[Json]:
    for index, message in enumerate(reply.messages()):
        first = dict(message)
        calls = first.pop("tool_calls", None) or []
        pieces = reply.pieces(text) if type(text := first.get("content")) is str else []
        yield _chunk(reply, index, first | {"content": ""} if pieces else first)
        for piece in pieces:
            yield _chunk(reply, index, {"content": piece})
        for position, call in enumerate(calls):
            yield _chunk(reply, index, {"tool_calls": [call | {"index": position}]})


def _last_events(reply: StoredReply) -> Iterator[Json]:
    for index in range(len(reply.messages())):
        yield _chunk(reply, index, {}, reply.finish_reason)
    if reply.counts:
        yield _envelope(reply, "chat.completion.chunk", []) | {"usage": reply.counts}


CHAT = Encoder(_body, _events, _last_events)
