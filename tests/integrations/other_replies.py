"""The replies of Gemini, Bedrock, Ollama and embeddings, for `ModelServer`."""

import base64
import json
import struct
import zlib

from integrations.model_server import ARGUMENTS, PIECES, TEXT, Raw

CITY = {"city": "Oslo"}
SIGNATURE = "c2lnbmVk"

# These cost 5 fresh and 1,000 cached tokens in, and 40 out.
_GEMINI_USAGE = {"promptTokenCount": 1005, "cachedContentTokenCount": 1000}
_GEMINI_USAGE |= {"candidatesTokenCount": 10, "thoughtsTokenCount": 30, "totalTokenCount": 1045}
GEMINI_CALL = {"functionCall": {"name": "weather", "args": CITY}, "thoughtSignature": SIGNATURE}


def _gemini(parts, last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    head = {"modelVersion": "gemini-test-0807", "responseId": "g1"}
    if not last:
        return head | {"candidates": [candidate]}
    candidates = [candidate | {"finishReason": "STOP"}]
    return head | {"candidates": candidates, "usageMetadata": _GEMINI_USAGE}


def gemini(*, tool=False):
    return _gemini([{"text": TEXT}, *([GEMINI_CALL] if tool else [])], last=True)


def gemini_events(*, tool=False):
    last = [GEMINI_CALL] if tool else [{"text": ""}]
    return [*(_gemini([{"text": piece}], last=False) for piece in PIECES), _gemini(last, last=True)]


_CONVERSE_USAGE = {"inputTokens": 5, "outputTokens": 40, "cacheReadInputTokens": 1000}
_CONVERSE_END = {"usage": _CONVERSE_USAGE | {"totalTokens": 1045}, "metrics": {"latencyMs": 1}}
CONVERSE_CALL = {"toolUse": {"toolUseId": "tooluse_1", "name": "weather", "input": CITY}}
CONVERSE_THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": SIGNATURE}}}


def converse(*, tool=False):
    content = [CONVERSE_THOUGHT, {"text": TEXT}, CONVERSE_CALL] if tool else [{"text": TEXT}]
    output = {"message": {"role": "assistant", "content": content}}
    return {"output": output, "stopReason": "tool_use" if tool else "end_turn"} | _CONVERSE_END


def converse_events(*, tool=False):
    def delta(index, **fields):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}

    events = [delta(int(tool), text=piece) for piece in PIECES]
    if tool:
        start = {"toolUse": {"toolUseId": "tooluse_1", "name": "weather"}}
        events = [
            delta(0, reasoningContent={"text": "Hm."}),
            delta(0, reasoningContent={"signature": SIGNATURE}),
            *events,
            {"contentBlockStart": {"contentBlockIndex": 2, "start": start}},
            *(delta(2, toolUse={"input": piece}) for piece in ARGUMENTS),
        ]
    stop = {"messageStop": {"stopReason": "tool_use" if tool else "end_turn"}}
    return [{"messageStart": {"role": "assistant"}}, *events, stop, {"metadata": _CONVERSE_END}]


def aws_frame(name, payload, kind="event"):
    fields = {f":{kind}-type": name, ":message-type": kind, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def converse_stream(events):
    frames = [aws_frame(name, payload) for event in events for name, payload in event.items()]
    return Raw("application/vnd.amazon.eventstream", frames)


def invoke_stream(events):
    """InvokeModel wraps each of the model's own events."""
    wrapped = [{"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events]
    return converse_stream([{"chunk": chunk} for chunk in wrapped])


# These cost 1,005 tokens in, and 40 out.
OLLAMA_CALL = {"function": {"name": "weather", "arguments": CITY}}
_OLLAMA_END = {"done": True, "done_reason": "stop", "prompt_eval_count": 1005, "eval_count": 40}


def _ollama(text, tool=False):
    message = {"role": "assistant", "content": text}
    message |= {"tool_calls": [OLLAMA_CALL]} if tool else {}
    return {"model": "llama-0807", "message": message, "done": False}


def ollama(*, tool=False):
    return _ollama(TEXT, tool) | _OLLAMA_END


def ollama_events(*, tool=False):
    return [*map(_ollama, PIECES), _ollama("", tool) | _OLLAMA_END]


def json_lines(events):
    return Raw("application/x-ndjson", [json.dumps(event).encode() + b"\n" for event in events])


def embeddings():
    data = [{"object": "embedding", "index": n, "embedding": [0.1, -0.25]} for n in range(2)]
    usage = {"prompt_tokens": 7, "total_tokens": 7}
    return {"object": "list", "data": data, "model": "text-embedding-3-small", "usage": usage}
