"""A stored reply or an error, as the HTTP response to a request."""

import binascii
import struct

import msgspec

from afterlog.formats.model_apis.answer import Answer
from afterlog.formats.model_apis.base import Json
from afterlog.formats.model_apis.encoders.anthropic import MESSAGES
from afterlog.formats.model_apis.encoders.base import StoredReply
from afterlog.formats.model_apis.encoders.bedrock import CONVERSE
from afterlog.formats.model_apis.encoders.completions import COMPLETIONS
from afterlog.formats.model_apis.encoders.gemini import GEMINI
from afterlog.formats.model_apis.encoders.ollama import OLLAMA_CHAT, OLLAMA_GENERATE
from afterlog.formats.model_apis.encoders.openai_chat import CHAT
from afterlog.formats.model_apis.encoders.openai_responses import RESPONSES
from afterlog.formats.model_apis.request import ModelRequest
from afterlog.formats.usage import value_at

ENCODERS = {
    "messages": MESSAGES,
    "chat.completions": CHAT,
    "responses": RESPONSES,
    "gemini": GEMINI,
    "converse": CONVERSE,
    "ollama.chat": OLLAMA_CHAT,
    "ollama.generate": OLLAMA_GENERATE,
    "completions": COMPLETIONS,
}
"""By the API's name. A reply of an embeddings API is stored whole, and needs none."""

_JSON = "application/json"
_AWS_STRING = b"\x07"
_encode = msgspec.json.encode


def encode_reply(request: ModelRequest, reply: StoredReply) -> Answer:
    """Return a reply in the form that a request asks for, streamed or not."""
    if request.api.name == "embeddings":
        content_type, body = _JSON, reply.details["body"].encode()
    elif request.stream:
        content_type, body = _stream(request, _events(request, reply))
    elif reply.error:
        return encode_error(request, 502, reply.error)
    else:
        content_type, body = _JSON, _wrapped(request, ENCODERS[request.api.name].body(reply))
    request_id = {"x-amzn-requestid": reply.id} if _is_bedrock(request) and reply.id else {}
    return Answer(200, {"content-type": content_type} | request_id, body)


def encode_error(request: ModelRequest, status: int, error: str) -> Answer:
    """Return an error that tells the client not to try again. `error` is `code: message`."""
    headers = {"content-type": _JSON, "x-should-retry": "false"}
    body = _error_body(request, status, error)
    if _is_bedrock(request):
        body = {"message": value_at(body, "error.message"), "__type": value_at(body, "error.type")}
    return Answer(status, headers, _encode(body))


def _error_body(request: ModelRequest, status: int, error: str) -> Json:
    code, _, message = error.partition(": ")
    if not (message and code.replace(".", "_").isidentifier()):
        code, message = "", error
    if request.api.name.startswith("ollama"):
        return {"error": error}
    if request.api.name == "gemini":
        return {"error": {"code": status, "status": code, "message": message}}
    return {"type": "error", "error": {"type": code, "code": code, "message": message}}


def _events(request: ModelRequest, reply: StoredReply) -> list[Json]:
    encoder = ENCODERS[request.api.name]
    events = list(encoder.events(reply))
    if reply.error:
        return [*events, _error_body(request, 500, reply.error)]
    events += encoder.last_events(reply)
    if encoder is RESPONSES:
        return [event | {"sequence_number": number} for number, event in enumerate(events)]
    # Unless it asks for the counts, a program may not expect a chunk that has no choices.
    if encoder is CHAT and not value_at(request.body, "stream_options.include_usage"):  # noqa: SIM102
        if reply.counts:
            events[-1] = events[-2] | {"usage": events.pop()["usage"]}
    return events


def _stream(request: ModelRequest, events: list[Json]) -> tuple[str, bytes]:
    """Return a stream's content type and its bytes."""
    api = request.api.name
    if _is_bedrock(request):
        is_wrapped = not request.url.path.endswith("converse-stream")
        frames = (_aws_event(event, is_wrapped) for event in events)
        return "application/vnd.amazon.eventstream", b"".join(frames)
    texts = [_wrapped(request, event) for event in events]
    if api.startswith("ollama"):
        return "application/x-ndjson", b"\n".join([*texts, b""])
    if api == "gemini" and "alt=sse" not in request.url.query:
        return _JSON, b"[" + b",\r\n".join(texts) + b"]"
    if api in ("messages", "responses"):
        names = (event["type"].encode() for event in events)
        frames = (b"event: %s\ndata: %s\n\n" % pair for pair in zip(names, texts, strict=True))
    else:
        done = [] if api == "gemini" else [b"[DONE]"]
        frames = (b"data: %s\n\n" % text for text in texts + done)
    return "text/event-stream", b"".join(frames)


def _wrapped(request: ModelRequest, body: Json) -> bytes:
    """Return a body or an event as JSON. Google's Code Assist puts it inside another object."""
    is_wrapped = "/v1internal" in request.url.path and "error" not in body
    return _encode({"response": body} if is_wrapped else body)


def _is_bedrock(request: ModelRequest) -> bool:
    return "/model/" in request.url.path


def _aws_event(event: Json, is_wrapped: bool) -> bytes:
    """Return a message of AWS's binary event stream. InvokeModel wraps the model's own event."""
    if "error" in event:
        kind, name, payload = "exception", "modelStreamErrorException", event["error"]
    elif is_wrapped:
        chunk = binascii.b2a_base64(_encode(event), newline=False).decode()
        kind, name, payload = "event", "chunk", {"bytes": chunk}
    else:
        kind, (name, payload) = "event", *event.items()
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": _JSON}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + _AWS_STRING + len(text).to_bytes(2) + text.encode()
        for key, text in fields.items()
    )
    body = _encode(payload)
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + body)


def _with_checksum(data: bytes) -> bytes:
    return data + binascii.crc32(data).to_bytes(4)
