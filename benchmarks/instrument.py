"""Measure the time that `afterlog.instrument()` adds to a model call, and to a long chat.

The real clients run on an in-memory transport, so that no network noise hides the difference.
Each request is new text, so that nothing is saved by content that is already stored.
The times are CPU time, writes included: nothing here waits.
"""

import itertools
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import anthropic
import httpx2
import openai
from harness import heading, row, sandbox

import afterlog

ROUNDS, CALLS, CHAT_CALLS = 15, 20, 300
PROSE = "The build failed in the parser, so read the file and fix the loop that skips a line. "
REPLY = PROSE * 3
_numbers = itertools.count()

CHAT = {"id": "c", "model": "m", "usage": {"prompt_tokens": 2500, "completion_tokens": 60}}
BODIES = {
    "/chat/completions": CHAT
    | {"choices": [{"message": {"role": "assistant", "content": REPLY}, "finish_reason": "stop"}]},
    "/responses": {
        "id": "r",
        "model": "m",
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": REPLY}]}],
        "usage": {"input_tokens": 2500, "output_tokens": 60},
    },
    "/v1/messages": {
        "id": "m",
        "model": "m",
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": REPLY}],
        "usage": {"input_tokens": 2500, "output_tokens": 60},
    },
}
_DELTA = {"id": "c", "model": "m", "choices": [{"index": 0, "delta": {"content": "word "}}]}
CHUNK, *LAST_CHUNKS = (
    f"data: {data}\n\n".encode()
    for data in (json.dumps(_DELTA), json.dumps(CHAT | {"choices": []}), "[DONE]")
)


def respond(request: httpx2.Request) -> httpx2.Response:
    if b'"stream":true' in request.content:
        chunks = [CHUNK] * int(request.headers["chunks"])
        return httpx2.Response(200, content=iter(chunks + LAST_CHUNKS))
    return httpx2.Response(200, json=BODIES[request.url.path])


def messages(count: int) -> list[Any]:
    text = (PROSE * 120)[: 10_000 // count - 40]
    return [{"role": "user", "content": f"{next(_numbers)} {text}"} for _ in range(count)]


def timed(job: Callable[[], object]) -> Iterator[float]:
    for _ in range(CALLS):
        started = time.thread_time()
        job()
        yield (time.thread_time() - started) * 1000


def measure(work: str, job: Callable[[], object]) -> None:
    plain: list[float] = []
    recorded: list[float] = []
    for _ in range(ROUNDS):
        plain += timed(job)
        with afterlog.instrument(), afterlog.span(work):
            recorded += timed(job)
    with afterlog.Store() as store:
        assert store.run().model_calls == CALLS
    report(work, statistics.median(plain), statistics.median(recorded))


def measure_chat(call: Callable[[list[Any]], object]) -> None:
    """Time a chat whose history grows by 4 kB of source code a call."""
    source = "".join(path.read_text() for path in sorted(Path(os.__file__).parent.glob("*.py")))

    def chat() -> list[float]:
        history, times = [], []
        for turn in range(CHAT_CALLS):
            history.append({"role": "user", "content": source[turn * 4000 :][:4000]})
            started = time.thread_time()
            call(history)
            times.append((time.thread_time() - started) * 1000)
            history.append({"role": "assistant", "content": REPLY})
        return times

    plain = chat()
    with afterlog.instrument(), afterlog.span("chat"):
        recorded = chat()
    for end in (CHAT_CALLS // 5, CHAT_CALLS):
        alone, instrumented = (statistics.median(ms[end - CALLS : end]) for ms in (plain, recorded))
        report(f"Messages, calls {end - CALLS + 1} to {end} of a chat", alone, instrumented)


def report(work: str, alone: float, instrumented: float) -> None:
    baseline = f"the client alone: {alone:.2f} ms"
    row(work, f"adds {instrumented - alone:.2f} ms", baseline, f"{instrumented / alone:.2f}x")


def main() -> None:
    http = httpx2.Client(transport=httpx2.MockTransport(respond))
    gpt = openai.OpenAI(base_url="http://127.0.0.1", api_key="none", http_client=http)
    claude = anthropic.Anthropic(base_url="http://127.0.0.1", api_key="none", http_client=http)
    chat = gpt.chat.completions.create
    heading("A model call with a 10 kB request, under `instrument()`")
    measure("Chat Completions, 1 message", lambda: chat(model="m", messages=messages(1)))
    measure("Chat Completions, 20 messages", lambda: chat(model="m", messages=messages(20)))
    measure("Responses, 20 messages", lambda: gpt.responses.create(model="m", input=messages(20)))
    measure(
        "Messages, 20 messages",
        lambda: claude.messages.create(model="m", max_tokens=99, messages=messages(20)),
    )

    def streamed(chunks: int) -> object:
        headers = {"chunks": str(chunks)}
        return list(chat(model="m", messages=messages(1), stream=True, extra_headers=headers))

    measure("Chat Completions, 1 message, streamed in 50 chunks", lambda: streamed(50))
    measure("The same in 1,000 chunks", lambda: streamed(1000))
    heading("A chat that grows by 4 kB a call, under `instrument()`")
    measure_chat(lambda chat: claude.messages.create(model="m", max_tokens=99, messages=chat))


if __name__ == "__main__":
    with sandbox():
        main()
