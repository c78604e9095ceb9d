"""The reader of Qwen Code's transcripts, of sessions and of sub-agents."""

import math
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from afterlog.formats.agents.qwen import AGENT, rows, subagent_folder
from afterlog.formats.agents.qwen.rows import CallResult, Message, Payload, Row, Telemetry, Tokens
from afterlog.formats.agents.qwen.subagents import Subagents
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source, parse_time
from afterlog.formats.transcript.calls import (
    add_side_call,
    describe_compaction,
    is_unique_id,
    start_call_at,
)
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import session_run, tool_span
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import SpanBuilder
from afterlog.model.ids import derive_span_id
from afterlog.model.records import Record

_SENT_BY_PROGRAM = frozenset({"notification", "cron", "goal_runtime"})


class _Response(Struct, array_like=True):
    """What telemetry says of a model call whose reply has not been read."""

    key: str
    tokens: Tokens
    id: str | None = None
    model: str | None = None
    at: int | None = None
    ms: int | None = None


class _State(Struct, omit_defaults=True):
    """What is saved between imports. The field names are stored.

    Attributes:
        callers: The parent of each sub-agent's span.
        title: A hash of the title, which the transcript repeats.
        telemetry_at: The time up to which the telemetry file has been read.
    """

    position: ConversationState = field(default_factory=ConversationState)
    response: _Response | None = None
    callers: dict[str, str] = {}
    title: str | None = None
    telemetry_at: int = 0


def _recognises(path: Path, head: bytes) -> bool:
    if path.name.endswith(rows.TELEMETRY_SUFFIX):  # it is read with its transcript
        return False
    has_keys = b'"parts"' in head or b'"systemPayload"' in head
    return has_keys and b'"sessionId"' in head and rows.first_row(path) is not None


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (first := rows.first_row(source.path)):
        return
    session_file = source.path.parent.parent.parent / "chats" / f"{source.path.parent.name}.jsonl"
    start = (first.agent_id and session_file.is_file() and rows.first_row(session_file)) or first
    yield RunLocation(parse_time(start.timestamp) or 0, start.cwd, branch=start.git_branch)
    reader = _Reader(source, first)
    yield from reader.conversation.spans.read_rows(source, Row, reader.read_row)
    reader.read_telemetry(until=math.inf)
    reader.add_unanswered_response()
    reader.conversation.flush()
    yield from reader.conversation.spans.drain()


