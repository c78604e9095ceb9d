import gzip
import itertools
import socket
import threading

import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.testclient import TestClient
from support import T0, run_id, span_id, stored_bytes

import afterlog
from afterlog.web import receiver
from afterlog.web.app import create_app

PROTOBUF = {"content-type": "application/x-protobuf"}
JSON = {"content-type": "application/json; charset=utf-8"}
GZIP = {"content-encoding": "gzip"}


def request_of(run, spans, text="hello"):
    request = ExportTraceServiceRequest()
    holder = request.resource_spans.add().scope_spans.add()
    for number in spans:
        times = {"start_time_unix_nano": T0 * 1000, "end_time_unix_nano": T0 * 1000 + 10**6}
        ids = {"trace_id": run.to_bytes(16), "span_id": number.to_bytes(8)}
        added = holder.spans.add(name="work", **ids, **times)
        added.attributes.add(key="text", value={"string_value": f"{run} {number} {text}"})
    return request.SerializeToString()


def test_the_real_exporter_with_and_without_gzip(served, store, store_path):
    key = "sk-" + "proj-" + "a1B2c3D4" * 6
    for compression in (Compression.NoCompression, Compression.Gzip):
        url = f"http://localhost:{served.port}/v1/traces"
        provider = TracerProvider(resource=Resource({"service.name": compression.value}))
        exporter = OTLPSpanExporter(url, compression=compression, timeout=60)
        provider.add_span_processor(BatchSpanProcessor(exporter))
        tracer = provider.get_tracer("test")
        call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 12, "note": key}
        with tracer.start_as_current_span("job"):
            tracer.start_span("chat", attributes=call).end()
        provider.shutdown()
        (run,) = store.runs(scope=compression.value)
        assert (run.name, run.status, run.spans, run.tokens.input) == ("job", "ok", 2, 12)
    assert key.encode() not in stored_bytes(store_path)


