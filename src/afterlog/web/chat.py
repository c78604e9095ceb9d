"""A model call's prompt and reply as messages, whichever vendor shaped them.

The viewer must say exactly what a model was told, so a field that has no place in a chat is kept,
under `more`.
"""

from typing import Any

from afterlog.formats.genai.messages import parse_if_json
from afterlog.model.messages import REPLY_KEYS, Part, as_messages, read_message, reply_messages
from afterlog.model.values import one_line, text_of
from afterlog.web.display_values import DisplayValue, display_value


def pop_chat(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Remove the prompt and the reply from a model call's data, and return them as messages."""
    prompt = as_messages(data.pop("input", None), "user")
    replies = reply_messages({key: data.pop(key) for key in REPLY_KEYS if key in data})
    return [
        *(_message(message, reply=False) for message in prompt),
        *(_message(message, reply=True) for message in replies),
    ]


def pop_tools(data: dict[str, Any]) -> list[tuple[str, DisplayValue]]:
    """Remove the tools that a model was offered from its call's data, and return each by name."""
    if type(data.get("tools")) is not list or not data["tools"]:
        return []
    return [(_tool_name(tool), display_value(tool)) for tool in data.pop("tools")]


def _tool_name(tool: Any) -> str:
    match tool:
        case {"name": name} | {"function": {"name": name}} | {"toolSpec": {"name": name}}:
            return one_line(name)
        case {"type": kind}:
            return one_line(kind)
    return one_line(tool, 40)


def _message(stored: dict[str, Any], reply: bool) -> dict[str, Any]:
    message = read_message(stored)
    more = dict(message.more)
    name = text_of(more.pop("name", None) or "")
    parts = list(map(_part, message.parts))
    return {
        "role": stored["role"],
        "reply": reply,
        "parts": parts,
        "name": name,
        "more": _shown(more),
    }


def _part(part: Part) -> dict[str, Any]:
    value = parse_if_json(part.value) if part.form == "call" else part.value
    return {
        "form": part.form,
        "value": None if value is None else display_value(value),
        "name": part.name,
        "more": _shown({part.id_key: part.id or None} | part.more),
    }


def _shown(fields: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(key, display_value(value)) for key, value in fields.items() if value is not None]
