"""Pushing to an OTLP receiver: the specification's retry rules, resuming, and following."""

import base64
import gzip
import json
import os
import subprocess
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from support import AFTERLOG, run_id, span, stored_bytes, write

import afterlog
from afterlog.model.errors import AfterlogError, UsageError

SECRET = "tok-" + "abcdef123456"
HANG_UP = (None, {}, b"")


class Receiver(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn, and then takes everything."""

    def do_POST(self):
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers))
        status, headers, reply = (
            self.server.replies.pop(0) if self.server.replies else (200, {}, b"")
        )
        if status == 200:
            for resource in otlp.ExportTraceServiceRequest.FromString(body).resource_spans:
                for scope in resource.scope_spans:
                    self.server.spans += [(s.trace_id.hex(), s.span_id.hex()) for s in scope.spans]
        if status:
            self.send_response(status)
            for name, value in {"Content-Length": len(reply), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.replies, server.requests, server.spans = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def waits(monkeypatch):
    taken = []
    monkeypatch.setattr("afterlog.operations.push.time.sleep", taken.append)
    return taken


def job(run):
    return span(1, "job", run, run + 2, run=run) + span(2, "step", run, run + 1, run=run, parent=1)


def test_each_run_is_sent_once_and_small_ones_together(store, receiver, cli):
    write(store.path, job(1), job(2))
    said = cli("push", receiver.url).stdout
    assert said == f"Pushed 4 spans of 2 runs to {receiver.url}/v1/traces.\n"
    ((path, headers),) = receiver.requests
    assert (path, headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
    assert store.push(receiver.url).spans == 0
    write(store.path, span(3, "later", 5, 6, run=2, parent=1))
    assert store.push(receiver.url).runs == 1
    assert {run for run, _ in receiver.spans[4:]} == {run_id(2)}
    assert len(set(receiver.spans)) == 5
    assert store.push(f"{receiver.url}/other").runs == 2
    assert receiver.requests[-1][0] == "/other"


def test_it_retries_what_the_specification_says(store, receiver, waits):
    write(store.path, job(1))
    in_a_while = {"Retry-After": formatdate(time.time() + 1000, usegmt=True)}
    receiver.replies = [HANG_UP, (502, {}, b""), (504, {"Retry-After": "soon"}, b"")]
    receiver.replies += [(429, {"Retry-After": 7}, b""), (503, in_a_while, b"")]
    assert store.push(receiver.url, patience=2000).spans == len(receiver.spans) == 2
    assert waits[0] <= 0.5 <= waits[1] <= 1 <= waits[2] <= 2
    assert waits[3] == 7
    assert 800 < waits[4] <= 1000


def test_it_never_comes_back_sooner_than_it_was_told(store, receiver, waits):
    write(store.path, job(1))
    receiver.replies = [(429, {"Retry-After": 3600}, b"")]
    with pytest.raises(AfterlogError, match="answered 429"):
        store.push(receiver.url)
    assert waits == []


@pytest.mark.parametrize("status", [400, 413, 500])
def test_a_request_that_is_turned_down_costs_only_its_run(status, store, receiver, cli, waits):
    write(store.path, job(1), job(2))
    receiver.replies = [(status, {}, b"\x08\x03\x12\x08bad span")] * 2
    said = cli("push", receiver.url, code=1).stdout
    assert f"Run {run_id(1)[:8]}: {receiver.url}/v1/traces answered {status}: bad span." in said
    assert {run for run, _ in receiver.spans} == {run_id(2)}
    assert len(receiver.requests) == 3
    receiver.replies = [(status, {}, b"")]
    following = store.keep_pushing(receiver.url)
    assert [next(following).rejected for _ in range(2)] == [2, 0]
    assert store.push(receiver.url).spans == 2


@pytest.mark.parametrize(
    "reply",
    [
        (401, {}, b""),
        (404, {}, b""),
        (302, {"Location": "/elsewhere"}, b""),
        (201, {"Content-Type": "text/html"}, b"<p>Sign in"),
    ],
)
def test_a_wrong_endpoint_loses_nothing(reply, store, receiver):
    write(store.path, job(1))
    receiver.replies = [reply]
    with pytest.raises(AfterlogError, match="answered"):
        store.push(receiver.url)
    assert len(receiver.requests) == 1
    assert store.push(receiver.url).spans == 2


def test_a_partial_success_is_reported_and_not_retried(store, receiver):
    write(store.path, job(1))
    partial = {"rejected_spans": 1, "error_message": "too old"}
    reply = otlp.ExportTraceServiceResponse(partial_success=partial).SerializeToString()
    receiver.replies = [(200, {}, reply)]
    pushed = store.push(receiver.url)
    assert (pushed.spans, pushed.rejected, pushed.messages) == (1, 1, ["too old"])
    assert store.push(receiver.url).spans == 0


def test_a_large_run_resumes_at_the_request_that_failed(store, receiver):
    steps = (span(n, "step", n, n, parent=1, data={"text": f"{n} " * 300_000}) for n in range(2, 8))
    write(store.path, span(1, "job", 0, 9), *steps)
    receiver.replies = [(200, {}, b""), (503, {}, b"")]
    with pytest.raises(AfterlogError, match="push again"):
        store.push(receiver.url, patience=0)
    assert 0 < len(receiver.spans) < 7
    store.push(receiver.url)
    assert len(receiver.spans) == len(set(receiver.spans)) == 7


def test_two_pushes_at_once_send_each_span_once(store, receiver):
    write(store.path, *map(job, range(1, 9)))
    both = [subprocess.Popen([AFTERLOG, "push", receiver.url]) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert len(receiver.spans) == 16


def test_following_waits_for_a_run_to_end(store, receiver):
    command = [AFTERLOG, "push", receiver.url, "--follow", "--json"]
    with afterlog.span("job"):
        pusher = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert json.loads(pusher.stdout.readline())["waiting"] == 1
    with pusher:
        assert json.loads(pusher.stdout.readline())["spans"] == len(receiver.spans) == 1
        pusher.send_signal(2)
    assert pusher.returncode == 0


def test_credentials_are_sent_and_never_repeated(store, receiver, cli, monkeypatch):
    write(store.path, job(1))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"x-api-key=Key%20{SECRET}-1, x-team = a")
    url = receiver.url.replace("//", f"//ann:{SECRET}-2@") + f"/v1/traces?key={SECRET}-3"
    receiver.replies = [(401, {}, " ".join(f"{SECRET}-{n}" for n in "123").encode())]
    said = cli("push", url, code=1).stderr + cli("push", url, "--json").stdout
    path, headers = receiver.requests[-1]
    assert path.endswith(f"?key={SECRET}-3")
    assert (headers["x-api-key"], headers["x-team"]) == (f"Key {SECRET}-1", "a")
    assert base64.b64decode(headers["Authorization"][6:]).decode() == f"ann:{SECRET}-2"
    assert SECRET not in said + str(stored_bytes(store.path)) + str(os.listdir(store.path))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"a={SECRET}%0d%0aHost: b")
    with pytest.raises(UsageError, match="should look like name=value") as raised:
        store.push(url)
    assert SECRET not in str(raised.value)
