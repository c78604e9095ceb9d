"""The decoders of the model APIs, on bytes alone."""

import gzip
import json
from codecs import BOM_UTF8
from io import BytesIO
from itertools import cycle, takewhile

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from integrations import model_server as mock
from integrations import other_replies as other
from integrations.model_server import TEXT

from afterlog.formats.model_apis.reader import ReplyReader, error_message
from afterlog.formats.model_apis.routes import read_request
from afterlog.model.records import Usage

HI = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "m", "messages": HI}
CONTENTS = {"contents": [{"parts": [{"text": "Hi"}]}]}
CLAUDE = {"anthropic_version": "1", "messages": HI}
VERTEX = "/v1/projects/p/locations/l/publishers"


def sse(events):
    return b": comment\n\n".join(map(mock.encode, events))


def joined(make):
    return lambda events: b"".join(make(events).chunks)


def code_assist(events):
    return sse({"response": event, "traceId": "t"} for event in events)


STREAMS = pytest.mark.parametrize(
    ("path", "body", "whole", "events", "encode"),
    [
        ("/v1/chat/completions", CHAT, mock.chat, mock.chat_events, sse),
        ("/v1/responses", {"model": "m", "input": "Hi"}, mock.response, mock.response_events, sse),
        ("/v1/messages", CHAT, mock.message, mock.message_events, sse),
        ("/models/m:streamGenerateContent", CONTENTS, other.gemini, other.gemini_events, sse),
        (
            *("/models/m:streamGenerateContent", CONTENTS, other.gemini, other.gemini_events),
            lambda events: json.dumps(events, indent=1).encode(),
        ),
        (
            *("/v1internal:streamGenerateContent", {"model": "m", "request": CONTENTS}),
            *(other.gemini, other.gemini_events, code_assist),
        ),
        (
            *("/model/m/converse-stream", {"messages": HI}, other.converse, other.converse_events),
            joined(other.converse_stream),
        ),
        (
            *("/model/m/invoke-with-response-stream", CLAUDE, mock.message, mock.message_events),
            joined(other.invoke_stream),
        ),
        ("/api/chat", CHAT, other.ollama, other.ollama_events, joined(other.json_lines)),
    ],
)


def request_to(path, body, **headers):
    return read_request("POST", f"https://host{path}", headers, json.dumps(body).encode())


def read(request, *chunks, headers=None):
    reader = ReplyReader(request, headers or {})
    for chunk in chunks:
        reader.feed(chunk if type(chunk) is bytes else json.dumps(chunk).encode())
    reader.finish()
    return reader.reply.fields(reader.bill()), reader.bill().usage, reader.reply.complete


@STREAMS
@settings(max_examples=20)
@given(
    sizes=st.lists(st.integers(1, 4) | st.integers(1, 300), min_size=1),
    start=st.sampled_from([b"", b"\n \n", BOM_UTF8]),
    ending=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    tool=st.booleans(),
)
def test_a_stream_cut_anywhere_reads_as_the_whole_reply(
    path, body, whole, events, encode, sizes, start, ending, tool
):
    request, data = request_to(path, body), encode(events(tool=tool))
    stream = BytesIO(data if data.startswith(b"\0") else start + data.replace(b"\n", ending))
    fields, usage, complete = read(request, *takewhile(bool, map(stream.read, cycle(sizes))))
    assert (fields, usage, complete) == read(request, whole(tool=tool))
    assert (usage.output, complete) == (40, True) and usage.total in (1045, 1145)
    assert "weather" in str(fields["output"]) if tool else fields["output"] == TEXT


@STREAMS
@settings(max_examples=20)
@given(at=st.integers(0, 2000), junk=st.binary(max_size=4), cut=st.booleans())
def test_damaged_bytes_raise_nothing(path, body, whole, events, encode, at, junk, cut):
    data = encode(events(tool=True))
    fields, usage, _ = read(request_to(path, body), data[:at], junk, b"" if cut else data[at:])
    assert json.dumps(fields) and (usage is None or usage.total > 0)


