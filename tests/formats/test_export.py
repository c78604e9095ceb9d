import json
import re
import shutil
import subprocess

import msgspec
import pytest
from importing.transcripts import Claude
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support import python, record, span, write

import afterlog
from afterlog.formats.source import Source
from afterlog.importing.native import FORMAT
from afterlog.model.errors import UsageError
from afterlog.model.records import Record
from afterlog.storage.paths import EVENTS_SUFFIX, INDEX

FORMS = ("ndjson", "otlp", "protobuf")


def picture(store, run):
    """All that a reader can see of a run."""
    trace = store.trace(run, content=True)
    spans = [
        one.as_json()
        | {"artifacts": [(a.name, a.format, store.resolve(a.value)) for a in one.artifacts]}
        for one in trace.spans
    ]
    events = sorted((event.as_json() for event in trace.events), key=lambda event: event["id"])
    return trace.run.as_json(), spans, events


def export(store, run, form, path):
    if form == "protobuf":
        bodies = store.otlp_requests(run)
        path.write_bytes(b"".join(len(body).to_bytes(4) + body for body in bodies))
    else:
        path.write_bytes(b"".join(store.export(run, format=form)))
    return path


def assert_round_trip(store, form, tmp_path):
    runs = [run.id for run in store.runs()]
    assert runs
    with afterlog.Store(tmp_path / f"copy-{form}") as copy:
        result = copy.import_files(*(export(store, run, form, tmp_path / run) for run in runs))
        assert (result.problems, result.skipped) == ([], {})
        for run in runs:
            assert picture(copy, run) == picture(store, run)


@pytest.fixture
def live():
    history = [{"role": "user", "content": "fix it " * 400}]
    deep = "bottom"
    for _ in range(62):
        deep = [deep]
    with afterlog.span("fix", kind="agent", agent="coder", nothing=None, deep=deep, big=2**63 + 1):
        with afterlog.span("chat", kind="model", model="m", provider="acme", input=history) as call:
            call.usage(input=5, output=7, cache_read=1000, cache_write=100, cache_write_1h=40)
            call.set(output=[{"type": "tool_use", "id": "c1", "name": "edit", "input": {"a": 1}}])
        with afterlog.span("edit", kind="tool", input={"image": b"\x89" * 3000}, output={"n": 1.0}):
            afterlog.event("guard.decision", guard="churn", detail={"$afterlog": "x"}, summary="no")
        with afterlog.attempt("draft") as attempt:
            attempt.findings([{"rule": "r1", "message": "too long"}])
            attempt.artifact("frame.png", b"\x00\xff" * 900)
            attempt.artifact("plan.json", {"steps": ["é"] * 900})
            attempt.fail("bad " * 400)
        afterlog.span("slot", kind="wait", **{f"k{n}": "v" * 900 for n in range(40)}).end(
            status="cancelled"
        )
    killed = """
        import os
        with afterlog.span("doomed", kind="agent"), afterlog.span("hang", kind="tool"):
            os.kill(os.getpid(), 9)
    """
    subprocess.run(python(killed))


@pytest.mark.parametrize("form", FORMS)
def test_live_runs_come_back_the_same(live, store, tmp_path, form):
    assert [run.status for run in store.runs()] == ["crashed", "ok"]
    assert_round_trip(store, form, tmp_path)


@pytest.mark.parametrize("form", FORMS)
def test_runs_with_several_roots_or_none_come_back_the_same(store, store_path, tmp_path, form):
    write(store_path, span(1, "a", 0, 1), span(2, "b", 2, 3), record("annotation", 1, id="e1"))
    write(
        store_path,
        span(2, "orphan", 0, 1, parent=9, run=2),
        span(3, "open", 1, None, parent=2, run=2),
    )
    write(store_path, record("annotation", 0, run=3, id="e2", data={"note": "alone"}))
    assert_round_trip(store, form, tmp_path)


@pytest.mark.parametrize("form", FORMS[:2])
def test_the_public_samples_come_back_the_same(corpus, store, tmp_path, form):
    store.import_files(corpus)
    assert_round_trip(store, form, tmp_path)


@pytest.mark.parametrize("form", FORMS[:2])
def test_a_copy_of_a_running_run_is_unfinished(store, tmp_path, form):
    with afterlog.span("still going"), afterlog.Store(tmp_path / "copy") as copy:
        copy.import_files(export(store, None, form, tmp_path / "file"))
        assert (store.run().status, copy.run().status) == ("running", "unfinished")


def sent_spans(store, run):
    (sent,) = json.loads(b"".join(store.export(run, format="otlp")))["resourceSpans"]
    return {one["name"]: one for one in sent["scopeSpans"][0]["spans"]}


def test_otlp_is_strict_and_has_the_current_names(live, store):
    crashed, good = (sent_spans(store, run.id) for run in store.runs())
    call = good["chat m"]
    values = {pair["key"]: next(iter(pair["value"].values())) for pair in call["attributes"]}
    assert re.fullmatch("[0-9a-f]{64}", call["traceId"] + call["spanId"] + call["parentSpanId"])
    assert (call["kind"], call["status"], len(call["startTimeUnixNano"])) == (3, {"code": 1}, 19)
    assert values["gen_ai.provider.name"] == "acme"
    assert values["gen_ai.usage.input_tokens"] == "1105"
    assert values["gen_ai.usage.cache_write.input_tokens"] == "100"
    assert json.loads(values["gen_ai.output.messages"])[0]["parts"] == [
        {"type": "tool_call", "id": "c1", "name": "edit", "arguments": {"a": 1}}
    ]
    assert "fix it" not in values["afterlog.exact"]
    status = crashed["execute_tool hang"]["status"]
    assert status["code"] == 2 and status["message"].startswith("crashed")


