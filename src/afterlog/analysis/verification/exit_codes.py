"""Finds a step's exit code and output, wherever its source put them."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from afterlog.analysis.shell import arguments
from afterlog.model.rows import Span
from afterlog.model.values import text_of

_STILL_RUNNING = (
    "Command (?:running in|was manually) background|Command did not complete within"
    r"|(?:.*\n){0,3}Process running with session"
)
_EXIT_CODE_FIELD = r'"exit_code": ?(-?\d{1,9})\b'
_OUTPUT_FIELD = r'"output": ?("[^"\\]*(?:\\.[^"\\]*)*")'
_RESULT_KEYS = ("output", "stdout", "stderr")
_CODE_KEYS = ("exit_code", "returncode", "exitCode")


def exit_code_and_output(span: Span, resolve: Callable[[Any], Any]) -> tuple[int | None, str]:
    """Return the exit code of a step's command, or None if it is not known, and what it printed.

    A step that recorded no code has the one that its status stands for.
    """
    result = resolve(span.data.get("output", ""))
    fields = span.data | (result if type(result) is dict else {"output": result})
    texts = (resolve(fields.get(key)) for key in _RESULT_KEYS)
    output = "\n".join(text_of(text) for text in texts if text)
    code = next((fields[key] for key in _CODE_KEYS if type(fields.get(key)) is int), None)
    if span.status not in ("ok", "error") or span.data.get("still_running"):
        return None, output
    if span.status == "error":
        return code or 1, output or span.error or ""
    if span.name == "exec" and "tools." in text_of(arguments(span).get("input", "")):
        return _from_code_mode(text_of(resolve(arguments(span)["input"])), output)
    if code is None and re.match(_STILL_RUNNING, output):
        return None, output
    return code or 0, output


def _from_code_mode(javascript: str, output: str) -> tuple[int | None, str]:
    """Read the results that a Codex script printed as JSON. It failed if any command did."""
    codes = [int(code) for code in re.findall(_EXIT_CODE_FIELD, output)]
    is_complete = len(codes) == javascript.count("exec_command(")
    text = re.sub(_OUTPUT_FIELD, _decode_output, output)
    return max(codes, key=abs) if codes and is_complete else None, text


def _decode_output(field: re.Match[str]) -> str:
    with suppress(ValueError):
        return f"\n{msgspec.json.decode(field[1], type=str)}\n"
    return field[0]
