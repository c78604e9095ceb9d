"""Values as they are stored: plain JSON, with references to content that moved out of line."""

from typing import Any, Final, TypeGuard

import msgspec

REF: Final = "$afterlog"
"""The key that marks a reference. Its value is `text`, `json` or `bytes`."""

NOT_STORED: Final = "[not stored]"
"""What stands for a value when content is switched off."""

MAIN_KEYS = (
    *(
        "command",
        "cmd",
        "pattern",
        "query",
        "path",
        "file_path",
        "filePath",
        "absolute_path",
        "notebook_path",
        "dir_path",
        "url",
    ),
    *("description", "prompt", "skill", "subject", "message", "reason"),
)


class Binary(bytes):
    """Bytes in a record's data. The encoder refuses this type, so it cannot slip past masking."""


def is_ref(value: object) -> TypeGuard[dict[str, Any]]:
    """Whether a value is a reference to content that is stored out of line."""
    return type(value) is dict and REF in value and "sha256" in value


def citation(span: str) -> str:
    """Return the text that refers to a tool's output in a message, so that it is stored once."""
    return f"(the output of span {span})"


def citing_messages(data: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the input messages of a model call that refer to a tool's output."""
    messages = data.get("input")
    candidates = (m for m in messages if type(m) is dict) if type(messages) is list else ()
    return [
        m
        for m in candidates
        if type(m.get("span")) is str and m.get("content") == citation(m["span"])
    ]


def text_of(value: object) -> str:
    """Return a stored value as text. For content that is out of line, return its preview."""
    if isinstance(value, str):
        return value
    if is_ref(value):
        preview = value.get("preview")
        return f"{preview}…" if preview else f"[{value.get('size')} bytes]"
    if isinstance(value, bytes):
        return f"[{len(value)} bytes]"
    return msgspec.json.encode(value).decode()


def one_line(value: object, limit: int = 200) -> str:
    """Return a value as one line of at most `limit` characters."""
    text = " ".join(text_of(value)[: limit * 4].split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def main_argument(data: dict[str, Any]) -> str | None:
    """Return the value that best says what a step was asked to do, such as its command."""
    given = data.get("input")
    nested = given if type(given) is dict and not is_ref(given) else {}
    for fields in (nested, data):
        for key in MAIN_KEYS:
            if value := fields.get(key):
                is_argv = type(value) is list and all(type(word) is str for word in value)
                return " ".join(value) if is_argv else text_of(value)
    if nested:
        return text_of(next(iter(nested.values())))
    return text_of(given) if given else None
