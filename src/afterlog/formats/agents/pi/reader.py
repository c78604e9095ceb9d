"""The reader of pi's sessions. Each is a tree of rows, in the order in which they were written."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from afterlog.formats.agents.pi import AGENT
from afterlog.formats.agents.pi.rows import Message, Row, Tokens, has_original, read_header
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
from afterlog.formats.transcript.results import INTERRUPTED, first_line
from afterlog.formats.transcript.spans import SpanBuilder
from afterlog.model.ids import derive_span_id
from afterlog.model.records import Record
from afterlog.model.times import SECOND

_BOOKKEEPING_TYPES = frozenset(
    {"session", "model_change", "thinking_level_change", "custom", "label", "context_edit"}
)
_ABORTED_AS_ERROR = "This operation was aborted"


class _State(Struct, omit_defaults=True):
    """What is saved between imports. The field names are stored.

    Attributes:
        last_row: The ID of the last row. One with another parent goes back in the tree.
    """

    position: ConversationState = field(default_factory=ConversationState)
    last_row: str | None = None


def _recognises(path: Path, head: bytes) -> bool:
    return b'"session"' in head and read_header(path) is not None


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (header := read_header(source.path)):
        return
    yield RunLocation(parse_time(header.timestamp) or 0, header.cwd)
    reader = _Reader(source, header)
    yield from reader.conversation.spans.read_rows(source, Row, reader.read_row)
    reader.conversation.flush()
    yield from reader.conversation.spans.drain()


class _Reader:
    """Turns the rows of one session into records."""

    def __init__(self, source: Source, header: Row) -> None:
        self._source = source
        self._state = source.state(_State)
        is_fork = has_original(source.path, header)
        self._copied_until = (is_fork and parse_time(header.timestamp)) or 0
        self._title: str | None = None
        self._provider: str | None = None
        spans = SpanBuilder(source, session_run(AGENT.name, header.id or ""))
        facts = {"agent": AGENT.name, "session": header.id, "cwd": header.cwd}
        self.conversation = Conversation(spans, self._state.position, facts)

    def read_row(self, row: Row) -> None:
        """Add the records of one row."""
        conversation, message, at = self.conversation, row.message, parse_time(row.timestamp)
        if at and at < self._copied_until:
            return
        if message and message.role == "assistant":
            self._source.checkpoint()
        conversation.advance_clock(at)
        if row.parent_id and self._state.last_row not in (None, row.parent_id):
            conversation.event("human.decision", decision="rewind")
        self._state.last_row = None if row.type == "session" else row.id
        if row.type == "message" and message:
            self._message(message)
        elif row.type == "compaction":
            self._compaction(row)
        elif row.type == "usage":
            self._side_call(row.kind or "usage", row.usage, row.model, row.provider)
        elif row.type == "branch_summary":
            if row.usage or not row.from_hook:
                self._side_call("branch summary", row.usage, conversation.state.model)
            conversation.add_input("user", row.summary)
        elif row.type == "custom_message":
            self._injected(Message("custom", row.content))
        elif row.type == "session_info":
            self._title = row.name
        elif row.type not in _BOOKKEEPING_TYPES:
            self._source.skip(row.type)
        if self._title and conversation.state.begun:  # a name may come before the first prompt
            conversation.rename(self._title)
            self._title = None

    def _message(self, message: Message) -> None:
        conversation = self.conversation
        if message.role == "assistant":
            self._reply(message)
        elif message.role == "toolResult":
            self._result(message)
        elif message.role == "user":
            self._prompt(message)
        elif message.role == "system":
            texts = (message.text, *(message.sections or {}).values())
            conversation.add_input("system", "\n\n".join(filter(None, texts)))
        elif message.role == "bashExecution":
            if not message.exclude_from_context:
                conversation.add_input("user", f"$ {message.command}\n{message.output or ''}")
        elif message.role in ("custom", "hookMessage"):
            self._injected(message)
        else:
            self._source.skip(f"message/{message.role}")

    def _prompt(self, message: Message) -> None:
        """Read a prompt. One that was typed during a turn is written just after a tool's result."""
        conversation, state = self.conversation, self.conversation.state
        is_working = state.turn and conversation.call and not state.provisional_status
        if is_working and state.now - state.last_active < SECOND:
            conversation.event("annotation", note=message.prompt, by="person")
        else:
            conversation.note_trigger(str(state.now))
            conversation.begin_turn(message.prompt)
        conversation.add_input("user", message.text_or_blocks)

    def _injected(self, message: Message) -> None:
        """Read an extension's message, which begins a turn if the model replies to it."""
        conversation = self.conversation
        conversation.note_trigger(str(conversation.state.now), message.text, by_person=False)
        conversation.add_input("user", message.text_or_blocks)

    def _reply(self, message: Message) -> None:
        conversation, now, stop = (
            self.conversation,
            self.conversation.state.now,
            message.stop_reason,
        )
        tokens, is_cut = message.usage or Tokens(), stop in ("error", "aborted")
        conversation.state.model = message.response_model or message.model
        call = start_call_at(conversation, None, round((message.timestamp or 0) * 1000))
        # Two forks of a session that is gone both have this reply, and these IDs count it once.
        call.id, call.shared = message.response_id, True
        if not is_unique_id(call.id):
            call.id = derive_span_id(str(now), str(message.timestamp), str(message.content))
        call.note_output(now)
        call.text, call.usage = [message.text], tokens.usage(partial=is_cut)
        call.thinking = [str(block.get("thinking") or "") for block in message.blocks("thinking")]
        self._provider = message.provider
        call.facts |= {"provider": message.provider, "stated_cost_usd": tokens.cost_usd}
        if stop == "aborted" or message.error_message == _ABORTED_AS_ERROR:
            call.stop(now, "cancelled", INTERRUPTED)
        elif stop == "error":
            call.fail(now, first_line(message.error_message or "the request failed"))
        else:
            call.facts["stop_reason"] = stop
            for block in message.blocks("toolCall"):
                name, arguments = str(block.get("name")), block.get("arguments")
                conversation.start_tool(
                    self._tool_id(block.get("id")), name, arguments, shared=True
                )
        conversation.note_reply(call, final=True)

    def _result(self, message: Message) -> None:
        conversation, call_id = self.conversation, self._tool_id(message.tool_call_id)
        if call_id not in conversation.open_tools:  # the reply that asked for it was cut off
            conversation.add_input("tool", message.text_or_blocks, name=message.tool_name)
            return
        conversation.finish_tool(call_id, message.tool_result())
        if message.usage and message.usage.usage():
            self._side_call("chat", message.usage, None, parent=tool_span(call_id))

    def _tool_id(self, call_id: object) -> str:
        """Return a tool call's ID with its reply's, since some providers use IDs again."""
        call = self.conversation.call
        return derive_span_id((call and call.id) or "", str(call_id))

    def _compaction(self, row: Row) -> None:
        """Read a compaction. An extension may make one with no model call."""
        conversation, tokens = self.conversation, row.usage or Tokens()
        has_call = row.usage or not row.from_hook
        began = conversation.state.now if has_call else None
        span = conversation.add_compaction(began, tokens_before=row.tokens_before)
        facts = {"model": conversation.state.model, "provider": self._provider} if has_call else {}
        describe_compaction(
            conversation,
            span,
            row.summary,
            tokens.usage(),
            stated_cost_usd=tokens.cost_usd,
            **facts,
        )

    def _side_call(
        self,
        name: str,
        tokens: Tokens | None,
        model: str | None,
        provider: str | None = None,
        parent: str | None = None,
    ) -> None:
        conversation, tokens = self.conversation, tokens or Tokens()
        add_side_call(
            conversation,
            str(conversation.state.now),
            name,
            tokens.usage(),
            parent=parent,
            model=model,
            provider=provider or (model and self._provider),
            stated_cost_usd=tokens.cost_usd,
        )


FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read)
