"""Replies of Google's `generateContent`."""

from collections.abc import Iterator

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, present


def _body(reply: StoredReply) -> Json:
    body = _envelope(reply) | present(usageMetadata=reply.counts)
    if "promptFeedback" in reply.details:  # the prompt was blocked
        return body | reply.details
    ending = present(finishReason=reply.finish_reason) | reply.details
    candidates = [
        {"index": index, "content": content} | ending
        for index, content in enumerate(_contents(reply))
    ]
    return body | {"candidates": candidates}


def _envelope(reply: StoredReply) -> Json:
    return present(modelVersion=reply.model, responseId=reply.id)


def _contents(reply: StoredReply) -> list[Json]:
    if type(reply.output) is list:
        return reply.output
    return [{"role": "model", "parts": [{"text": reply.output or ""}]}]


def _events(reply: StoredReply) -> Iterator[Json]:
    """Yield the parts of a reply that broke off. One that is whole is a single, last event."""
    for index, content in enumerate(_contents(reply) if reply.error else ()):
        for part in content["parts"]:
            is_plain = part.keys() == {"text"}
            for piece in [{"text": p} for p in reply.pieces(part["text"])] if is_plain else [part]:
                candidate = {"index": index, "content": content | {"parts": [piece]}}
                yield _envelope(reply) | {"candidates": [candidate]}


GEMINI = Encoder(_body, _events, lambda reply: [_body(reply)])
