"""The reader of OpenCode's sessions.

OpenCode edits a message until it is complete. So a session that changed is read from its start, and
only the records of the messages that were complete at the last import are left out.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from afterlog.formats.agents.opencode import AGENT, sources
from afterlog.formats.agents.opencode.rows import Message, Part
from afterlog.formats.agents.opencode.sources import Loaded
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source
from afterlog.formats.sqlite import SQLITE
from afterlog.formats.transcript.calls import describe_compaction
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import session_run, subagent_span, tool_span
from afterlog.formats.transcript.results import DENIED, INTERRUPTED, first_line
from afterlog.formats.transcript.spans import SpanBuilder
from afterlog.model.ids import derive_span_id
from afterlog.model.records import UPDATE, Outcome, Record

_EXPORT_START = re.compile(rb'(?:Exporting session: \w+)?\s*\{\s*"(?:info|messages)":')
_SESSION_ID = re.compile(rb'"(?:id|sessionID)":\s*"ses_')
_PLACEHOLDER_TITLE = re.compile(r"(?:New|Child) session - \d{4}-")
_BOOKKEEPING_TYPES = frozenset({"agent-switched", "model-switched", "location-switched"})
_GOES_ON = ("tool-calls", "unknown")


class _State(Struct, omit_defaults=True):
    """What is saved between imports. The field names are stored.

    Attributes:
        title: A hash of the session's title.
        renamed: When the run was last given a title.
    """

    title: str | None = None
    renamed: int = 0


def _recognises(path: Path, head: bytes) -> bool:
    if head.startswith(SQLITE):
        return sources.is_database(path)
    is_export = bool(_EXPORT_START.match(head) and _SESSION_ID.search(head))
    return is_export or (sources.is_stored_session(path) and b'"time"' in head)


def _read(source: Source) -> Iterator[RunLocation | Record]:
    is_database = source.part or sources.is_database(source.path)
    if not (loaded := sources.from_database(source) if is_database else sources.from_file(source)):
        return
    yield RunLocation(loaded.root.time.began, loaded.root.folder)
    # A fork's copies keep their times, and count in the session that they were copied from.
    messages = [m for m in loaded.messages if m.time.began >= loaded.session.time.began]
    complete = max((n for n, message in enumerate(messages, 1) if message.time.ended), default=0)
    imported = source.count_imported("messages", [message.key for message in messages[:complete]])
    reader = _Reader(source, loaded)
    for number, message in enumerate(messages):
        source.already_imported = number < imported
        reader.read_message(message)
        records = reader.conversation.spans.drain(discard=source.already_imported)
        source.already_imported = False
        yield from records
    reader.finish()
    yield from reader.conversation.spans.drain()


class _Reader:
    """Turns the messages of one session into records."""

    def __init__(self, source: Source, loaded: Loaded) -> None:
        self._source = source
        self._session = session = loaded.session
        self._compaction_trigger: str | None = None
        spans = SpanBuilder(source, session_run(AGENT.name, loaded.root.id))
        if session.parent_id:
            own = {"agent": AGENT.name}  # its export may be imported without its session's
            self.conversation = Conversation(spans, ConversationState(), own, session.id)
            names = (session.agent, *(message.agent for message in loaded.messages))
            self.conversation.name = next(filter(None, names), self.conversation.name)
        else:
            facts = {"agent": AGENT.name, "session": session.id, "cwd": session.folder}
            facts["version"] = session.version
            self.conversation = Conversation(spans, ConversationState(), facts)

    def read_message(self, message: Message) -> None:
        """Add the records of one message."""
        kind, conversation = message.kind, self.conversation
        if kind == "user":
            self._user(message)
        elif kind == "assistant":
            self._reply(message)
        elif kind == "compaction":
            self._compaction(message)
        elif kind == "idle":
            self._idle(message)
        elif kind in ("system", "synthetic", "skill", "shell"):
            text = f"$ {message.command}" if message.command else message.text
            conversation.add_input("system" if kind == "system" else "user", text)
        elif kind not in _BOOKKEEPING_TYPES:
            self._source.skip(kind)

    def finish(self) -> None:
        """Add what is known at the current end of the session, and its title if that is new."""
        conversation, state = self.conversation, self._source.state(_State)
        conversation.flush()
        title = self._session.title
        if conversation.is_subagent or not (title and conversation.state.begun):
            return
        if derive_span_id(title) != state.title and not _PLACEHOLDER_TITLE.match(title):
            state.title = derive_span_id(title)
            state.renamed = max(conversation.state.now, state.renamed) + 1
            conversation.spans.add(UPDATE, conversation.span, state.renamed, name=title)

    def _advance(self, at: int) -> None:
        """Move the clock on. A prompt that was queued is older than the work before it."""
        self.conversation.advance_clock(max(at, self.conversation.state.now))

    def _user(self, message: Message) -> None:
        conversation, state = self.conversation, self.conversation.state
        if requests := message.each("compaction"):
            self._compaction_trigger = "auto" if requests[0].auto else "manual"
            return
        if message.text is None and not message.content:  # its parts are about to be written
            return
        typed = (part.text or "" for part in message.each("text") if not part.synthetic)
        prompt, text = message.text or "\n".join(typed), message.text or "\n".join(message.texts())
        was_queued = state.turn and not state.provisional_status and message.time.began < state.now
        self._advance(message.time.began)
        if text and not prompt:
            conversation.note_trigger(message.key, text, by_person=False)
        elif was_queued:
            conversation.event("annotation", note=prompt, by="person")
        else:
            conversation.note_trigger(message.key)
            conversation.begin_turn(prompt)
        conversation.add_input("user", text)

    def _reply(self, message: Message) -> None:
        """Read a reply and its tool calls. A command that the user ran is a reply of no model's."""
        conversation, error = self.conversation, message.error
        usage = message.usage(self._session.version)
        tools = message.tool_calls()
        self._advance(message.time.began)
        conversation.advance_clock(None)
        if tools and not (usage or error or message.type or message.each("step-start")):
            self._tools(tools)
            if message.time.ended and message.finish not in _GOES_ON:
                conversation.end_turn()
            return
        call = conversation.start_call(message.key)
        call.model, call.usage = message.model_name, usage
        call.text, call.thinking = message.texts(), message.texts("reasoning")
        call.facts |= {"provider": message.provider, "stated_cost_usd": message.cost or None}
        call.facts["stop_reason"] = message.finish
        if not (tools or message.time.ended):  # it is still arriving
            return
        call.note_output(max(message.arrived, call.began))
        was_denied = self._tools(tools)
        if not message.time.ended:
            return
        self._advance(message.time.ended)
        if error and error.is_abort:
            if not usage:
                call.stop(call.last, "cancelled", INTERRUPTED)
            conversation.end_turn("cancelled", INTERRUPTED)
        elif error:
            call.fail(call.last, first_line(error.text), error.code)
            conversation.end_turn("error")
        elif was_denied:
            conversation.end_turn("cancelled", DENIED)
        else:
            conversation.note_reply(call, final=message.finish != "tool-calls")

    def _tools(self, tools: dict[str, Part]) -> bool:
        """Add tool calls, which may overlap. Return whether the user refused the last to end."""
        conversation, was_denied = self.conversation, False
        steps = [(part.times.began, False, call_id) for call_id, part in tools.items()]
        for call_id, part in tools.items():
            if part.times.ended:
                steps.append((max(part.times.ended, part.times.began), True, call_id))
        for at, is_end, call_id in sorted(steps, key=lambda step: step[:2]):
            part = tools[call_id]
            self._advance(at)
            if not is_end:
                conversation.start_tool(call_id, part.tool_name, part.state.input)
                continue
            conversation.finish_tool(call_id, result := part.tool_result())
            was_denied = result.error == DENIED
            if session := part.subagent:
                self._link_subagent(session, tool_span(call_id), part, result.status)
        return was_denied

    def _link_subagent(self, session: str, caller: str, part: Part, status: Outcome) -> None:
        """Put a sub-agent under its call. Its own session, which an export lacks, has the rest."""
        arguments = part.state.input if type(part.state.input) is dict else {}
        name = str(arguments.get("subagent_type") or arguments.get("agent") or "sub-agent")
        now = self.conversation.state.now
        self.conversation.spans.end(
            subagent_span(session), now, status, parent=caller, kind="agent", name=name
        )

    def _compaction(self, message: Message) -> None:
        conversation = self.conversation
        if message.status == "running" or (message.role and not message.time.ended):
            return
        self._advance(message.time.ended or message.time.began)
        trigger = message.reason or self._compaction_trigger
        span = conversation.add_compaction(message.time.began, trigger=trigger)
        describe_compaction(
            conversation,
            span,
            message.summary if type(message.summary) is str else "\n".join(message.texts()),
            message.usage(self._session.version),
            model=message.model_name,
            provider=message.provider,
            stated_cost_usd=message.cost or None,
        )

    def _idle(self, message: Message) -> None:
        """Read version 2's mark of a turn's end."""
        conversation = self.conversation
        self._advance(message.time.began)
        if message.outcome == "interrupted":
            conversation.interrupt()
        elif message.outcome == "failed":
            conversation.end_turn(
                "error", first_line(message.error.text) if message.error else None
            )
        else:
            conversation.end_turn()


FORMAT = Format(
    name=AGENT.title,
    recognises=_recognises,
    read=_read,
    companions=("-wal",),
    list_parts=sources.list_sessions,
)
