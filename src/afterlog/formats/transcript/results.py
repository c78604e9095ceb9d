"""How a tool call came out, and the one line that says why it failed."""

import re
from typing import Any

from msgspec import Struct

from afterlog.model.error_lines import error_line
from afterlog.model.records import Outcome

DENIED = "denied by the person"
INTERRUPTED = "interrupted by the person"
_LINE = re.compile(r"\S[^\n]*")


class ToolResult(Struct):
    """`output` is what the model was told, and `whole` the rest if that was only a preview.

    `waited_for` says what the person was asked for, when the call was all waiting for them.
    """

    output: Any
    status: Outcome = "ok"
    error: str | None = None
    exit_code: int | None = None
    ms: float | None = None
    waited_for: str | None = None
    whole: str | None = None


def first_line(text: str) -> str:
    """It is not cut, since half a secret could no longer be masked."""
    line = _LINE.search(text)
    return line[0].rstrip() if line else ""


def failure_reason(output: str, exit_code: int | None = None) -> str:
    """The last line that speaks of a failure or else, with no exit code to give, the first."""
    line = error_line(output) or ("" if exit_code else first_line(output))
    if exit_code:
        return f"exit code {exit_code}: {line}" if line else f"exit code {exit_code}"
    return line or "failed"
