"""Commands and scripts that yield: they go on after their tool call, and later calls poll them."""

import re
from typing import Any

from afterlog.formats.transcript.conversation import Conversation
from afterlog.formats.transcript.git import shell_command
from afterlog.formats.transcript.ids import tool_span
from afterlog.formats.transcript.results import ToolResult
from afterlog.formats.transcript.spans import non_empty
from afterlog.model.error_lines import failure_reason
from afterlog.model.ids import derive_span_id
from afterlog.model.records import MAX_MS

_RUNNING = re.compile(r"^(?:Process|Script) running with (session|cell) ID (\S+)$", re.MULTILINE)
_OUTPUT_FOLLOWS = "\nOutput:"
_POLLED_BY = {"write_stdin": "session", "wait": "cell"}
_CONTROL_C = "\x03"
_MAX_RUNNING = 50

Running = dict[str, tuple[str, int, bool]]
"""By a hash of its process's ID: a command's span, when it began, and whether it has ended."""


class YieldedCommands:
    """Makes each command that yields one span, with its whole time, output and exit code.

    Args:
        conversation: The thread that runs the commands.
        running: Is updated in place, and saved between imports.
    """

    def __init__(self, conversation: Conversation, running: Running) -> None:
        self._conversation, self._running = conversation, running
        self._texts: dict[str, tuple[str, list[str]]] = {}

    @property
    def holds_output(self) -> bool:
        """Whether some output is waiting for its command's end. It cannot be saved."""
        return bool(self._texts)

    def on_result(self, call_id: str, result: ToolResult) -> None:
        """Follow the command that an open tool call started or polled, and adjust its result."""
        tool, arguments = self._conversation.open_tools.get(call_id, ("", None))
        header, has_header, output = _text(result.output).partition(_OUTPUT_FOLLOWS)
        process = _RUNNING.search(header) if has_header else None
        if (key := _polled_process(tool, arguments)) in self._running:
            span, _, has_ended = self._running[key]
            result.facts["continues"] = span
            if key in self._texts:
                self._texts[key][1].append(output.removeprefix("\n"))
            if has_header and not process:
                stopped = _CONTROL_C in str(arguments.get("chars"))
                if has_ended or self._end(key, result, self._conversation.state.now, stopped):
                    result.status, result.error, result.exit_code = "ok", None, None
                del self._running[key]
        elif process and tool and tool not in _POLLED_BY:
            key, span = derive_span_id(process[1], process[2]), tool_span(call_id)
            self._running[key] = span, self._conversation.spans.began(span), False
            self._texts[key] = shell_command(arguments), [output.removeprefix("\n")]
            result.facts |= {"background": True, "still_running": True}
            if len(self._running) > _MAX_RUNNING:
                del self._running[oldest := next(iter(self._running))]
                self._texts.pop(oldest, None)

    def on_exit(self, call_id: str, exit_code: Any, output: Any, at: int) -> bool:
        """End a command when its process exits, which some versions note before any poll.

        Return whether the call is that of a command that yielded.
        """
        span = tool_span(call_id) if self._running else None
        key = next((key for key, command in self._running.items() if command[0] == span), None)
        if key and type(exit_code) is int and not self._running[key][2]:
            if key in self._texts and type(output) is str:
                self._texts[key][1][:] = [output]
            result = ToolResult(output, "error" if exit_code else "ok", exit_code=exit_code)
            has_ended = self._end(key, result, max(at, self._conversation.state.now + 1), False)
            self._running[key] = *self._running[key][:2], has_ended
        return key is not None

    def on_new_turn(self) -> None:
        """Let go of the output so far. The calls that returned it still have it."""
        self._texts.clear()

    def _end(self, key: str, last: ToolResult, at: int, stopped: bool) -> bool:
        """Write a command's true end. Return False if its span was deleted, and so has none."""
        spans, (span, began, _) = self._conversation.spans, self._running[key]
        command, pieces = self._texts.pop(key, ("", [_text(last.output)]))
        if spans.is_deleted(began):
            return False
        output, status, error = "".join(pieces), last.status, last.error
        if status == "error" and stopped:
            status, error = "cancelled", "stopped by the agent"
        elif last.exit_code:
            error = failure_reason(output, last.exit_code)
        data = non_empty(output=output, exit_code=last.exit_code, still_running=False)
        ms = min(max(0, at - began) / 1000, MAX_MS)
        spans.end(span, at, status, error=error, ms=ms, data=data)
        self._conversation.note_git_output(command, output, span)
        return True


def _polled_process(tool: str, arguments: Any) -> str:
    """Return the key of the process that a tool call polls, or nothing if it is no poll."""
    kind = _POLLED_BY.get(tool)
    return derive_span_id(kind, str(arguments.get(f"{kind}_id"))) if kind else ""


def _text(output: Any) -> str:
    return output if type(output) is str else ""
