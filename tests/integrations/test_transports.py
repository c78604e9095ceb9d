"""Model calls that are made with an HTTP library alone, and all that is not a model call."""

import asyncio
import gzip
import json
from contextlib import suppress

import anthropic
import httpx
import httpx2
import openai
import pytest
import requests
import urllib3
from integrations import model_server as mock
from integrations.apis import CHAT, KEY, MESSAGES, TLS, assert_whole, only_span
from integrations.model_server import HANG_UP, STALL, TEXT, Raw, Refusal
from integrations.other_replies import embeddings
from support import stored_bytes

import afterlog
from afterlog.integrations import exchange
from afterlog.integrations.transports import listener

EVENTS = b"".join(map(mock.encode, mock.chat_events()))
BODY = json.dumps(CHAT.request).encode()


@pytest.fixture
def url(server, instrument):
    instrument()
    return f"{server.url}/v1/chat/completions"


def with_httpx_raw(url):
    with httpx.Client(verify=TLS).stream("POST", url, content=BODY) as response:
        return b"".join(response.iter_raw())


def with_urllib3_reads(url):
    response = urllib3.PoolManager().request("POST", url, body=BODY, preload_content=False)
    return b"".join(iter(lambda: response.read(50), b""))


POSTS = pytest.mark.parametrize(
    "post",
    [
        lambda url: httpx2.Client(verify=TLS).post(url, content=BODY).content,
        with_httpx_raw,
        lambda url: requests.post(url, json=CHAT.request).content,
        lambda url: b"".join(requests.post(url, data=BODY, stream=True).iter_content(7)),
        lambda url: urllib3.PoolManager().request("POST", url, body=BODY).data,
        with_urllib3_reads,
    ],
    ids=["httpx2", "httpx raw", "requests", "requests streamed", "urllib3", "urllib3 reads"],
)


@POSTS
def test_a_call_with_any_library(server, store, url, post):
    packed = gzip.compress(EVENTS)
    in_gzip = Raw("text/event-stream", [packed[:9], packed[9:]], {"content-encoding": "gzip"})
    for answer, sent in [
        (mock.chat(), [json.dumps(mock.chat()).encode()]),
        (mock.chat_events(), [EVENTS]),
        (in_gzip, [EVENTS, packed]),
    ]:
        server.answers = [answer]
        assert post(url) in sent
        assert_whole(only_span(store))
    assert len(store.runs()) == 3


@POSTS
def test_a_responder_answers_in_place_of_the_network(server, store, url, post, monkeypatch):
    answer = listener.Answer(200, {"content-type": "text/event-stream"}, EVENTS)
    monkeypatch.setattr(listener, "RESPONDERS", [lambda request: answer])
    assert post(url) == EVENTS
    assert_whole(only_span(store))
    monkeypatch.setenv("AFTERLOG", "0")
    assert post(url) == EVENTS and server.requests == []


def test_a_requests_stream_that_breaks_or_is_left(server, store, url):
    server.answers = [CHAT.cut(HANG_UP), CHAT.cut(STALL)]
    with pytest.raises(requests.RequestException):
        requests.post(url, data=BODY)
    assert (only_span(store).status, only_span(store).data["output"]) == ("error", mock.PIECES[0])
    with requests.post(url, data=BODY, stream=True) as response:
        next(response.iter_content(None))
    span = only_span(store)
    assert (span.status, span.data["output"]) == ("cancelled", mock.PIECES[0])


def test_other_traffic_is_untouched_and_never_stored(server, store, store_path, url):
    server.answers = [{"ok": True}]
    client = httpx2.Client(verify=TLS)
    with afterlog.span("work"):
        for path in ("/orders", "/v1/messages", "/api/chat"):
            with client.stream("POST", server.url + path, json={"card": "private"}) as response:
                assert type(response.stream).__module__.startswith("httpx2")
            assert requests.post(server.url + path, json={"card": "private"}).json() == {"ok": True}
    assert store.run().spans == 1 and b"private" not in stored_bytes(store_path)


@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [
        (Refusal(503), CHAT.request, ["model", "attempt", "wait", "attempt"]),
        (HANG_UP, CHAT.request, ["model", "attempt", "wait", "attempt"]),
        (Refusal(503), CHAT.request | {"model": "other"}, ["model", "model"]),
        (Refusal(400), CHAT.request, ["model", "model"]),
        (CHAT.cut(HANG_UP), CHAT.request, ["model", "model"]),
    ],
    ids=["busy", "no answer", "another request", "refused", "billed"],
)
def test_what_is_a_retry(server, store, url, first, second, kinds):
    server.answers = [first, mock.chat()]
    with afterlog.span("work"):
        with suppress(requests.RequestException):
            requests.post(url, json=CHAT.request)
        requests.post(url, json=second)
    assert [span.kind for span in store.trace().spans[1:]] == kinds


def test_a_refusal_that_is_closed_unread_is_an_attempt(server, store, url):
    server.answers = [Refusal(503), mock.chat()]
    requests.post(url, data=BODY, stream=True).close()
    requests.post(url, data=BODY)
    assert [span.kind for span in store.trace().spans] == ["model", "attempt", "wait", "attempt"]


def test_a_call_is_running_again_while_it_is_retried(store, instrument):
    instrument()
    statuses = []

    def respond(request):
        statuses.append(store.run().status)
        return httpx2.Response(429 if len(statuses) == 1 else 200, json=mock.chat())

    client = httpx2.Client(transport=httpx2.MockTransport(respond))
    for _ in range(2):
        client.post("http://localhost/chat/completions", content=BODY)
    assert (statuses, store.run().status) == (["running", "running"], "ok")


