"""What the proxy forwards, to whom, and what it stores."""

import asyncio
import gzip
import json
import ssl
import subprocess
import threading
import time
from http.client import IncompleteRead
from urllib.parse import urlsplit

import aiohttp
import pytest
import zstandard
from aiohttp import web
from capture.agents import KEY
from capture.in_process import BODY, capturing, model_calls, post
from integrations.model_server import (
    HANG_UP,
    STALL,
    TEXT,
    ModelServer,
    Raw,
    Refusal,
    encode,
    message,
    message_events,
)
from support import stored_bytes

from afterlog.capture.proxy import MAX_REQUEST_BYTES
from afterlog.formats.model_apis.answer import Answer

BASE = "ANTHROPIC_BASE_URL"
STREAM = b"".join(map(encode, message_events()))


def test_a_call_goes_through_unchanged_and_is_recorded(server, store):
    headers = {"x-api-key": KEY, "anthropic-beta": "a,b", "Accept-Encoding": "gzip, br"}
    with capturing(**{BASE: f"{server.url}/gateway"}) as (_, environ):
        assert post(environ[BASE], "/v1/messages?beta=a%2Fb", headers=headers).read() == STREAM
    ((path, received, body),) = server.requests
    assert (path, json.loads(body)) == ("/gateway/v1/messages?beta=a%2Fb", BODY)
    added = {"Host": urlsplit(server.url).netloc, "Content-Length": str(len(body))}
    assert received == headers | added | {"Accept-Encoding": "gzip"}
    (call,) = model_calls(store)
    assert (call.status, call.usage.cache_read, call.usage.output) == ("ok", 1000, 40)
    assert call.data["input"] == BODY["messages"]
    assert TEXT in json.dumps(call.data["output"], ensure_ascii=False)


def test_chunks_are_passed_on_and_stored_while_the_server_stalls(server, store):
    events = message_events()[:5]
    server.answers = [[*events, STALL]]
    with capturing() as (_, environ):
        response, arrived = post(environ[BASE]), b"".join(map(encode, events))
        assert response.read(len(arrived)) == arrived
        while TEXT not in str(model_calls(store)[0].data.get("output")):
            time.sleep(0.1)
        assert model_calls(store)[0].status == "running"
    assert model_calls(store)[0].status == "cancelled"


def test_a_reply_that_breaks_off_does_so_for_the_program_too(server, store):
    server.answers = [[*message_events()[:4], HANG_UP]]
    with capturing() as (_, environ), pytest.raises(IncompleteRead):
        post(environ[BASE]).read()
    (call,) = model_calls(store)
    assert (call.status, call.usage.cache_read) == ("error", 1000)


def test_a_retry_is_an_attempt_of_one_call(server, store):
    server.answers = [Refusal(429), message_events()]
    with capturing() as (_, environ):
        refused = post(environ[BASE])
        assert (refused.status, refused.headers["retry-after-ms"]) == (429, "20")
        refused.read(), post(environ[BASE]).read()
    attempts = [span.status for span in store.trace().spans if span.kind == "attempt"]
    assert (len(model_calls(store)), attempts) == (1, ["error", "ok"])


def test_compressed_bodies_are_forwarded_as_they_are_and_decoded(server, store):
    sent, reply = zstandard.compress(json.dumps(BODY).encode()), gzip.compress(STREAM)
    server.answers = [Raw("text/event-stream", [reply], {"content-encoding": "gzip"})]
    with capturing() as (_, environ):
        assert post(environ[BASE], body=sent, headers={"content-encoding": "zstd"}).read() == reply
    assert server.requests[0][2] == sent
    (call,) = model_calls(store)
    assert (call.data["input"], call.usage.output) == (BODY["messages"], 40)


