"""Gemini CLI's OpenTelemetry spans, which start a new trace for each model call and tool call."""

from afterlog.formats.genai.messages import parse_if_json
from afterlog.formats.otlp.wire import CALL, ERROR, SpanGroup, WireSpan
from afterlog.formats.transcript.ids import work_id
from afterlog.formats.usage import value_at
from afterlog.model.ids import derive_run_id


def is_gemini(group: SpanGroup) -> bool:
    """Return whether Gemini CLI sent these spans."""
    return group.resource.get("service.name") == "gemini-cli"


def rewrite(span: WireSpan) -> None:
    """Move a span into the one trace of its session, and give a tool call its arguments."""
    attributes = span.attributes
    operation = attributes.get("gen_ai.operation.name")
    if operation == "tool_call":  # its request and its result are sent as messages
        if request := parse_if_json(attributes.pop("gen_ai.input.messages", None)):
            attributes["gen_ai.tool.call.arguments"] = value_at(request, "args") or request
        if result := parse_if_json(attributes.pop("gen_ai.output.messages", None)):
            attributes["gen_ai.tool.call.result"] = value_at(result, "response") or result
            if value_at(result, "status") == "error":
                span.status = ERROR
    if session := attributes.get("gen_ai.conversation.id"):
        span.trace = derive_run_id("gemini-cli otlp", str(session))
        attributes["run_name"] = "Gemini CLI session"
        if operation == "llm_call":
            attributes[CALL] = work_id(str(session))
