"""Reading a tool's result, as a program sent it to the model: its output, and whether it failed."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from afterlog.model.error_lines import failure_reason
from afterlog.model.messages import Part
from afterlog.model.values import is_ref, text_of

_EXIT_CODE = (
    r"\AExit code:? (-?\d{1,9})\b"  # Claude Code, Codex
    r"|\A(?:.*\n){0,3}Process exited with code (-?\d{1,9})\b"  # Codex
    r"|\nExit Code: (-?\d{1,9})(?:\n.*){0,4}\Z"  # Gemini CLI
)
_FAILURE = (
    r"\s*(?:<tool_use_error>|Traceback \(most recent|An error occurred|[\w.]*(?:Error|Exception):"
    r"|(?i:error|tool error|failed)(?::| executing| calling| invoking| running| while| to )"
    r"|apply_patch verification failed|Script (?:failed|error)"  # Codex
    r"|[\w./-]+: .*(?:No such file or directory|command not found|Permission denied)\s*\Z)"
)
_EXIT_CODE_KEYS = ("exit_code", "returncode", "exitCode")
_LONGEST_STATUS_OBJECT = 1024 * 1024


class Result(NamedTuple):
    """`error` is None unless the tool failed. Long texts in `output` stay references."""

    output: Any
    exit_code: int | None
    error: str | None


def read_result(part: Part, resolve: Callable[[Any], Any]) -> Result:
    """Return what a result says. Few APIs mark a failure, so the usual wordings count too."""
    output = _unwrapped(part.value)
    whole = resolve(output)
    fields = _as_object(whole)
    text = text_of(fields.get("error") or fields.get("stderr") or fields.get("output") or whole)
    exit_code = _exit_code(fields, text)
    flag = part.more.get("is_error")
    failed = (
        flag
        or part.more.get("status") in ("error", "failed")
        or exit_code
        or fields.get("error")
        or (fields.get("isError") or fields.get("is_error")) is True
        or (flag is None and not fields and exit_code is None and re.match(_FAILURE, text))
    )
    return Result(output, exit_code, failure_reason(text, exit_code) if failed else None)


def _unwrapped(value: Any) -> Any:
    """Return a result without the block or the one-field object that an API puts around it."""
    match value:
        case [{"text": inner}] | [{"json": inner}]:
            return inner
        case [{"stdout": stdout, "stderr": stderr, "outcome": {"exit_code": code}}]:
            return {"output": stdout, "stderr": stderr, "exit_code": code}
        case {"output": inner} | {"result": inner} | {"content": inner} if len(value) == 1:
            return inner
    return "" if value is None else value


def _as_object(value: Any) -> dict[str, Any]:
    if type(value) is str and value.startswith("{") and len(value) <= _LONGEST_STATUS_OBJECT:
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value, type=dict)
    return value if type(value) is dict and not is_ref(value) else {}


def _exit_code(fields: dict[str, Any], text: str) -> int | None:
    for holder in (fields, _as_object(fields.get("metadata"))):
        for key in _EXIT_CODE_KEYS:
            if type(code := holder.get(key)) is int:
                return code
    match = re.search(_EXIT_CODE, text)
    return int(match[match.lastindex or 0]) if match else None