def test_other_traffic_is_forwarded_and_not_stored(server, store, capfd):
    server.answers = [{"id": "a private answer"}]
    with capturing() as (_, environ):
        assert b"private" in post(environ[BASE], "/v1/files", b"a private file").read()
    assert server.requests[0][2] == b"a private file"
    assert b"private" not in stored_bytes(store.path)
    assert "saw no model call" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("body", "headers"), [(b'{"model": ', {}), (b"\xff\xfe", {"content-encoding": "zstd"})]
)
def test_a_request_that_cannot_be_decoded_still_flows(body, headers, server, capfd):
    with capturing() as (_, environ):
        assert post(environ[BASE], body=body, headers=headers).read() == STREAM
    assert server.requests[0][2] == body
    assert "could not be decoded" in capfd.readouterr().err


@pytest.mark.parametrize("headers", [{}, {"content-encoding": "gzip"}])
def test_a_reply_that_cannot_be_decoded_still_flows(headers, server, store):
    server.answers = [Raw("text/event-stream", [b"data: {\xff\n\n", b"more"], headers)]
    with capturing() as (_, environ):
        assert post(environ[BASE]).read() == b"data: {\xff\n\nmore"
    assert not model_calls(store)[0].is_open


def test_a_request_over_the_limit_flows_unrecorded_unless_it_is_intercepted(server, store, capfd):
    body = json.dumps(BODY).encode() + b" " * MAX_REQUEST_BYTES
    with capturing() as (_, environ):
        assert post(environ[BASE], body=body).read() == STREAM
    assert server.requests.pop()[2] == body
    assert not model_calls(store)
    assert "over the limit of 64 MiB" in capfd.readouterr().err
    with capturing(intercept=lambda request: request) as (_, environ):
        assert post(environ[BASE], body=body).status == 413
    assert not server.requests


def test_an_intercepted_request_is_answered_without_the_server(server, store):
    answer = Answer(200, {"content-type": "application/json"}, json.dumps(message()).encode())
    with capturing(intercept=lambda request: answer) as (_, environ):
        assert post(environ[BASE], body=BODY | {"stream": False}).read() == answer.body
    assert (server.requests, model_calls(store)[0].usage.output) == ([], 40)


def test_only_a_request_with_the_token_is_served_and_only_by_its_own_server(server):
    with ModelServer() as other, capturing() as (_, environ):
        other.answers, other_host = [{}], urlsplit(other.url).netloc
        proxy = urlsplit(environ[BASE])
        origin, token = f"http://{proxy.netloc}", proxy.path
        assert proxy.hostname == "127.0.0.1"
        for path in ("", token[:-1], f"{token}@{other_host}", other.url, other.url + token):
            assert post(origin, f"{path}/v1/messages").status == 403
        assert not server.requests
        for path in (f"//{other_host}", f"/@{other_host}", "/../.."):
            post(environ[BASE], f"{path}/v1/messages", headers={"Host": other_host}).read()
        assert (len(server.requests), other.requests) == (3, [])
    with pytest.raises(ConnectionRefusedError):
        post(environ[BASE])


def test_a_redirect_is_left_to_the_program(server):
    server.answers = [
        Refusal(307, headers={"location": f"{server.url}/moved/v1/messages"}),
        Refusal(307, headers={"location": "http://127.0.0.1:1/v1/messages"}),
    ]
    with capturing() as (_, environ):
        assert post(environ[BASE]).headers["location"] == f"{environ[BASE]}/moved/v1/messages"
        assert post(environ[BASE]).headers["location"] == "http://127.0.0.1:1/v1/messages"
    assert len(server.requests) == 2