def test_sigkill_under_load_loses_no_acknowledged_span(served, store):
    acknowledged, enough = [], threading.Event()

    def send(first):
        with httpx.Client(base_url=served.origin, timeout=60, verify=False) as sender:
            for run in itertools.count(first, 3):
                body = request_of(run, range(1, 51), "x" * 1500)
                try:
                    sender.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
                except httpx.TransportError:
                    return
                acknowledged.append(run)
                if len(acknowledged) >= 40:
                    served.process.kill()
                    enough.set()

    senders = [threading.Thread(target=send, args=[first]) for first in (1, 2, 3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for sender in senders:
            step(sender)
    assert (enough.is_set(), served.process.wait()) == (True, -9)
    for run in acknowledged:
        spans = store.trace(f"{run:032x}", content=True).spans[1:]
        found = {(one.status, one.data["text"]) for one in spans}
        assert found == {("ok", f"{run} {number} {'x' * 1500}") for number in range(1, 51)}


def test_bodies_on_a_real_connection(served, store):
    packed = gzip.compress(request_of(1, [1])) + gzip.compress(request_of(1, [2]))
    pieces = (packed[at : at + 7] for at in range(0, len(packed), 7))
    answer = served.post("/v1/traces", content=pieces, headers=PROTOBUF | GZIP)
    assert answer.request.headers["transfer-encoding"] == "chunked"
    assert (answer.status_code, answer.content, store.run().spans) == (200, b"", 2)

    endless = itertools.repeat(bytes(2**20), 65)
    assert served.post("/v1/traces", content=endless, headers=PROTOBUF).status_code == 413

    head = b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", served.port)) as raw:
        raw.sendall(head + b"Content-Length: 67108865\r\n\r\n")
        assert raw.recv(12) == b"HTTP/1.1 413"
    with socket.create_connection(("127.0.0.1", served.port)) as raw:
        raw.sendall(head + b"Content-Length: 100\r\n\r\n{")
        assert served.post("/v1/traces", json={}).status_code == 200, "a slow sender holds up none"


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [(PROTOBUF, b"", b""), (JSON, b"{}", b"{}"), (JSON, b"", b"{}")],
)
def test_an_empty_request_succeeds_in_its_own_type(client, headers, body, expected):
    answer = client.post("/v1/traces", content=body, headers=headers)
    assert (answer.status_code, answer.content) == (200, expected)
    assert headers["content-type"].startswith(answer.headers["content-type"])
    assert "content-encoding" not in answer.headers


def test_a_resent_batch_adds_nothing(client, store):
    for _ in range(2):
        client.post("/v1/traces", content=request_of(1, [1, 2]), headers=PROTOBUF)
    assert store.run().spans == 2


def test_a_bad_span_costs_only_itself(client, store):
    answer = client.post("/v1/traces", content=request_of(1, [0, 1, 0]), headers=PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(answer.content).partial_success
    assert (answer.status_code, partial.rejected_spans) == (200, 2)
    body = b"""{"resourceSpans":[{"scopeSpans":[{"spans":[7,
        {"traceId":"%b","spanId":"%b","name":"half \\ud83d","startTimeUnixNano":"1"}]}]}]}"""
    body %= (run_id(2).upper().encode(), span_id(1).encode())
    assert client.post("/v1/traces", content=body, headers=JSON).json() == {
        "partialSuccess": {"rejectedSpans": "1", "errorMessage": "malformed span: 1"}
    }
    assert sorted(run.name for run in store.runs()) == ["half \\ud83d", "work"]


@pytest.mark.parametrize("form", [PROTOBUF, JSON])
@pytest.mark.parametrize(
    ("path", "headers", "body", "status", "words"),
    [
        ("traces", {}, b"\xff\xff\xff", 400, "cannot be read"),
        ("traces", GZIP, b"plain", 400, "gzip"),
        ("traces", GZIP, gzip.compress(b"{}" * 99)[:-9], 400, "gzip"),
        ("traces", GZIP, gzip.compress(bytes(2**20)) * 65, 413, "64 MiB"),
        ("traces", {"content-encoding": "br"}, b"", 415, "gzip"),
        ("traces", {"origin": "https://other.test"}, b"", 403, "origin"),
        ("logs", {}, b"", 404, "traces only"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_a_failure_is_a_status_in_the_type_sent(client, form, path, headers, body, status, words):
    answer = client.post(f"/v1/{path}", content=body, headers=form | headers)
    assert form["content-type"].startswith(answer.headers["content-type"])
    told = Status(**answer.json()) if form is JSON else Status.FromString(answer.content)
    assert (answer.status_code, words in told.message) == (status, True)


def test_other_types_and_methods_are_refused(client):
    for path in ("/v1/traces", "/api/events"):
        assert (
            client.post(path, content="{}", headers={"content-type": "text/plain"}).status_code
            == 415
        )
    answer = client.get("/v1/traces")
    assert (answer.status_code, answer.headers["allow"]) == (405, "POST")


def test_a_store_that_cannot_write_asks_for_a_retry(client, store, store_path):
    store_path.write_text("a file is in the way")
    sent = {"content": request_of(1, [1]), "headers": PROTOBUF}
    answer = client.post("/v1/traces", **sent)
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
    assert client.post("/api/events", json={"type": "log"}).status_code == 503
    store_path.unlink()
    assert client.post("/v1/traces", **sent).status_code == 200
    assert store.run().spans == 1


@pytest.mark.parametrize(("cause", "status"), [("off", 403), ("database", 403), ("masks", 503)])
def test_what_is_not_written_is_not_acknowledged(monkeypatch, tmp_path, store_path, cause, status):
    if cause == "off":
        monkeypatch.setenv("AFTERLOG", "0")
    elif cause == "masks":
        (tmp_path / "project" / "afterlog.toml").write_text('[mask.patterns]\nbroken = "("')
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"clickhouse://127.0.0.1:{unused.getsockname()[1]}/db"
        store = afterlog.Store(url if cause == "database" else None)
        client = TestClient(create_app(store, token=None), "http://localhost")
        answer = client.post("/v1/traces", content=request_of(1, [1]), headers=PROTOBUF)
        assert client.post("/api/events", json={"type": "log"}).status_code == status
    assert (answer.status_code, store_path.exists()) == (status, False)


@pytest.mark.parametrize("limit", ["MOST_SPANS", "MOST_VALUES"])
def test_a_request_with_too_much_in_it_is_refused_whole(client, store, monkeypatch, limit):
    monkeypatch.setattr(f"afterlog.formats.otlp.limits.{limit}", 2)
    spans = [{"traceId": run_id(1), "spanId": span_id(n), "name": "a"} for n in (1, 2, 3)]
    body = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    answer = client.post("/v1/traces", json=body)
    assert (answer.status_code, store.runs()) == (413, [])
    assert "Send smaller batches" in answer.json()["message"]


def test_the_bodies_that_wait_are_bounded(client, monkeypatch):
    monkeypatch.setattr(receiver, "_MAX_BUFFERED_BYTES", 100)
    answers = [client.post("/v1/traces", content=b" " * n + b"{}", headers=JSON) for n in (99, 98)]
    assert [answer.status_code for answer in answers] == [503, 200]
