import base64
import csv
import itertools
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support import stored_bytes

import afterlog
from afterlog.formats.base import FormatError
from afterlog.formats.otlp import read_request
from afterlog.model.limits import TooLargeError

TRACE = "5b" * 16
T = 1_790_000_000 * 10**9


def span(number, parent=None, attributes=(), **fields):
    pairs = [
        {"key": key, "value": {"stringValue" if type(value) is str else "intValue": str(value)}}
        for key, value in dict(attributes).items()
    ]
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(T + number * 1000),
        "endTimeUnixNano": str(T + 10**9),
        "attributes": pairs,
    } | fields


def request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def load(store, path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    result = store.import_files(path)
    assert not result.problems
    return result


def figures(store):
    (run,) = store.runs()
    errors = sum(one.status == "error" for one in store.trace(run.id).spans)
    tokens = run.tokens
    counts = (tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)
    return [run.spans, errors, *(count or 0 for count in counts)]


def test_the_public_samples_give_their_totals_whole_or_a_span_at_a_time(corpus, tmp_path):
    columns = ("spans", "error_spans", "input", "output", "cache_read", "cache_write")
    with open(corpus / "EXPECTED-otlp.tsv") as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    assert len(rows) == 7
    for row in rows:
        path, expected = corpus / "otlp" / row["file"], [int(row[key]) for key in columns]
        with afterlog.Store(tmp_path / row["file"]) as whole:
            assert not whole.import_files(path).problems
            assert figures(whole) == expected
        document = json.loads(path.read_text())
        lines = [
            request(one)
            for sent in (document if type(document) is list else [document])
            for resource in sent.get("resourceSpans") or sent["batches"]
            for part in resource.get("scopeSpans") or resource["instrumentationLibrarySpans"]
            for one in part["spans"]
        ] * 2
        random.Random(1).shuffle(lines)
        with afterlog.Store(tmp_path / f"split-{row['file']}") as split:
            load(split, tmp_path / "lines.jsonl", *lines)
            assert figures(split) == expected


def test_usage_that_repeats_on_an_ancestor_counts_once_in_any_order(tmp_path):
    tokens = {1: 30, 3: 10, 4: 20}
    usage = {n: {"gen_ai.usage.input_tokens": count} for n, count in tokens.items()}
    batches = [
        request(span(1, None, usage[1])),
        request(span(2, 1), span(3, 2, usage[3])),
        request(span(4, 2, usage[4])),
    ]
    for number, order in enumerate(itertools.permutations(batches)):
        with afterlog.Store(tmp_path / f"store{number}") as store:
            for step, batch in enumerate(order):
                load(store, tmp_path / f"{step}.json", batch)
                store.runs()
            assert store.run().tokens.input == 30


def test_a_stand_in_root_is_replaced_when_the_root_comes(store, tmp_path):
    load(store, tmp_path / "children.json", request(span(2, 1), span(3, 1)))
    assert (store.run().status, store.run().name) == ("unfinished", "span 2, span 3 (root missing)")
    load(store, tmp_path / "root.json", request(span(1)))
    assert (store.run().status, store.run().name, store.run().spans) == ("ok", "span 1", 3)


@pytest.fixture
def sdk_request():
    exporter = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop", "host.name": "box"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("library", "1.2")
    odd = {"list": [1, 2], "nan": float("nan"), "no": False, "empty": "", "bytes": b"\xff\x00"}
    with tracer.start_as_current_span("root", attributes=odd):
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
        with (
            pytest.raises(KeyError),
            tracer.start_as_current_span("execute_tool pay", attributes=tool),
        ):
            raise KeyError("card")
    return encode_spans(exporter.get_finished_spans())


@pytest.mark.parametrize("form", ["protobuf", "framed", "json", "json with original names"])
def test_what_the_sdk_sends_is_read_in_each_encoding(store, tmp_path, sdk_request, form):
    from google.protobuf.json_format import MessageToJson

    body = sdk_request.SerializeToString()
    if form == "framed":
        body = (len(body).to_bytes(4) + body) * 2
    elif form != "protobuf":
        body = MessageToJson(sdk_request, preserving_proto_field_name=form != "json").encode()
    (tmp_path / "sent").write_bytes(body)
    assert not store.import_files(tmp_path / "sent").problems
    trace = store.trace(content=True)
    root, tool = trace.spans
    assert (trace.run.scope, trace.run.host) == ("shop", "box")
    assert trace.run.id == sdk_request.resource_spans[0].scope_spans[0].spans[0].trace_id.hex()
    assert root.data.pop("bytes", None) in (b"\xff\x00", None)  # an old SDK drops it
    assert root.data == {
        "list": [1, 2],
        "nan": "NaN",
        "no": False,
        "empty": "",
        "host": "box",
        "otel.resource": {"service.name": "shop", "host.name": "box"},
        "otel.library": {"name": "library", "version": "1.2"},
    }
    assert (tool.kind, tool.name, tool.error) == ("tool", "pay", "KeyError: 'card'")
    assert [(event.type, event.span) for event in trace.events] == [("exception", tool.id)]


def test_each_spelling_of_an_id_gives_one_span(store, tmp_path):
    spelled = [
        span(1, traceId=trace, spanId=own)
        for trace, own in [
            (TRACE, "ab" * 8),
            (TRACE.upper(), "AB" * 8),
            (base64.b64encode(b"\x5b" * 16).decode(), base64.b64encode(b"\xab" * 8).decode()),
        ]
    ]
    load(store, tmp_path / "ids.json", request(*spelled))
    assert [(one.run, one.id) for one in store.trace().spans] == [(TRACE, "ab" * 8)]


def test_a_bad_span_costs_only_itself():
    bad = [span(2, spanId=""), span(3, traceId="0" * 32), span(4, endTimeUnixNano="soon"), 7]
    pending = span(5, 1, {"logfire.span_type": "pending_span"})
    batch = read_request(request(span(1), pending, *bad).encode(), "json")
    assert batch.rejections.total() == 4
    assert {record.span for run in batch.runs for record in run.records} == {f"{1:016x}"}


@pytest.mark.parametrize(
    ("body", "encoding"),
    [
        (b"{", "json"),
        (b"[1]", "json"),
        (b'{"resourceSpans": 3}', "json"),
        (b"[" * 10**5, "json"),
        (b"\n\xff", "protobuf"),
    ],
    ids=range(5),
)
def test_a_body_that_cannot_be_decoded_is_refused(body, encoding):
    with pytest.raises(FormatError):
        read_request(body, encoding)


@pytest.mark.parametrize(("body", "encoding"), [(b"{}", "json"), (b"", "protobuf")])
def test_an_empty_request_is_fine(body, encoding):
    assert read_request(body, encoding).runs == []


def test_a_missing_time_is_unknown_and_not_1970(store, tmp_path):
    spans = span(1, endTimeUnixNano="0"), span(2, 1, startTimeUnixNano=None)
    load(store, tmp_path / "times.json", request(*spans))
    found = [(one.status, one.duration_ms, one.start.year) for one in store.trace().spans]
    assert found == [("unfinished", None, 2026), ("ok", None, 2026)]


def test_secrets_are_masked_and_half_an_emoji_is_kept(store, store_path, tmp_path):
    secret = "hunter" + "2-very-private"
    attributes = {
        "http.request.header.authorization": secret,
        "gen_ai.tool.name": "login",
        "gen_ai.tool.call.arguments": json.dumps({"password": secret}),
        "gen_ai.tool.call.result": "cut \ud83d",
    }
    load(store, tmp_path / "secret.json", request(span(1, None, attributes)))
    assert store.trace().root.data["output"] == "cut \\ud83d"
    assert secret.encode() not in stored_bytes(store_path)


def test_with_content_off_an_agent_keeps_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}
    agents = span(1, None, named), span(2, 1, {"openinference.span.kind": "AGENT"})
    with afterlog.Store() as store:
        load(store, tmp_path / "agents.json", request(*agents))
        assert [one.name for one in store.trace().spans] == ["planner", "span 2"]


