"""A model API on loopback that plays back the answers it is given, and what those look like."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP, STALL = object(), object()
"""In place of an answer or an event: drop the connection, or keep it open and say no more."""


@dataclass
class Refusal:
    status: int
    message: str = "slow down"
    headers: dict = field(default_factory=lambda: {"retry-after-ms": "20"})


@dataclass
class Raw:
    """A response of any kind. A number among its chunks is a pause, in seconds."""

    content_type: str
    chunks: list
    headers: dict = field(default_factory=dict)


class ModelServer(ThreadingHTTPServer):
    """An answer is a body, a list of events, a `Raw` or a `Refusal`. The last answer repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = [], []
        self.stalled, self.closing = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that leave early are what several tests are about."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, dict(self.headers), body))
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, Refusal):
            error = {"error": {"type": "refused", "message": answer.message}}
            self._json(answer.status, error, answer.headers)
        elif isinstance(answer, dict):
            self._json(200, answer, {})
        elif isinstance(answer, Raw):
            self._stream(answer)
        elif not self._breaks_off(answer):
            self._stream(Raw("text/event-stream", answer))

    def _stream(self, raw):
        head = {"content-type": raw.content_type, "transfer-encoding": "chunked"}
        self._head(200, head | raw.headers)
        for item in raw.chunks:
            if self._breaks_off(item):
                return
            if isinstance(item, float):
                time.sleep(item)
            else:
                self._chunk(item if isinstance(item, bytes) else encode(item))
        self._chunk(b"")

    def _breaks_off(self, item):
        if item is STALL:
            self.server.stalled.set()
            self.server.closing.wait()
        self.close_connection = item is STALL or item is HANG_UP
        return self.close_connection

    def _json(self, status, value, headers):
        body = json.dumps(value).encode()
        self._head(
            status, {"content-type": "application/json", "content-length": len(body)} | headers
        )
        self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *args):
        pass


def encode(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


# Every reply costs 5 fresh, 1,000 cached and 100 newly cached tokens in, and 40 out.
TEXT = "Héllo there"
PIECES = ("Héllo", " there")
ARGUMENTS = ('{"city": ', '"Oslo"}')
_CACHE = {"cached_tokens": 1000, "cache_write_tokens": 100}

_CHAT = {"id": "chatcmpl-1", "created": 1, "model": "gpt-5-mini-0807"}
_CHAT_USAGE = {"prompt_tokens": 1105, "completion_tokens": 40, "total_tokens": 1145}
_CHAT_USAGE |= {"prompt_tokens_details": _CACHE}
CHAT_CALL = {"id": "call_1", "type": "function"}
CHAT_CALL |= {"function": {"name": "weather", "arguments": "".join(ARGUMENTS)}}


def chat(text=TEXT, *, tool=False, reason=None):
    message = {"role": "assistant", "content": text} | ({"tool_calls": [CHAT_CALL]} if tool else {})
    reason = reason or ("tool_calls" if tool else "stop")
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    return _CHAT | {"object": "chat.completion", "choices": choices, "usage": _CHAT_USAGE}


def chat_events(*, tool=False):
    head = _CHAT | {"object": "chat.completion.chunk"}
    deltas = [{"role": "assistant", "content": PIECES[0]}, {"content": PIECES[1]}]
    if tool:
        opening = CHAT_CALL | {"function": {"name": "weather", "arguments": ""}}
        calls = [opening, *({"function": {"arguments": piece}} for piece in ARGUMENTS)]
        deltas += [{"tool_calls": [call | {"index": 0}]} for call in calls]
    choices = [{"delta": delta} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": "tool_calls" if tool else "stop"})
    events = [head | {"choices": [choice | {"index": 0}]} for choice in choices]
    return [*events, head | {"choices": [], "usage": _CHAT_USAGE}, "[DONE]"]


RESPONSE_CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather"}
RESPONSE_CALL |= {"arguments": "".join(ARGUMENTS)}


def response(text=TEXT, *, tool=False):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    usage = {"input_tokens": 1105, "output_tokens": 40, "total_tokens": 1145}
    usage |= {"input_tokens_details": _CACHE, "output_tokens_details": {"reasoning_tokens": 30}}
    output = [message | {"content": [part]}, *([RESPONSE_CALL] if tool else [])]
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5-mini-0807"}
    head |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    return head | {"status": "completed", "output": output, "usage": usage}


def response_events(*, tool=False):
    whole = response(tool=tool)
    at = {"output_index": 0, "content_index": 0, "item_id": "msg_1"}
    begun = whole | {"status": "in_progress", "output": [], "usage": None}
    delta = {"type": "response.output_text.delta", "logprobs": [], **at}
    events = [
        {"type": "response.created", "response": begun},
        {"type": "response.output_item.added", "item": whole["output"][0] | {"content": []}, **at},
        {"type": "response.content_part.added", "part": {"type": "output_text", "text": ""}, **at},
        *(delta | {"delta": piece} for piece in PIECES),
        {"type": "response.completed", "response": whole},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


MESSAGE_CALL = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {"city": "Oslo"}}


def message(text=TEXT, *, tool=False):
    usage = {"input_tokens": 5, "output_tokens": 40, "cache_read_input_tokens": 1000}
    usage |= {"cache_creation_input_tokens": 100}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 60, "ephemeral_5m_input_tokens": 40}}
    content = [{"type": "text", "text": text}, *([MESSAGE_CALL] if tool else [])]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-test-0807"}
    reason = "tool_use" if tool else "end_turn"
    return head | {"content": content, "stop_reason": reason, "usage": usage}


def message_events(*, tool=False):
    whole = message(tool=tool)
    begun = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in PIECES])]
    if tool:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ARGUMENTS]
        blocks.append((MESSAGE_CALL | {"input": {}}, deltas))
    events = [{"type": "message_start", "message": whole | begun}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    last = {"delta": {"stop_reason": whole["stop_reason"]}, "usage": {"output_tokens": 40}}
    return [*events, {"type": "message_delta", **last}, {"type": "message_stop"}]
