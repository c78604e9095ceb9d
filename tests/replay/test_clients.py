"""The vendors' own clients get from a replay what they got from the server."""

import asyncio
import json
import os
from contextlib import suppress
from itertools import islice

import anthropic
import boto3
import httpx2
import ollama
import openai
import pytest
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError
from integrations import model_server as mock
from integrations import other_replies as other
from integrations.apis import CHAT, ERRORS, KEY, MESSAGES, QUESTION, RESPONSES, STREAM, TLS
from integrations.model_server import HANG_UP, STALL, TEXT, ModelServer, Refusal

import afterlog

APIS = pytest.mark.parametrize("api", [CHAT, RESPONSES, MESSAGES], ids=lambda api: api.path)
CONVERSE = {"modelId": "us.m-v1:0", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}


def final(api, server, stream):
    """What a program reads of the reply, through the client's own helper for streams."""
    resource = api.resource(server)
    if not stream:
        reply = resource.create(**api.request)
    else:
        with resource.stream(**api.request) as events:
            name = {"messages": "message", "responses": "response"}.get(api.path, "completion")
            reply = getattr(events, f"get_final_{name}")()
    if api is CHAT:
        message = reply.choices[0].message
        return message.content, message.tool_calls[0].function.arguments, reply.usage.total_tokens
    if api is RESPONSES:
        return reply.output_text, reply.output[1].arguments, reply.usage.total_tokens
    return reply.content[0].text, reply.content[1].input, reply.usage.output_tokens


@APIS
@STREAM
def test_a_reply_is_served_plain_or_streamed_as_asked(record, api, stream):
    answer = api.events(tool=True) if stream else api.whole(tool=True)
    server, run = record(lambda server: final(api, server, stream), answer)
    assert server.result[0] == TEXT
    for asks_for_a_stream in (False, True):
        with afterlog.replay(run, strict=True):
            assert final(api, server, asks_for_a_stream) == server.result


@APIS
def test_an_async_client_with_no_key_and_no_address(record, api):
    _, run = record(lambda server: api.resource(server).create(**api.request), api.whole())

    async def ask():
        make = anthropic.AsyncAnthropic if api is MESSAGES else openai.AsyncOpenAI
        resource = make(http_client=httpx2.AsyncClient(verify=TLS))
        for name in api.path.split("."):
            resource = getattr(resource, name)
        return [event async for event in await resource.create(**api.request, stream=True)]

    with afterlog.replay(run):
        assert TEXT in str(asyncio.run(ask()))
    assert not [name for name in os.environ if "KEY" in name or name == "AFTERLOG_RUN"]


def test_embeddings(record):
    def embed(server):
        return CHAT.client(server).embeddings.create(model="e", input=["a", "b"]).data

    server, run = record(embed, other.embeddings())
    with afterlog.replay(run):
        assert embed(server) == server.result


@STREAM
def test_ollama(record, stream):
    def ask(server):
        reply = ollama.Client(server.url, verify=TLS).chat("llama", QUESTION, stream=stream)
        chunks = list(reply) if stream else [reply]
        return "".join(chunk.message.content for chunk in chunks), chunks[-1].eval_count

    server, run = record(ask, other.json_lines(other.ollama_events()) if stream else other.ollama())
    with afterlog.replay(run):
        assert ask(server) == (TEXT, 40)


def bedrock(server, signature=None, **keys):
    config = Config(retries={"total_max_attempts": 2}, signature_version=signature)
    return boto3.client("bedrock-runtime", "r", endpoint_url=server.url, config=config, **keys)


def test_boto3_with_no_credentials(record, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)

    def ask(server, **keys):
        client = bedrock(server, **keys)
        with pytest.raises(ClientError, match="max retries: 1"):
            client.converse(**CONVERSE)
        events = list(client.converse_stream(**CONVERSE)["stream"])
        return client.converse(**CONVERSE)["output"], TEXT[:5] in str(events)

    answers = [other.converse_stream(other.converse_events()), other.converse(tool=True)]
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": KEY}
    server, run = record(lambda server: ask(server, **keys), Refusal(429), Refusal(429), *answers)
    with afterlog.replay(run):
        assert ask(server) == server.result


@APIS
def test_a_call_that_passed_on_a_retry_passes_at_once(record, store, api):
    def ask(server):
        return api.resource(server).create(**api.request).id

    server, run = record(ask, Refusal(429), api.whole())
    with afterlog.replay(run):
        assert ask(server) == server.result
    assert [span.kind for span in store.trace().spans] == ["model"]


@APIS
@pytest.mark.parametrize(
    "failure", [Refusal(429), Refusal(400), HANG_UP], ids=["429", "400", "gone"]
)
def test_an_error_that_the_program_saw_is_raised_again(record, store, api, failure):
    def ask(server):
        resource = api.resource(server, max_retries=0)
        with pytest.raises(ERRORS) as error:
            resource.create(**api.request)
        return error.type, resource.create(**api.request).id

    server, run = record(ask, failure, api.whole())
    with afterlog.replay(run):
        assert ask(server) == server.result
    errors = [[s.error for s in store.trace(each).spans[1:]] for each in (run, None)]
    assert errors[0] == errors[1] and not store.run().lower_bound


