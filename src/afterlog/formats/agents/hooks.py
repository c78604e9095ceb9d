"""The base class of the payloads that coding agents send to their hooks."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

from msgspec import Struct

from afterlog.formats.agents import SETTING_PREFIXES, Environment
from afterlog.formats.decoding import decode
from afterlog.formats.transcript.results import ToolResult

EventKind = Literal["prompt", "tool starts", "asks", "tool ends", "turn ends", "session ends"]
"""What a hook event means. "asks" is a request for the user's permission."""

COMMON_EVENTS: dict[str, EventKind] = {
    "UserPromptSubmit": "prompt",
    "PreToolUse": "tool starts",
    "PermissionRequest": "asks",
    "PostToolUse": "tool ends",
    "SubagentStop": "turn ends",
    "Stop": "turn ends",
    "SessionEnd": "session ends",
}
"""The event names that several agents share."""

_TAIL_BYTES = 2 * 1024 * 1024


class HookPayload(Struct):
    """The fields that all agents send. An agent's subclass adds its own, and overrides methods."""

    events: ClassVar[dict[str, EventKind]]
    """The events to subscribe to. None may replace what the agent does, or fire for each chunk."""

    hook_event_name: str
    session_id: str
    cwd: str | None = None
    transcript_path: str | None = None
    agent_id: str | None = None
    agent_transcript_path: str | None = None
    prompt: str | None = None
    tool_name: str | None = None
    tool_input: Any = None
    tool_use_id: str | None = None
    tool_response: Any = None

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Decode a payload from JSON. Raise ValueError if it is not one."""
        return decode(text.removeprefix(BOM_UTF8), cls)

    @staticmethod
    def withheld_variables(agent_environment: Environment) -> Environment:
        """Return the variables to set in the hook's process, given those of the agent's.

        Agents can be set to keep secrets from hooks, which then could not mask them by value.
        """
        return {
            name: value
            for name, value in agent_environment.items()
            if name not in os.environ and not name.startswith(SETTING_PREFIXES)
        }

    def is_from_this_agent(self) -> bool:
        """Guess whether this agent sent the payload, for a hook command that names no agent."""
        return False

    def event_kind(self) -> EventKind | None:
        """Return what the event means, or None if it should not be recorded."""
        return self.events.get(self.hook_event_name)

    def call_ids(self) -> list[str]:
        """Return the IDs that the tool call might have."""
        return [self.tool_use_id] if self.tool_use_id else []

    def call_kind(self, call_id: str) -> str | None:
        """Return the kind of the tool call's span."""
        return "tool"

    def call_data(self) -> dict[str, Any]:
        """Return the data to record at the start of the tool call."""
        return {"input": self.tool_input}

    def tool_result(self) -> ToolResult | None:
        """Return the tool call's result, or None if only a later import can tell."""
        return ToolResult(self.tool_response)

    def turn_error(self) -> str | None:
        """Return why the turn failed, or None if it did not."""
        return None

    def transcript_paths(self) -> list[str]:
        """Return the files and folders to import at the end of a turn."""
        return [path for path in (self.transcript_path, self.agent_transcript_path) if path]

    def has_transcript(self) -> bool:
        """Return whether the agent is writing a transcript of this session."""
        return os.path.isfile(self.transcript_path or "")

    def latest_rows(self, containing: str) -> Iterator[dict[str, Any]]:
        """Yield the rows near the end of the transcript that contain some text, newest first."""
        if not self.has_transcript():
            return
        with open(self.transcript_path or "", "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _TAIL_BYTES))
            tail = file.read()
        while (position := tail.rfind(containing.encode())) > 0:
            line_start = tail.rfind(b"\n", 0, position) + 1
            line = tail[line_start:].partition(b"\n")[0]
            tail = tail[:line_start]
            with suppress(ValueError):
                yield decode(line, dict[str, Any])
