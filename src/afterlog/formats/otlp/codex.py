"""Codex's OpenTelemetry spans, which trace its internal functions: some 600 for a short prompt.

They come in about 20 traces, of which one is the turn. Only the turn, its requests to the model
and its tool calls are kept, and are given the attributes of the GenAI conventions. They may arrive
in any request, so each is rewritten from what it says itself.
"""

from afterlog.formats.otlp.wire import CALL, ERROR, SpanGroup, WireSpan
from afterlog.formats.transcript.ids import work_id
from afterlog.model.ids import derive_span_id
from afterlog.model.tree import DEFAULT_MODEL

_SERVICES = ("codex_exec", "codex_cli_rs", "codex-tui", "codex_vscode", "codex-app-server")
_OPERATION = "gen_ai.operation.name"


def is_codex(group: SpanGroup) -> bool:
    """Return whether Codex sent these spans. Each of its front ends has its own service name."""
    service = str(group.resource.get("service.name")).lower()
    is_rust = group.resource.get("telemetry.sdk.language") == "rust"
    return service in _SERVICES or (is_rust and service.startswith("codex"))


def rewrite(span: WireSpan) -> bool:
    """Rewrite a span in place, and return whether to keep it."""
    attributes = span.attributes
    turn = str(attributes.get("turn.id") or attributes.get("turn_id") or "")
    if span.name == "session_task.turn":
        span.name, span.parent, span.id = "Codex turn", "", _turn_span(turn) or span.id
        attributes |= {"agent": "codex", DEFAULT_MODEL: attributes.get("model")}
        if turn:
            attributes[CALL] = work_id(str(attributes.get("thread.id")), turn)
    elif span.name == "try_run_sampling_request":
        span.name, span.parent = "request", _turn_span(turn) or span.parent
        attributes[DEFAULT_MODEL] = attributes.pop("model", None)
    elif span.name == "receiving_stream":
        span.name, attributes[_OPERATION] = "chat", "chat"
    elif span.name == "handle_responses" and "gen_ai.usage.input_tokens" in attributes:
        # The stream's last event has its usage. Under the stream's ID, the two merge.
        span.id, span.parent = span.parent or span.id, span.id
        span.name, attributes[_OPERATION] = "chat", "chat"
    elif "call_id" in attributes and attributes.get("tool_name") == span.name:
        span.parent = _turn_span(turn) or span.parent
        attributes |= {_OPERATION: "execute_tool", "gen_ai.tool.name": span.name}
    elif turn and span.status == ERROR:
        span.parent = _turn_span(turn)
    else:
        return "gen_ai.usage.input_tokens" in attributes or _OPERATION in attributes
    return True


def _turn_span(turn: str) -> str:
    return turn and derive_span_id("turn", turn)
