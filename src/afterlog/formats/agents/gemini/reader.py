"""The reader of Gemini CLI sessions: a log of changes, or in older versions one document."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from afterlog.formats.agents.gemini import AGENT, rows
from afterlog.formats.agents.gemini.rows import Row, ToolCall
from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source, first_rows, parse_time
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import session_run, subagent_span, tool_span, work_id
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import SpanBuilder, non_empty
from afterlog.model.ids import derive_span_id
from afterlog.model.records import UPDATE, Record

_SUMMARY_TAG = "<state_snapshot>"
_REPLIES_KEPT = 4
_UNFINISHED_STATUSES = frozenset({"validating", "scheduled", "awaiting_approval", "executing"})


class _State(Struct, omit_defaults=True):
    """What is saved between imports. The field names are stored.

    Attributes:
        restarted: Whether the chat was just restarted, as it is for a compaction.
        copying: Whether a compaction is writing the messages that it keeps again, with new IDs.
        settled: In a document, the reply before which no message can change any more.
        turns: The turn of each of the last few replies.
    """

    position: ConversationState = field(default_factory=ConversationState)
    restarted: bool = False
    copying: bool = False
    settled: str | None = None
    turns: dict[str, str] = {}


def _recognises(path: Path, head: bytes) -> bool:
    has_keys = b'"sessionId"' in head and b'"projectHash"' in head
    is_in_chats = path.parent.name == "chats" and path.name.startswith("session-")
    return head.lstrip().startswith(b"{") and (has_keys or (is_in_chats and b'"messages"' in head))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    header, *rest = list(islice(first_rows(source.path, Row), 2)) or [Row()]
    is_log = header.session_id and header.messages is None
    if not is_log and header.messages is None:
        try:
            header = decode(source.content(), Row)
        except ValueError as error:
            raise FormatError(f"not a whole Gemini CLI session: {error}") from None
    # Agents that began as forks of it, such as early Qwen Code, put their own name on a reply.
    if any(row.tokens and row.type != "gemini" for row in header.messages or ()):
        raise FormatError("it resembles a Gemini CLI session, but its replies are another agent's")
    first_row = (rest[0].change or rest[0]) if is_log and rest else header
    context = (first_row.messages or [first_row])[0].text
    folder = rows.working_folder(source.path, header.project_hash, context)
    scope = None if folder else rows.project_folder(source.path).name[:32]
    yield RunLocation(parse_time(header.start_time) or 0, folder, scope)
    reader = _Reader(source, header, folder)
    if is_log:
        yield from reader.conversation.spans.read_rows(source, Row, reader.read_row)
    else:
        yield from reader.read_document(header)
    reader.conversation.flush()
    yield from reader.conversation.spans.drain()


class _Reader:
    """Turns the rows of one session into records."""

    def __init__(self, source: Source, header: Row, folder: str | None) -> None:
        self._source = source
        self._state = state = source.state(_State)
        self._tools_done: set[str] = set()
        self._replied_at = 0
        self._is_log = header.messages is None
        if not self._is_log:  # a document is read from its start every time
            state.position, state.turns, state.copying = ConversationState(), {}, False
        position = state.position
        session = header.session_id or ""
        if header.kind == "subagent" and source.path.parent.name != "chats":
            spans = SpanBuilder(source, session_run(AGENT.name, source.path.parent.name))
            self.conversation = Conversation(spans, position, {}, session)
        else:
            spans = SpanBuilder(source, session_run(AGENT.name, session))
            facts = {"agent": AGENT.name, "session": session, "cwd": folder}
            self.conversation = Conversation(spans, position, facts)
            self.conversation.work_id = work_id(session)

    def read_row(self, row: Row) -> None:
        """Add the records of one row of a log."""
        if row.id:
            self._message(row)
        elif row.patch:  # it only shortens and reorders what the model is told
            self._state.copying = False
        elif row.rewind_to:
            self.conversation.advance_clock(None)
            self.conversation.event("human.decision", decision="rewind")
        elif row.change:
            self._state.restarted |= row.change.session_id is not None
            if row.change.messages is not None:
                self._history(row.change.messages)
            self.conversation.rename(row.change.summary)
        elif not row.session_id:
            self._source.skip("row with no type")

    def read_document(self, document: Row) -> Iterator[Record]:
        """Yield the records of a session that is one document, except those imported before."""
        messages = document.messages or []
        # A rewind may have removed that reply, and then any message may be new.
        settled = next(
            (index for index, row in enumerate(messages) if row.id == self._state.settled), 0
        )
        for number, message in enumerate(messages):
            self._message(message)
            yield from self.conversation.spans.drain(discard=number < settled)
            if message.type == "gemini":
                self._state.settled = message.id
        self.conversation.rename(document.summary)

    def _history(self, messages: list[Row]) -> None:
        """Read what is new in a history, which a resume, rewind or compaction rewrites."""
        conversation, state = self.conversation, self._state
        new = [row for row in messages if (parse_time(row.timestamp) or 0) > conversation.state.now]
        if not conversation.state.begun or any(row.tokens for row in new):
            for row in new:
                self._message(row)
        elif new:
            if state.restarted and any(row.type == "gemini" for row in new):
                self._add_compaction(next((row for row in new if not row.is_injected), new[0]))
            for row in new:
                conversation.add_input("assistant" if row.type == "gemini" else "user", row.text)
        state.restarted = False

    def _add_compaction(self, summary: Row) -> None:
        conversation = self.conversation
        conversation.advance_clock(parse_time(summary.timestamp))
        conversation.spans.add(
            UPDATE,
            conversation.add_compaction(None),
            conversation.state.now,
            data={"output": summary.text},
        )

    def _message(self, row: Row) -> None:
        conversation, state, text = self.conversation, self._state, row.text
        if row.type == "gemini" and row.is_synthetic:
            conversation.add_input("assistant", text)
        elif row.type == "gemini":
            state.restarted = state.copying = False
            self._reply(row)
        elif row.type == "user" and (state.copying or (state.restarted and _SUMMARY_TAG in text)):
            if not state.copying:
                self._add_compaction(row)
            state.restarted, state.copying = False, True
            conversation.add_input("user", text)
        elif row.type == "user":
            if not (parts := row.parts):
                return
            conversation.advance_clock(parse_time(row.timestamp))
            if not row.is_injected:
                conversation.note_trigger(row.id or str(conversation.state.now))
                conversation.begin_turn(row.prompt)
            conversation.add_input("user", text if all("text" in part for part in parts) else parts)
        elif row.type not in ("info", "warning", "error"):
            self._source.skip(row.type or "message with no type")
        elif text == "Request cancelled.":
            conversation.advance_clock(parse_time(row.timestamp))
            conversation.interrupt()
        elif text.startswith("[API Error:") and conversation.state.turn:
            conversation.advance_clock(parse_time(row.timestamp))
            conversation.start_call(row.id).fail(conversation.state.now, first_line(text))
            conversation.end_turn("error")
        elif text and conversation.state.begun:
            if conversation.call and (reason := rows.stop_reason(text)):
                conversation.call.facts["stop_reason"] = reason
            at = parse_time(row.timestamp) or conversation.state.now
            conversation.spans.event(
                "log",
                conversation.state.turn or conversation.span,
                at,
                level=row.type,
                message=text,
            )

    def _reply(self, row: Row) -> None:
        """Read a reply.

        It is written again in full each time that it gains tokens or tool calls.
        """
        conversation, turns, key = (
            self.conversation,
            self._state.turns,
            derive_span_id(row.id or ""),
        )
        call = conversation.call
        if not call or call.id != row.id:
            if key in turns:
                self._repeated_reply(row, turns[key])
                return
            if self._is_log:
                self._source.checkpoint()
            conversation.advance_clock(parse_time(row.timestamp))
            call = conversation.start_call(row.id)
            call.id, call.is_complete, self._tools_done = row.id, True, set()
            self._replied_at, turns[key] = conversation.state.now, conversation.begin_turn()
            if len(turns) > _REPLIES_KEPT:
                del turns[next(iter(turns))]
        # Of two ends the later one wins, so the fuller message must be the later.
        call.note_output(self._replied_at + len(row.tool_calls or ()))
        call.model, call.text = row.model or call.model, [row.text]
        call.thinking = [
            ": ".join(filter(None, astuple(thought))) for thought in row.thoughts or ()
        ]
        if row.tokens:
            call.add_usage(row.tokens.usage())
        self._tools([tool for tool in row.tool_calls or () if tool.id not in self._tools_done])
        conversation.note_reply(call, final=bool(row.text))

    def _repeated_reply(self, row: Row, turn: str) -> None:
        """Update a call whose reply was written again after a cancellation or another reply."""
        conversation = self.conversation
        if row.tokens:
            at = parse_time(row.timestamp) or conversation.state.now
            conversation.spans.add(
                UPDATE, conversation.call_span(row.id), at, usage=row.tokens.usage()
            )
        for tool in row.tool_calls or ():
            if tool.status not in _UNFINISHED_STATUSES and tool.id not in self._tools_done:
                result, at = (
                    tool.parsed_result(),
                    parse_time(tool.timestamp) or conversation.state.now,
                )
                data = non_empty(input=tool.args, output=result.output, exit_code=result.exit_code)
                conversation.spans.end(
                    tool_span(tool.id),
                    at,
                    result.status,
                    parent=turn,
                    kind="tool",
                    name=tool.name,
                    error=result.error,
                    data=data,
                )

    def _tools(self, tools: list[ToolCall]) -> None:
        """Add tool calls.

        Some versions save one only at its end, so it starts at the previous row.
        """
        conversation = self.conversation
        for tool in tools:
            if tool.id not in conversation.open_tools:
                conversation.advance_clock(None)
                conversation.start_tool(tool.id, tool.name, tool.args)
        for tool in (tool for tool in tools if tool.status not in _UNFINISHED_STATUSES):
            self._tools_done.add(tool.id)
            conversation.advance_clock(parse_time(tool.timestamp))
            result = tool.parsed_result()
            conversation.finish_tool(tool.id, result)
            if tool.agent_id:
                conversation.spans.end(
                    subagent_span(tool.agent_id),
                    conversation.state.now,
                    result.status,
                    parent=tool_span(tool.id),
                    kind="agent",
                    name=tool.name,
                )


FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read, revision=1)
