"""The real `openai` and `anthropic` clients, against a server on loopback."""

import asyncio
import json
import uuid

import anthropic
import genai_prices
import httpx
import httpx2
import openai
import pydantic
import pytest
from integrations import model_server as mock
from integrations.apis import (
    CHAT,
    ERRORS,
    KEY,
    MESSAGES,
    RESPONSES,
    TLS,
    assert_whole,
    only_span,
)
from integrations.model_server import HANG_UP, Refusal
from support import stored_bytes

import afterlog


@pytest.mark.parametrize("stream", [False, True])
def test_a_call_is_one_span(api, ask, server, store, stream):
    server.answers = [api.events() if stream else api.whole()]
    ask(stream=stream)
    span = only_span(store)
    assert_whole(span)
    assert span.data["parameters"]["model"] == "m"
    assert 0 < span.data["ttft_ms"] <= span.duration_ms if stream else "ttft_ms" not in span.data
    assert not afterlog.current().id


@pytest.mark.parametrize("stream", [False, True])
def test_tools_offered_and_called(api, ask, server, store, stream):
    server.answers = [(api.events if stream else api.whole)(tool=True)]
    tools = [{"type": "function", "name": "weather"}]
    ask(stream=stream, tools=tools)
    data = only_span(store).data
    (reply,) = data["output"]
    assert data["tools"] == tools
    assert reply.get("tool_calls", reply["content"])[-1] == api.tool_call


@pytest.mark.parametrize("stream", [False, True])
def test_the_program_sends_and_gets_the_same(server, instrument, store, stream):
    for api in (CHAT, RESPONSES, MESSAGES):
        server.answers, server.requests = [api.events() if stream else api.whole()], []
        resource = api.resource(server)
        plain = resource.create(**api.request, stream=stream)
        with instrument():
            recorded = resource.create(**api.request, stream=stream)
            assert (type(recorded), list(recorded)) == (type(plain), list(plain))
        assert server.requests[0] == server.requests[1]
    assert len(store.runs()) == 3


def test_stream_helpers(api, server, store):
    server.answers = [api.events()]
    with api.resource(server).stream(**api.request) as stream:
        stream.until_done()
    assert_whole(only_span(store))

    async def main():
        async with api.resource(server, sync=False).stream(**api.request) as stream:
            await stream.until_done()

    asyncio.run(main())
    assert_whole(only_span(store))
    assert len(store.runs()) == 2


class City(pydantic.BaseModel):
    name: str


def test_parse_helpers(api, server, store):
    server.answers = [api.whole('{"name": "Oslo"}'), api.whole("not JSON")]
    request = api.request | {api.parse_as: City}
    assert "City(name='Oslo')" in repr(api.resource(server).parse(**request))
    assert_whole(only_span(store), '{"name": "Oslo"}')
    with pytest.raises(pydantic.ValidationError):
        api.resource(server).parse(**request)
    span = only_span(store)
    assert (span.status, span.data["output"], span.usage.output) == ("ok", "not JSON", 40)


def test_raw_responses(api, server, store):
    server.answers = [api.whole(), api.whole(), api.events()]
    resource = api.resource(server)
    resource.with_raw_response.create(**api.request)
    assert_whole(only_span(store))
    for stream in (False, True):
        with resource.with_streaming_response.create(**api.request, stream=stream) as response:
            assert list(response.iter_lines())
        assert_whole(only_span(store))
    assert len(store.runs()) == 3


def test_cloud_clients_and_middleware(server, store, instrument):
    instrument()
    server.answers = [mock.chat(), mock.message(), Refusal(429), mock.message()]
    http = {"http_client": httpx2.Client(verify=TLS)}
    azure = openai.AzureOpenAI(azure_endpoint=server.url, api_key=KEY, api_version="1", **http)
    azure.chat.completions.create(**CHAT.request)
    assert_whole(only_span(store))
    place = {"base_url": server.url, "region": "r", "project_id": "p"}
    anthropic.AnthropicVertex(access_token=KEY, **place, **http).messages.create(**MESSAGES.request)
    assert_whole(only_span(store))
    client = MESSAGES.client(server, middleware=[lambda request, send: send(request)])
    client.beta.messages.create(**MESSAGES.request)
    assert [span.kind for span in store.trace().spans] == ["model", "attempt", "wait", "attempt"]
    assert [run.tokens.total for run in store.runs()] == [1145] * 3