def test_no_credential_is_stored_even_if_it_is_quoted(server, store):
    secrets = header, bearer, cookie, query, password = [f"{KEY}{n}" for n in "abcde"]
    quoted = Refusal(401, f"{header}, {bearer}, {query} and {password} are not valid")
    server.answers = [message_events(), quoted, HANG_UP]
    url = server.url.replace("//", f"//me:{password}@")
    with capturing(OPENAI_BASE_URL=server.url, **{BASE: url}) as (_, environ):
        assert password not in environ[BASE]
        headers = {"x-api-key": header, "Authorization": f"Bearer {bearer}", "Cookie": cookie}
        for number in range(3):
            told = [{"role": "user", "content": f"{number}: I go through {environ[BASE]}"}]
            response = post(
                environ[BASE], f"/v1/messages?key={query}", BODY | {"messages": told}, headers
            )
            assert response.read()
    assert server.requests[0][1]["Authorization"].startswith("Basic ")
    assert [call.status for call in model_calls(store)] == ["ok", "error", "error"]
    for secret in (*secrets, urlsplit(environ[BASE]).path[1:]):
        assert secret.encode() not in stored_bytes(store.path)


def test_a_server_that_is_down_gives_the_program_a_clear_error(store):
    with ModelServer() as gone:
        pass
    with capturing(**{BASE: gone.url}) as (_, environ):
        response = post(environ[BASE], f"/v1/messages?key={KEY}")
        said = json.load(response)["error"]["message"]
    assert (response.status, said[:32]) == (502, "afterlog: cannot reach 127.0.0.1")
    assert model_calls(store)[0].status == "error"
    assert KEY.encode() not in stored_bytes(store.path) + said.encode()


def test_the_programs_own_http_proxy_is_used_unless_the_server_is_exempt(server):
    with ModelServer() as gateway:
        gateway.answers = [message_events()]
        with capturing(http_proxy=gateway.url) as (_, environ):
            assert environ["no_proxy"] == "127.0.0.1"
            post(environ[BASE]).read()
        assert (gateway.requests.pop()[0], server.requests) == (f"{server.url}/v1/messages", [])
        with capturing(http_proxy=gateway.url, NO_PROXY="corp.example,127.0.0.0/8") as (_, environ):
            post(environ[BASE]).read()
        assert (gateway.requests, len(server.requests)) == ([], 1)


def test_a_servers_certificate_is_checked_against_those_that_the_program_trusts():
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=mock -keyout key.pem -out cert.pem"
    words = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(words, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    server = ModelServer()
    server.socket, server.answers = tls.wrap_socket(server.socket, True), [message_events()]
    with server:
        url = {BASE: server.url.replace("http", "https")}
        with capturing(NODE_TLS_REJECT_UNAUTHORIZED="0", **url) as (_, environ):  # it is not Node
            assert b"certificate verify failed" in post(environ[BASE]).read()
        assert not server.requests
        with capturing(NODE_EXTRA_CA_CERTS="cert.pem", **url) as (_, environ):
            assert post(environ[BASE]).read() == STREAM


def test_calls_at_the_same_time_do_not_wait_for_each_other(server, store):
    server.answers = [STALL, message_events()]
    with capturing() as (_, environ):
        waiting = threading.Thread(target=lambda: post(environ[BASE]).read())
        waiting.start()
        server.stalled.wait()
        assert post(environ[BASE]).read() == STREAM
        server.closing.set()
        waiting.join()
    assert [call.status for call in model_calls(store)] == ["error", "ok"]


def test_a_websocket_is_relayed_and_said_to_be_unrecorded(capfd):
    async def echo(request):
        await (socket := web.WebSocketResponse(protocols=["realtime"])).prepare(request)
        await socket.send_str(f"{request.path} {await socket.receive_str()}")
        await socket.close(code=4001)
        return socket

    async def talk():
        await (runner := web.ServerRunner(web.Server(echo))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        with capturing(OPENAI_BASE_URL=f"http://127.0.0.1:{runner.addresses[0][1]}/v1") as (_, env):
            async with aiohttp.ClientSession() as client:
                url = f"{env['OPENAI_BASE_URL']}/realtime"
                socket = await client.ws_connect(url, protocols=["realtime"])
                await socket.send_str("hello")
                heard = socket.protocol, await socket.receive_str(), (await socket.receive()).data
        await runner.cleanup()
        return heard

    assert asyncio.run(talk()) == ("realtime", "/v1/realtime hello", 4001)
    assert "WebSocket is not recorded" in capfd.readouterr().err
