"""What a Claude Code tool call starts: a sub-agent, or a command that goes on in the background."""

from typing import Any

from afterlog.formats.agents.claude.results import content_of
from afterlog.formats.agents.claude.rows import Launched, Row, tagged
from afterlog.formats.agents.ids import subagent_span, tool_span
from afterlog.formats.transcript.conversation import Conversation, Position
from afterlog.formats.transcript.spans import Spans, given
from afterlog.model.ids import derive_span_id
from afterlog.model.records import Outcome

NOTICE = "<task-notification>"
_BACKGROUND = {"background": True}
_OUTCOMES: dict[str | None, Outcome] = {"completed": "ok", "failed": "error"}
_MOST_OPEN = 100


class Tasks:
    """`open_tasks` is saved between imports. It has each unended task's span, by a hashed id."""

    def __init__(self, spans: Spans, open_tasks: dict[str, str]) -> None:
        self._spans = spans
        self._open = open_tasks

    def launched(
        self, call_id: str, arguments: Any, launched: Launched, at: int, status: Outcome
    ) -> None:
        """A tool call has returned. Its result is the only sure link to its sub-agent."""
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
        self._open[derive_span_id(str(task))] = span
        if len(self._open) > _MOST_OPEN:
            del self._open[next(iter(self._open))]

    def noticed(self, text: str, at: int) -> None:
        """A notice is written when it is queued and again when it is read. The first counts."""
        task = text.startswith(NOTICE) and tagged("status", text) and tagged("task-id", text)
        if task and (span := self._open.pop(derive_span_id(task), None)):
            status = _OUTCOMES.get(tagged("status", text), "cancelled")
            summary, call_id = tagged("summary", text), tagged("tool-use-id", text)
            self._spans.end(
                span,
                at,
                status,
                error=None if status == "ok" else summary,
                parent=tool_span(call_id) if call_id else None,
                data=given(output=tagged("result", text) or summary),
            )


class InlineAgents:
    """Early versions write sub-agents' rows into the session's own file, mixed together."""

    def __init__(self) -> None:
        self._agents: list[Conversation] = []
        self._by_row: dict[str | None, Conversation] = {}

    def owner_of(self, row: Row, session: Conversation) -> Conversation:
        agent = self._by_row.get(row.agent_id or row.parent_uuid) or self._begin(row, session)
        self._by_row[row.agent_id or row.uuid or ""] = agent
        return agent

    def close(self) -> None:
        for agent in self._agents:
            agent.pause()
        self._agents, self._by_row = [], {}

    def _begin(self, row: Row, session: Conversation) -> Conversation:
        """Only its prompt says which call a sub-agent answers."""
        agent = Conversation(session.spans, Position(), {}, row.agent_id or row.uuid or "inline")
        prompt = content_of(row.message.content) if row.message else None
        taken = {other.parent for other in self._agents}
        for call_id, (_, arguments) in session.open_tools.items():
            asked = arguments.get("prompt") if type(arguments) is dict else None
            if asked and asked == prompt and tool_span(call_id) not in taken:
                agent.parent, agent.name = tool_span(call_id), _agent_name(arguments)
                break
        self._agents.append(agent)
        return agent


def _agent_name(arguments: Any) -> str:
    return str((type(arguments) is dict and arguments.get("subagent_type")) or "sub-agent")
