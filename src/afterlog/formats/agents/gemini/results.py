"""Working out how a Gemini CLI tool call ended, for both its reader and its hooks."""

import re
from contextlib import suppress
from typing import Any

from afterlog.formats.transcript.results import DENIED, INTERRUPTED, ToolResult
from afterlog.model.error_lines import failure_reason

# These are compiled on first use, since a hook needs them only for a shell command.
_EXIT_CODE = r"(?m)^Exit Code: (-?\d{1,9})$"
_KILLED = r"\n(Signal: [1-9A-Z]\w*)\n(?:Background PIDs|Process Group PGID): "
_TIMED_OUT = r"(?:<untrusted_context.*\n)?(Command was automatically .*? minutes)"


def parse_result(parts: Any, tool: str | None, status: str | None) -> ToolResult:
    """Return the result of a tool call, given its response parts and the status that it has."""
    result = ToolResult(parts)
    with suppress(TypeError, KeyError, ValueError, AttributeError):
        (only_part,) = parts
        response = only_part["functionResponse"]["response"]
        result.output = response.get("output") or response.get("error") or response
    text = result.output if type(result.output) is str else ""
    stopped = None
    if tool == "run_shell_command":
        stopped = re.match(_TIMED_OUT, text) or re.search(_KILLED, text)
        if codes := list(re.finditer(_EXIT_CODE, text)):
            result.exit_code = int(codes[-1][1])
            text = text[: codes[-1].start()].partition("Output: ")[2].replace("Error: (none)", "")
    if status == "cancelled" and "User denied" in text[:100]:
        result.status, result.error, result.waited_for = "cancelled", DENIED, "permission"
    elif status == "cancelled":
        result.status, result.error = "cancelled", INTERRUPTED
    elif status == "error" and text.startswith("Tool execution") and "denied by" in text:
        result.status, result.error = "cancelled", f"denied: {failure_reason(text)}"
    elif status == "error" or result.exit_code:
        result.status, result.error = "error", failure_reason(text, result.exit_code)
    elif stopped:
        result.status, result.error = "error", stopped[1]
    elif tool == "ask_user":
        result.waited_for = "answer"
    return result
