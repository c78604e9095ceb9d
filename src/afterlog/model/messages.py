"""Reading a stored chat message as a list of parts, whichever vendor shaped it."""

from typing import Any, Literal

from msgspec import Struct

from afterlog.model.values import is_ref, text_of

Form = Literal["text", "thinking", "call", "result", "other"]

REPLY_KEYS = ("output", "thinking", "tool_calls")
"""The fields of a model call that hold its reply."""

_RESPONSES_TOOLS = ("custom_tool", "shell", "local_shell", "apply_patch", "computer")
"""The kinds of tool, beside functions, that OpenAI's Responses API has the program run."""
_FORM_OF_TYPE: dict[str, Form] = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    **dict.fromkeys(("thinking", "reasoning"), "thinking"),
    **dict.fromkeys(("tool_use", "tool_call", "function", "function_call"), "call"),
    **dict.fromkeys(("tool_result", "tool_call_response", "function_call_output"), "result"),
    **{f"{tool}_call": "call" for tool in _RESPONSES_TOOLS},
    **{f"{tool}_call_output": "result" for tool in _RESPONSES_TOOLS},
    "redacted_thinking": "thinking",
}
_FORM_OF_WRAPPER: dict[str, Form] = {
    **dict.fromkeys(("function", "custom", "functionCall", "toolUse"), "call"),
    **dict.fromkeys(("reasoningContent", "reasoningText"), "thinking"),  # one inside the other
    **dict.fromkeys(("functionResponse", "toolResult"), "result"),
}
"""Some APIs put a block's fields under one key, which then says what the block is."""
_BODY_KEYS: dict[Form, tuple[str, ...]] = {
    "text": ("text", "content"),
    "thinking": ("thinking", "content", "text", "summary"),
    "call": ("arguments", "input", "args", "action", "operation"),
    "result": ("content", "output", "response"),
}
_THINKING_KEYS = ("thinking", "reasoning_content", "reasoning")
_ID_KEYS = ("tool_use_id", "tool_call_id", "call_id", "toolUseId", "id")
_ROLES = {"model": "assistant", "ai": "assistant", "human": "user", "developer": "system"}


class Part(Struct):
    """One piece of a message.

    Attributes:
        value: Its text, a call's arguments or a result. For `other`, the whole block.
        name: The tool's name, for a call, and for a result if the API repeats it there.
        id: What ties a result to its call, if the API has such a thing.
        id_key: The name of the field that held the id.
        more: The block's other fields.
    """

    form: Form
    value: Any
    name: str = ""
    id: str = ""
    id_key: str = ""
    more: dict[str, Any] = {}


class Message(Struct):
    """`role` is system, user, assistant or tool, or else as recorded. `more` has other fields."""

    role: str
    parts: list[Part]
    more: dict[str, Any] = {}


def as_messages(value: Any, role: str) -> list[dict[str, Any]]:
    """Return a call's `input` or `output` as stored messages. Bare content is from `role`."""
    items = _as_list(value)
    if any(map(_has_role, items)):
        return [item if _has_role(item) else {"role": role, "content": item} for item in items]
    return [{"role": role, "content": value}] if items else []


def reply_messages(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a call's reply as stored messages, with the thinking and tool calls kept beside it."""
    replies = as_messages(data.get("output"), "assistant")
    if not (beside := {key: data[key] for key in REPLY_KEYS[1:] if key in data}):
        return replies
    first, *others = replies or [{"role": "assistant"}]
    if first.keys() & beside.keys():  # merging would overwrite a field of the reply
        return [*replies, {"role": "assistant"} | beside]
    return [first | beside, *others]


def read_message(message: Any, role: str = "user") -> Message:
    """Split a stored message, whose references are resolved, into its parts."""
    rest = dict(message) if _has_role(message) else {"role": role, "content": message}
    role = str(rest.pop("role"))
    blocks = [*_as_list(rest.pop("content", None)), *_as_list(rest.pop("parts", None))]
    thinking = next((rest.pop(key) for key in _THINKING_KEYS if key in rest), None)
    rest |= next(filter(_is_cache_point, blocks), {})
    parts = [
        *(_part(block, "thinking") for block in _as_list(thinking)),
        *(_part(block, "text") for block in blocks if not _is_cache_point(block)),
        *(_part(block, "call") for block in _as_list(rest.pop("tool_calls", None))),
    ]
    if role == "tool" and not any(part.form == "result" for part in parts):
        name = _pop_text(rest, ("name", "tool_name"))
        value = blocks[0] if len(blocks) == 1 else blocks
        parts = [Part("result", value, name, *_pop_id(rest))]
    return Message(_ROLES.get(role, role), parts, rest)


def _part(block: Any, default: Form) -> Part:
    """Return one block of a message. `default` is the form of one that names no type."""
    if type(block) is not dict or is_ref(block):
        return Part(default, block)
    rest = dict(block)
    kind = text_of(rest.pop("type", ""))
    form = _FORM_OF_TYPE.get(kind)
    for wrapper, wrapped_form in _FORM_OF_WRAPPER.items():
        if type(inner := rest.get(wrapper)) is dict and not inner.keys() & rest.keys():
            rest |= rest.pop(wrapper)
            form = wrapped_form
    if not form and "type" not in block and "text" in rest:
        form = "thinking" if rest.get("thought") else "text"
    if not (form := form or (default if default == "call" else None)):
        return Part("other", block)
    value = next((rest.pop(key) for key in _BODY_KEYS[form] if key in rest), None)
    call_id, id_key = _pop_id(rest) if form in ("call", "result") else ("", "")
    built_in = tool if (tool := kind.removesuffix("_call")) in _RESPONSES_TOOLS else ""
    return Part(form, value, _pop_text(rest, ("name",)) or built_in, call_id, id_key, rest)


def _is_cache_point(block: Any) -> bool:
    """Whether a block is Bedrock's marker for the cache, which the model does not see."""
    return type(block) is dict and "cachePoint" in block


def _pop_id(fields: dict[str, Any]) -> tuple[str, str]:
    """Remove the id of a call or a result, and return it with its key."""
    key = next((key for key in _ID_KEYS if type(fields.get(key)) is str), "")
    return _pop_text(fields, (key,)) if key else "", key


def _pop_text(fields: dict[str, Any], keys: tuple[str, ...]) -> str:
    """Remove and return the first of these fields that is text."""
    return next((fields.pop(key) for key in keys if type(fields.get(key)) is str), "")


def _has_role(item: Any) -> bool:
    return type(item) is dict and type(item.get("role")) is str


def _as_list(value: Any) -> list[Any]:
    if type(value) is list:
        return value
    return [] if value in (None, "") else [value]
