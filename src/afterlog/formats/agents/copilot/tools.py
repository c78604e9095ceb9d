"""How Copilot CLI's tool calls end, including commands that outlast the call that started them."""

import re
from typing import Any

from afterlog.formats.agents.copilot import AGENT
from afterlog.formats.agents.copilot.rows import Data
from afterlog.formats.transcript.conversation import Conversation
from afterlog.formats.transcript.git import line_counts
from afterlog.formats.transcript.ids import tool_span
from afterlog.formats.transcript.results import DENIED, ToolResult, first_line
from afterlog.formats.transcript.spans import non_empty
from afterlog.model.error_lines import failure_reason

RunningCommands = dict[str, tuple[str, int]]
"""The span and start of each command that is still running, by its shell's ID."""

_EXITED = re.compile(r"<[^<>]*(?:completed|exited) with exit code (-?\d{1,9})>")
_STILL_RUNNING = re.compile(r"<command (?:with|started)[^<>]*?(?:shell|session)Id: ([^\s<>]+)")
_FOLLOW_UPS = ("read_bash", "write_bash", "read_powershell", "write_powershell")
_QUESTIONS = ("ask_user", "exit_plan_mode")


def finish_tool(conversation: Conversation, data: Data, running: RunningCommands) -> None:
    """End a tool call. One that reads a running command's end also ends that command."""
    call_id = data.tool_call_id or ""
    tool, arguments = conversation.open_tools.get(call_id, (None, None))
    result = _parse_result(data, tool)
    output, _, last_line = str(result.output).rstrip().rpartition("\n")
    exited = _EXITED.search(last_line)
    code = int(exited[1]) if exited else (data.shell_execution or {}).get("exitCode")
    if tool in AGENT.tools["shell"]:
        if type(code) is int:
            _set_exit_code(result, code, output)
        elif shell := _STILL_RUNNING.search(last_line):
            span = tool_span(call_id)
            running[shell[1]] = span, conversation.spans.began(span)
            # The span's output will be replaced, so the next call's input must not point to it.
            result.whole, result.facts = result.output, {"still_running": True}
    elif tool in _FOLLOW_UPS and type(arguments) is dict:
        shell_id = arguments.get("shellId") or arguments.get("sessionId")
        if command := running.get(str(shell_id)):
            result.facts = {"continues": command[0]}
        end_command(conversation, running, shell_id, code, output)
    conversation.finish_tool(call_id, result)


def end_command(
    conversation: Conversation,
    running: RunningCommands,
    shell_id: object,
    code: Any,
    output: str = "",
) -> None:
    """Give a command that outlasted its call its whole time and its exit code."""
    if type(code) is not int or not (command := running.pop(str(shell_id), None)):
        return
    (span, began), now, result = command, conversation.state.now, ToolResult(output)
    _set_exit_code(result, code, output)
    if not conversation.spans.is_deleted(began):
        data = non_empty(output=output, exit_code=code, background=True, still_running=False)
        ms = max(0, now - began) / 1000
        conversation.spans.end(span, now, result.status, error=result.error, ms=ms, data=data)


def _parse_result(data: Data, tool: str | None) -> ToolResult:
    fields = data.result if type(data.result) is dict else {}
    error = data.error if type(data.error) is dict else {"message": data.error}
    result = ToolResult(fields.get("content") or error.get("message") or "")
    if error.get("code") == "rejected":
        result.status, result.error = "cancelled", DENIED
    elif error.get("code") == "denied":
        result.status, result.error = "cancelled", f"denied: {first_line(str(result.output))}"
    elif data.success is False:
        result.status, result.error = "error", failure_reason(str(result.output))
    elif tool in _QUESTIONS:
        result.waited_for = "answer"
    elif tool in AGENT.tools["edit"] and type(diff := fields.get("detailedContent")) is str:
        lines = [line for line in diff.splitlines() if not line.startswith(("--- ", "+++ "))]
        result.facts = {**line_counts(lines)} if "\n@@ " in diff else {}
    return result


def _set_exit_code(result: ToolResult, code: int, output: str) -> None:
    result.exit_code = code
    if code:
        result.status, result.error = "error", failure_reason(output, code)
