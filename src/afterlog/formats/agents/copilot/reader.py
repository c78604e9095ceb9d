"""The reader of Copilot CLI's sessions. A sub-agent's events are among its session's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from afterlog.formats.agents.copilot import AGENT, rows, tools
from afterlog.formats.agents.copilot.rows import Row, Tokens
from afterlog.formats.agents.copilot.totals import Totals, figures_of
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source, parse_time
from afterlog.formats.transcript.calls import (
    add_side_call,
    describe_compaction,
    is_unique_id,
    start_call_at,
)
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import permission_span, session_run, tool_span
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import SpanBuilder
from afterlog.model.records import Record, Usage

_BOOKKEEPING_PREFIXES = (
    *("session.", "hook.", "permission.", "assistant.", "subagent.", "skill.", "mcp.", "model."),
    *("tool.user_requested", "tool_search.", "external_tool.", "human_response."),
)
_CONVERSATION_CALLS = (None, "conversation-agent", "conversation-subagent", "conversation-user")


def _recognises(path: Path, head: bytes) -> bool:
    return b'"session.start"' in head and rows.read_header(path) is not None


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (header := rows.read_header(source.path)):
        return
    context = header.context
    yield RunLocation(parse_time(header.timestamp) or 0, context.cwd, branch=context.branch)
    reader = _Reader(source, header)
    yield from reader.spans.read_rows(source, Row, reader.read_row)
    reader.finish()
    yield from reader.spans.drain()


class _Reader:
    """Turns the events of one session into records.

    An exit's totals are about all the calls before it, so no checkpoint is set: each import reads
    the file from its start, and keeps the records of the new events.
    """

    def __init__(self, source: Source, header: Row) -> None:
        self._source = source
        self._running: tools.RunningCommands = {}
        self._totals = Totals()
        self._agents: dict[str, Conversation] = {}
        self._calls: list[ModelCall] = []
        data, context = header.data, header.context
        self._created = parse_time(data.start_time) or 0
        self.spans = SpanBuilder(source, session_run(AGENT.name, data.session_id or ""))
        facts = {"agent": AGENT.name, "session": data.session_id, "version": data.copilot_version}
        facts |= {"cwd": context.cwd, "branch": context.branch, "commit": context.head_commit}
        self._main = Conversation(self.spans, ConversationState(), facts)

    def read_row(self, row: Row) -> None:
        """Add the records of one event."""
        at = parse_time(row.timestamp)
        if at and at < self._created and not self._main.state.begun:
            self._copied(row)
        elif read := _READERS.get(row.type):
            conversation = self._conversation_for(row)
            conversation.advance_clock(at)
            read(self, conversation, row)
        elif not row.type.startswith(_BOOKKEEPING_PREFIXES):
            self._source.skip(row.type)

    def finish(self) -> None:
        """Add what is known at the current end of the file."""
        for conversation in (self._main, *self._agents.values()):
            conversation.flush()
        if not self.spans.is_deleted(self._created):  # the title tells of what was deleted
            self._main.rename(rows.read_title(self._source.path))

    def _copied(self, row: Row) -> None:
        """Pass over an event that a fork copied. It counts in the original session."""
        self._totals.is_fork |= row.type == "user.message"
        if row.data.model_metrics is not None:
            self._totals.written = figures_of(row.data.model_metrics)

    def _conversation_for(self, row: Row) -> Conversation:
        """Return the session's conversation, or a sub-agent's, which may be named by its call."""
        is_about_agent = row.type.startswith("subagent.")
        caller = row.data.tool_call_id if is_about_agent else row.data.parent_tool_call_id
        if not (agent_id := row.agent_id or caller):
            return self._main
        if agent_id not in self._agents:
            agent = Conversation(self.spans, ConversationState(), {}, agent_id)
            agent.parent = tool_span(caller) if caller else agent.parent
            agent.branch, self._agents[agent_id] = self._main.branch, agent
        return self._agents[agent_id]

    def _start(self, conversation: Conversation, row: Row) -> None:
        conversation.branch, self._calls = row.context.branch, []
        self._select_model(conversation, row)

    def _select_model(self, conversation: Conversation, row: Row) -> None:
        data, state = row.data, conversation.state
        model = data.chosen_model or data.new_model or data.selected_model
        state.model = state.model if model in (None, "auto") else model

    def _change_context(self, conversation: Conversation, row: Row) -> None:
        conversation.branch = row.data.branch

    def _instructions(self, conversation: Conversation, row: Row) -> None:
        conversation.add_input("system", row.data.content)

    def _prompt(self, conversation: Conversation, row: Row) -> None:
        data, state, key = row.data, conversation.state, row.id or str(conversation.state.now)
        text = data.content if type(data.content) is str else ""
        by_person = data.source in (None, "user") and not data.is_autopilot_continuation
        if conversation.is_subagent:
            conversation.note_trigger(key, text, by_person=False)
            conversation.begin_turn(text)
        elif not by_person:
            conversation.note_trigger(key, text, by_person=False)
        elif data.delivery == "steering" and state.turn and not state.provisional_status:
            conversation.event("annotation", note=text, by="person")
        else:
            conversation.note_trigger(key)
            conversation.begin_turn(text)
        conversation.add_input("user", data.transformed_content or text)

    def _notification(self, conversation: Conversation, row: Row) -> None:
        kind = row.data.kind if type(row.data.kind) is dict else {}
        tools.end_command(conversation, self._running, kind.get("shellId"), kind.get("exitCode"))
        conversation.note_trigger(row.id or "", kind.get("description"), by_person=False)
        conversation.add_input("user", row.data.content)

    def _request(self, conversation: Conversation, row: Row) -> None:
        """Note that a request is sent now: the next model call starts at this row."""

    def _start_call(self, conversation: Conversation, row: Row, ms: float | None) -> ModelCall:
        sent = None if ms is None else conversation.state.now - round(ms * 1000)
        call = start_call_at(conversation, row.id, sent)
        self._calls.append(call)
        return call

    def _usage(self, conversation: Conversation, row: Row) -> None:
        """Read one call's tokens, which newer versions write just before its reply."""
        tokens = row.data.usage or Tokens()
        facts: dict[str, Any] = {"stop_reason": tokens.finish_reason}
        facts["stated_cost_usd"] = tokens.cost_usd
        if tokens.interaction_type in _CONVERSATION_CALLS:
            call = self._start_call(conversation, row, tokens.duration)
            call.id, call.model, call.usage = tokens.api_call_id, tokens.model, tokens.usage()
            call.facts |= facts
            call.note_output(conversation.state.now)
        elif tokens.interaction_type != "conversation-compaction":  # its own event has these
            name, key = tokens.interaction_type.removeprefix("conversation-"), row.id or ""
            usage, model, ms = tokens.usage(), tokens.model, tokens.duration
            add_side_call(conversation, key, name, usage, ms=ms, model=model, **facts)

    def _reply(self, conversation: Conversation, row: Row) -> None:
        """Read a reply, or one of the chunks that a reply is split into."""
        data, call = row.data, conversation.call
        has_same_id = call and is_unique_id(call.id) and call.id == data.api_call_id
        if not (call and (data.chunk_index or has_same_id or not (call.is_complete or call.error))):
            call = self._start_call(conversation, row, None)
        call.id = data.api_call_id if is_unique_id(data.api_call_id) else data.message_id
        call.shared, call.is_complete = is_unique_id(call.id), True
        call.model = conversation.state.model = data.model or call.model
        call.note_output(conversation.state.now)
        call.text.append(data.content if type(data.content) is str else "")
        call.thinking.append(data.reasoning_text or "")
        if data.output_tokens:
            call.add_usage(Usage(output=data.output_tokens, partial=True))
        conversation.note_reply(call, final=not data.tool_requests)

    def _start_tool(self, conversation: Conversation, row: Row) -> None:
        data, call_id = row.data, row.data.tool_call_id or ""
        name = data.tool_name or "tool"
        conversation.start_tool(call_id, name, data.arguments, shared=is_unique_id(call_id))

    def _finish_tool(self, conversation: Conversation, row: Row) -> None:
        tool, _ = conversation.open_tools.get(row.data.tool_call_id or "", (None, None))
        if tool:  # or else the user ran it, or it was interrupted
            tools.finish_tool(conversation, row.data, self._running)
        if tool == "task_complete" and row.data.success:
            conversation.end_turn()

    def _ask_permission(self, conversation: Conversation, row: Row) -> None:
        if call_id := (row.data.permission_request or {}).get("toolCallId"):
            span, now = permission_span(call_id), conversation.state.now
            self.spans.start(
                span, now, tool_span(call_id), "wait", "permission", data={"on": "person"}
            )

    def _answer_permission(self, conversation: Conversation, row: Row) -> None:
        if self.spans.began(span := permission_span(row.data.tool_call_id or "")):
            self.spans.end(span, conversation.state.now)

    def _start_agent(self, agent: Conversation, row: Row) -> None:
        agent.name, agent.began = row.data.agent_name or agent.name, agent.state.now
        agent.state.model = row.data.model

    def _end_agent(self, agent: Conversation, row: Row) -> None:
        data = row.data
        if not agent.state.begun:
            agent.begin_turn()
        if row.type == "subagent.failed":
            agent.end_turn("error", first_line(str(data.error or "failed")))
        elif data.cancelled and not agent.state.provisional_status:
            agent.interrupt()

    def _error(self, conversation: Conversation, row: Row) -> None:
        data, state = row.data, conversation.state
        message = first_line(str(data.message or "the request failed"))
        if state.turn and not (state.provisional_status or conversation.open_tools):
            call = conversation.start_call(row.id)
            call.fail(state.now, message, f"{data.error_type} {data.status_code}")
            conversation.note_reply(call, final=True)
        else:
            conversation.event("log", level="error", message=message)

    def _abort(self, conversation: Conversation, row: Row) -> None:
        if not conversation.state.provisional_status:
            conversation.interrupt()

    def _compaction(self, conversation: Conversation, row: Row) -> None:
        data = row.data
        if not data.success:
            conversation.event("log", level="error", message=f"compaction failed: {data.error}")
            return
        tokens = data.compaction_tokens_used or Tokens()
        span = conversation.add_compaction(
            conversation.state.now - round((tokens.duration or 0) * 1000),
            trigger=data.trigger,
            tokens_before=data.pre_compaction_tokens,
            tokens_after=data.post_compaction_tokens,
        )
        facts = {"model": tokens.model or conversation.state.model}
        describe_compaction(
            conversation,
            span,
            data.summary_content,
            tokens.usage(),
            stated_cost_usd=tokens.cost_usd,
            **facts,
        )

    def _charge(self, conversation: Conversation, row: Row) -> None:
        """Read the session's charge so far, which is all there is if the CLI never exits."""
        if (cost := rows.to_usd(row.data.total_nano_aiu)) and not self._totals.is_fork:
            conversation.state_usage(cost, {})

    def _exit(self, conversation: Conversation, row: Row) -> None:
        if conversation is self._main:
            metrics, key = row.data.model_metrics or {}, row.id or str(conversation.state.now)
            self._totals.add(conversation, key, metrics, self._calls)
            self._calls = []


_READERS = {
    "session.start": _Reader._start,
    "session.resume": _Reader._start,
    "session.model_change": _Reader._select_model,
    "session.auto_mode_resolved": _Reader._select_model,
    "session.context_changed": _Reader._change_context,
    "system.message": _Reader._instructions,
    "user.message": _Reader._prompt,
    "system.notification": _Reader._notification,
    "assistant.turn_start": _Reader._request,
    "session.usage_record": _Reader._usage,
    "assistant.message": _Reader._reply,
    "tool.execution_start": _Reader._start_tool,
    "tool.execution_complete": _Reader._finish_tool,
    "permission.requested": _Reader._ask_permission,
    "permission.completed": _Reader._answer_permission,
    "subagent.started": _Reader._start_agent,
    "subagent.completed": _Reader._end_agent,
    "subagent.failed": _Reader._end_agent,
    "session.error": _Reader._error,
    "abort": _Reader._abort,
    "session.compaction_complete": _Reader._compaction,
    "session.usage_checkpoint": _Reader._charge,
    "session.shutdown": _Reader._exit,
}
"""The method that reads each type of event."""

FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read)
