"""Gemini CLI's OpenTelemetry spans, which start a new trace for each model call and tool call."""

from afterlog.formats.otlp.wire import CALL, SpanGroup, WireSpan
from afterlog.formats.transcript.ids import work_id
from afterlog.model.ids import derive_run_id


def is_gemini(group: SpanGroup) -> bool:
    """Return whether Gemini CLI sent these spans."""
    return group.resource.get("service.name") == "gemini-cli"


def rewrite(span: WireSpan) -> None:
    """Move a span into the one trace of its session."""
    attributes = span.attributes
    if session := attributes.get("gen_ai.conversation.id"):
        span.trace = derive_run_id("gemini-cli otlp", str(session))
        attributes["run_name"] = "Gemini CLI session"
        if attributes.get("gen_ai.operation.name") == "llm_call":
            attributes[CALL] = work_id(str(session))
