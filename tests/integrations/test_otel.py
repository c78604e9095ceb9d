import asyncio
import subprocess
import time

import anthropic
import pytest
from integrations import model_server as mock
from opentelemetry import context
from opentelemetry import trace as otel
from opentelemetry.context import Context
from opentelemetry.propagate import extract, inject
from opentelemetry.sdk.trace import TracerProvider
from support import python, stored_bytes

import afterlog
from afterlog.integrations.otel import SpanProcessor


@pytest.fixture
def provider():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SpanProcessor())
    yield provider
    provider.shutdown()


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("test")


def parents(store):
    trace = store.trace()
    return {span.name: trace.parent(span).name for span in trace.spans[1:]}


def test_a_span_is_there_from_its_start_with_its_own_ids_and_times(tracer, store):
    began = time.time_ns() // 1000 * 1000 - 10**9
    span = tracer.start_span("ask", start_time=began, attributes={"gen_ai.operation.name": "chat"})
    root, context = store.trace().root, span.get_span_context()
    assert (root.kind, root.status, root.start_us * 1000) == ("model", "running", began)
    assert (int(root.run, 16), int(root.id, 16)) == (context.trace_id, context.span_id)
    span.update_name("chat m")
    span.set_attributes({"gen_ai.usage.input_tokens": 30, "gen_ai.response.model": "m"})
    span.set_attributes({"gen_ai.usage.cache_read.input_tokens": 20, "ratio": float("nan")})
    span.add_event("span.end", {"tags": ["a"]}, timestamp=began + 5000)
    span.end(began + 250 * 10**6)
    trace = store.trace()
    root, (event,) = trace.root, trace.events
    assert (root.name, root.status, root.duration_ms, root.model) == ("chat m", "ok", 250, "m")
    assert (root.usage.input, root.usage.cache_read, root.data["ratio"]) == (10, 20, "NaN")
    assert (event.type, event.data) == ("user.span.end", {"tags": ["a"]})
    assert event.ts_us == root.start_us + 5


def test_nesting_in_both_directions(provider, tracer, store):
    provider.add_span_processor(SpanProcessor())
    with afterlog.span("a"), tracer.start_as_current_span("b") as b:
        with afterlog.span("c"), tracer.start_as_current_span("d"):
            afterlog.span("e").end()
        not_current = tracer.start_span("f")
        afterlog.span("g").end()
        tracer.start_span("h", otel.set_span_in_context(not_current)).end()
        not_current.end()
    tracer.start_span("late", otel.set_span_in_context(b)).end()
    assert parents(store) == {
        "b": "a",
        "c": "b",
        "d": "c",
        "e": "d",
        "f": "b",
        "g": "b",
        "h": "f",
        "late": "b",
    }
    assert len(list(store.events(types=["span.start"]))) == 9


def test_a_new_trace_and_a_remote_parent(tracer, store):
    with tracer.start_as_current_span("first"):
        tracer.start_span("apart", Context()).end()
    tracer.start_span("served", extract({"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"})).end()
    assert [run.name for run in store.runs()] == ["served", "apart", "first"]
    assert store.run().id == "a" * 32


def test_errors_and_interruptions(tracer, store, store_path):
    secret = "sk-" + "A1b2C3d4" * 4
    with pytest.raises(ValueError), tracer.start_as_current_span("fails"):
        raise ValueError(secret)
    root = store.trace(content=True).root
    assert (root.status, root.error) == ("error", "ValueError: [masked: api-key]")
    assert "raise ValueError" in root.data["traceback"]
    assert secret.encode() not in stored_bytes(store_path)
    try:
        with tracer.start_as_current_span("stopped"):
            raise asyncio.CancelledError
    except asyncio.CancelledError:
        tracer.start_span("clean up").end()
    assert [run.status for run in store.runs()] == ["ok", "cancelled", "error"]


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_own_span_and_ours_count_once(provider, instrument, server, store, stream):
    instrument()
    server.answers = [mock.Refusal(529), mock.message_events() if stream else mock.message()]
    options = {"open_telemetry": {"tracer_provider": provider}}
    client = anthropic.Anthropic(base_url=server.url, api_key="none", **options)
    list(client.messages.create(model="m", max_tokens=9, messages=[], stream=stream))
    trace = store.trace()
    assert [span.kind for span in trace.spans] == ["model", "model", "attempt", "wait", "attempt"]
    assert (trace.run.status, trace.run.model_calls, trace.run.tokens.total) == ("ok", 1, 1145)


