"""Short descriptions of what came of a step: the tools that a model asked for, a tool's result."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from afterlog.model.colours import without_colours
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.values import NOT_STORED, is_ref, one_line, text_of

_MAX_NAMES = 4
_MAX_NESTING = 6
_MAX_RESULT_LENGTH = 60
_CALL_TYPES = ("tool_use", "server_tool_use", "tool_call", "tool-call", "function_call")
_CALL_KEYS = ("tool_calls", "function_call", "functionCall", "toolUse")
_NAME_IN_PREVIEW = re.compile(r'"(?:name|toolName)":"([^"\\]+)"')
_TEXT_BLOCKS = ("text", "input_text", "output_text")
# The lines with which Codex begins each result. A preview may end inside them.
_CODEX_HEADER = re.compile(r"\A(?:Command: |Chunk ID: |Exit code: |Script \w+|Wall time)")
_LINE_NUMBER = re.compile(r"^ *\d+[→\t]", re.MULTILINE)


def requested_tools(call: Span) -> str:
    """Return the names of the tools that a model call asked for, with counts of repeats."""
    data = call.data
    if type(data.get("output")) is str and "tool_calls" not in data:
        return ""
    listed = _names(data.get("tool_calls"), 0, is_call=True)
    counts = Counter(listed) or Counter(_names(data.get("output"), 0))
    names = [
        one_line(name, 40) + (f" ×{count}" if count > 1 else "") for name, count in counts.items()
    ]
    return ", ".join(names if len(names) <= _MAX_NAMES else [*names[:_MAX_NAMES], "…"])


def result_start(span: Span) -> str:
    """Return the start of a tool's result on one line, or a passed check's own summary.

    It is "" for other steps, and for a failure, whose reason is shown instead.
    """
    if span.kind not in TOOL_KINDS or span.error or span.check == "failed":
        return ""
    result = span.check_line or unwrap_result(span.data.get("output", span.data.get("result")))
    if result is None or result == NOT_STORED:
        return ""
    text = without_colours(text_of(result))
    if span.origin and _CODEX_HEADER.match(text):
        text = text.partition("Output:\n")[2]
    return one_line(_LINE_NUMBER.sub("", text[: _MAX_RESULT_LENGTH * 8]), _MAX_RESULT_LENGTH)


def _names(value: Any, depth: int, *, is_call: bool = False) -> Iterator[str]:
    """Yield the name of each tool call in a reply, in any of the shapes that model APIs use."""
    if is_ref(value):
        if is_call or any(f'"{word}"' in text_of(value) for word in (*_CALL_TYPES, *_CALL_KEYS)):
            yield from (*_NAME_IN_PREVIEW.findall(text_of(value)), "…")
    elif type(value) is list and depth < _MAX_NESTING:
        for item in value:
            yield from _names(item, depth + 1, is_call=is_call)
    elif type(value) is dict and depth < _MAX_NESTING:
        is_call = is_call or value.get("type") in _CALL_TYPES
        name = value.get("name") or value.get("toolName")
        if is_call and type(name) is str:
            yield name
            return
        for key, item in value.items():
            if key in _CALL_KEYS or key == "function":
                yield from _names(item, depth + 1, is_call=is_call or key in _CALL_KEYS)
            elif key in ("content", "parts"):
                yield from _names(item, depth + 1)


def unwrap_result(result: Any) -> Any:
    """Return the content of a result that comes as a message or as content blocks."""
    for _ in range(_MAX_NESTING):
        match result:
            case {"type": "tool", "data": {"content": content}}:  # LangChain's
                result = content
            case {"role": "tool", "content": content} | {"content": [{"type": _}, *_] as content}:
                result = content
            case [{"type": kind, "text": text}, *_] if kind in _TEXT_BLOCKS:
                texts = (block.get("text", "") for block in result if type(block) is dict)
                result = "".join(map(text_of, texts)) if len(result) > 1 else text
            case [{"type": "image"}, *_]:
                result = "[image]"
            case _:
                break
    return result
