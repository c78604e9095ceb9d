"""Mapping OpenTelemetry spans to ours, from GenAI, OpenInference, OpenLLMetry and Vercel names.

Content moves to `input` and `output`. Every other attribute stays in `data` under its own name.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from msgspec import Struct

from afterlog.formats.genai import messages
from afterlog.formats.genai.usage import COUNTS, read_usage
from afterlog.model.labels import ATTRIBUTE_PREFIX, LABELS, attribute_labels
from afterlog.model.records import Kind, Usage

SpanEvent = tuple[str, Mapping[str, Any]]
"""An event's name and attributes."""

# fmt: off
NAMES: Final = {
    "kind": (
        "openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind",
        "llm.request.type", "ai.operationId"),
    "model": (
        "gen_ai.response.model", "llm.response.model_name", "ai.response.model", "llm.model_name",
        "gen_ai.request.model", "llm.request.model_name", "ai.model.id", "embedding.model_name"),
    "provider": (
        "gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system", "ai.model.provider"),
    "service_tier": (
        "openai.response.service_tier", "gen_ai.openai.response.service_tier",
        "anthropic.response.service_tier"),
    "inference_geo": ("inference_geo",),
    "cost": ("llm.cost.total", "gen_ai.usage.cost"),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name"),
    "entity": ("traceloop.entity.name", "ai.telemetry.functionId"),
    "input_tokens": (
        "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt",
        "ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"),
    "output_tokens": (
        "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens",
        "llm.token_count.completion", "ai.usage.outputTokens", "ai.usage.completionTokens"),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read", "ai.usage.inputTokenDetails.cacheReadTokens",
        "ai.usage.cachedInputTokens", "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.input_tokens.cached", "gen_ai.usage.cached_input_tokens",
        "gen_ai.usage.cached_tokens"),
    "cache_creation_tokens": (
        "gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens", "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.cache_write_input_tokens", "gen_ai.usage.input_tokens.cache_write"),
    "cache_ttl": ("cache_ttl",),
    "cache_1h_tokens": ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",),
    "cache_12h_tokens": ("gen_ai.usage.details.ttl_12h_tokens",),
    "compaction_output_tokens": ("anthropic.usage.compaction.output_tokens",),
    "audio_tokens": (
        "llm.token_count.prompt_details.audio", "gen_ai.usage.details.input_audio_tokens"),
    "web_searches": ("gen_ai.usage.details.web_search_requests", "web_search_requests"),
    "instructions": ("gen_ai.system_instructions",),
    "messages_in": ("gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages"),
    "messages_out": ("gen_ai.output.messages", "gen_ai.completion"),
    "input": (
        "gen_ai.tool.call.arguments", "ai.toolCall.args", "tool_arguments", "gen_ai.tool.args",
        "gcp.vertex.agent.tool_call_args", "traceloop.entity.input", "input.value", "ai.prompt"),
    "output": (
        "gen_ai.tool.call.result", "ai.toolCall.result", "tool_response",
        "gcp.vertex.agent.tool_response", "traceloop.entity.output", "output.value",
        "ai.response.text", "ai.response.object", "ai.response.toolCalls", "gen_ai.output"),
}
"""For each meaning, the attributes that can carry it. The first that a span has is used."""

OPERATIONS: Final[Mapping[Kind, tuple[str, ...]]] = {
    "model": (
        "chat", "text_completion", "generate_content", "embeddings", "call_llm", "llm", "embedding",
        "completion", "dogenerate", "dostream", "doembed", "claude_code.llm_request",
        "llm_call"),
    "tool": (
        "execute_tool", "tool", "retrieval", "retriever", "reranker", "rerank", "ai.toolcall",
        "ai.rerank", "claude_code.tool", "tool_call"),
    "agent": (
        "invoke_agent", "create_agent", "agent", "ai.generatetext", "ai.streamtext",
        "claude_code.interaction", "agent_call"),
    "wait": ("claude_code.tool.blocked_on_user",),
}
"""The operations of each kind, in lower case. Any other operation is a step."""
# fmt: on