def test_a_client_on_httpx(server, store, instrument):
    instrument()
    server.answers = [CHAT.events()]
    resource = CHAT.resource(server, http_client=httpx.Client(verify=TLS))
    list(resource.create(**CHAT.request, stream=True))
    assert_whole(only_span(store))


@pytest.mark.parametrize("stream", [False, True])
def test_retries_are_attempts_and_back_off_is_waiting(api, ask, server, store, stream):
    server.answers = [Refusal(429), Refusal(429), api.events() if stream else api.whole()]
    ask(stream=stream)
    trace = store.trace(content=True)
    assert_whole(trace.root)
    steps = trace.children(trace.root)
    assert [(s.kind, s.attempt, s.status) for s in steps] == [
        ("attempt", 1, "error"),
        ("wait", None, "ok"),
        ("attempt", 2, "error"),
        ("wait", None, "ok"),
        ("attempt", 3, "ok"),
    ]
    assert steps[0].error.startswith("HTTP 429: ")
    assert steps[0].data == {"limit": 3}
    assert steps[1].duration_ms >= 20
    assert sum(step.duration_ms for step in steps) <= trace.root.duration_ms
    assert (trace.run.model_calls, trace.run.model_calls_without_usage) == (1, 0)


def test_a_call_that_runs_out_of_tries(api, ask, server, store, monkeypatch):
    monkeypatch.setattr(api.library._base_client, "INITIAL_RETRY_DELAY", 0.001)
    server.answers = [HANG_UP, Refusal(500)]
    with pytest.raises(api.library.InternalServerError):
        ask({"max_retries": 1})
    root, first, _, last = store.trace().spans
    assert (root.status, root.usage, last.status) == ("error", None, "error")
    assert root.error == "HTTP 500: refused: slow down"
    assert first.error.startswith(("RemoteProtocolError", "APIConnectionError"))


def test_concurrent_calls_keep_their_parents(server, store, instrument):
    instrument()
    server.answers = [Refusal(429), Refusal(429), mock.chat()]

    async def work(name):
        with afterlog.span(name):
            messages = [{"role": "user", "content": name}]
            await CHAT.resource(server, sync=False).create(model="m", messages=messages)

    async def main():
        with afterlog.span("all"):
            await asyncio.gather(*map(work, "abcd"))

    asyncio.run(main())
    trace = store.trace()
    calls = [span for span in trace.spans if span.kind == "model"]
    assert sorted(s.data["input"][0]["content"] + trace.parent(s).name for s in calls) == [
        *("aa", "bb", "cc", "dd")
    ]
    assert sum(span.kind == "wait" for span in trace.spans) == 2


def test_credentials_are_never_stored(api, ask, server, store, store_path):
    key = f"{KEY}-{uuid.uuid4().hex}"  # the masker remembers the keys of earlier tests
    server.answers = [Refusal(429, f"key {key}"), Refusal(401, f"Incorrect API key: {key}")]
    with pytest.raises(ERRORS, match=key), afterlog.span("around"):
        ask(
            {"api_key": key},
            extra_headers={"x-proxy": KEY},
            extra_query={"code": KEY},
            extra_body={"data_sources": [{"key": KEY}]},
            tools=[{"type": "mcp", "headers": {"x-login": KEY}}],
        )
    assert "Incorrect API key" in store.run().error
    assert KEY.encode() not in stored_bytes(store_path)


