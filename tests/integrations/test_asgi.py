import asyncio
import contextlib

import pytest
from fastapi import APIRouter, BackgroundTasks, FastAPI, HTTPException, WebSocket
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from opentelemetry.sdk.trace import TracerProvider
from starlette.requests import ClientDisconnect
from support import stored_bytes

import afterlog
from afterlog.integrations.asgi import AfterlogMiddleware
from afterlog.integrations.otel import SpanProcessor


def step(name):
    afterlog.span(name).end()
    return name


def chunks():
    with afterlog.span("stream"):
        for n in range(2):
            yield step(f"chunk {n}")


def make_app(**options):
    app, router = FastAPI(**options), APIRouter()

    @router.post("/chats/{chat}")
    async def ask(chat: str, tasks: BackgroundTasks):
        afterlog.labels(session=chat)
        await asyncio.get_running_loop().run_in_executor(None, step, "search")
        tasks.add_task(step, "save")
        return StreamingResponse(chunks())

    @app.get("/status/{code}")
    def status(code: int):
        raise HTTPException(code) if code else ValueError("broken")

    @app.websocket("/socket")
    async def socket(connection: WebSocket):
        await connection.accept()
        await connection.send_text(step("message"))

    app.include_router(router, prefix="/v1")
    return app


@pytest.fixture
def client(instrument):
    instrument("threads")
    app = make_app()
    app.add_middleware(AfterlogMiddleware, exclude=["/health*"])
    with TestClient(app, raise_server_exceptions=False) as client:
        yield client


def tree(store, run=None):
    return [(span.depth, span.name) for span in store.trace(run).spans]


WORK = [(1, "search"), (1, "stream"), (2, "chunk 0"), (2, "chunk 1"), (1, "save")]


def test_a_request_is_one_run_with_its_pool_its_stream_and_its_background_task(client, store):
    for chat in ("c1", "c2"):
        assert client.post(f"/v1/chats/{chat}").text == "chunk 0chunk 1"
    runs = store.runs()
    assert [(run.status, run.labels["session"]) for run in runs] == [("ok", "c2"), ("ok", "c1")]
    assert [tree(store, run.id) for run in runs] == [[(0, "POST /v1/chats/{chat}"), *WORK]] * 2
    root = store.trace().root
    assert (root.data["status_code"], root.data["http.path"]) == (200, "/v1/chats/c2")
    assert 0 < root.data["response_ms"] < root.duration_ms


def test_a_streamed_generator_is_one_run_with_no_set_up(store):
    TestClient(make_app()).post("/v1/chats/c1")
    (run,) = [run for run in store.runs() if run.name not in ("search", "save")]
    assert tree(store, run.id) == [(0, "stream"), (1, "chunk 0"), (1, "chunk 1")]


@pytest.mark.parametrize(
    ("code", "status", "error"),
    [(404, "ok", None), (503, "error", "HTTP 503"), (0, "error", "ValueError: broken")],
)
def test_only_the_servers_own_fault_fails_the_run(client, store, code, status, error):
    assert client.get(f"/status/{code}").status_code == (code or 500)
    root = store.trace().root
    assert (root.name, root.status, root.error) == ("GET /status/{code}", status, error)


@pytest.mark.parametrize("spec", ["2.3", "2.4"])
def test_a_client_that_leaves_during_a_stream_cancels_the_run(store, spec):
    async def endless():
        while True:
            yield "word"
            await asyncio.sleep(0)

    async def receive():
        return {"type": "http.disconnect"}

    async def send(message):
        if spec == "2.4" and message.get("body"):
            raise BrokenPipeError

    scope = {"type": "http", "asgi": {"spec_version": spec}, "method": "GET", "path": "/"}
    app = AfterlogMiddleware(StreamingResponse(endless()))
    with contextlib.suppress(ClientDisconnect):
        asyncio.run(app(scope | {"headers": []}, receive, send))
    assert store.run().status == "cancelled"


def test_a_traceparent_joins_its_run_whether_or_not_the_sender_is_recorded(client, store):
    with afterlog.span("caller"):
        client.get("/status/404", headers={"traceparent": afterlog.traceparent()})
    assert tree(store) == [(0, "caller"), (1, "GET /status/{code}")]
    client.get("/status/503", headers={"traceparent": f"00-{'a' * 32}-{'b' * 16}-00"})
    run = store.run("a" * 32)
    assert (run.name, run.status) == ("GET /status/{code}", "error")


def test_requests_do_not_join_the_run_of_the_whole_server(client, store, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f"00-{'a' * 32}-{'b' * 16}-01")
    client.get("/one", headers={"traceparent": "junk"})
    with afterlog.span("server"):
        client.get("/two")
    assert [run.name for run in store.runs()] == ["GET /two", "server (root missing)", "GET /one"]


def test_excluded_paths_and_websockets_pass_through(client, store):
    assert client.get("/healthz").status_code == 404
    with client.websocket_connect("/socket") as connection:
        assert connection.receive_text() == "message"
    assert [run.name for run in store.runs()] == ["message"]


def test_no_query_or_header_is_stored_nor_a_path_with_content_off(client, store_path, monkeypatch):
    client.get("/status/404?name=marigold", headers={"cookie": "name=marigold"})
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    client.get("/status/marigold")
    client.get("/marigold")
    stored = stored_bytes(store_path)
    assert b"marigold" not in stored and stored.count(b"GET /status/{code}") == 2


@pytest.mark.parametrize("outermost", [True, False])
def test_with_fastapis_own_opentelemetry_spans_it_is_still_one_run(instrument, store, outermost):
    instrument("threads")
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SpanProcessor())
    app = make_app(telemetry={"tracer_provider": provider})
    app.add_middleware(AfterlogMiddleware)
    TestClient(AfterlogMiddleware(app) if outermost else app).post("/v1/chats/c1")
    provider.shutdown()
    (run,) = store.runs()
    assert {name for _, name in tree(store)} >= {name for _, name in WORK}
    assert (run.name, run.status) == ("POST /v1/chats/{chat}", "ok")