@APIS
def test_a_stream_that_broke_or_was_left(record, api):
    def ask(server):
        resource, seen = api.resource(server), []
        with pytest.raises((*ERRORS, httpx2.TransportError)):
            seen.extend(resource.create(**api.request, stream=True))
        with resource.create(**api.request, stream=True) as events:
            return "Héllo" in str(seen), len(list(islice(events, 1)))

    server, run = record(ask, api.cut(0.01, HANG_UP), api.cut(STALL))
    with afterlog.replay(run):
        assert ask(server) == server.result == (True, 1)


def test_a_call_that_timed_out_and_was_made_again_is_answered_at_once(record):
    async def ask(server):
        create = CHAT.resource(server, sync=False).create
        first = asyncio.create_task(create(**CHAT.request))
        while not (first.done() or server.stalled.is_set()):
            await asyncio.sleep(0.001)
        server.stalled.clear()
        return (await (create(**CHAT.request) if first.cancel() else first)).id

    server, run = record(lambda server: asyncio.run(ask(server)), STALL, mock.chat())
    with afterlog.replay(run):
        assert asyncio.run(ask(server)) == server.result


@APIS
def test_a_refusal_stops_a_client_at_once_even_if_the_program_swallows_it(record, store, api):
    server, run = record(lambda server: api.resource(server).create(**api.request), api.whole())
    with (
        pytest.raises(afterlog.ReplayMismatch, match=r"\[-m-\]\{\+other\+\}"),
        afterlog.replay(run),
        suppress(*ERRORS),
    ):
        api.resource(server).create(**api.request | {"model": "other"})
    (refused,) = store.trace().spans
    assert refused.error.startswith("HTTP 400: replay_mismatch")


@APIS
def test_going_live_with_another_model(record, store, api):
    def ask(server):
        return [api.resource(server).create(**api.request) for _ in range(2)]

    _, run = record(ask, api.whole("old"))
    with ModelServer() as server, afterlog.replay(run, live_from=2, model="better") as replay:
        server.answers = [api.whole("new")]
        first, second = ask(server)
    assert "old" in str(first) and "new" in str(second) and (replay.served, replay.live) == (1, 1)
    assert [json.loads(body) for *_, body in server.requests] == [api.request | {"model": "better"}]
    assert store.trace().spans[2].data["parameters"]["model"] == "better"


def test_a_model_in_the_path_is_replaced_unless_the_request_is_signed(record):
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": KEY}
    _, run = record(lambda server: bedrock(server, **keys).converse(**CONVERSE), other.converse())
    with ModelServer() as server:
        server.answers = [other.converse()]
        with (
            pytest.raises(afterlog.ReplayMismatch, match="signed for its model"),
            afterlog.replay(run, live_from=1, model="us.n-v2:0"),
        ):
            bedrock(server, **keys).converse(**CONVERSE)
        with afterlog.replay(run, live_from=1, model="us.n-v2:0"):
            bedrock(server, UNSIGNED).converse(**CONVERSE)
    assert [path for path, *_ in server.requests] == ["/model/us.n-v2%3A0/converse"]


@pytest.mark.external
@STREAM
def test_google_genai_runs_its_tools_and_forks(record, stream):
    genai = pytest.importorskip("google.genai")
    cities = []

    def weather(city: str) -> str:
        """The weather."""
        cities.append(city)
        return "mild"

    def ask(server, **key):
        client = genai.Client(http_options={"base_url": server.url}, **key)
        chat = client.chats.create(model="m", config={"tools": [weather]})
        for prompt in ("Hi", "More"):
            chunks = chat.send_message_stream(prompt) if stream else [chat.send_message(prompt)]
            text = "".join(chunk.text or "" for chunk in chunks)
        return text

    async def ask_async(server):
        client = genai.Client(http_options={"base_url": server.url}, api_key=KEY)
        return (await client.aio.models.generate_content(model="m", contents="New")).text

    make = other.gemini_events if stream else other.gemini
    server, run = record(lambda server: ask(server, api_key=KEY), make(tool=True), make())
    with afterlog.replay(run, strict=True):
        assert ask(server) == TEXT and cities == ["Oslo", "Oslo"]
    with ModelServer() as server, afterlog.replay(run, live_from=1, model="n"):
        server.answers = [other.gemini()]
        assert asyncio.run(ask_async(server)) == TEXT
    assert server.requests[0][0].endswith("/models/n:generateContent")


@pytest.mark.external
@STREAM
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_litellm(record, monkeypatch, provider, stream):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    litellm = pytest.importorskip("litellm")

    async def ask(server, **key):
        request = {"messages": QUESTION, "api_base": server.url, "stream": stream, **key}
        reply = await litellm.acompletion(f"{provider}/m", **request)
        if not stream:
            return reply.choices[0].message.content
        return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])

    api = CHAT if provider == "openai" else MESSAGES
    answer = api.events() if stream else api.whole()
    server, run = record(lambda server: asyncio.run(ask(server, api_key=KEY)), answer)
    with afterlog.replay(run, strict=True):
        assert asyncio.run(ask(server)) == mock.TEXT