def test_one_line_joins_the_global_provider(store):
    code = """
        import os
        from opentelemetry import trace
        tracer = trace.get_tracer("test")
        afterlog.instrument("otel").undo()
        tracer.start_span("unrecorded").end()
        afterlog.instrument("otel")
        with tracer.start_as_current_span("theirs"), afterlog.span("ours"):
            os.kill(os.getpid(), 9)
    """
    subprocess.run(python(code))
    assert [(run.name, run.status) for run in store.runs()] == [("theirs", "crashed")]
    assert parents(store) == {"ours": "theirs"}


def test_a_trace_that_begins_in_a_run_has_its_id_and_no_parent_that_exporters_lack(tracer, store):
    with afterlog.span("request") as request, tracer.start_as_current_span("send") as send:
        inject(headers := {})
    assert send.parent is None and headers["traceparent"].split("-")[1] == request.run
    with tracer.start_as_current_span("receive", extract(headers)):
        afterlog.span("work").end()
    assert parents(store) == {"send": "request", "receive": "send", "work": "receive"}


def test_a_run_is_carried_even_with_no_span_of_opentelemetrys_on_either_side(provider, store):
    inject(nothing := {})
    with afterlog.span("request"):
        inject(headers := {})
    token = context.attach(extract(headers))
    afterlog.span("work").end()
    context.detach(token)
    assert (nothing, parents(store)) == ({}, {"work": "request"})


def test_a_message_joins_its_own_run_and_not_the_workers(tracer, store):
    with afterlog.span("request") as request:
        inject(headers := {})
    with afterlog.span("worker"):
        tracer.start_span("task", extract(headers)).end()
    assert [span.name for span in store.trace(request.run).spans] == ["request", "task"]


def test_a_provider_that_is_not_recorded_keeps_its_own_trace_ids(provider):
    with afterlog.span("request") as request:
        span = TracerProvider(shutdown_on_exit=False).get_tracer("test").start_span("theirs")
    assert span.get_span_context().trace_id != int(request.run, 16)


def test_after_shutdown_nothing_is_added_to_a_message(provider):
    provider.shutdown()
    with afterlog.span("request"):
        inject(headers := {})
    assert headers == {}


@pytest.mark.parametrize(("content", "name"), [("1", "turn 7"), ("0", "turn {i}")])
def test_a_logfire_name_is_filled_in_unless_content_is_off(
    tracer, store, monkeypatch, content, name
):
    monkeypatch.setenv("AFTERLOG_CONTENT", content)
    attributes = {"logfire.msg_template": "turn {i}", "logfire.msg": "turn 7"}
    tracer.start_span("turn {i}", attributes=attributes).end()
    assert store.run().name == name


def test_an_mcp_server_in_another_process_joins_the_tree(store):
    server = """
        from mcp.server import MCPServer
        afterlog.instrument("otel")
        server = MCPServer("weather")
        @server.tool()
        def forecast() -> str:
            afterlog.span("look up").end()
            return "sunny"
        server.run()"""
    client = f"""
        import asyncio, os, mcp
        afterlog.instrument("otel")
        program, *args = {python(server)!r}
        server = mcp.StdioServerParameters(command=program, args=args, env=dict(os.environ))
        async def main():
            async with mcp.Client(server) as client:
                with afterlog.span("agent"):
                    await client.call_tool("forecast", {{}})
        asyncio.run(main())"""
    subprocess.run(python(client), check=True)
    (run,) = [run for run in store.runs() if run.name == "agent"]
    trace = store.trace(run.id)
    (look_up,) = [span for span in trace.spans if span.name == "look up"]
    ancestors = [span.name for span in trace.ancestors(look_up)]
    assert ancestors == ["forecast", "MCP send tools/call forecast", "agent"]
    assert look_up.writer != trace.root.writer
