"""Replies of OpenAI's Completions API, and of Llama, Mistral and Titan on Bedrock."""

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, present


def _body(reply: StoredReply, *, streamed: bool = False) -> Json:
    text, reason = reply.output or "", reply.finish_reason
    if "meta.llama" in reply.model:
        return {"generation": text, "stop_reason": reason}
    if "mistral.m" in reply.model:
        return {"outputs": [{"text": text, "stop_reason": reason}]}
    if "amazon.titan" in reply.model:
        result = {"outputText": text, "completionReason": reason}
        return result if streamed else {"results": [result]}
    body = {"id": reply.id, "object": "text_completion", "created": 1, "model": reply.model}
    choice = {"index": 0, "text": text, "finish_reason": reason}
    return body | {"choices": [choice]} | present(usage=reply.counts)


def _events(reply: StoredReply) -> list[Json]:
    unfinished = reply._replace(finish_reason=None, counts={})
    pieces = reply.pieces(reply.output or "")
    return [_body(unfinished._replace(output=piece), streamed=True) for piece in pieces]


COMPLETIONS = Encoder(
    _body, _events, lambda reply: [_body(reply._replace(output=""), streamed=True)]
)
