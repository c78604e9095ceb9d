"""Short descriptions of what a step was asked to do, and of what a model replied."""

import re
from functools import lru_cache
from typing import Any

from afterlog.model.rows import Span
from afterlog.model.values import NOT_STORED, REF, is_ref, main_argument, text_of

_MAX_CAPTION_LENGTH = 2000
_MAX_NESTING = 6
_PATH_START = r"(?<![^\s\"'`=(:,])"
_PATH_END = r"(?=$|[\s\"'`;)&|])"
_HOME = re.compile(r"/(?:Users|home)/[^/]+")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)", re.MULTILINE)
_CODEX_SCRIPT_COMMAND = re.compile(r"""tools\.exec_command\(\{\s*"?cmd"?:\s*"((?:[^"\\]|\\.)*)""")
_NOT_ARGUMENTS = frozenset(
    {"input", "output", "agent", "stage", "traceback", "run_name", "session_run", "session_call"}
)
_TEXT_KEYS = ("text", "content", "parts", "step", "question", "description", "title")


def caption(span: Span, root: Span | None = None) -> str:
    """Return what a step was asked to do, or "" if that was not recorded.

    If the run's `root` span is given, paths are made relative to the folder in which it began.
    """
    request = (_describe_request(span.data) or _first_field(span))[:_MAX_CAPTION_LENGTH]
    if request == NOT_STORED:
        return ""
    folder = root.label("cwd") if root else None
    if folder and "/" in request:
        for pattern, replacement in _path_abbreviations(folder):
            request = pattern.sub(replacement, request)
    return request


def first_words(value: Any) -> str:
    """Return the first text in a reply, which may be a string, messages or content blocks."""
    for _ in range(_MAX_NESTING):
        if type(value) is list:
            value = next((item for item in value if type(item) is str or _text_field(item)), None)
        elif is_ref(value):
            return text_of(value) if value[REF] == "text" and "preview" in value else ""
        elif type(value) is dict:
            value = _text_field(value)
    return value if type(value) is str and value != NOT_STORED else ""


def _text_field(value: Any) -> Any:
    """Return the field of a message or block that holds its text, or None."""
    if is_ref(value):
        return value
    return next(filter(None, map(value.get, _TEXT_KEYS)), None) if type(value) is dict else None


def _describe_request(data: dict[str, Any]) -> str:
    """Return a call's main argument, with patches, scripts and to-do lists summarized."""
    request = main_argument(data) or ""
    if "*** " in request and (files := _PATCHED_FILE.findall(request)):
        return ", ".join(dict.fromkeys(files))
    if "tools." in request and (commands := _CODEX_SCRIPT_COMMAND.findall(request)):
        return "; ".join(commands).replace('\\"', '"')
    tool_input = data.get("input")
    if type(tool_input) is dict and tool_input and not is_ref(tool_input):
        key, first = next(iter(tool_input.items()))
        if type(first) is not str and not is_ref(first) and request == text_of(first):
            return _current_todo(first) or f"{key}={request}"
    return request


def _first_field(span: Span) -> str:
    """Return `key=value` for the first argument of a tool that was recorded from Python.

    Such a tool has its arguments at the top of its data, under any names.
    """
    is_python_tool = span.kind == "tool" and not span.origin
    key = (
        next((key for key in span.data if key not in _NOT_ARGUMENTS), None)
        if is_python_tool
        else None
    )
    return "" if key is None else f"{key}={text_of(span.data[key])}"


def _current_todo(items: Any) -> str:
    """Return the first unfinished item of a to-do list, or "" if this is not one."""
    if not (type(items) is list and all(type(item) is dict for item in items)):
        return ""
    current = next(
        (index for index, item in enumerate(items) if item.get("status") != "completed"), None
    )
    if current is None:
        return f"all {len(items)} done" if items else ""
    words = first_words(items[current])
    return words and f"{words} ({current + 1} of {len(items)})"


@lru_cache(16)
def _path_abbreviations(folder: str) -> list[tuple[re.Pattern[str], str]]:
    """Return the substitutions that shorten paths in `folder`, and in its home folder."""
    if not (escaped := re.escape(folder.rstrip("/"))):
        return []
    rules = [
        (rf"^cd [\"']?{escaped}/?[\"']? *(?:&&|;) *", ""),
        (rf"{_PATH_START}{escaped}/?{_PATH_END}", "."),
        (rf"{_PATH_START}{escaped}/", ""),
    ]
    if home := _HOME.match(folder):
        rules.append((rf"{_PATH_START}{re.escape(home[0])}/", "~/"))
    return [(re.compile(pattern), replacement) for pattern, replacement in rules]
