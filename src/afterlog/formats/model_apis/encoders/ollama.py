"""Replies of Ollama's `/api/chat` and `/api/generate`."""

from collections.abc import Callable, Iterator

from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.base import Encoder, StoredReply, present


def _encoder(fields_of: Callable[[Json], Json]) -> Encoder:
    """Return the encoder of an endpoint that gives a message, or a piece of one, as `fields_of`."""

    def line(reply: StoredReply, message: Json) -> Json:
        message = {"role": "assistant"} | message | {"content": message.get("content") or ""}
        return {"model": reply.model, "done": False} | fields_of(message)

    def events(reply: StoredReply) -> Iterator[Json]:
        message = reply.messages()[0]
        first, *others = reply.pieces(message["content"] or "") or [""]
        yield line(reply, message | {"content": first})
        yield from (line(reply, {"content": piece}) for piece in others)

    return Encoder(
        lambda reply: line(reply, reply.messages()[0]) | _ending(reply),
        events,
        lambda reply: [line(reply, {}) | _ending(reply)],
    )


def _ending(reply: StoredReply) -> Json:
    return {
        "done": True,
        "done_reason": reply.finish_reason,
        "prompt_eval_count": reply.counts.get("prompt_tokens"),
        "eval_count": reply.counts.get("completion_tokens"),
    }


OLLAMA_CHAT = _encoder(lambda message: {"message": message})
OLLAMA_GENERATE = _encoder(
    lambda message: {"response": message["content"]} | present(thinking=message.get("thinking"))
)
