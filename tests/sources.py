"""A small sample of everything that afterlog reads from others, to plant keys in and to damage."""

import json

from formats.test_harness_logs import LOGS
from importing.more_transcripts import busy_copilot, busy_opencode, busy_pi, busy_qwen
from importing.transcripts import busy_claude, busy_codex, busy_gemini, encode, gemini_header
from support import T0, record, run_id, span, span_id

from afterlog.config.settings import Privacy
from afterlog.formats.otlp import json_wire, limits, write_request
from afterlog.importing.native import export_lines
from afterlog.model.records import UPDATE, Artifact, Finding, Usage
from afterlog.storage.masking.masker import Masker

SETTINGS = b"""
[mask]
patterns = { ticket = 'TCK-\\d+' }
keys = ["pin"]
content = true
[events."deploy.done"]
summary = "{target}[ in {ms}]"
[prices."my-model"]
input = 1.5
output = 3
[causes]
"disk full" = ['no space', 'quota']
[rules]
small-text = "Text is small"
[symptoms]
stalled_after = "10m"
repeats = 4
[[check]]
never = { kind = "tool", contains = "--force" }
"""
NOTES = b"""{"wait":"render slot","seconds":12.5,"queue":"gpu"}
{"findings":["rule-a",{"rule":"rule-b","message":"too long"}]}
{"artifact":"frame.png","frames":3,"output":"said"}
"""
AGENT_SETTINGS = b"""// mine
{
  "model": "opus", /* for now */
  "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]},],
            "PreToolUse": []}
}
"""
SENT = encode(
    [
        {"type": "span.start", "run": "night", "span": span_id(1), "name": "step"}
        | {"kind": "tool", "scope": "shop", "source": "a.js", "call": "c1", "extra": "more"},
        {"type": "span.end", "run": run_id(1), "span": span_id(1), "status": "error", "ms": 1.5}
        | {"error": "it broke", "usage": {"input": 3}, "findings": [{"rule": "r", "message": "m"}]}
        | {"artifacts": [{"name": "a.txt", "value": "text"}, {"name": "b", "value": {"k": "v"}}]},
        {"type": "log", "ts": "2026-12-01T12:00:00Z", "id": "one", "summary": "said"}
        | {"data": {"message": "hello"}},
    ]
)


def hook_payloads():
    call = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "tool_use_id": "t1"}
    return [
        json.dumps({"hook_event_name": name, "session_id": "s1", "cwd": "/shop"} | own).encode()
        for name, own in (
            ("UserPromptSubmit", {"prompt": "Fix it"}),
            ("PreToolUse", call | {"agent_id": "a1"}),
            ("PermissionRequest", call),
            ("PostToolUse", call | {"tool_response": {"stdout": "ok"}, "duration_ms": 5}),
            ("PostToolUseFailure", call | {"tool_use_id": "t2", "error": "Exit code 1\nno"}),
            ("PostToolUse", call | {"tool_use_id": "t3", "turn_id": "1", "tool_response": "ok"}),
            ("AfterTool", call | {"tool_use_id": "t4", "tool_response": {"llmContent": "ok"}}),
        )
    ]


def otlp_json():
    def attributes(pairs):
        return [
            {"key": key, "value": {"intValue" if type(value) is int else "stringValue": value}}
            for key, value in pairs.items()
        ]

    def one(number, name, pairs, **more):
        times = {"startTimeUnixNano": str(T0 * 1000), "endTimeUnixNano": str(T0 * 1000 + 10**9)}
        ids = {"traceId": run_id(7), "spanId": span_id(number)}
        return ids | times | {"name": name, "attributes": attributes(pairs)} | more

    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Fix it"}]}])
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5"}
    chat |= {"gen_ai.usage.input_tokens": 9, "gen_ai.input.messages": messages}
    chat |= {"gen_ai.response.id": "r1", "gen_ai.conversation.id": "c1"}
    tool = {"openinference.span.kind": "TOOL", "tool.name": "grep", "input.value": "needle"}
    thrown = {"name": "exception", "attributes": attributes({"exception.message": "it broke"})}
    under = {"parentSpanId": span_id(1)}
    spans = [
        one(1, "fix", {"http.url": "http://shop/a"}),
        one(2, "chat", chat, **under),
        one(3, "grep", tool, **under, events=[thrown], status={"code": 2, "message": "no"}),
    ]
    resource = {"attributes": attributes({"service.name": "shop", "host.name": "box"})}
    scoped = [{"scope": {"name": "lib"}, "spans": spans}]
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": scoped}]}).encode()


def as_protobuf(request):
    (group,) = json_wire.decode(json.loads(request), limits.for_request())
    return write_request(group, group.spans, "protobuf")


def export():
    history = [{"role": "user", "content": f"question {n}" + "?" * 700} for n in range(4)]
    made = [Artifact("a.txt", "text", "draft"), Artifact("b", "json", {"k": "v"})]
    records = [
        *span(1, "fix", 0, 9, kind="agent", scope="shop", source="a.py", data={"agent": "me"}),
        *span(2, "chat", 1, 2, parent=1, usage=Usage(5), call="c", data={"input": history[:3]}),
        *span(3, "chat", 3, 4, parent=1, status="error", error="no", data={"input": history}),
        record(UPDATE, 3, span=3, artifacts=made, findings=[Finding("r", "m")]),
        record("log", 5, span=1, id=span_id(9), summary="said", data={"message": "x" * 1100}),
    ]
    return b"".join(export_lines(records, Masker(Privacy())))


def files():
    """By the module of each format, the contents of its sample files."""
    logs = {name: "".join(f"{line}\n" for line in lines).encode() for name, lines in LOGS.items()}
    messages = [row for row in busy_gemini() if "id" in row]
    return {
        "claude": [b"".join(encode(busy_claude().rows))],
        "codex": [b"".join(encode(busy_codex().rows))],
        "gemini": [
            b"".join(encode(busy_gemini())),
            json.dumps(gemini_header(messages=messages), indent=1).encode(),
        ],
        "opencode": [json.dumps(busy_opencode().document(), indent=1).encode()],
        "copilot": [b"".join(encode(busy_copilot().rows))],
        "pi": [b"".join(encode(busy_pi().rows))],
        "qwen": [b"".join(encode(busy_qwen().rows))],
        "acolyte": [logs[form] for form in ("json", "logfmt", "cli", "cli json")],
        "vawe": [logs["vawe"]],
        "kyro": [logs["kyro"]],
        "reach": [logs["trace"]],
        "otlp": [otlp_json()],
        "native": [export()],
    }
