"""A model call's prompt and reply as messages, whichever vendor shaped them.

The viewer must say exactly what a model was told, so a field that has no place in a chat is kept,
under `more`.
"""

from typing import Any

from afterlog.formats.genai.messages import parse_if_json
from afterlog.model.values import text_of
from afterlog.web.display_values import display_value

_CALL = ("call", "arguments", "input", "args")
_RESULT = ("result", "content", "output", "response")
_TEXT = ("text", "text", "content")
_THOUGHT = ("thinking", "thinking", "content", "text")
_PARTS = {
    **dict.fromkeys(("text", "input_text", "output_text"), _TEXT),
    **dict.fromkeys(("thinking", "reasoning"), _THOUGHT),
    **dict.fromkeys(("tool_use", "tool_call", "function", "function_call"), _CALL),
    **dict.fromkeys(("tool_result", "tool_call_response", "function_call_output"), _RESULT),
}
"""By a block's type: how it is drawn, and then the keys that may hold its body."""


def pop_chat(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Remove the prompt and the reply from a model call's data, and return them as messages."""
    prompt = _messages(data.pop("input", None), "user")
    replies = _messages(data.pop("output", None), "assistant")
    if extras := {key: data.pop(key) for key in ("thinking", "tool_calls") if key in data}:
        first, *others = replies or [{"role": "assistant"}]
        if first.keys() & extras.keys():  # merging would overwrite a field of the reply
            replies.append({"role": "assistant"} | extras)
        else:
            replies = [first | extras, *others]
    return [
        *(_message(message, reply=False) for message in prompt),
        *(_message(message, reply=True) for message in replies),
    ]


def _messages(value: Any, role: str) -> list[dict[str, Any]]:
    items = _as_list(value)
    if any(map(_has_role, items)):
        return [item if _has_role(item) else {"role": role, "content": item} for item in items]
    return [{"role": role, "content": value}] if items else []


def _has_role(item: Any) -> bool:
    return type(item) is dict and type(item.get("role")) is str


def _message(message: dict[str, Any], reply: bool) -> dict[str, Any]:
    rest = dict(message)
    role = rest.pop("role")
    default_form = "result" if role == "tool" else "text"
    blocks = [*_as_list(rest.pop("content", None)), *_as_list(rest.pop("parts", None))]
    parts = [
        *(_part(block, "thinking") for block in _as_list(rest.pop("thinking", None))),
        *(_part(block, default_form) for block in blocks),
        *(_part(block, "call") for block in _as_list(rest.pop("tool_calls", None))),
    ]
    return {"role": role, "reply": reply, "parts": parts, **_name_and_more(rest)}


def _part(block: Any, default_form: str) -> dict[str, Any]:
    """Return one block of a message. `default_form` is how to draw one that names no type."""
    if type(block) is not dict:
        return {"form": default_form, "value": display_value(block)}
    known = _PARTS.get(text_of(block.get("type")), _CALL if default_form == "call" else None)
    if not known:
        return {"form": "result", "value": display_value(block)}
    form, *keys = known
    rest = {key: value for key, value in block.items() if key != "type"}
    if type(inner := rest.get("function")) is dict and not inner.keys() & rest.keys():
        rest |= rest.pop("function")
    body = next((rest.pop(key) for key in keys if key in rest), None)
    value = None if body is None else display_value(parse_if_json(body) if form == "call" else body)
    return {"form": form, "value": value, **_name_and_more(rest)}


def _name_and_more(fields: dict[str, Any]) -> dict[str, Any]:
    present = {key: value for key, value in fields.items() if value is not None}
    name = text_of(present.pop("name", ""))
    return {"name": name, "more": [(key, display_value(value)) for key, value in present.items()]}


def _as_list(value: Any) -> list[Any]:
    if type(value) is list:
        return value
    return [] if value in (None, "") else [value]