def test_a_finished_span_below_the_root_is_one_record_with_its_exact_times(store, tmp_path):
    load(store, tmp_path / "two.json", request(span(1), span(7, 1, status={"code": 2})))
    assert [event["type"] for event in store.events()] == ["span.start", "span.end", "span.end"]
    child = store.trace().spans[1]
    assert (child.start_us, child.end_us) == (T // 1000 + 7, T // 1000 + 10**6)
    assert child.status == "error"


def test_a_claude_code_tool_has_the_outcome_that_only_its_children_tell(store, tmp_path):
    call = {"tool_name": "Bash", "full_command": "make"}
    tools = [span(number, 1, call, name="claude_code.tool") for number in (2, 4, 6)]
    asked = "claude_code.tool.blocked_on_user"
    children = [
        span(3, 2, name="claude_code.tool.execution", status={"code": 2, "message": "No rule"}),
        span(5, 4, {"decision": "reject"}, name=asked),
        span(7, 6, {"decision": "accept"}, name=asked),
    ]
    load(store, tmp_path / "claude.json", request(*children, *tools, span(1)))
    found = [one for one in store.trace().spans if one.kind == "tool"]
    assert [(one.status, one.error) for one in found] == [
        ("error", "No rule"),
        ("cancelled", "denied"),
        ("ok", None),
    ]
    assert found[0].data["input"] == {"command": "make"}


def test_a_claude_code_call_at_normal_speed_has_the_standard_price(store, tmp_path):
    call = {"model": "claude-sonnet-4-5", "input_tokens": 1000, "speed": "normal"}
    load(store, tmp_path / "c.json", request(span(1, None, call, name="claude_code.llm_request")))
    assert store.run().cost_usd == pytest.approx(0.003)


def test_a_cut_document_is_named_with_its_cause(store, tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(json.loads(request(span(1))), indent=1)[:-30])
    (problem,) = store.import_files(tmp_path / "cut.json").problems
    assert "not valid JSON" in problem.cause


JUNK = st.recursive(
    st.sampled_from([None, True, -1, 2**70, 1.5, "", "x", "9" * 30]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["key", "value", "values", "arrayValue", "intValue", "code", "name"]),
            inner,
        )
    ),
    max_leaves=5,
)