def test_a_bad_event_costs_only_itself():
    bad = b'data: {"cut\n\ndata: [1]\n\ndata: \xff\n\ndata: {"type": "content_block_delta"}\n\n'
    request, chunks = request_to("/v1/messages", CHAT), [*map(mock.encode, mock.message_events())]
    assert read(request, *(bad + chunk for chunk in chunks)) == read(request, *chunks)


@pytest.mark.parametrize(
    ("path", "body", "api", "model", "stream"),
    [
        ("/v1/messages?beta=true", CHAT | {"stream": True}, "messages", "m", True),
        (
            "/openai/deployments/d/chat/completions",
            {"messages": HI},
            "chat.completions",
            "d",
            False,
        ),
        ("/backend-api/codex/responses", {"model": "m", "input": []}, "responses", "m", False),
        ("/v1/responses", {"prompt": {"id": "p"}}, "responses", None, False),
        ("/v1/completions", {"model": "m", "prompt": "Hi"}, "completions", "m", False),
        (f"{VERTEX}/google/models/g:generateContent", CONTENTS, "gemini", "g", False),
        (f"{VERTEX}/anthropic/models/c@1:streamRawPredict", CLAUDE, "messages", "c@1", True),
        ("/model/us.anthropic.c-v1%3A0/invoke", CLAUDE, "messages", "us.anthropic.c-v1:0", False),
        ("/model/arn%3Aa%2Fb/converse", {"messages": HI}, "converse", "arn:a/b", False),
        ("/model/amazon.nova-pro/invoke", {"messages": HI}, "converse", "amazon.nova-pro", False),
        ("/model/meta.llama/invoke", {"prompt": "Hi"}, "completions", "meta.llama", False),
        ("/model/titan-embed/invoke", {"inputText": "Hi"}, "embeddings", "titan-embed", False),
        ("/api/generate", {"model": "m", "prompt": "Hi"}, "ollama.generate", "m", True),
        ("/api/embed", {"model": "m", "input": "Hi"}, "embeddings", "m", False),
    ],
)
def test_which_api_a_request_calls(path, body, api, model, stream):
    request = request_to(path, body)
    assert (request.api.name, request.model, request.stream) == (api, model, stream)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages/count_tokens", CHAT),
        ("/v1/messages/batches", CHAT),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", CLAUDE),
        ("/models/m:countTokens", CONTENTS),
        ("/v1/messages", {"to": "+1555", "body": "Your code is 1234"}),
        ("/surveys/1/responses", {"input": "private"}),
        ("/api/chat", {"messages": HI}),
        ("/model/fraud/invoke", {"card": "4111"}),
        ("/v1/chat/completions", [1]),
    ],
)
def test_what_is_not_a_model_call(path, body):
    assert request_to(path, body) is None


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_request(name, pack):
    url, headers = "http://host/v1/messages", {"Content-Encoding": name}
    assert read_request("POST", url, headers, pack(json.dumps(CHAT).encode())).body == CHAT
    assert read_request("POST", url, headers, b"not packed") is None


def test_a_gemini_request_is_stored_without_its_tools_credentials():
    weather = {"name": "weather", "parameters": {"properties": {"headers": {"type": "string"}}}}
    search = {"retrieval": {"externalApi": {"authConfig": {"apiKeyString": "hidden"}}}}
    body = CONTENTS | {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [weather]}, search],
        "generationConfig": {"temperature": 0},
    }
    assert request_to("/v1beta/models/g:generateContent?key=hidden", body).fields() == {
        "model": "g",
        "api": "gemini",
        "server": "host",
        "input": [
            {"role": "system", "parts": [{"text": "Be brief."}]},
            {"role": "user", "parts": [{"text": "Hi"}]},
        ],
        "tools": [weather, {"retrieval": {"externalApi": {"authConfig": "[not stored]"}}}],
        "parameters": {"temperature": 0, "model": "g"},
    }


