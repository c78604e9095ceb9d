"""What Claude Code sends to a hook."""

import os
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from afterlog.formats.agents.hooks import COMMON_EVENTS, EventKind, HookPayload
from afterlog.formats.transcript.results import INTERRUPTED, ToolResult
from afterlog.model.records import MAX_MS


class Payload(HookPayload):
    """Claude Code reports failures in events of their own, and times each tool call."""

    events = COMMON_EVENTS | {"PostToolUseFailure": "tool ends", "StopFailure": "turn ends"}

    duration_ms: Annotated[float, Meta(ge=0, le=MAX_MS)] | None = None
    error: Any = None
    is_interrupt: bool | None = None
    cursor_version: str | None = None

    def event_kind(self) -> EventKind | None:
        # Cursor runs Claude Code's hooks too, but its sessions are not Claude Code's.
        return None if self.cursor_version else super().event_kind()

    def tool_result(self) -> ToolResult:
        if self.hook_event_name == "PostToolUse":
            return ToolResult(self.tool_response, ms=self.duration_ms)
        from afterlog.formats.agents.claude.results import parse_result  # only failures need it

        block = {"content": self.error, "is_error": True}
        result = parse_result(block, self.tool_name, Path(os.devnull))
        result.ms = self.duration_ms
        if self.is_interrupt:
            result.status, result.error = "cancelled", INTERRUPTED
        return result

    def turn_error(self) -> str | None:
        return str(self.error) if self.hook_event_name == "StopFailure" else None
