"""What Codex sends to a hook."""

import os
from contextlib import suppress
from typing import Any

from afterlog.formats.agents.codex.results import duration_ms
from afterlog.formats.agents.hooks import COMMON_EVENTS, HookPayload
from afterlog.formats.transcript.results import ToolResult
from afterlog.model.error_lines import failure_reason


class Payload(HookPayload):
    """Codex sends the same payload for a failure as for a success. Only the rollout differs."""

    events = COMMON_EVENTS

    turn_id: str | None = None

    def is_from_this_agent(self) -> bool:
        file_name = os.path.basename(self.transcript_path or "")
        return bool(self.turn_id) or file_name.startswith("rollout-")

    def call_kind(self, call_id: str) -> str | None:
        return None if _is_made_by_script(call_id) else "tool"

    def call_data(self) -> dict[str, Any]:
        # Hooks get fewer of a shell call's arguments than the rollout, which supplies `input`.
        if self.has_transcript():
            with suppress(TypeError, KeyError):
                return {"command": self.tool_input["command"]}
        return super().call_data()

    def tool_result(self) -> ToolResult | None:
        call_id, result = self.tool_use_id or "", ToolResult(self.tool_response)
        for row in self.latest_rows(containing=call_id):
            item = row.get("payload", {}).get("item", {})
            if item.get("id") != call_id:
                continue
            if item.get("status") not in ("completed", "failed"):
                return None
            result.exit_code, result.ms = item.get("exit_code"), duration_ms(item.get("duration"))
            if result.exit_code or item["status"] == "failed":
                result.status = "error"
                result.error = failure_reason(str(result.output), result.exit_code)
            return result
        return result if _is_made_by_script(call_id) or not self.has_transcript() else None


def _is_made_by_script(call_id: str) -> bool:
    """Return whether a code-mode script made this call. The script is then the one tool call."""
    return call_id.startswith("exec-")