def test_what_must_go_back_to_the_model_is_kept():
    def blocks(path, body, data):
        (message,) = read(request_to(path, body), data)[0]["output"]
        return message.get("tool_calls") or message.get("content") or message["parts"]

    thinking = [{"thinking": "Hm."}, {"signature": "sig"}]
    start = {"type": "content_block_start", "content_block": {"type": "thinking", "thinking": ""}}
    events = [start, *({"type": "content_block_delta", "delta": delta} for delta in thinking)]
    assert blocks("/v1/messages", CHAT, sse(event | {"index": 0} for event in events)) == [
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"}
    ]
    call = mock.CHAT_CALL | {"extra_content": {"google": {"thought_signature": "sig"}}}
    event = {"choices": [{"delta": {"tool_calls": [call | {"index": 0}]}}]}
    assert blocks("/chat/completions", CHAT, sse([event])) == [call]
    signed = sse(other.gemini_events(tool=True))
    assert blocks("/models/m:generateContent", CONTENTS, signed)[-1] == other.GEMINI_CALL


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_parallel_calls_of_a_host_that_does_not_number_them(index):
    calls, parts = [mock.CHAT_CALL | {"id": name} for name in "ab"], []
    for call in calls:
        parts.append(call | {"function": {"name": "weather"}})
        parts += [{"function": {"arguments": piece}} for piece in mock.ARGUMENTS]
    events = [{"choices": [{"delta": {"tool_calls": [part | index]}}]} for part in parts]
    (message,) = read(request_to("/chat/completions", CHAT), sse(events))[0]["output"]
    assert message["tool_calls"] == calls


def test_a_responses_stream_that_sends_only_finished_items():
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    message = mock.response()["output"][0] | {"phase": "commentary"}
    items = [reasoning, message, mock.RESPONSE_CALL]
    events = [{"type": "response.output_item.done", "item": item} for item in items]
    events.append({"type": "response.completed", "response": mock.response() | {"output": []}})
    fields = read(request_to("/responses", {"model": "m", "input": []}), sse(events))[0]
    assert fields["output"][0]["content"] == [reasoning, *message["content"], mock.RESPONSE_CALL]
    kept = {"id": "msg_1", "phase": "commentary", "first": 1, "parts": 1}
    assert fields["reply_details"]["messages"] == [kept]


def test_bedrock_counts_the_tokens_of_any_model():
    request = request_to("/model/meta.llama/invoke", {"prompt": "Hi"})
    headers = {"x-amzn-bedrock-input-token-count": "5", "x-amzn-bedrock-output-token-count": "40"}
    whole = read(request, {"generation": TEXT, "stop_reason": "stop"}, headers=headers)
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 5, "outputTokenCount": 40}}
    events = [*({"generation": piece} for piece in mock.PIECES), {"stop_reason": "stop"} | metrics]
    assert read(request, *other.invoke_stream(events).chunks) == whole
    assert whole == ({"output": TEXT, "finish_reason": "stop"}, Usage(5, 40), True)


def test_an_exception_in_a_bedrock_stream():
    reader = ReplyReader(request_to("/model/m/converse-stream", {"messages": HI}), {})
    reader.feed(other.aws_frame("throttlingException", {"message": "Slow down."}, "exception"))
    assert reader.reply.error == "throttlingException: Slow down."


def test_embeddings_are_kept_unless_they_are_many():
    request, reply = (
        request_to("/v1/embeddings", {"model": "m", "input": ["a"]}),
        other.embeddings(),
    )
    fields, usage, _ = read(request, reply)
    assert (fields["output"], usage) == ("2 vectors", Usage(7, 0))
    assert json.loads(fields["reply_details"]["body"]) == reply
    reply["data"] = [{"embedding": "A" * 8192}] * 200
    assert read(request, reply)[0]["reply_details"].keys() == {"usage"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"error": {"type": "overloaded_error", "message": "Busy"}}, "overloaded_error: Busy"),
        (
            [{"error": {"code": 503, "status": "UNAVAILABLE", "message": "Busy"}}],
            "UNAVAILABLE: Busy",
        ),
        ({"message": "Busy"}, "Busy"),
        ({"error": "Busy"}, "Busy"),
        ("<html>", None),
    ],
)
def test_each_apis_errors(body, message):
    assert error_message(json.dumps(body).encode()) == message
