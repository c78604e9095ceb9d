"""Normalising the many shapes of OpenTelemetry message content into `input` and `output`."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

import msgspec

MAX_DEPTH: Final = 60
"""How deep a value from outside may nest, leaving room for the record around it."""

_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_ATTRIBUTE_EVENTS = (
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
    "gen_ai.client.inference.operation.details",
)
EVENTS: Final = frozenset({*_ROLE_EVENTS, *_ATTRIBUTE_EVENTS, "gen_ai.choice"})

_FLATTENED = {
    "gen_ai.prompt.": "input",
    "llm.input_messages.": "input",
    "gen_ai.completion.": "output",
    "llm.output_messages.": "output",
}
_PREFIXES = tuple(_FLATTENED)
_WRAPPERS = frozenset({"message", "message_content", "tool_call"})


def pop_content(kind: str, data: dict[str, Any], keys: dict[str, str]) -> dict[str, Any]:
    """Remove and return a span's content. `keys` names the attribute that has each meaning."""
    content: dict[str, Any] = {}
    for mime_key, key in (("input.mime_type", "input.value"), ("output.mime_type", "output.value")):
        # As a list, a growing history is stored once; as text, it would be stored every time.
        if key in data and data.get(mime_key) == "application/json":
            data[key] = parse_if_json(data[key])
    if "messages_in" in keys:
        content["input"] = _messages(data.pop(keys["messages_in"]), "user")
    if "messages_out" in keys:
        content["output"] = _messages(data.pop(keys["messages_out"]), "assistant")
    if kind == "model" and len(content) < 2:
        _pop_flattened(data, content)
    if replies := content.get("output"):
        content |= _reply(replies)
    if "input" in keys and "input" not in content:
        request = data.pop(keys["input"])
        if kind == "model":
            request = _messages(request, "user")
        content["input"] = parse_if_json(request) if kind == "tool" else request
    if "output" in keys and "output" not in content:
        content["output"] = data.pop(keys["output"])
    if "instructions" in keys and kind == "model":
        system = {
            "role": "system",
            "content": _content(parse_if_json(data.pop(keys["instructions"]))),
        }
        content["input"] = [system, *content.get("input", ())]
    return content


def fold_events(events: Sequence[tuple[str, Mapping[str, Any]]], data: dict[str, Any]) -> None:
    """Add to `data`, as current attributes, the messages that older senders put in events."""
    folded: dict[str, Any] = {}
    for name, fields in events:
        if name in _ROLE_EVENTS:
            message = {"role": _ROLE_EVENTS[name], **fields}
            folded.setdefault("gen_ai.input.messages", []).append(message)
        elif name == "gen_ai.choice":
            rest = dict(fields)
            body = parse_if_json(rest.pop("message", {}))
            message = {"role": "assistant", **(body if type(body) is dict else {"content": body})}
            folded.setdefault("gen_ai.output.messages", []).append(rest | message)
        elif name in EVENTS:
            _add_without_overwriting(data, fields)
    _add_without_overwriting(data, folded)


def parse_if_json(value: Any) -> Any:
    """Decode a string that holds a JSON object or array. Return any other value unchanged."""
    if type(value) is not str or not value.startswith(("{", "[")):
        return value
    try:
        decoded = msgspec.json.decode(value)
    except (ValueError, RecursionError):
        return value
    shallow = value.count("{") + value.count("[") <= MAX_DEPTH or _is_shallow(decoded)
    return decoded if shallow else value


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inside = (
            container.values() if type(container) is dict else container for container in level
        )
        level = [item for items in inside for item in items if type(item) in (dict, list)]
        if not level:
            return True
    return False


def _add_without_overwriting(data: dict[str, Any], fields: Mapping[str, Any]) -> None:
    for key, value in fields.items():
        while data.setdefault(key, value) != value:
            key = f"event.{key}"


def _messages(value: Any, role: str) -> list[dict[str, Any]]:
    """Return a value as a list of messages. One that holds none becomes one message from `role`."""
    decoded = parse_if_json(value)
    messages = []
    for item in map(parse_if_json, decoded) if type(decoded) in (list, tuple) else [decoded]:
        if type(item) is not dict or not ("role" in item or "parts" in item):
            return [{"role": role, "content": decoded}]
        messages.append(_message(item, role))
    return messages


def _message(fields: dict[str, Any], role: str) -> dict[str, Any]:
    message = {"role": role, "content": None, **fields}
    if message["content"] is None:
        message["content"] = _content(message.pop("parts", None) or message.pop("contents", ""))
    return message


def _content(parts: Any) -> Any:
    """Return the text of a single text part, and any other parts unchanged."""
    if type(parts) is list and len(parts) == 1:
        part = parts[0]
        if type(part) is dict and len(part) == 2 and part.get("type") == "text":
            return part.get("content", part.get("text", parts))
    return parts


def _reply(replies: list[dict[str, Any]]) -> dict[str, Any]:
    """Return one plain reply as `output` and `finish_reason`, or nothing for any other replies."""
    reply = dict(replies[0])
    if len(replies) > 1 or reply.pop("role") != "assistant":
        return {}
    content = reply.pop("content")
    return {"output": content, **reply} if reply.keys() <= {"finish_reason"} else {}


def _pop_flattened(data: dict[str, Any], content: dict[str, Any]) -> None:
    """Gather keys such as `llm.input_messages.0.message.role` into lists of messages."""
    trees: dict[str, dict[str, Any]] = {}
    for key in [key for key in data if key.startswith(_PREFIXES)]:
        prefix = key[: key.index(".", 7) + 1]
        direction = _FLATTENED[prefix]
        path = [step for step in key[len(prefix) :].split(".") if step not in _WRAPPERS]
        if direction in content or not (1 < len(path) < 12 and path[0].isdecimal()):
            continue
        node = trees.setdefault(direction, {})
        for step in path[:-1]:
            node = node.setdefault(step, {}) if type(node) is dict else node
        if type(node) is dict and path[-1] not in node:
            node[path[-1]] = data.pop(key)
    for direction, tree in trees.items():
        role = "user" if direction == "input" else "assistant"
        ordered = _in_order(tree)
        content[direction] = [
            _message(message if type(message) is dict else {"content": message}, role)
            for message in ordered
        ]


def _in_order(node: dict[str, Any]) -> list[Any]:
    return [_with_lists(node[index]) for index in sorted(node, key=lambda i: (len(i), i))]


def _with_lists(node: Any) -> Any:
    """Turn each dict whose keys are all indexes into a list, recursively."""
    if type(node) is not dict:
        return node
    if node and all(key.isdecimal() for key in node):
        return _in_order(node)
    return {key: _with_lists(value) for key, value in node.items()}
