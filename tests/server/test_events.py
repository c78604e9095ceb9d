import base64
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import run_id, span_id, stored_bytes

import afterlog
from afterlog.operations.posted_records import PostedRecord

RUN = run_id(1)
START = {"type": "span.start", "run": RUN, "span": span_id(1), "name": "edit"}
JSON = {"content-type": "application/json"}
NDJSON = {"content-type": "application/x-ndjson"}
KEY = "sk-" + "ant-api03-" + "a1B2c3D4" * 6


def send(client, *records, **options):
    return client.post("/api/events", content=json.dumps(records), headers=JSON, **options)


def test_programs_share_one_run(client, store, cli, monkeypatch):
    monkeypatch.setenv("AFTERLOG_RUN", "release 12")
    cli("run", "--", "true")
    editor = {"run": "release 12", "span": span_id(1)}
    answer = send(
        client,
        editor | {"type": "span.start", "name": "edit", "kind": "tool"},
        editor | {"type": "gate.approved", "gate": "review"},
        editor | {"type": "span.end", "status": "error", "ms": 12.5, "error": "no match"},
    )
    (run,) = store.runs()
    assert answer.json() == {"records": 3, "runs": [run.id]}
    trace = store.trace("release 12")
    assert (run.name, [one.name for one in trace.spans[1:]]) == ("release 12", ["true", "edit"])
    edit = trace.span(span_id(1))
    assert (edit.status, edit.duration_ms, edit.error) == ("error", 12.5, "no match")
    assert [(one.span, one.data) for one in trace.events] == [(edit.id, {"gate": "review"})]


def test_a_span_sent_over_http_has_no_writer(client, store):
    with afterlog.span("live"):
        (root,) = store.trace().spans
        writer = {"host": root.writer.host, "pid": root.writer.pid}
        send(client, START | {"run": root.run, "parent": root.id, "writer": writer})
        assert [one.status for one in store.trace().spans] == ["running", "unfinished"]


def test_a_sent_agent_is_no_session_and_keeps_its_name(store, monkeypatch):
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    turn = START | {"span": span_id(2), "parent": span_id(1), "name": "turn"}
    records = [START | {"kind": "agent", "prompt": "private"}, turn, turn | {"type": "span.end"}]
    with afterlog.Store() as quiet:
        quiet.receive(json.dumps(records).encode())
    trace = store.trace()
    assert [(one.name, one.status) for one in trace.spans] == [
        ("edit", "unfinished"),
        ("turn", "ok"),
    ]
    assert "private" not in str(trace.root.data)


def test_stored_records_can_be_sent_again_as_they_are(client, store):
    with afterlog.span("job", kind="agent", size=3) as job:
        afterlog.event("retry", round=2)
        job.usage(input=5, output=1)
        job.findings(["rule-a"])
        job.artifact("a.txt", "text")
    before = store.trace()
    copies = [record | {"run": RUN} for record in store.events()]
    for _ in range(2):
        assert send(client, *copies).status_code == 200
    after = store.trace(RUN)
    assert after.run.as_json() == before.run.as_json() | {"id": RUN, "host": None}
    assert after.root.as_json() == before.root.as_json() | {"run": RUN}
    assert [one.id for one in after.events] == [one.id for one in before.events]


def test_twin_events_stay_apart_and_a_resend_adds_none(client, store):
    twin = {"type": "retry", "ts": "2027-01-02T09:45:01+01:00"}
    for _ in range(2):
        send(client, twin, twin)
    assert [one["ts"] for one in store.events()] == ["2027-01-02T08:45:01.000000Z"] * 2


@pytest.mark.parametrize("head", [b"", b"\xef\xbb\xbf", b"\r\n\n"])
@pytest.mark.parametrize(("newline", "tail"), [(b"\n", b"\n"), (b"\r\n", b""), (b"\n\n", b" ")])
def test_lines_are_read_as_programs_write_them(client, store, head, newline, tail):
    body = head + b'{"type":"a"}' + newline + b'{"type":"b","n":NaN,"s":"\\ud83d"}' + tail
    assert client.post("/api/events", content=body, headers=NDJSON).json()["records"] == 2
    found = [(one["type"], one.get("data")) for one in store.events()]
    assert found == [("a", None), ("b", {"n": "NaN", "s": "\\ud83d"})]


