"""What Gemini CLI sends to a hook."""

import os

from afterlog.formats.agents import Environment
from afterlog.formats.agents.gemini.environment import withheld_from_hook
from afterlog.formats.agents.hooks import HookPayload
from afterlog.formats.transcript.results import ToolResult


class Payload(HookPayload):
    """Gemini CLI gives a tool call no ID, but saves each call to the transcript as it plans it."""

    events = {
        "BeforeAgent": "prompt",
        "BeforeTool": "tool starts",
        "Notification": "asks",
        "AfterTool": "tool ends",
        "AfterAgent": "turn ends",
        "SessionEnd": "session ends",
    }

    timestamp: str | None = None

    @staticmethod
    def withheld_variables(agent_environment: Environment) -> Environment:
        return withheld_from_hook(agent_environment)

    def is_from_this_agent(self) -> bool:
        return bool(self.timestamp) or self.hook_event_name.startswith(("Before", "After"))

    def call_ids(self) -> list[str]:
        if self.tool_use_id:
            return [self.tool_use_id]
        row = next(self.latest_rows(containing='"toolCalls"'), {})
        wanted = "scheduled", self.tool_name, self.tool_input
        return [
            call["id"]
            for call in row.get("toolCalls", ())
            if (call.get("status"), call.get("name"), call.get("args")) == wanted
        ]

    def tool_result(self) -> ToolResult:
        from afterlog.formats.agents.gemini.results import parse_result  # only this event needs it

        response = self.tool_response
        if type(response) is not dict:
            response = {"llmContent": response}
        parts = [{"functionResponse": {"response": {"output": response.get("llmContent")}}}]
        return parse_result(parts, self.tool_name, "error" if response.get("error") else "success")

    def transcript_paths(self) -> list[str]:
        paths = super().transcript_paths()
        if paths:  # the sub-agents are in a folder that is named after the session
            paths.append(os.path.join(os.path.dirname(paths[0]), self.session_id))
        return paths
