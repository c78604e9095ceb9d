"""Claude Code transcripts: a session's file, or a sub-agent's."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from afterlog.formats.agents.claude import AGENT, SAVED_RESULTS_FOLDER, rows
from afterlog.formats.agents.claude.files import is_transcript, session_folder, sidecar_of
from afterlog.formats.agents.claude.results import content_of, parse_result
from afterlog.formats.agents.claude.rows import (
    BOOKKEEPING,
    SPOKEN,
    Launched,
    Message,
    Row,
    first_conversation_row,
    tagged,
)
from afterlog.formats.agents.claude.tasks import NOTICE, InlineAgents, Tasks
from afterlog.formats.agents.ids import session_run, tool_span
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source, instant
from afterlog.formats.transcript.conversation import Conversation, Position
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import Spans
from afterlog.model.records import UPDATE, Record

_QUIET_SUBTYPES = frozenset({"stop_hook_summary", "bridge_status", "microcompact_boundary"})
_PROGRAMS = ("task-notification", "peer")
_NOT_TYPED = re.compile(r"\s*<(?:local-command-\w+|bash-(?:input|stdout|stderr))>")
_AROUND_PROMPT = re.compile(r"(?:\s*<(ide_\w+|system-reminder)>.*?</\1>)*\s*", re.DOTALL)


class _State(Struct, omit_defaults=True):
    """`marks` holds checksums of the values that are written again and again."""

    session: str = ""
    position: Position = field(default_factory=Position)
    tasks: dict[str, str] = {}
    marks: dict[str, int] = {}


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (first := first_conversation_row(source.path)):
        return
    folder = session_folder(source.path, first)
    lead = (
        first.subagent and first_conversation_row(folder.with_name(f"{folder.name}.jsonl"))
    ) or first
    yield RunLocation(instant(lead.timestamp) or 0, folder=lead.cwd)
    reader = _Reader(source, first, folder)
    yield from reader.spans.follow(source, Row, reader.take)
    reader.inline.close()
    reader.main.pause()
    yield from reader.spans.take()


class _Reader:
    def __init__(self, source: Source, first: Row, folder: Path) -> None:
        self.inline = InlineAgents()
        self._source = source
        self._state = state = source.state(_State)
        self._saved_results = folder / SAVED_RESULTS_FOLDER
        self._agent_id = first.subagent
        self._compaction: str | None = None
        state.session = state.session or first.session_id or ""
        self.spans = Spans(source, "")
        self._tasks = Tasks(self.spans, state.tasks)
        self.main = self._conversation(first)

    def take(self, row: Row) -> None:
        if row.type in SPOKEN:
            talk = self._talk_of(row)
            if row.type == "assistant":
                self._assistant(talk, row, row.message or Message())
            elif row.type == "system":
                self._system(talk, row)
            else:
                talk.tick(instant(row.timestamp))
                if row.attachment:
                    self._attachment(talk, row, row.attachment)
                elif row.message:
                    self._user(talk, row, row.message)
        elif row.operation == "enqueue" and type(row.content) is str:
            self._tasks.noticed(row.content, instant(row.timestamp) or self.main.at.now)
        elif title := row.custom_title or row.ai_title:
            kind = "own title" if row.custom_title else "title"
            wins = row.custom_title or "own title" not in self._state.marks
            if self.main.at.begun and wins and self._is_new(kind, title):
                self.main.rename(title)
        elif row.type not in BOOKKEEPING:
            self._source.skip(row.type)

    def _conversation(self, row: Row) -> Conversation:
        session, spans = self._state.session, self.spans
        spans.run = session_run(AGENT.name, session)
        facts = {"agent": AGENT.name, "session": session, "cwd": row.cwd, "version": row.version}
        if not self._agent_id:
            return Conversation(spans, self._state.position, facts | {"branch": row.git_branch})
        talk = Conversation(spans, self._state.position, {}, self._agent_id)
        beside = sidecar_of(self._source.path)
        talk.parent = tool_span(beside.tool_use_id) if beside.tool_use_id else talk.parent
        talk.name = beside.agent_type or talk.name
        if self._agent_id.startswith("acompact"):
            talk.name = "compaction"
        return talk

    def _talk_of(self, row: Row) -> Conversation:
        """Early versions begin a resumed session's file with the old one's rows."""
        state = self._state
        if row.session_id and row.session_id != state.session and not self._agent_id:
            self.main.pause()
            state.session, state.position = row.session_id, Position()
            self.main = self._conversation(row)
        if self._agent_id or not row.is_sidechain:
            return self.main
        return self.inline.owner_of(row, self.main)

    def _call(self, talk: Conversation, row: Row, reply: str | None) -> ModelCall:
        """The call that a row belongs to: the one under way or being retried, or a new one."""
        call = talk.call
        goes_on = call and (not call.status or (reply and call.id == reply))
        if not goes_on and talk is self.main:
            self.inline.close()
            self._source.pin()
        talk.tick(instant(row.timestamp))
        return call if call and goes_on else talk.ask(reply or row.uuid)

    def _assistant(self, talk: Conversation, row: Row, message: Message) -> None:
        made_up = message.model == "<synthetic>"
        if made_up and content_of(message.content) == "No response requested.":
            return
        call = self._call(talk, row, message.id)
        call.id = message.id
        call.heard(talk.at.now)
        for block in message.blocks:
            kind = block.get("type")
            if kind == "text":
                call.text.append(str(block.get("text") or ""))
            elif kind == "thinking":
                call.thinking.append(str(block.get("thinking") or ""))
            elif kind == "tool_use" and (call_id := str(block.get("id"))) not in talk.open_tools:
                talk.start_tool(call_id, str(block.get("name")), block.get("input"), shared=True)
            elif kind not in ("tool_use", "redacted_thinking"):
                call.facts.setdefault("other_blocks", []).append(block)
        if row.is_api_error_message:
            call.stop(talk.at.now, "error", first_line("\n".join(call.text)))
        elif not made_up:
            call.model, call.shared = message.model, True
            if message.stop_reason:
                call.facts["stop_reason"], call.is_whole = message.stop_reason, True
            if tokens := message.usage:
                call.count(tokens.usage(partial=not message.stop_reason))
                call.facts |= tokens.class_of_service()
                call.advisors = tokens.advisors()
        more = message.stop_reason in ("tool_use", "max_tokens", "pause_turn")
        talk.replied(call, final=bool(call.text or message.stop_reason) and not more)

    def _system(self, talk: Conversation, row: Row) -> None:
        if row.subtype == "api_error":
            limit = row.max_retries and row.max_retries + 1
            call = self._call(talk, row, None)
            call.retry(talk.at.now, rows.api_error(row.error), row.retry_in_ms or 0, limit)
            talk.at.active = talk.at.now
        elif row.subtype == "turn_duration":
            talk.tick(instant(row.timestamp))
            talk.end_turn()
        elif row.subtype == "compact_boundary":
            talk.tick(instant(row.timestamp))
            facts = row.compact_metadata or rows.Compaction()
            self._compaction = talk.compacted(
                facts.duration_ms and talk.at.now - facts.duration_ms * 1000,
                trigger=facts.trigger,
                tokens_before=facts.pre_tokens,
                tokens_after=facts.post_tokens,
            )
        elif row.subtype == "local_command":
            talk.tell("user", row.content)
        elif row.subtype not in _QUIET_SUBTYPES and row.content:
            at, span = instant(row.timestamp) or talk.at.now, talk.at.turn or talk.span
            if talk.at.begun:
                talk.spans.event("log", span, at, logger=row.subtype, message=row.content)
        elif row.subtype not in _QUIET_SUBTYPES:
            self._source.skip(f"system/{row.subtype}")

    def _attachment(self, talk: Conversation, row: Row, attachment: dict[str, Any]) -> None:
        kind = attachment.pop("type", None)
        if kind == "queued_command":
            prompt = content_of(attachment.get("prompt"))
            if type(prompt) is str and prompt.startswith(NOTICE):
                self._notice(talk, row, prompt)
            elif not attachment.get("isMeta"):
                talk.event("annotation", note=prompt, by="person")
            talk.tell("user", prompt)
        elif kind == "prompt_snapshot":
            for name in ("systemPrompt", "tools"):
                if (value := attachment.get(name)) and self._is_new(name, value):
                    talk.tell("system", value, name=name)
        else:
            talk.tell("system", rows.context_of(attachment, row.rendered), name=kind)

    def _is_new(self, name: str, value: object) -> bool:
        mark = zlib.crc32(repr(value).encode())
        is_new, self._state.marks[name] = self._state.marks.get(name) != mark, mark
        return is_new

    def _user(self, talk: Conversation, row: Row, message: Message) -> None:
        said, answers = [], False
        for block in message.blocks:
            if block.get("type") == "tool_result":
                self._result(talk, row, block)
                answers = True
            else:
                said.append(block)
        texts = [block["text"] for block in said if type(block.get("text")) is str]
        text, key = "\n\n".join(texts), row.uuid or str(talk.at.now)
        injected = row.is_meta and row.sender != "channel"  # a chat app brings a person's words
        if row.is_compact_summary:
            if self._compaction:
                talk.spans.add(UPDATE, self._compaction, talk.at.now, data={"output": text})
        elif text.startswith("[Request interrupted by user"):
            talk.interrupt()
        elif text.startswith(NOTICE):
            self._notice(talk, row, text)
        elif text.startswith("<command-") and (command := tagged("command-name", text)):
            talk.cue(key, f"{command} {tagged('command-args', text) or ''}".strip())
        elif row.sender in _PROGRAMS:
            talk.cue(key, text, by_person=False)
        elif said and not (answers or injected or _NOT_TYPED.match(text)):
            prompt = _AROUND_PROMPT.sub("", text, count=1)
            if prompt or len(said) > len(texts):
                talk.cue(key)
                talk.begin_turn(prompt)
        talk.tell("user", content_of(said))

    def _result(self, talk: Conversation, row: Row, block: dict[str, Any]) -> None:
        call_id, now = str(block.get("tool_use_id")), talk.at.now
        tool, arguments = talk.open_tools.get(call_id, (None, None))
        result = parse_result(block, tool, self._saved_results)
        talk.finish_tool(call_id, result)
        if isinstance(launched := row.tool_use_result, Launched):
            self._tasks.launched(call_id, arguments, launched, now, result.status)

    def _notice(self, talk: Conversation, row: Row, text: str) -> None:
        self._tasks.noticed(text, talk.at.now)
        summary = tagged("summary", text) or "A background task ended"
        talk.cue(row.uuid or str(talk.at.now), summary, by_person=False)


FORMAT = Format(name=AGENT.title, recognises=is_transcript, read=_read)