@pytest.mark.parametrize("headers", [JSON, NDJSON, {"content-type": "application/jsonl"}])
@pytest.mark.parametrize(
    "body",
    [
        '{"type":"a"}\n{"type":"b"}',
        '[{"type":"a"}\n,{"type":"b"}]',
        '{"records":[{"type":"a"},\n{"type":"b"}\n]}',
        '{\n"events": [{"type":"a"},{"type":"b"}]}',
    ],
)
def test_the_body_itself_says_how_records_are_listed(client, store, headers, body):
    assert client.post("/api/events", content=body, headers=headers).status_code == 200
    assert [one["type"] for one in store.events()] == ["a", "b"]


def test_an_event_keeps_fields_that_are_named_like_a_spans(client, store):
    fields = {"name": "a.py", "kind": "file", "status": "saved", "ms": 3, "events": [1]}
    client.post("/api/events", json={"type": "editor.save", "run": "my-run"} | fields)
    assert [one.data for one in store.trace("my-run").events] == [fields]
    assert len(client.get("/api/traces/my-run").json()["events"]) == 1


def test_secrets_are_masked_in_every_field(client, store, store_path):
    texts = dict.fromkeys(("name", "error", "summary", "source", "scope", "call", "other"), KEY)
    artifacts = [
        {"name": KEY, "value": {KEY: KEY}},
        {"name": "b", "format": "bytes", "value": base64.b64encode(KEY.encode()).decode()},
    ]
    start = START | texts | {"data": {KEY: [KEY]}, "findings": [{"rule": KEY, "message": KEY}]}
    event = {"type": KEY, "id": KEY, "run": KEY}
    answer = send(client, start, START | {"artifacts": artifacts}, event, params={"scope": KEY})
    assert answer.status_code == 200
    assert len(store.runs()) == 2
    assert KEY[12:].encode() not in store.artifact(RUN, "b") + stored_bytes(store_path)
    assert not [path for path in store_path.rglob("*") if KEY[12:] in path.name]


def test_a_sender_cannot_cite_stored_content(client, store):
    send(client, START | {"data": {"prompt": "private " * 500}})
    reference = store.trace().root.data["prompt"]
    artifacts = [{"name": "a", "value": reference}]
    send(client, START | {"run": run_id(2), "data": {"copy": reference}})
    send(client, START | {"run": run_id(2), "artifacts": artifacts})
    assert store.trace("2", content=True).root.data == {"copy": reference}
    assert store.artifact("2", "a") == reference


def test_a_scope_never_names_a_path(client, store, store_path):
    send(client, START | {"scope": "../../out"}, START | {"run": run_id(2)}, params={"scope": "b"})
    assert sorted(run.scope for run in store.runs()) == ["../../out", "b"]
    assert sorted(path.name for path in store_path.parent.iterdir()) == ["home", "project", "store"]


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ([], "a JSON object"),
        ({}, "`type`"),
        (START | {"v": 2}, "$.v"),
        (START | {"run": ""}, "$.run"),
        (START | {"span": "0" * 16}, "$.span"),
        (START | {"span": None}, "needs `run` and `span`"),
        (START | {"kind": "robot"}, "$.kind"),
        (START | {"ms": -1}, "$.ms"),
        (START | {"ms": float("nan")}, "$.ms"),
        (START | {"ts": "noon"}, "`ts` must be"),
        (START | {"usage": {"input": -1}}, "$.usage.input"),
        (START | {"usage": {"input_tokens": 5}}, "input_tokens"),
        (START | {"artifacts": [{"name": "a", "format": "bytes", "value": "?"}]}, "base64"),
        ({"type": "trace.seal"}, "only afterlog"),
    ],
)
def test_one_bad_record_refuses_the_request(client, store, bad, words):
    answer = send(client, START, bad)
    assert answer.status_code == 400
    assert answer.json()["message"].startswith("Record 2 ")
    assert words in answer.json()["message"]
    assert store.runs() == []


def test_deep_nesting_is_cut_or_refused(client, store):
    bodies = (b'{"type":"a","data":{"x":%b}}' % (b"[" * n + b"]" * n) for n in (200, 100_000))
    answers = [client.post("/api/events", content=body, headers=JSON) for body in bodies]
    assert [answer.status_code for answer in answers] == [200, 400]
    assert "deeper than 64 levels" in str(list(store.events()))


TEXT = st.text(st.characters(), max_size=4) | st.sampled_from(["\ud83d", "span.end", RUN])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
@given(st.dictionaries(st.sampled_from(PostedRecord.__struct_fields__) | TEXT, VALUES, max_size=2))
def test_whatever_is_taken_can_be_read_back(client, store, fields):
    before = len(list(store.events()))
    status = send(client, {"type": "note", "run": RUN} | fields).status_code
    assert (status, len(list(store.events())) - before) in ((200, 1), (400, 0))