def test_a_growing_history_is_stored_once(server, store, store_path, instrument):
    instrument()
    server.answers, history = [mock.chat()], []
    resource = CHAT.resource(server)
    with afterlog.span("talk"):
        for turn in range(60):
            history.append({"role": "user", "content": f"{turn:03} " * 200})
            resource.create(model="m", messages=history)
    stored = sum(path.stat().st_size for path in store_path.rglob("*.content"))
    assert stored < 1.5 * len(json.dumps(history))
    calls = store.trace(content=True).spans[1:]
    assert [span.data["input"] for span in calls] == [history[: n + 1] for n in range(60)]


def test_an_advisors_and_a_compactions_tokens_are_counted(server, instrument, store):
    reply = mock.message()
    reply["usage"]["iterations"] = [
        {"type": "compaction", "input_tokens": 200, "output_tokens": 20},
        {"type": "message", "input_tokens": 5, "output_tokens": 40},
        {"type": "advisor_message", "model": "wise", "input_tokens": 3000, "output_tokens": 300},
    ]
    server.answers = [reply]
    with instrument():
        MESSAGES.client(server).beta.messages.create(**MESSAGES.request)
    outputs = {span.model: span.usage.output for span in store.trace().spans if span.usage}
    assert (outputs, store.run().tokens.input) == ({"claude-test-0807": 60, "wise": 300}, 3205)


def test_a_billed_attempt_before_a_fallback_is_a_call_of_its_own(server, instrument, store):
    reply = mock.message()
    reply["usage"] |= {"inference_geo": "us", "server_tool_use": {"web_search_requests": 2}}
    reply["usage"]["iterations"] = [
        {"type": "message", "model": "first", "input_tokens": 3000, "output_tokens": 300},
        {"type": "fallback_message", "model": "second", "input_tokens": 5, "output_tokens": 40},
    ]
    server.answers = [reply]
    with instrument():
        MESSAGES.client(server).beta.messages.create(**MESSAGES.request)
    calls = {span.model: span for span in store.trace().spans if span.usage}
    assert (calls.keys(), store.run().tokens.input) == ({"first", "second"}, 3005)
    assert (calls["second"].data["web_searches"], calls["first"].data["inference_geo"]) == (2, "us")


def test_the_class_of_service_that_served_a_call_is_kept(api, ask, server, store):
    reply = api.whole()
    if api is MESSAGES:
        reply["usage"]["service_tier"] = "priority"
    server.answers = [reply if api is MESSAGES else reply | {"service_tier": "priority"}]
    ask()
    assert only_span(store).tier == "priority"


def test_a_requests_user_and_metadata_are_labels_unless_the_program_sets_others(
    api, ask, server, store
):
    server.answers = [api.whole()]
    metadata = {"session_id": "s1", "plan": "pro", "prompt": "v1"}
    if api.path == "messages":
        sent = {"metadata": metadata | {"user_id": "u1"}}
    else:
        sent = {"metadata": metadata, "user": "u1"}
    with afterlog.labels(prompt="v2"), afterlog.span("request"):
        ask(**sent)
    assert store.run().labels == {"user": "u1", "session": "s1", "plan": "pro", "prompt": "v2"}


@pytest.mark.parametrize(
    ("address", "host"),
    [("https://api.groq.com/openai/v1", "groq"), ("http://localhost:11434/v1", None)],
)
def test_an_open_model_has_its_hosts_price(address, host, instrument, store):
    counts = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    reply = {"model": "openai/gpt-oss-120b", "choices": [], "usage": counts}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))
    client = openai.OpenAI(
        base_url=address, api_key=KEY, http_client=httpx2.Client(transport=transport)
    )
    with instrument():
        client.chat.completions.create(model="m", messages=[])
    used = genai_prices.Usage(input_tokens=1_000_000)
    usd = genai_prices.calc_price(used, reply["model"], provider_id=host).total_price if host else 0
    assert (store.run().cost_usd, store.run().lower_bound) == (float(usd), False)