def test_one_library_under_another_is_one_call(server, store, url):
    def through_requests(request):
        return httpx2.Response(200, content=requests.post(url, data=request.content).content)

    server.answers = [mock.chat()]
    httpx2.Client(transport=httpx2.MockTransport(through_requests)).post(url, content=BODY)
    assert_whole(only_span(store))


def test_a_mocks_reply_counts_each_time(server, store, instrument):
    server.answers = [mock.message() | {"id": "msg_" + "a1" * 12}]
    for _ in range(2):
        with instrument(), afterlog.span("test"):
            MESSAGES.resource(server).create(**MESSAGES.request)
            MESSAGES.resource(server).create(**MESSAGES.request)
    assert [run.tokens.total for run in store.runs()] == [2 * 1145] * 2


@POSTS
def test_a_key_in_the_url_is_not_stored(server, store, store_path, url, post):
    server.answers = [Refusal(403, f"{KEY} is not valid"), HANG_UP]
    for _ in range(2):
        with suppress(Exception), afterlog.span("work"):
            post(f"{url}?key={KEY}")
        assert store.trace().spans[1].status == "error"
    assert KEY.encode() not in stored_bytes(store_path)


def test_a_key_that_the_programs_own_error_quotes_is_not_stored(server, store_path, url):
    server.answers = [Refusal(404)]
    with pytest.raises(requests.HTTPError, match=KEY), afterlog.span("work"):
        requests.post(f"{url}?key={KEY}", data=BODY).raise_for_status()
    assert b"HTTPError" in stored_bytes(store_path) and KEY.encode() not in stored_bytes(store_path)


def test_a_key_in_the_url_of_a_host_that_is_down_is_not_stored(store, store_path, server, url):
    server.__exit__()
    with pytest.raises(requests.ConnectionError, match=KEY), afterlog.span("work"):
        requests.post(f"{url}?key={KEY}", data=BODY)
    assert store.run().status == "error" and KEY.encode() not in stored_bytes(store_path)


def test_a_redirect_is_no_attempt(server, store, url):
    server.answers = [Refusal(307, headers={"location": "/new/chat/completions"}), mock.chat()] * 2
    httpx2.Client(verify=TLS, follow_redirects=True).post(url, content=BODY)
    assert_whole(only_span(store))
    requests.post(url, data=BODY)
    assert_whole(only_span(store))
    assert len(store.runs()) == 2


def test_an_async_stream_that_stalls_is_stored(server, store, url, monkeypatch):
    monkeypatch.setattr(exchange, "SAVE_EVERY_NS", 5 * 10**7)
    server.answers = [CHAT.cut(0.005, mock.chat_events()[1], STALL)]

    async def main():
        stream = await CHAT.resource(server, sync=False).create(**CHAT.request, stream=True)
        await anext(stream), await anext(stream)
        await asyncio.sleep(0.06)
        assert (only_span(store).status, only_span(store).data["output"]) == ("running", TEXT)
        await stream.close()

    asyncio.run(main())


def test_a_key_that_the_messages_quote_is_masked(server, store_path, url):
    key = f"{KEY}-in-a-file"
    server.answers = [mock.chat()]
    request = {"model": "m", "messages": [{"role": "user", "content": f"It says {key} there."}]}
    requests.post(url, json=request, headers={"Authorization": f"Bearer {key}"})
    assert b"It says" in stored_bytes(store_path) and key.encode() not in stored_bytes(store_path)


def test_embeddings(store, instrument):
    instrument()
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=embeddings()))
    client = openai.OpenAI(api_key=KEY, http_client=httpx2.Client(transport=transport))
    client.embeddings.create(model="text-embedding-3-small", input=["a", "b"])
    span = only_span(store)
    assert (span.name, span.data["input"], span.usage.input) == ("embeddings", ["a", "b"], 7)
    assert span.cost_usd > 0 and not store.run().lower_bound


def stopped(reason, details):
    """An Anthropic reply that stops early, whole and as events."""
    stop = {"stop_reason": reason, "stop_details": details}
    *events, last, end = mock.message_events()
    return mock.message() | stop, [*events, last | {"delta": stop}, end]


RESUMABLE = {"type": "max_tokens", "resumption": {"type": "available", "token": "t"}}
REFUSED = {"type": "refusal", "fallback_credit_token": "t", "fallback_has_prefill_claim": True}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("how", ["resume", "fallback"])
def test_each_request_of_anthropics_middleware_counts(server, store, url, how, stream):
    if how == "resume":
        early = stopped("max_tokens", RESUMABLE)
        middleware = anthropic.BetaAutoResumeMiddleware(max_resumes=3)
    else:
        early = stopped("refusal", REFUSED)
        middleware = anthropic.BetaRefusalFallbackMiddleware([{"model": "b"}, {"model": "c"}])
    server.answers = [early[stream], early[stream], MESSAGES.events() if stream else mock.message()]

    async def main():
        client = MESSAGES.client(server, sync=False, middleware=[middleware])
        reply = await client.beta.messages.create(**MESSAGES.request, stream=stream)
        return [event async for event in reply] if stream else reply

    with afterlog.span("work"), anthropic.BetaFallbackState():
        asyncio.run(main())
    assert len(server.requests) == 3
    assert (store.run().model_calls, store.run().tokens.total) == (3, 3 * 1145)
    assert [span.data["output"] for span in store.trace().spans[1:]] == [TEXT] * 3
