"""What a Claude Code tool call starts: a sub-agent, or a command that runs in the background."""

from typing import Any

from afterlog.formats.agents.claude.results import simplify_content
from afterlog.formats.agents.claude.rows import Row, ToolUseResult, tag_text
from afterlog.formats.source import parse_time
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import subagent_span, tool_span
from afterlog.formats.transcript.results import ToolResult
from afterlog.formats.transcript.spans import SpanBuilder, non_empty
from afterlog.model.ids import derive_span_id
from afterlog.model.records import UPDATE, Outcome

NOTIFICATION_TAG = "<task-notification>"
_BACKGROUND = {"background": True}
_OUTCOMES: dict[str | None, Outcome] = {"completed": "ok", "failed": "error"}
_MAX_OPEN_TASKS = 100


class Tasks:
    """Tracks sub-agents and background commands from their launch to their notification.

    `open_tasks` has the span of each unfinished task and of its tool call, by a hash of its ID,
    and is saved between imports.
    """

    def __init__(self, spans: SpanBuilder, open_tasks: dict[str, str]) -> None:
        self._spans = spans
        self._open = open_tasks

    def on_tool_result(
        self, call_id: str, arguments: Any, launched: ToolUseResult, at: int, status: Outcome
    ) -> None:
        """Add the span of what a tool call launched. Its result is the only sure link to that."""
        spans, parent = self._spans, tool_span(call_id)
        if task := launched.agent_id:
            span, kind, name = subagent_span(str(task)), "agent", _agent_name(arguments)
            if launched.status != "async_launched":
                spans.end(span, at, status, parent=parent, kind=kind, name=name)
                return
        elif task := launched.background_task_id:
            span, kind, name = derive_span_id("task", call_id), "step", "background task"
        else:
            return
        spans.start(span, at, parent, kind, name, data=_BACKGROUND)
        self._open[derive_span_id(str(task))] = f"{span} {parent}"
        if len(self._open) > _MAX_OPEN_TASKS:
            del self._open[next(iter(self._open))]

    def on_notification(self, text: str, at: int) -> None:
        """End a task's span.

        A notification is written when queued and when read: the first counts.
        """
        if not (text.startswith(NOTIFICATION_TAG) and tag_text("status", text)):
            return
        task = tag_text("task-id", text)
        if task and (launched := self._open.pop(derive_span_id(task), None)):
            span, _, parent = launched.partition(" ")
            status = _OUTCOMES.get(tag_text("status", text), "cancelled")
            summary = tag_text("summary", text)
            self._spans.end(
                span,
                at,
                status,
                error=None if status == "ok" else summary,
                parent=parent or None,
                data=non_empty(output=tag_text("result", text) or summary),
            )


class InlineAgents:
    """Separates the sub-agents' rows that some versions put in the session's own file.

    Early versions mix them in. Later ones copy some of them into progress rows: the prompt, the
    tool calls and their results. A copy gives the same spans as the sub-agent's own file.
    """

    def __init__(self) -> None:
        self._agents: list[Conversation] = []
        self._by_row: dict[str | None, Conversation] = {}

    def conversation_for(self, row: Row, session: Conversation) -> Conversation:
        """Return the sub-agent that a row belongs to, starting one if it is new."""
        agent = self._by_row.get(row.agent_id or row.parent_uuid) or self._begin(row, session)
        self._by_row[row.agent_id or row.uuid or ""] = agent
        return agent

    def copy_for(
        self, agent_id: str, call_id: str, row: Row, session: Conversation
    ) -> Conversation:
        """Return the sub-agent that a tool call runs, given a copy of one of its rows."""
        if not (agent := self._by_row.get(call_id)):
            spans = session.spans
            agent = self._by_row[call_id] = Conversation(spans, ConversationState(), {}, agent_id)
            agent.is_excerpt = True
            _, arguments = session.open_tools.get(call_id, (None, None))
            agent.parent, agent.name = tool_span(call_id), _agent_name(arguments)
            is_resumed = type(arguments) is dict and "resume" in arguments
            agent.state.begun = is_resumed or row.type != "user" or not arguments
            if agent.state.begun:
                at = parse_time(row.timestamp) or session.state.now
                spans.add(UPDATE, agent.span, at, parent=agent.parent, kind="agent")
            self._agents.append(agent)
        return agent

    def on_failure(self, call_id: str, result: ToolResult, at: int) -> None:
        """End the copied sub-agent of a tool call that failed. Its result does not name it."""
        if agent := self._by_row.get(call_id):
            agent.advance_clock(at)
            for open_call in list(agent.open_tools):
                agent.finish_tool(open_call, ToolResult(None, "cancelled", result.error))
            agent.end_turn(result.status, result.error)

    def close(self) -> None:
        """Flush and forget all the sub-agents."""
        for agent in self._agents:
            agent.flush()
        self._agents, self._by_row = [], {}

    def _begin(self, row: Row, session: Conversation) -> Conversation:
        """Start a sub-agent under the open tool call with the same prompt, the only link."""
        agent = Conversation(
            session.spans, ConversationState(), {}, row.agent_id or row.uuid or "inline"
        )
        prompt = simplify_content(row.message.content) if row.message else None
        taken = {other.parent for other in self._agents}
        for call_id, (_, arguments) in session.open_tools.items():
            call_prompt = arguments.get("prompt") if type(arguments) is dict else None
            if call_prompt and call_prompt == prompt and tool_span(call_id) not in taken:
                agent.parent, agent.name = tool_span(call_id), _agent_name(arguments)
                break
        self._agents.append(agent)
        return agent


def _agent_name(arguments: Any) -> str:
    name = arguments.get("subagent_type") if type(arguments) is dict else None
    return str(name or "sub-agent")
