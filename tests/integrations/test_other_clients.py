"""The real clients of Bedrock and Ollama, and `aiohttp`."""

import asyncio
import json
from contextlib import suppress
from itertools import islice

import aiohttp
import anthropic
import boto3
import httpx2
import ollama
import pytest
import urllib3
from botocore.config import Config
from integrations import model_server as mock
from integrations import other_replies as other
from integrations.apis import (
    CHAT,
    KEY,
    MESSAGES,
    QUESTION,
    STREAM,
    SYNC,
    TLS,
    assert_call,
    consume,
    only_span,
)
from integrations.model_server import HANG_UP, STALL, TEXT, Raw, Refusal
from support import stored_bytes

from afterlog.integrations.transports import listener


@pytest.fixture(autouse=True)
def instrumented(instrument, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    instrument()


@pytest.fixture
def bedrock(server):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": KEY, "aws_session_token": KEY}
    config = Config(retries={"total_max_attempts": 3})
    return boto3.client(
        "bedrock-runtime", "us-east-1", endpoint_url=server.url, config=config, **keys
    )


CONVERSE = {"modelId": "us.m-v1:0", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}


@STREAM
def test_boto3_converse(server, store, store_path, bedrock, stream):
    server.answers = [
        other.converse_stream(other.converse_events()) if stream else other.converse()
    ]
    if stream:
        assert list(bedrock.converse_stream(**CONVERSE)["stream"]) == other.converse_events()
    else:
        assert bedrock.converse(**CONVERSE)["output"] == other.converse()["output"]
    assert_call(only_span(store), "converse", 1045)
    assert only_span(store).model == "us.m-v1:0"
    assert KEY.encode() not in stored_bytes(store_path)


@STREAM
def test_boto3_invoke_model(server, store, bedrock, stream):
    server.answers = [other.invoke_stream(mock.message_events()) if stream else mock.message()]
    request = {"modelId": "m", "body": json.dumps({"anthropic_version": "1", "messages": QUESTION})}
    if stream:
        assert list(bedrock.invoke_model_with_response_stream(**request)["body"])
    else:
        assert json.load(bedrock.invoke_model(**request)["body"]) == mock.message()
    assert_call(only_span(store), "messages", 1145)


def test_boto3_streams_that_break_or_are_left(server, store, bedrock):
    events = other.converse_stream(other.converse_events()[:2])
    for last, status in [(HANG_UP, "error"), (STALL, "cancelled")]:
        server.answers = [Raw(events.content_type, [*events.chunks, last])]
        stream = bedrock.converse_stream(**CONVERSE)["stream"]
        with suppress(urllib3.exceptions.ProtocolError):
            list(islice(stream, 2 if last is STALL else None))
        stream.close()
        assert (only_span(store).status, only_span(store).data["output"]) == (status, "Héllo")


@STREAM
def test_anthropics_client_for_bedrock(server, store, store_path, stream):
    server.answers = [other.invoke_stream(mock.message_events()) if stream else mock.message()]
    keys = {"aws_access_key": "id", "aws_secret_key": KEY, "aws_session_token": KEY}
    client = anthropic.AnthropicBedrock(
        base_url=server.url, aws_region="r", http_client=httpx2.Client(verify=TLS), **keys
    )
    consume(lambda: client.messages.create(**MESSAGES.request, stream=stream), True, stream)
    assert_call(only_span(store), "messages", 1145)
    assert KEY.encode() not in stored_bytes(store_path)


def test_boto3_retries(server, store, bedrock):
    server.answers = [Refusal(429), other.converse()]
    bedrock.converse(**CONVERSE)
    call, *steps = store.trace().spans
    assert_call(call, "converse", 1045)
    assert [(step.kind, step.data.get("limit")) for step in steps] == [
        *(("attempt", 3), ("wait", None), ("attempt", 3))
    ]


@STREAM
@SYNC
def test_ollama(server, store, sync, stream):
    server.answers = [other.json_lines(other.ollama_events()) if stream else other.ollama()]
    client = (ollama.Client if sync else ollama.AsyncClient)(server.url, verify=TLS)
    consume(lambda: client.chat("llama", QUESTION, stream=stream), sync, stream)
    assert_call(only_span(store), "ollama.chat", 1045)
    assert store.run().cost_usd == 0


async def read_lines(response):
    return b"".join([line async for line in response.content])


async def read_any(response):
    return b"".join([chunk async for chunk in response.content.iter_any()])


async def read_chunks(response):
    return b"".join([chunk async for chunk, _ in response.content.iter_chunks()])


def post(url, read):
    async def main():
        async with aiohttp.ClientSession(url) as session:  # noqa: SIM117
            async with session.post("/chat/completions", json=CHAT.request) as response:
                return await read(response)

    return asyncio.run(main())


@pytest.mark.parametrize("read", [read_lines, read_any, read_chunks, lambda reply: reply.read()])
def test_aiohttp_however_it_is_read(server, store, read):
    server.answers = [mock.chat_events()]
    assert post(server.url, read) == b"".join(map(mock.encode, mock.chat_events()))
    assert_call(only_span(store), "chat.completions", 1145)


def test_aiohttp_left_early_or_broken(server, store):
    server.answers = [CHAT.cut(STALL), CHAT.cut(0.05, HANG_UP)]
    post(server.url, lambda response: response.content.readuntil(b"\n\n"))
    assert (only_span(store).status, only_span(store).data["output"]) == ("cancelled", "Héllo")
    with pytest.raises(aiohttp.ClientPayloadError):
        post(server.url, read_lines)
    assert (only_span(store).status, only_span(store).data["output"]) == ("error", "Héllo")


def test_a_responder_answers_aiohttp_and_boto3(server, store, bedrock, monkeypatch):
    bodies = {
        "chat.completions": json.dumps(mock.chat(TEXT) | {"padding": "x" * 10**6}).encode(),
        "converse": b"".join(other.converse_stream(other.converse_events()).chunks),
    }

    def respond(request):
        return listener.Answer(200, {"content-type": "application/json"}, bodies[request.api.name])

    monkeypatch.setattr(listener, "RESPONDERS", [respond])
    assert post(server.url, read_any) == bodies["chat.completions"]
    assert_call(only_span(store), "chat.completions", 1145)
    assert list(bedrock.converse_stream(**CONVERSE)["stream"]) == other.converse_events()
    assert_call(only_span(store), "converse", 1045)
    assert server.requests == []