_MEANINGS = {key: meaning for meaning, keys in NAMES.items() for key in keys}
_RANK = list(_MEANINGS).index
_KINDS = {operation: kind for kind, group in OPERATIONS.items() for operation in group}
# Claude Code's own spans use bare names, which would mean nothing certain from another sender.
_CLAUDE_CODE = {
    **{name: name for name in (*COUNTS, "model")},
    "tool": "tool_name",
    "cost": "cost_usd",
}


class MappedSpan(Struct, gc=False):
    """An OpenTelemetry span's kind, name, data and usage, as afterlog records them."""

    kind: Kind
    name: str
    data: dict[str, Any]
    usage: Usage | None = None


def map_span(
    name: str, attributes: Mapping[str, Any], events: Sequence[SpanEvent] = ()
) -> MappedSpan:
    """Map an OpenTelemetry span's name and attributes to afterlog's fields.

    Events for which `is_message_event` is true become part of the span's input or output.
    """
    data = dict(attributes)
    if labels := attribute_labels(data):
        data = {k: v for k, v in data.items() if not k.startswith(ATTRIBUTE_PREFIX)} | {
            LABELS: labels
        }
    if events:
        messages.fold_events(events, data)
    keys: dict[str, str] = {}
    for key, value in data.items():
        if (meaning := _MEANINGS.get(key)) and value is not None and value != "":
            keys[meaning] = min(keys[meaning], key, key=_RANK) if meaning in keys else key
    operation = data[keys["kind"]] if "kind" in keys else None
    if is_claude_code := name.startswith("claude_code."):
        operation = name
        keys |= {meaning: key for meaning, key in _CLAUDE_CODE.items() if key in data}
    elif not keys:
        return MappedSpan("step", name, data)

    bill = read_usage(data, keys, is_claude_code=is_claude_code)
    usage = bill.usage
    kind = _kind(operation, keys, usage)
    fields = messages.pop_content(kind, data, keys) | bill.fields
    if "agent" in keys:
        fields["agent"] = data[keys["agent"]]
    if kind == "model" or usage:
        for label in ("model", "provider", "service_tier"):
            if label in keys:
                fields[label] = data[keys[label]]
    if is_claude_code:
        fields |= _from_claude_code(data)
    short_name = name
    if kind == "model":
        # The conventional name repeats the model, which is shown beside it anyway.
        short_name = name.removesuffix(f" {data.get('gen_ai.request.model')}")
    elif kind == "tool" or kind == "agent":
        declared_name = data.get(keys.get(kind) or keys.get("entity", ""))
        if type(declared_name) is str and declared_name:
            short_name = declared_name
            if kind == "agent":
                fields["agent"] = declared_name
            if name not in (short_name, f"{operation} {short_name}"):
                fields["otel.name"] = name
    for key in fields:
        if key in data and (attribute := data.pop(key)) != fields[key]:
            data[f"otel.{key}"] = attribute
    return MappedSpan(kind, short_name, fields | data, usage)


def is_message_event(name: str) -> bool:
    """Return whether events of this name become part of their span instead of records."""
    return name in messages.EVENTS


def is_placeholder(attributes: Mapping[str, Any]) -> bool:
    """Return whether a span is the extra one by which Logfire announces that another began."""
    return attributes.get("logfire.span_type") == "pending_span"


def error_text(
    message: str | None, attributes: Mapping[str, Any], events: Sequence[SpanEvent] = ()
) -> str | None:
    """Return why a span failed: its status message, last exception or `error.type`."""
    if message:
        return message
    for name, fields in reversed(events):
        if name == "exception":
            parts = (fields.get("exception.type"), fields.get("exception.message"))
            if text := ": ".join(str(part) for part in parts if part):
                return text
    return str(attributes.get("error.type") or "") or None


def _from_claude_code(data: dict[str, Any]) -> dict[str, Any]:
    if "full_command" in data:
        return {"input": {"command": data.pop("full_command")}}
    # Under any name but the API's own, the usual speed would have no price.
    return {"speed": "standard"} if data.get("speed") == "normal" else {}


def _kind(operation: object, keys: dict[str, str], usage: Usage | None) -> Kind:
    if type(operation) is str:
        lowered = operation.lower()
        return _KINDS.get(lowered) or _KINDS.get(lowered.rpartition(".")[2], "step")
    if "tool" in keys:
        return "tool"
    return "model" if usage and "model" in keys else "step"