@given(st.dictionaries(st.sampled_from([*span(1), "kind", "status", "events", "links"]), JUNK))
def test_any_span_is_either_taken_or_counted(changes):
    batch = read_request(request(span(1) | changes).encode(), "json")
    assert len(batch.runs) + batch.rejections.total() == 1


@pytest.mark.parametrize(
    "cache", ["cache_read.input_tokens", "cached_tokens", "input_tokens.cached"]
)
def test_input_with_or_without_its_cache_gives_the_same_tokens_and_cost(store, tmp_path, cache):
    def call(trace, given):
        counts = {"input_tokens": given, cache: 1000, "cache_write_input_tokens": 100}
        attributes = {f"gen_ai.usage.{name}": count for name, count in counts.items()}
        attributes |= {"gen_ai.operation.name": "chat", "gen_ai.request.model": "claude-sonnet-4-5"}
        return span(1, attributes=attributes, traceId=trace * 16)

    load(store, tmp_path / "calls.jsonl", request(call("a1", 5), call("b2", 1105)))
    one, other = ((run.tokens, run.cost_usd) for run in store.runs())
    assert one == other
    assert (one[0].input, one[0].cache_read, one[0].cache_write) == (5, 1000, 100)
    assert one[1] == pytest.approx((5 * 3 + 1000 * 0.3 + 100 * 3.75) / 1e6)


def nested(*tags, inside):
    """Protobuf for messages that each hold the next, with each length in four bytes."""
    for tag in reversed(tags):
        size = [len(inside) >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21)]
        inside = bytes([tag, *size]) + inside
    return inside


@pytest.mark.parametrize(
    ("encoding", "body", "limit"),
    [
        ("protobuf", lambda: nested(10, 18, inside=b"\x12\0" * 100_001), "100,000 spans"),
        ("protobuf", lambda: nested(10, 18, 18, inside=b"\x4a\0" * 4_000_001), "4,000,000"),
        ("json", lambda: request(*[{}] * 100_001).encode(), "100,000 spans"),
        ("json", lambda: b'{"resourceSpans":[%b{}]}' % (b"{}," * 4_000_000), "4,000,000"),
    ],
)
def test_a_request_of_too_many_parts_is_refused(encoding, body, limit):
    with pytest.raises(TooLargeError, match=limit):
        read_request(body(), encoding)