def test_protobuf_and_json_are_the_same_request(live, store):
    from google.protobuf.json_format import ParseDict

    run = store.runs(status="ok")[0].id
    (text,), (body,) = (store.otlp_requests(run, encoding=one) for one in ("json", "protobuf"))

    def as_base64(match):
        return f'{match[1]}":{msgspec.json.encode(bytes.fromhex(match[2])).decode()}'

    request = json.loads(re.sub(r'(traceId|[sS]panId)":"(\w+)"', as_base64, text.decode()))
    assert ParseDict(request, ExportTraceServiceRequest()) == ExportTraceServiceRequest.FromString(
        body
    )


def test_a_large_run_goes_in_several_requests(store):
    with afterlog.span("root"):
        for number in range(5):
            afterlog.span("step", text=str(number) * 400_000).end()
    sizes = [len(body) for body in store.otlp_requests()]
    assert len(sizes) == 3 and max(sizes) < 2**20


def test_an_export_holds_nothing_of_another_run(store):
    shared = [f"message {number} " * 20 for number in range(20)]
    afterlog.span("private", history=[*shared, "for my eyes only"]).end()
    afterlog.span("public", history=[*shared, "hello"]).end()
    assert b"my eyes" not in b"".join(store.export())
    assert b"message 19" in b"".join(store.export())


def test_another_stores_pair_is_imported_with_its_content(live, store, store_path, tmp_path):
    runs = [run.id for run in store.runs()]
    with afterlog.Store(tmp_path / "copy") as copy:
        result = copy.import_files(store_path)
        assert [problem for problem in result.problems if problem.fatal] == []
        assert [picture(copy, run) for run in runs] == [picture(store, run) for run in runs]
        afterlog.span("later", text="x" * 5000).end()
        assert len(copy.import_files(store_path).runs) == 1
        assert copy.trace(content=True).root.data["text"] == "x" * 5000


def test_content_that_is_recorded_during_an_import_is_found(store_path):
    afterlog.event("first")
    items = iter(FORMAT.read(Source(next(store_path.glob("traces/*/*.ndjson")))))
    next(items)
    afterlog.event("second", text="x" * 5000)
    afterlog.event("third")
    assert [item.data for item in items if isinstance(item, Record)] == [None, {"text": "x" * 5000}]


def test_events_without_their_content_file_say_what_is_missing(store_path, tmp_path):
    afterlog.span("one", text="x" * 5000).end()
    shutil.copy(next(store_path.glob("traces/*/*.ndjson")), tmp_path / "alone.ndjson")
    with afterlog.Store(tmp_path / "copy") as copy:
        skipped = copy.import_files(tmp_path / "alone.ndjson").skipped
        assert (skipped, copy.run().name) == ({"value missing from alone.content": 1}, "one")


def test_a_foreign_file_is_masked_and_keeps_unknown_fields(store, tmp_path):
    key = "sk-" + "a1B2c3D4" * 5
    line = msgspec.to_builtins(span(1, "x", 0, None, data={"note": key})[0]) | {"novel": 1}
    (tmp_path / "a.ndjson").write_text(json.dumps(line))
    (tmp_path / "b.ndjson").write_text(json.dumps(line | {"v": 2}))
    (problem,) = store.import_files(tmp_path / "a.ndjson", tmp_path / "b.ndjson").problems
    assert "format 2" in problem.cause
    data = store.trace().root.data
    assert data["novel"] == 1 and data["note"].startswith("[masked")


def test_the_command_writes_a_private_file_or_says_why_not(cli, store, tmp_path):
    cli("export", "-o", tmp_path / "none", code=1)
    assert not (tmp_path / "none").exists()
    afterlog.span("one").end()
    cli("export", "--format", "otlp", "-o", tmp_path / "run.json")
    assert (tmp_path / "run.json").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "run.json").read_text() == cli("export", "--format", "OTLP").stdout
    assert "Cannot write" in cli("export", "-o", tmp_path / "no" / "file", code=1).stderr
    with pytest.raises(UsageError):
        store.export(format="csv")


@pytest.mark.parametrize("form", FORMS)
def test_a_session_goes_on_after_its_own_export_is_imported(store, tmp_path, form):
    session = Claude().user(0, "Go").reply(1, "m1", "Done", "end_turn")
    store.import_files(session.save())
    store.import_files(export(store, None, form, tmp_path / "file"))
    assert store.run().status == "ok"
    store.import_files(session.user(5, "More").user(7, "[Request interrupted by user]").save())
    assert (store.run().status, store.trace().root.duration_ms) == ("cancelled", 7000)


def test_another_stores_index_log_is_not_taken_for_a_trace_file(live, store_path, tmp_path):
    (other := tmp_path / "other").mkdir()
    trace = next(store_path.glob("traces/*/*" + EVENTS_SUFFIX))
    (other / f"{INDEX}-wal").write_bytes(trace.read_bytes())
    with afterlog.Store(tmp_path / "copy") as copy:
        assert not copy.import_files(other).runs
