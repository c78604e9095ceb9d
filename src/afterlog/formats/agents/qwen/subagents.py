"""A sub-agent's calls, as the telemetry in its session's transcript reports them.

Older versions keep nothing else of a sub-agent. Newer ones also give it a transcript, which lacks
the model. Both give a call the same span, so it counts once with either file or both.
"""

import os

from afterlog.formats.agents.qwen import AGENT
from afterlog.formats.agents.qwen.rows import CallResult, Telemetry, parse_result, tool_id
from afterlog.formats.transcript.calls import is_unique_id
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import subagent_span, tool_span
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import non_empty
from afterlog.model.api_errors import error_kind


class Subagents:
    """Adds the spans of sub-agents' telemetry events.

    Args:
        session: The conversation of the session.
        callers: The parent of each sub-agent's span, which is saved between imports.
        folder: Where the sub-agents' own transcripts are.
    """

    def __init__(self, session: Conversation, callers: dict[str, str], folder: str) -> None:
        self._session = session
        self._spans = session.spans
        self._callers = callers
        self._folder = folder

    def add(self, agent_id: str, event: Telemetry, key: str, at: int) -> None:
        """Add the call that an event reports. `key` identifies the event."""
        if not self._session.state.begun:
            return
        if (span := subagent_span(agent_id)) not in self._callers:
            self._callers[span] = parent = self._caller(agent_id, event.subagent_name)
            began = at - (event.duration_ms or 0) * 1000
            self._spans.start(span, began, parent, "agent", event.subagent_name or "sub-agent")
        if event.name.endswith(".tool_call"):
            self._tool_call(agent_id, event, key, at)
        else:
            self._model_call(agent_id, event, key, at)

    def _caller(self, agent_id: str, name: str | None) -> str:
        """Return the open tool call that started a sub-agent, or else the session's turn."""
        session, taken = self._session, set(self._callers.values())
        calls = [
            call_id
            for call_id, (tool, arguments) in session.open_tools.items()
            if tool in AGENT.tools["sub-agent"]
            and tool_span(call_id) not in taken
            and (type(arguments) is not dict or arguments.get("subagent_type", name) == name)
        ]
        if call_id := next(filter(agent_id.endswith, calls), calls[0] if calls else None):
            return tool_span(call_id)
        is_working = session.state.turn and not session.state.provisional_status
        return (is_working and session.state.turn) or session.span

    def _model_call(self, agent_id: str, event: Telemetry, key: str, at: int) -> None:
        agent = Conversation(self._spans, ConversationState(), {}, agent_id)
        error = first_line(event.failure) if event.name.endswith(".api_error") else None
        usage = event.tokens.usage()
        self._spans.end(
            agent.call_span(event.tokens.key if usage else key),
            at,
            "error" if error else "ok",
            parent=agent.span,
            kind="model",
            name="chat",
            error=error,
            ms=event.duration_ms,
            call=event.response_id if is_unique_id(event.response_id) else None,
            usage=usage,
            data=non_empty(
                model=event.model,
                output=event.response_text,
                error_kind=error and error_kind(error, event.status_code),
            ),
        )
        # Nothing marks its last call, so each ends it, and the latest end wins.
        self._spans.end(agent.span, at, "error" if error else "ok", error=error)

    def _tool_call(self, agent_id: str, event: Telemetry, key: str, at: int) -> None:
        own_file = os.path.join(self._folder, f"agent-{agent_id}.jsonl")
        if not event.call_id and os.path.isfile(own_file):  # it has this call, under another ID
            return
        response = {"error": event.error} if event.error else None
        result = parse_result(response, event.function_name, CallResult(status=event.status))
        self._spans.end(
            tool_span(tool_id(agent_id, event.call_id or key)),
            at,
            result.status,
            parent=subagent_span(agent_id),
            kind="tool",
            name=event.function_name,
            error=result.error,
            ms=event.duration_ms,
            data=non_empty(
                input=event.function_args, output=result.output, exit_code=result.exit_code
            ),
        )
