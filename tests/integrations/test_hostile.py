"""Requests and replies that are JSON, but not in their API's shape."""

import json
import random

import pytest
from integrations import model_server as mock
from integrations import other_replies as other
from integrations import test_tool_steps as chats

import afterlog
from afterlog.formats.model_apis.routes import read_request
from afterlog.integrations.exchange import Exchanges

ODD_VALUES = [None, True, -1, 1.5, 10**30, "", "x", "\ud800", [], {}, [None], [[]], [{}], {"a": 1}]
CALLS = 150


def damaged(value, rng):
    """Returns a copy with an odd value in one place."""
    if not (value and isinstance(value, list | dict)) or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    copy = value.copy()
    key = rng.choice(range(len(value)) if isinstance(value, list) else list(value))
    copy[key] = damaged(value[key], rng)
    return copy


def as_lines(events):
    return b"".join(json.dumps(event).encode() + b"\n" for event in events)


def as_sse(events):
    return b"".join(b"data: %s\n" % as_lines([event]) for event in events)


def as_frames(events):
    return b"".join(other.converse_stream([e for e in events if type(e) is dict]).chunks)


@pytest.mark.parametrize(
    ("chat", "events", "encode"),
    [
        (chats.chat, mock.chat_events, as_sse),
        (chats.responses, mock.response_events, as_sse),
        (chats.messages, mock.message_events, as_sse),
        (chats.gemini, other.gemini_events, as_sse),
        (chats.converse, other.converse_events, as_frames),
        (chats.ollama, other.ollama_events, as_lines),
    ],
)
def test_each_call_is_recorded_and_can_be_read(store, chat, events, encode):
    rng, exchanges = random.Random(0), Exchanges()
    path, key, history, whole = chat("sunny")
    tools = [{"name": "weather", "functionDeclarations": [{"name": "weather"}]}]
    extras = {"tools": tools, "toolConfig": {"tools": tools}, "metadata": {"user_id": "u"}}
    calls = 0
    with afterlog.span("agent"):
        for number in range(CALLS):
            body = {"model": "m", key: history, "system": "Be brief."} | extras
            body = damaged(body, rng) if number % 3 == 0 else body
            if not (request := read_request("POST", f"http://h{path}", {}, as_lines([body]))):
                continue
            calls += 1
            stream = events(tool=True)
            at = rng.randrange(len(stream))
            stream[at] = damaged(stream[at], rng)
            exchange = exchanges.begin(request, afterlog.current())
            exchange.on_response(200, {})
            reply = as_lines([damaged(whole(tool=True), rng)])
            exchange.on_chunk(encode(stream) if number % 2 else reply)
            exchange.on_end()
    assert not afterlog.current().sink.dropped
    spans = [span for span in store.trace(content=True).spans if span.kind == "model"]
    assert len(spans) == calls > CALLS / 2 and not any(span.is_open for span in spans)
    for read in (store.why, store.context, store.transcript, store.changes, store.report):
        read(store.run().id)
