"""A small body that would decode to a great deal is refused before it is decoded."""

import gzip
import json
import tracemalloc
import zlib

import pytest
from support import run_id, span_id

from afterlog.formats.otlp import write_request
from afterlog.formats.otlp.wire import SpanGroup, WireEvent, WireSpan

MB = 1024 * 1024
JSON, PROTOBUF = "application/json", "application/x-protobuf"


def values(count, item=b"{}"):
    return b"[%b]" % b",".join([item] * count)


def otlp(encoding, *, spans=1, resource=(), attributes=(), events=0):
    many = [WireEvent("", 0, {})] * events
    made = [
        WireSpan(run_id(1), span_id(n), "", "a", 0, 1, 2, 0, "", dict(attributes), many, {})
        for n in range(1, spans + 1)
    ]
    return write_request(SpanGroup(dict(resource), {}, []), made, encoding)


def post(client, path, body, form=JSON):
    headers = {"content-type": form, "content-encoding": "gzip"}
    return client.post(path, content=gzip.compress(body, 1), headers=headers)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/events", lambda: values(5_000_000)),
        ("/api/events", lambda: b'{"type":"log","data":{"a":%b}}' % values(5_000_000, b"0")),
        ("/api/events", lambda: b'{"type":"log","a":%b}\n' % values(1000) * 5000),
        ("/v1/traces", lambda: b'{"resourceSpans":%b}' % values(5_000_000, b"1.5")),
    ],
)
def test_five_million_values_are_refused_undecoded(client, store, path, body):
    sent = body()
    tracemalloc.start()
    answer = post(client, path, sent)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (answer.status_code, list(store.events())) == (413, [])
    assert "over 4,000,000 values" in answer.json()["message"]
    assert peak < 100 * MB


@pytest.mark.parametrize(("encoding", "form"), [("json", JSON), ("protobuf", PROTOBUF)])
@pytest.mark.parametrize(
    ("shape", "limit"),
    [
        ({"spans": 5, "attributes": {"gen_ai.input.messages": values(10**6).decode()}}, b"values"),
        ({"spans": 1000, "resource": {"note": "x" * MB}}, b"values"),
        ({"events": 400_001}, b"400,000 events"),
    ],
    ids=["JSON in attributes", "a resource for each root", "events"],
)
def test_what_a_request_expands_to_counts_too(client, store, encoding, form, shape, limit):
    answer = post(client, "/v1/traces", otlp(encoding, **shape), form)
    assert (answer.status_code, limit in answer.content, store.runs()) == (413, True, [])


def test_commas_and_brackets_in_text_are_no_values(client, store):
    text = 'a,"[1]",{\\},' * 1_000_000
    assert post(client, "/api/events", json.dumps({"type": "log", "a": text}).encode()).is_success
    assert post(client, "/v1/traces", otlp("json", attributes={"a": text})).is_success
    assert store.trace(run_id(1), content=True).root.data["a"] == text


@pytest.mark.parametrize("path", ["/api/events", "/v1/traces"])
def test_deflate_is_not_unpacked(client, path):
    headers = {"content-type": JSON, "content-encoding": "deflate"}
    assert client.post(path, content=zlib.compress(b"[]"), headers=headers).status_code == 415
