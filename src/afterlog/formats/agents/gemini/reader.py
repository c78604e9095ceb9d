"""Gemini CLI sessions: a log of changes or, in older versions, one document that is rewritten."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import astuple

from afterlog.formats.agents.gemini import AGENT, rows
from afterlog.formats.agents.gemini.rows import Row, ToolCall
from afterlog.formats.agents.ids import session_run, subagent_span, tool_span
from afterlog.formats.base import Format, FormatError, RunLocation
from afterlog.formats.decoding import decode
from afterlog.formats.source import Source, first_rows, instant
from afterlog.formats.transcript.conversation import Conversation, Position
from afterlog.formats.transcript.results import first_line
from afterlog.formats.transcript.spans import Spans, given
from afterlog.model.ids import derive_span_id
from afterlog.model.records import UPDATE, Record

_SUMMARY = "<state_snapshot>"
_REPLIES_KEPT = 4
_UNDER_WAY = frozenset({"validating", "scheduled", "awaiting_approval", "executing"})


class _State(Struct, omit_defaults=True):
    """`settled` is the reply in a document before which no message can change any more.

    `turns` has the turn of each of the last few replies. `copying` is set while a compaction
    writes the messages that it keeps again, under new ids.
    """

    position: Position = field(default_factory=Position)
    restarted: bool = False
    copying: bool = False
    settled: str | None = None
    turns: dict[str, str] = {}


def _recognises(path: Path, head: bytes) -> bool:
    named = b'"sessionId"' in head and b'"projectHash"' in head
    in_place = path.parent.name == "chats" and path.name.startswith("session-")
    return head.lstrip().startswith(b"{") and (named or (in_place and b'"messages"' in head))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    header, *rest = list(islice(first_rows(source.path, Row), 2)) or [Row()]
    is_log = header.session_id and header.messages is None
    if not is_log and header.messages is None:
        try:
            header = decode(source.content(), Row)
        except ValueError as error:
            raise FormatError(f"not a whole Gemini CLI session: {error}") from None
    opening = (rest[0].change or rest[0]) if is_log and rest else header
    context = (opening.messages or [opening])[0].text
    folder = rows.working_folder(source.path, header.project_hash, context)
    scope = None if folder else rows.project_folder(source.path).name[:32]
    yield RunLocation(instant(header.start_time) or 0, folder, scope)
    reader = _Reader(source, header, folder)
    if is_log:
        yield from reader.talk.spans.follow(source, Row, reader.take)
    else:
        yield from reader.take_document(header)
    reader.talk.pause()
    yield from reader.talk.spans.take()


class _Reader:
    def __init__(self, source: Source, header: Row, folder: str | None) -> None:
        self._source = source
        self._state = state = source.state(_State)
        self._tools_done: set[str] = set()
        self._replied_at = 0
        self._is_log = header.messages is None
        if not self._is_log:  # a document is read from its start every time
            state.position, state.turns, state.copying = Position(), {}, False
        position = state.position
        session = header.session_id or ""
        if header.kind == "subagent" and source.path.parent.name != "chats":
            spans = Spans(source, session_run(AGENT.name, source.path.parent.name))
            self.talk = Conversation(spans, position, {}, session)
        else:
            spans = Spans(source, session_run(AGENT.name, session))
            facts = {"agent": AGENT.name, "session": session, "cwd": folder}
            self.talk = Conversation(spans, position, facts)

    def take(self, row: Row) -> None:
        if row.id:
            self._message(row)
        elif row.patch:  # it only shortens and reorders what the model is told
            self._state.copying = False
        elif row.rewind_to:
            self.talk.tick(None)
            self.talk.event("human.decision", decision="rewind")
        elif row.change:
            self._state.restarted |= row.change.session_id is not None
            if row.change.messages is not None:
                self._history(row.change.messages)
            self.talk.rename(row.change.summary)
        elif not row.session_id:
            self._source.skip("row with no type")

    def take_document(self, document: Row) -> Iterator[Record]:
        messages = document.messages or []
        # A rewind may have removed that reply, and then any message may be new.
        settled = next((n for n, row in enumerate(messages) if row.id == self._state.settled), 0)
        for number, message in enumerate(messages):
            self._message(message)
            yield from self.talk.spans.take(repeated=number < settled)
            if message.type == "gemini":
                self._state.settled = message.id
        self.talk.rename(document.summary)

    def _history(self, messages: list[Row]) -> None:
        """The history is written whole on a resume, a rewind or a compaction. Take what is new."""
        talk, state = self.talk, self._state
        new = [row for row in messages if (instant(row.timestamp) or 0) > talk.at.now]
        if not talk.at.begun or any(row.tokens for row in new):
            for row in new:
                self._message(row)
        elif new:
            if state.restarted and any(row.type == "gemini" for row in new):
                self._compacted(next((row for row in new if not row.is_injected), new[0]))
            for row in new:
                talk.tell("assistant" if row.type == "gemini" else "user", row.text)
        state.restarted = False

    def _compacted(self, summary: Row) -> None:
        talk = self.talk
        talk.tick(instant(summary.timestamp))
        talk.spans.add(UPDATE, talk.compacted(None), talk.at.now, data={"output": summary.text})

    def _message(self, row: Row) -> None:
        talk, state, text = self.talk, self._state, row.text
        if row.type == "gemini" and row.is_made_up:
            talk.tell("assistant", text)
        elif row.type == "gemini":
            state.restarted = state.copying = False
            self._reply(row)
        elif row.type == "user" and (state.copying or (state.restarted and _SUMMARY in text)):
            if not state.copying:
                self._compacted(row)
            state.restarted, state.copying = False, True
            talk.tell("user", text)
        elif row.type == "user":
            if not (parts := row.parts):
                return
            talk.tick(instant(row.timestamp))
            if not row.is_injected:
                talk.cue(row.id or str(talk.at.now))
                talk.begin_turn(row.prompt)
            talk.tell("user", text if all("text" in part for part in parts) else parts)
        elif row.type not in ("info", "warning", "error"):
            self._source.skip(row.type or "message with no type")
        elif text == "Request cancelled.":
            talk.tick(instant(row.timestamp))
            talk.interrupt()
        elif text.startswith("[API Error:") and talk.at.turn:
            talk.tick(instant(row.timestamp))
            talk.ask(row.id).stop(talk.at.now, "error", first_line(text))
            talk.end_turn("error")
        elif text and talk.at.begun:
            at = instant(row.timestamp) or talk.at.now
            talk.spans.event("log", talk.at.turn or talk.span, at, level=row.type, message=text)

    def _reply(self, row: Row) -> None:
        """A message is written again, whole, each time that it gains tokens or tool calls."""
        talk, turns, key = self.talk, self._state.turns, derive_span_id(row.id or "")
        call = talk.call
        if not call or call.id != row.id:
            if key in turns:
                self._late(row, turns[key])
                return
            if self._is_log:
                self._source.pin()
            talk.tick(instant(row.timestamp))
            call = talk.ask(row.id)
            call.id, call.is_whole, self._tools_done = row.id, True, set()
            self._replied_at, turns[key] = talk.at.now, talk.begin_turn()
            if len(turns) > _REPLIES_KEPT:
                del turns[next(iter(turns))]
        # Of two ends the later one wins, so the fuller message must be the later.
        call.heard(self._replied_at + len(row.tool_calls or ()))
        call.model, call.text = row.model or call.model, [row.text]
        call.thinking = [": ".join(filter(None, astuple(one))) for one in row.thoughts or ()]
        if row.tokens:
            call.count(row.tokens.usage())
        self._tools([tool for tool in row.tool_calls or () if tool.id not in self._tools_done])
        talk.replied(call, final=bool(row.text))

    def _late(self, row: Row, turn: str) -> None:
        """A reply that is written again after a cancellation or another reply is no new call."""
        talk = self.talk
        if row.tokens:
            at = instant(row.timestamp) or talk.at.now
            talk.spans.add(UPDATE, talk.call_span(row.id), at, usage=row.tokens.usage())
        for tool in row.tool_calls or ():
            if tool.status not in _UNDER_WAY and tool.id not in self._tools_done:
                result, at = tool.parsed_result(), instant(tool.timestamp) or talk.at.now
                data = given(input=tool.args, output=result.output, exit_code=result.exit_code)
                place = {"parent": turn, "kind": "tool", "name": tool.name, "error": result.error}
                talk.spans.end(tool_span(tool.id), at, result.status, data=data, **place)

    def _tools(self, tools: list[ToolCall]) -> None:
        """Some versions save a call only once it ends. It began after whatever was saved before."""
        talk = self.talk
        for tool in tools:
            if tool.id not in talk.open_tools:
                talk.tick(None)
                talk.start_tool(tool.id, tool.name, tool.args)
        for tool in (tool for tool in tools if tool.status not in _UNDER_WAY):
            self._tools_done.add(tool.id)
            talk.tick(instant(tool.timestamp))
            result = tool.parsed_result()
            talk.finish_tool(tool.id, result)
            if tool.agent_id:
                place = {"parent": tool_span(tool.id), "kind": "agent", "name": tool.name}
                talk.spans.end(subagent_span(tool.agent_id), talk.at.now, result.status, **place)


FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read)
