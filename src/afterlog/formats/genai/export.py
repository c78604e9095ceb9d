"""Converting vendors' messages to the `{role, parts}` shape of the GenAI conventions."""

from typing import Any

from afterlog.formats.genai.messages import parse_if_json

_TEXT = ("text", "input_text", "output_text")
_CALLS = ("tool_use", "tool_call", "function_call", "function")
_RESULTS = ("tool_result", "function_call_output")


def input_messages(value: Any) -> list[dict[str, Any]]:
    """Return a model call's input as a value for `gen_ai.input.messages`."""
    return _messages(value, "user")


def output_messages(value: Any, finish_reason: str | None) -> list[dict[str, Any]]:
    """Return a model call's output as a value for `gen_ai.output.messages`."""
    reason = {"finish_reason": finish_reason or "unknown"}
    return [
        message if "finish_reason" in message else message | reason
        for message in _messages(value, "assistant")
    ]


def _messages(value: Any, role: str) -> list[dict[str, Any]]:
    items = value if type(value) is list else [value]
    if not any(_is_message(item) for item in items):
        return [{"role": role, "parts": _parts(value)}]
    return [
        _message(item) if _is_message(item) else {"role": role, "parts": _parts(item)}
        for item in items
    ]


def _is_message(value: Any) -> bool:
    return type(value) is dict and type(value.get("role")) is str


def _message(fields: dict[str, Any]) -> dict[str, Any]:
    rest = dict(fields)
    content = rest.pop("content", None) or rest.pop("parts", None)
    if "tool_call_id" in rest:
        parts = [
            {"type": "tool_call_response", "id": rest.pop("tool_call_id"), "response": content}
        ]
    else:
        parts = _parts(content)
    if type(rest.get("tool_calls")) is list:
        parts += [
            _call(call) if type(call) is dict else _part(call) for call in rest.pop("tool_calls")
        ]
    return rest | {"parts": parts}


def _parts(content: Any) -> list[dict[str, Any]]:
    if content in (None, ""):
        return []
    return [_part(item) for item in (content if type(content) is list else [content])]


def _part(block: Any) -> dict[str, Any]:
    if type(block) is not dict or type(block_type := block.get("type")) is not str:
        return {"type": "text" if type(block) is str else "data", "content": block}
    if block_type in _TEXT and "text" in block:
        return {"type": "text", "content": block["text"]}
    if block_type == "thinking":
        return {"type": "reasoning", "content": block.get("thinking") or block.get("text", "")}
    if block_type in _CALLS:
        return _call(block)
    if block_type in _RESULTS:
        call_id = block.get("tool_use_id") or block.get("call_id")
        response = block.get("content", block.get("output"))
        return {"type": "tool_call_response", "id": call_id, "response": response}
    return block


def _call(block: dict[str, Any]) -> dict[str, Any]:
    function = block["function"] if type(block.get("function")) is dict else block
    return {
        "type": "tool_call",
        "id": block.get("call_id") or block.get("id"),
        "name": function.get("name", ""),
        "arguments": parse_if_json(function.get("arguments", function.get("input"))),
    }
