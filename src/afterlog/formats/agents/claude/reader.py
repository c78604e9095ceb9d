"""The reader of Claude Code transcripts: a session's file or a sub-agent's."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from afterlog.formats.agents.claude import AGENT, SAVED_RESULTS_FOLDER, rows
from afterlog.formats.agents.claude.files import (
    is_transcript,
    own_session,
    read_sidecar,
    session_folder,
)
from afterlog.formats.agents.claude.results import (
    edit_facts,
    git_operations,
    parse_result,
    simplify_content,
)
from afterlog.formats.agents.claude.rows import (
    BOOKKEEPING_TYPES,
    CONVERSATION_TYPES,
    Message,
    Progress,
    Row,
    ToolUseResult,
    first_conversation_row,
    tag_text,
)
from afterlog.formats.agents.claude.stated import StatedTotals
from afterlog.formats.agents.claude.tasks import NOTIFICATION_TAG, InlineAgents, Tasks
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source, parse_time
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.git import pull_request
from afterlog.formats.transcript.ids import session_run, tool_span
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import SpanBuilder
from afterlog.model.records import UPDATE, Record

_IGNORED_SUBTYPES = frozenset({"stop_hook_summary", "bridge_status", "microcompact_boundary"})
_PROGRAM_SENDERS = ("task-notification", "peer")
_COMMAND_OUTPUT = re.compile(r"\s*<(?:local-command-\w+|bash-(?:input|stdout|stderr))>")
_INJECTED_PREFIX = re.compile(r"(?:\s*<(ide_\w+|system-reminder)>.*?</\1>)*\s*", re.DOTALL)


class _State(Struct, omit_defaults=True):
    """What is saved between imports. The field names are stored.

    Attributes:
        tasks: The span of each open background task, by a hash of its ID.
        marks: Checksums of values that the transcript repeats, so that only changes are recorded.
    """

    session: str = ""
    position: ConversationState = field(default_factory=ConversationState)
    tasks: dict[str, str] = {}
    marks: dict[str, int] = {}
    stated: StatedTotals = field(default_factory=StatedTotals)


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (first := first_conversation_row(source.path)):
        return
    folder = session_folder(source.path, first)
    session_row = (
        first.subagent and first_conversation_row(folder.with_name(f"{folder.name}.jsonl"))
    ) or first
    yield RunLocation(
        parse_time(session_row.timestamp) or 0,
        folder=session_row.cwd,
        branch=session_row.git_branch,
    )
    reader = _Reader(source, first, folder)
    yield from reader.spans.read_rows(source, Row, reader.read_row)
    reader.inline.close()
    reader.main.flush()
    yield from reader.spans.drain()


class _Reader:
    """Turns the rows of one file into records, with a method for each type of row."""

    def __init__(self, source: Source, first: Row, folder: Path) -> None:
        self.inline = InlineAgents()
        self._source = source
        self._state = state = source.state(_State)
        self._saved_results = folder / SAVED_RESULTS_FOLDER
        self._agent_id = first.subagent
        self._compaction: str | None = None
        session = own_session(source.path, first)
        earlier_run = session_run(AGENT.name, first.session_id or "")
        if source.is_deleted(earlier_run, parse_time(first.timestamp) or 0):
            session = first.session_id or ""  # the prompt was stored there, and must stay deleted
        self._first_ids = {session, first.session_id}
        state.session = state.session or session
        self.spans = SpanBuilder(source, "")
        self._tasks = Tasks(self.spans, state.tasks)
        self.main = self._new_conversation(first)

    def read_row(self, row: Row) -> None:
        """Add the records of one row."""
        if row.type in CONVERSATION_TYPES:
            self._conversation_row(self._conversation_for(row), row)
        elif row.type == "progress":
            if isinstance(row.data, Progress) and isinstance(copy := row.data.message, Row):
                self._subagent_copy(row, row.data.agent_id, copy)
        elif row.pr_url:
            self.main.add_git_event(pull_request(row.pr_url, row.pr_number, row.pr_repository))
        elif row.shape and row.shape.tools:  # a request with no tools is a side call, for a title
            self._state.marks["shape"] = 1
            self._definitions(self.main, systemPrompt=row.shape.system, tools=row.shape.tools)
        elif row.type == "cost-state":
            self._cost_state(row)
        elif row.operation == "enqueue" and type(row.content) is str:
            self._tasks.on_notification(
                row.content, parse_time(row.timestamp) or self.main.state.now
            )
        elif title := row.custom_title or row.ai_title:
            kind = "own title" if row.custom_title else "title"
            takes_precedence = row.custom_title or "own title" not in self._state.marks
            if self.main.state.begun and takes_precedence and self._is_new(kind, title):
                self.main.rename(title)
        elif row.type not in BOOKKEEPING_TYPES:
            self._source.skip(row.type)

    def _conversation_row(self, conversation: Conversation, row: Row) -> None:
        conversation.branch = row.branch
        if row.type == "assistant":
            self._assistant(conversation, row, row.message or Message())
        elif row.type == "system":
            self._system(conversation, row)
        else:
            conversation.advance_clock(parse_time(row.timestamp))
            if row.attachment:
                self._attachment(conversation, row, row.attachment)
            elif row.message:
                self._user(conversation, row, row.message)

    def _subagent_copy(self, row: Row, agent_id: str | None, copy: Row) -> None:
        """Read a sub-agent's row that was copied into a progress row. Its own file may be gone."""
        if row.parent_call and copy.type in ("user", "assistant"):
            copy.git_branch, copy.timestamp = row.git_branch, copy.timestamp or row.timestamp
            agent_id = agent_id or row.parent_call
            agent = self.inline.copy_for(agent_id, row.parent_call, copy, self.main)
            self._conversation_row(agent, copy)
            self._source.excerpts.update([agent.span, *map(tool_span, agent.open_tools)])
            self._source.excerpts.update([agent.call.span] if agent.call else [])

    def _cost_state(self, row: Row) -> None:
        if row.total_cost is not None:
            stated = self._state.stated
            stated.add(row.start_time, row.total_cost, row.model_usage or {})
            self.main.state_usage(*stated.sums(), incomplete=bool(row.has_unknown_model_cost))

    def _new_conversation(self, row: Row) -> Conversation:
        session, spans = self._state.session, self.spans
        spans.run = session_run(AGENT.name, session)
        facts = {"agent": AGENT.name, "session": session, "cwd": row.cwd, "version": row.version}
        if not self._agent_id:
            return Conversation(spans, self._state.position, facts | {"branch": row.branch})
        conversation = Conversation(spans, self._state.position, {}, self._agent_id)
        sidecar = read_sidecar(self._source.path)
        conversation.parent = (
            tool_span(sidecar.tool_use_id) if sidecar.tool_use_id else conversation.parent
        )
        conversation.name = sidecar.agent_type or conversation.name
        if self._agent_id.startswith("acompact"):
            conversation.name = "compaction"
        return conversation

    def _conversation_for(self, row: Row) -> Conversation:
        """Return the conversation of a row: the file's own, or an inline sub-agent's."""
        state = self._state
        # Early versions begin a resumed session's file with the rows of the old session.
        if row.session_id != state.session and self._begins_session(row.session_id):
            self.main.flush()
            state.session, state.position = row.session_id or "", ConversationState()
            self.main = self._new_conversation(row)
        elif row.session_id != state.session and not self._agent_id:
            stale_run = session_run(AGENT.name, row.session_id or "")
            self._source.misfiled[stale_run].append(parse_time(row.timestamp) or 0)
        if self._agent_id or not row.is_sidechain:
            return self.main
        return self.inline.conversation_for(row, self.main)

    def _begins_session(self, session: str | None) -> bool:
        """Return whether a row's other session ID is a new session's, and not a stale one."""
        if not session or self._agent_id or self._state.session == self._source.path.stem:
            return False
        return not {session, self._state.session} <= self._first_ids

    def _call_for(self, conversation: Conversation, row: Row, reply: str | None) -> ModelCall:
        """Return the call that a row belongs to: one in progress or being retried, or a new one."""
        call = conversation.call
        continues = call and (not call.status or (reply and call.id == reply))
        if not continues and conversation is self.main:
            self.inline.close()
            self._source.checkpoint()
        conversation.advance_clock(parse_time(row.timestamp))
        return call if call and continues else conversation.start_call(reply or row.uuid)

    def _assistant(self, conversation: Conversation, row: Row, message: Message) -> None:
        is_synthetic = message.model == "<synthetic>"
        if is_synthetic and simplify_content(message.content) == "No response requested.":
            return
        if not is_synthetic:
            conversation.note_if_discarded(message.id)
        call = self._call_for(conversation, row, message.id)
        call.id = message.id
        call.note_output(conversation.state.now)
        for block in message.blocks:
            kind = block.get("type")
            if kind == "text":
                call.text.append(str(block.get("text") or ""))
            elif kind == "thinking":
                call.thinking.append(str(block.get("thinking") or ""))
            elif (
                kind == "tool_use"
                and (call_id := str(block.get("id"))) not in conversation.open_tools
            ):
                conversation.start_tool(
                    call_id, str(block.get("name")), block.get("input"), shared=True
                )
            elif kind not in ("tool_use", "redacted_thinking"):
                call.facts.setdefault("other_blocks", []).append(block)
        if row.is_api_error_message:
            call.fail(conversation.state.now, first_line("\n".join(call.text)), row.error)
        elif not is_synthetic:
            call.model, call.shared = message.model, True
            if message.stop_reason:
                call.facts["stop_reason"], call.is_complete = message.stop_reason, True
            if tokens := message.usage:
                is_partial = conversation.is_excerpt or not message.stop_reason
                call.add_bill(tokens.bill(call.facts.get("other_blocks", ()), partial=is_partial))
        continues = message.stop_reason in ("tool_use", "max_tokens", "pause_turn")
        conversation.note_reply(
            call, final=bool(call.text or message.stop_reason) and not continues
        )

    def _system(self, conversation: Conversation, row: Row) -> None:
        if row.subtype == "api_error":
            limit = row.max_retries and row.max_retries + 1
            call = self._call_for(conversation, row, None)
            call.retry(
                conversation.state.now, rows.api_error(row.error), row.retry_in_ms or 0, limit
            )
            conversation.state.last_active = conversation.state.now
        elif row.subtype == "turn_duration":
            conversation.advance_clock(parse_time(row.timestamp))
            conversation.end_turn()
        elif row.subtype == "compact_boundary":
            conversation.advance_clock(parse_time(row.timestamp))
            facts = row.compact_metadata or rows.Compaction()
            self._compaction = conversation.add_compaction(
                facts.duration_ms and conversation.state.now - facts.duration_ms * 1000,
                trigger=facts.trigger,
                tokens_before=facts.pre_tokens,
                tokens_after=facts.post_tokens,
            )
        elif row.subtype == "local_command":
            conversation.add_input("user", row.content)
        elif row.subtype not in _IGNORED_SUBTYPES and row.content:
            at, span = (
                parse_time(row.timestamp) or conversation.state.now,
                conversation.state.turn or conversation.span,
            )
            if conversation.state.begun:
                conversation.spans.event("log", span, at, logger=row.subtype, message=row.content)
        elif row.subtype not in _IGNORED_SUBTYPES:
            self._source.skip(f"system/{row.subtype}")

    def _attachment(self, conversation: Conversation, row: Row, attachment: dict[str, Any]) -> None:
        kind = attachment.pop("type", None)
        if kind == "queued_command":
            prompt = simplify_content(attachment.get("prompt"))
            if type(prompt) is str and prompt.startswith(NOTIFICATION_TAG):
                self._notification(conversation, row, prompt)
            elif not attachment.get("isMeta"):
                conversation.event("annotation", note=prompt, by="person")
            conversation.add_input("user", prompt)
        elif kind == "prompt_snapshot":
            if "shape" not in self._state.marks:  # which has the same, exactly as it was sent
                system, tools = attachment.get("systemPrompt"), attachment.get("tools")
                self._definitions(conversation, systemPrompt=system, tools=tools)
        else:
            conversation.add_input(
                "system", rows.attachment_text(attachment, row.rendered), name=kind
            )

    def _definitions(self, conversation: Conversation, **values: Any) -> None:
        """Add the instructions and the tools to the next call's input, if they have changed."""
        for name, value in values.items():
            if value and self._is_new(name, value):
                conversation.add_input("system", value, name=name)

    def _is_new(self, name: str, value: object) -> bool:
        """Return whether a value differs from the last one with this name, and remember it."""
        checksum = zlib.crc32(repr(value).encode())
        is_new, self._state.marks[name] = self._state.marks.get(name) != checksum, checksum
        return is_new

    def _user(self, conversation: Conversation, row: Row, message: Message) -> None:
        other_blocks, has_results = [], False
        for block in message.blocks:
            if block.get("type") == "tool_result":
                self._result(conversation, row, block)
                has_results = True
            else:
                other_blocks.append(block)
        texts = [block["text"] for block in other_blocks if type(block.get("text")) is str]
        text, key = "\n\n".join(texts), row.uuid or str(conversation.state.now)
        injected = row.is_meta and row.sender != "channel"  # a channel relays what a user typed
        if row.is_compact_summary:
            if self._compaction:
                conversation.spans.add(
                    UPDATE, self._compaction, conversation.state.now, data={"output": text}
                )
        elif text.startswith("[Request interrupted by user"):
            conversation.interrupt()
        elif text.startswith(NOTIFICATION_TAG):
            self._notification(conversation, row, text)
        elif text.startswith("<command-") and (command := tag_text("command-name", text)):
            conversation.note_trigger(
                key, f"{command} {tag_text('command-args', text) or ''}".strip()
            )
        elif row.sender in _PROGRAM_SENDERS:
            conversation.note_trigger(key, text, by_person=False)
        elif other_blocks and not (has_results or injected or _COMMAND_OUTPUT.match(text)):
            prompt = _INJECTED_PREFIX.sub("", text, count=1)
            if prompt or len(other_blocks) > len(texts):
                conversation.note_trigger(key)
                conversation.begin_turn(prompt)
        conversation.add_input("user", simplify_content(other_blocks))

    def _result(self, conversation: Conversation, row: Row, block: dict[str, Any]) -> None:
        call_id, now = str(block.get("tool_use_id")), conversation.state.now
        tool, arguments = conversation.open_tools.get(call_id, (None, None))
        result = parse_result(block, tool, self._saved_results)
        details = row.tool_use_result if isinstance(row.tool_use_result, ToolUseResult) else None
        if details and details.structured_patch:
            result.facts = edit_facts(details.structured_patch, arguments)
        conversation.finish_tool(call_id, result)
        if result.status != "ok":
            self.inline.on_failure(call_id, result, now)
        if details:
            self._tasks.on_tool_result(call_id, arguments, details, now, result.status)
            for event in git_operations(details.git_operation, result.output, row.branch):
                conversation.add_git_event(event, tool_span(call_id))

    def _notification(self, conversation: Conversation, row: Row, text: str) -> None:
        self._tasks.on_notification(text, conversation.state.now)
        summary = tag_text("summary", text) or "A background task ended"
        conversation.note_trigger(row.uuid or str(conversation.state.now), summary, by_person=False)


FORMAT = Format(name=AGENT.title, recognises=is_transcript, read=_read, revision=3)
