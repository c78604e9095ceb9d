"""What coding agents send over OTLP, alone and beside their transcripts."""

import json
import random

import pytest
from formats.test_otlp import T, load, span

from afterlog.model.times import format_timestamp


def request(service, *spans):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})


def transcript(*rows):
    """Rows that begin a moment after the spans do."""
    stamps = ({"timestamp": format_timestamp(T // 1000 + n * 10**5)} for n in range(1, 99))
    return [json.dumps(stamp | row) for stamp, row in zip(stamps, rows, strict=False)]


def claude():
    counts = {"input_tokens": 1000, "output_tokens": 100}
    attributes = counts | {"cache_creation_tokens": 2000, "cache_ttl": "1h"}
    attributes |= {"model": "claude-opus-4-6", "gen_ai.response.id": "msg_1"}
    spans = [
        span(1, name="claude_code.interaction"),
        span(2, 1, attributes, name="claude_code.llm_request"),
    ]
    usage = counts | {"cache_creation_input_tokens": 2000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 2000}
    reply = {"id": "msg_1", "model": "claude-opus-4-6", "stop_reason": "end_turn", "usage": usage}
    row = {"sessionId": "s", "cwd": "/srv/shop", "version": "2.1.0", "parentUuid": None}
    rows = transcript(
        row | {"type": "user", "uuid": "a", "message": {"role": "user", "content": "Hello"}},
        row | {"type": "assistant", "uuid": "b", "message": reply | {"content": []}},
    )
    return [request("claude-code", one) for one in spans], rows


def codex():
    turn = {"turn_id": "t", "model": "gpt-5"}
    counts = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
    spans = [
        *(span(n, name="auth", traceId=f"{n:032x}") for n in range(20, 23)),
        span(1, name="turn/start"),
        span(2, 1, {"thread.id": "s", "turn.id": "t", "model": "gpt-5"}, name="session_task.turn"),
        span(3, 2, turn, name="run_sampling_request"),
        span(4, 3, turn, name="try_run_sampling_request"),
        span(5, 4, name="receiving_stream"),
        span(6, 5, {"tool_name": "exec_command"}, name="handle_responses"),
        span(7, 6, turn | {"tool_name": "exec_command", "call_id": "c"}, name="exec_command"),
        span(8, 5, counts, name="handle_responses", endTimeUnixNano=str(T + 10**8)),
    ]
    usage = {"input_tokens": 1000, "output_tokens": 100}
    header = {"id": "s", "timestamp": format_timestamp(T // 1000 + 5000), "cwd": "/srv/shop"}
    rows = transcript(
        {"type": "session_meta", "payload": header},
        {"type": "event_msg", "payload": {"type": "task_started", "turn_id": "t"}},
        {"type": "turn_context", "payload": turn},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Hello"}},
        {"type": "token_usage_record", "payload": {"response_id": "resp_1", "usage": usage}},
        {"type": "event_msg", "payload": {"type": "task_complete"}},
    )
    return [request("codex_exec", one) for one in spans], rows


def gemini():
    session = {"gen_ai.conversation.id": "s"}
    call = session | {"gen_ai.operation.name": "llm_call", "gen_ai.request.model": "gemini-2.5-pro"}
    call |= {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
    tool = session | {"gen_ai.operation.name": "tool_call", "gen_ai.tool.name": "glob"}
    spans = [span(1, None, call, name="llm_call"), span(2, None, tool, traceId="6c" * 16)]
    reply = {"content": "Hi", "model": "gemini-2.5-pro", "tokens": {"input": 1000, "output": 100}}
    rows = transcript(
        {"sessionId": "s", "projectHash": "p", "startTime": format_timestamp(T // 1000 + 5000)},
        {"id": "a", "type": "user", "content": "Hello"},
        {"id": "b", "type": "gemini"} | reply,
    )
    return [request("gemini-cli", one) for one in spans], rows


@pytest.mark.parametrize(
    ("agent", "usd", "tools"), [(claude, 0.0275, 0), (codex, 0.00225, 1), (gemini, 0.00225, 1)]
)
def test_a_prompt_is_one_run_and_counts_once_beside_its_transcript(
    store, tmp_path, agent, usd, tools
):
    requests, rows = agent()
    random.Random(1).shuffle(requests)
    load(store, tmp_path / "spans.jsonl", *requests)
    (run,) = store.runs()
    (call,) = (one for one in store.trace().spans if one.kind == "model")
    assert (run.status, run.tool_calls, run.cost_usd, call.cost_usd) == ("ok", tools, usd, usd)
    load(store, tmp_path / "session.jsonl", *rows)
    total = store.cost().total
    assert (total.calls, total.duplicate_calls, total.cost_usd) == (1, 1, usd)
    assert store.run(run.id).model_calls == 0


def test_a_gemini_tool_call_has_its_arguments_and_outcome(store, tmp_path):
    tool = {"gen_ai.operation.name": "tool_call", "gen_ai.tool.name": "glob"}
    tool["gen_ai.input.messages"] = json.dumps({"callId": "c", "args": {"pattern": "*"}})
    tool["gen_ai.output.messages"] = json.dumps({"status": "error", "response": {"error": {}}})
    load(store, tmp_path / "spans.jsonl", request("gemini-cli", span(1, None, tool)))
    root = store.trace().root
    assert (root.name, root.data["input"], root.status) == ("glob", {"pattern": "*"}, "error")


def test_short_response_ids_may_repeat(store, tmp_path):
    call = {"gen_ai.usage.input_tokens": 5, "gen_ai.response.id": "chatcmpl-7"}
    load(store, tmp_path / "spans.jsonl", request("app", span(1, None, call), span(2, None, call)))
    assert store.run().tokens.input == 10