class _Reader:
    """Turns the rows of one file into records."""

    def __init__(self, source: Source, first: Row) -> None:
        self._source = source
        self._state = state = source.state(_State)
        self._agent_id = first.agent_id
        spans = SpanBuilder(source, session_run(AGENT.name, first.session_id))
        facts = {"agent": AGENT.name, "session": first.session_id, "cwd": first.cwd}
        facts |= {"version": first.version, "branch": first.git_branch}
        self.conversation = conversation = Conversation(
            spans, state.position, {} if first.agent_id else facts, first.agent_id
        )
        if first.agent_id:
            conversation.name = first.agent_name or conversation.name
            if (sidecar := rows.read_sidecar(source.path)).tool_use_id:
                caller = rows.tool_id(sidecar.parent_agent_id, sidecar.tool_use_id)
                conversation.parent = tool_span(caller)
        self._subagents = Subagents(conversation, state.callers, subagent_folder(str(source.path)))
        self._unread = deque(rows.telemetry_rows(source.path, after=state.telemetry_at))

    def read_row(self, row: Row) -> None:
        """Add the records of one row of the transcript, and of the telemetry before it."""
        if self._unread and (at := parse_time(row.timestamp)):
            self.read_telemetry(until=at)
            self._state.telemetry_at = at
        self._read(row)

    def read_telemetry(self, until: float) -> None:
        """Add the records of the telemetry file's rows, up to a time."""
        while self._unread and self._unread[0][0] <= until:
            self._read(self._unread.popleft()[1])

    def _read(self, row: Row) -> None:
        if row.forked_from:  # it counts in the session that it was copied from
            return
        self.conversation.branch = row.git_branch
        if row.type == "assistant":
            self._reply(row, row.message or Message())
        elif row.type == "tool_result":
            self._results(row, row.message or Message())
        elif row.type == "user":
            self._user(row, row.message or Message())
        elif row.type == "system":
            self._system(row, row.system_payload or Payload())
        else:
            self._source.skip(row.type)

    def add_unanswered_response(self) -> None:
        """Add a billed call that no reply followed, such as one that the CLI threw away."""
        if response := self._state.response:
            self.conversation.advance_clock(response.at)
            usage, model = response.tokens.usage(), response.model
            add_side_call(
                self.conversation, response.key, "chat", usage, ms=response.ms, model=model
            )
        self._state.response = None

    def _user(self, row: Row, message: Message) -> None:
        conversation = self.conversation
        self.add_unanswered_response()
        conversation.advance_clock(parse_time(row.timestamp))
        if row.subtype == "mid_turn_user_message" and conversation.state.turn:
            conversation.event("annotation", note=row.prompt, by="person")
        elif row.subtype in _SENT_BY_PROGRAM:
            conversation.note_trigger(row.uuid, row.prompt, by_person=False)
        else:
            conversation.note_trigger(row.uuid)
            conversation.begin_turn(row.prompt)
        is_text = all("text" in part for part in message.parts or ())
        conversation.add_input("user", "\n".join(message.texts()) if is_text else message.parts)

    def _reply(self, row: Row, message: Message) -> None:
        """Read a reply. In a sub-agent's file, each tool call follows in a row of its own."""
        conversation, call = self.conversation, self.conversation.call
        has_results = call and call.tools and not conversation.open_tools
        if call and self._agent_id and not (row.usage_metadata or message.texts() or has_results):
            conversation.advance_clock(parse_time(row.timestamp))
        else:
            call = self._start_call(row)
        call.text += message.texts()
        call.thinking += message.texts(thought=True)
        for tool in message.each("functionCall"):
            call_id = rows.tool_id(self._agent_id, tool.get("id"))
            conversation.start_tool(call_id, *rows.name_and_arguments(tool))
        conversation.note_reply(call, final=any(call.text))

    def _start_call(self, row: Row) -> ModelCall:
        conversation, state, tokens = self.conversation, self._state, row.usage_metadata
        if state.response and tokens and state.response.tokens.key != tokens.key:
            self.add_unanswered_response()
        self._source.checkpoint()
        response, state.response = state.response, None
        key = tokens.key if self._agent_id and tokens and tokens.usage() else row.uuid
        response = response or _Response(key, tokens or Tokens())
        conversation.advance_clock(parse_time(row.timestamp))
        sent = response.at - response.ms * 1000 if response.at and response.ms else None
        call = start_call_at(conversation, response.key, sent)
        call.id, call.shared = response.id, is_unique_id(response.id)
        call.model, call.usage = response.model or row.model, response.tokens.usage()
        conversation.state.model = call.model
        call.note_output(conversation.state.now)
        return call

    def _results(self, row: Row, message: Message) -> None:
        conversation, end = self.conversation, row.tool_call_result or CallResult()
        conversation.advance_clock(parse_time(row.timestamp))
        for part in message.each("functionResponse"):
            result = rows.parse_result(part.get("response"), part.get("name"), end)
            call_id = rows.tool_id(self._agent_id, part.get("id") or end.call_id)
            conversation.finish_tool(call_id, result)

    def _system(self, row: Row, payload: Payload) -> None:
        """Read a system row. Most kinds only restore the CLI's screen or state."""
        conversation, at = self.conversation, parse_time(row.timestamp)
        if event := payload.ui_event:
            self._telemetry(row, event, at)
        elif row.subtype == "chat_compression":
            self._compaction(payload, at)
        elif row.subtype == "rewind":
            conversation.advance_clock(at)
            conversation.event("human.decision", decision="rewind")
        elif (title := payload.custom_title) and derive_span_id(title) != self._state.title:
            self._state.title = derive_span_id(title) if conversation.state.begun else None
            conversation.rename(title)

    def _telemetry(self, row: Row, event: Telemetry, at: int | None) -> None:
        conversation, kind = self.conversation, event.name.rpartition(".")[2]
        if agent_id := event.agent_id:
            if kind in ("api_response", "api_error", "tool_call"):
                self._subagents.add(agent_id, event, row.uuid, at or conversation.state.now)
        elif kind == "api_response":
            self.add_unanswered_response()
            self._state.response = _Response(
                row.uuid, event.tokens, event.response_id, event.model, at, event.duration_ms
            )
        elif kind == "api_error" and conversation.state.turn:
            self.add_unanswered_response()
            conversation.advance_clock(at)
            self._api_error(row.uuid, event)

    def _api_error(self, key: str, event: Telemetry) -> None:
        """Add a failed call, which ends the turn unless the CLI tries again."""
        conversation, now = self.conversation, self.conversation.state.now
        if conversation.state.provisional_status == "ok":  # a side call, after the turn's answer
            return
        if "abort" in f"{event.error_type} {event.failure}".lower():
            conversation.interrupt()
            return
        call = start_call_at(conversation, key, now - (event.duration_ms or 0) * 1000)
        call.model = event.model
        call.fail(now, first_line(event.failure), event.status_code)
        conversation.note_reply(call, final=True)

    def _compaction(self, payload: Payload, at: int | None) -> None:
        """Read a compaction. A response that has no reply is the call that wrote its summary."""
        conversation, info = self.conversation, payload.info or rows.CompactionInfo()
        was_billed = self._state.response is not None
        self.add_unanswered_response()
        conversation.advance_clock(at)
        span = conversation.add_compaction(
            None if was_billed else conversation.state.now,
            tokens_before=info.original_token_count,
            tokens_after=info.new_token_count,
        )
        summary = "\n".join((payload.compressed_history or [Message()])[0].texts())
        describe_compaction(conversation, span, summary, None)


FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read)
