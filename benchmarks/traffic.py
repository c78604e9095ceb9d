"""The workload for capture and replay: an agent's session of 100 streamed calls to a mock model.

Each request repeats the conversation so far, so 23 MB is sent, of which 0.4 MB is new. The text is
the standard library's source, which compresses as an agent's files do. The prompt holds a secret.

Run as a program, this sends the session to the server that ANTHROPIC_BASE_URL names.
"""

import http.client
import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

CALLS, WORDS_IN_REPLY = 100, 40
SECRET = "ghp_" + "r8Kq2Vx7Lm4T" * 3
API_KEY = "sk-ant-api03-" + "Zt5Hn9Wc3Jd6" * 7
MODEL = "claude-sonnet-4-5"
HEADERS = {"content-type": "application/json", "x-api-key": API_KEY}

_SOURCE = "".join(path.read_text() for path in sorted(Path(os.__file__).parent.glob("[a-e]*.py")))
_PROSE = " ".join(_SOURCE[-200_000:].split()).split(" ")


def _reply(turn: int) -> list[dict[str, Any]]:
    words = _PROSE[turn * WORDS_IN_REPLY :][:WORDS_IN_REPLY]
    call = {"id": f"toolu_01{turn:022}", "name": "Read", "input": {"file_path": f"part{turn}.py"}}
    return [{"type": "text", "text": " ".join(words)}, {"type": "tool_use", **call}]


def _requests() -> Iterator[bytes]:
    schema = {"type": "object", "properties": {"file_path": {"type": "string"}}}
    tools = [
        {"name": name, "description": _SOURCE[n * 2000 :][:2000], "input_schema": schema}
        for n, name in enumerate(["Read", *(f"Tool{n}" for n in range(11))])
    ]
    body = {"model": MODEL, "max_tokens": 8000, "stream": True, "tools": tools}
    body["system"] = _SOURCE[24_000:30_000]
    messages: list[Any] = [{"role": "user", "content": f"Review the code. My token is {SECRET}"}]
    for turn in range(CALLS):
        yield json.dumps(body | {"messages": messages}).encode()
        reply, text = _reply(turn), _SOURCE[30_000 + turn * 3300 :][:3300]
        result = {"type": "tool_result", "tool_use_id": reply[1]["id"], "content": text}
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": [result]}]


REQUESTS = list(_requests())


def _events(turn: int) -> list[dict[str, Any]]:
    text, call = _reply(turn)
    usage = {"input_tokens": 900, "cache_read_input_tokens": 8000 + 900 * turn, "output_tokens": 1}
    message = {"id": f"msg_01{turn:022}", "type": "message", "role": "assistant", "model": MODEL}
    first, *rest = text["text"].split(" ")
    words = [{"type": "text_delta", "text": word} for word in (first, *(f" {w}" for w in rest))]
    arguments = [{"type": "input_json_delta", "partial_json": json.dumps(call["input"])}]
    events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
    blocks = [(text | {"text": ""}, words), (call | {"input": {}}, arguments)]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 70}}
    return [*events, {"type": "message_delta", **end}, {"type": "message_stop"}]


class _Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in _events(body.count(b'"tool_use_id"')):
            data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if self.server.pause:
                time.sleep(self.server.pause)
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args: object) -> None:
        pass


@contextmanager
def model_server(pause: float = 0) -> Iterator[str]:
    """Serve the mock model on loopback, and yield its URL. It waits `pause` after each event."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Model) as server:
        server.pause = pause
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def send_all(url: str, requests: Sequence[bytes] = REQUESTS) -> None:
    """Send the requests on one connection, and read each reply to its end."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        for body in requests:
            connection.request("POST", f"{parts.path}/v1/messages", body, HEADERS)
            reply = connection.getresponse().read()
            if b"message_stop" not in reply:
                raise RuntimeError(f"The reply is not whole: {reply[:300]!r}")


if __name__ == "__main__":
    send_all(os.environ["ANTHROPIC_BASE_URL"])
