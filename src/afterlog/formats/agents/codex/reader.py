"""Codex rollouts, of all three generations: bare, wrapped and paginated."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import field

from afterlog.formats.agents.codex import AGENT, rows
from afterlog.formats.agents.codex.calls import Calls, Tally
from afterlog.formats.agents.codex.results import content_of, parse_result, spawned_thread
from afterlog.formats.agents.codex.rows import Item, Row, step_of
from afterlog.formats.agents.codex.threads import Replay, Thread, header_of
from afterlog.formats.agents.ids import session_run, subagent_span, tool_span
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source, instant
from afterlog.formats.transcript.conversation import Conversation, Position
from afterlog.formats.transcript.results import INTERRUPTED, ToolResult, failure_reason, first_line
from afterlog.formats.transcript.spans import Spans
from afterlog.model.records import UPDATE, Record

_HOSTED_CALLS = frozenset({"web_search_call", "image_generation_call"})
_CALLS = _HOSTED_CALLS | {"function_call", "custom_tool_call", "local_shell_call"}
_CALLS |= {"tool_search_call"}
_OUTPUTS = frozenset({"function_call_output", "custom_tool_call_output", "tool_search_output"})
_VERDICTS = frozenset({"exec_command_end", "patch_apply_end", "mcp_tool_call_end"})
_SAID_ELSEWHERE = frozenset(
    {"agent_message", "agent_reasoning", "agent_reasoning_raw_content", "context_compacted"}
    | {"image_generation_end", "view_image_tool_call", "thread_settings_applied", "compaction"}
    | {"collab_waiting_end", "collab_close_end", "collab_agent_interaction_end", "ghost_snapshot"}
    | {"collab_resume_end", "entered_review_mode", "exited_review_mode", "web_search_end"}
    | {"world_state", "security_risk_score", "inter_agent_communication_metadata"}
    | {"context_compaction", "thread_goal_updated", "realtime_item"}
)


class _State(Tally):
    position: Position = field(default_factory=Position)
    replay: Replay = field(default_factory=Replay)


def _recognises(path: Path, head: bytes) -> bool:
    signs = (b'"session_meta"', b'"instructions"', b'"record_type"')
    return any(sign in head for sign in signs) and header_of(path) is not None


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (header := header_of(source.path)):
        return
    thread = Thread(source.path, header)
    session, lead = thread.session()
    yield RunLocation(instant(lead.timestamp) or 0, folder=lead.cwd)
    reader = _Reader(source, thread, session, lead)
    yield from reader.talk.spans.follow(source, Row, reader.take)
    reader.talk.pause()
    yield from reader.talk.spans.take()


class _Reader:
    def __init__(self, source: Source, thread: Thread, session: str, lead: Item) -> None:
        self._source, self._thread, header = source, thread, thread.header
        self._state = state = source.state(_State)
        self._bare = isinstance(header, Row)
        self._at: int | None = None
        self._script = ""
        self._failed: dict[str | None, int | None] = {}
        spans = Spans(source, session_run(AGENT.name, session), timed=not self._bare)
        if session == header.id:
            facts = {"agent": AGENT.name, "session": session, "cwd": header.cwd}
            facts |= {"version": header.cli_version, "branch": (header.git or {}).get("branch")}
            facts |= {"forked_from": header.forked_from_id}
            self.talk = Conversation(spans, state.position, facts)
            if lead is not header:
                self.talk.began = instant(lead.timestamp)
        else:
            self.talk = talk = Conversation(spans, state.position, {}, header.id)
            talk.name = header.agent_nickname or talk.name
            talk.began = instant(header.timestamp)
            if (parent := header.parent_thread) and parent != session:
                talk.parent = subagent_span(parent)
        self._calls = Calls(source, self.talk, state, header.model_provider)

    def take(self, row: Row) -> None:
        item, talk, state = row.payload or row, self.talk, self._state
        kind = (item.type if row.type in ("response_item", "event_msg") else row.type) or ""
        self._at = instant(row.timestamp)
        if kind == "turn_context":
            talk.at.model = item.model or talk.at.model
        elif item.thread_settings:
            state.tier = item.thread_settings.service_tier
        if state.replay.holds(row, self._at or 0, self._thread):
            if item.info and item.info.total_token_usage:
                state.counter = item.info.total_token_usage
        elif kind == "session_meta" or (self._bare and self._at and not kind):
            talk.tell("system", content_of(item.base_instructions or item.instructions))
            talk.at.now = talk.at.now or (self._bare and self._at) or 0
        elif row.record_type:
            self._calls.answered = self._bare
        elif row.type == "event_msg":
            self._event(kind, item)
        elif kind == "reasoning" or (kind == "message" and item.role == "assistant"):
            self._reply(item)
        elif kind in ("message", "agent_message", "inter_agent_communication"):
            self._told(item)
        elif kind in _CALLS:
            self._tool_call(kind, item)
        elif kind in _OUTPUTS:
            self._tool_output(item)
        elif kind == "token_usage_record" and item.usage:
            call = self._calls.take_record(item.usage, item.response_id, self._at)
            call.model = item.model or call.model
        elif kind == "compacted":
            began = talk.at.cue.at if talk.at.cue else talk.at.now
            talk.tick(self._at)
            span = talk.compacted(began, trigger="auto" if talk.at.turn else "manual")
            if item.message:
                talk.spans.add(UPDATE, span, talk.at.now, data={"output": item.message})
                talk.tell("user", item.message)
        elif kind not in _SAID_ELSEWHERE and kind != "turn_context":
            self._source.skip(kind or "row with no type")

    def _event(self, kind: str, item: Item) -> None:
        talk, state = self.talk, self._state
        if kind == "token_count":
            self._calls.take_counters(item.info, self._at)
        elif kind == "task_started":
            talk.tick(self._at)
            talk.cue(item.turn_id or str(talk.at.now))
            state.turn_id, state.has_turns, state.has_usage_records = item.turn_id, True, False
        elif kind == "user_message":
            self._prompt(item.message)
        elif kind == "item_completed":
            self._completed(item.item or {})
        elif kind == "task_complete":
            talk.tick(self._at)
            if error := item.error and first_line(_message_of(item.error)):
                talk.ask().stop(talk.at.now, "error", error)
            talk.end_turn("error" if error else "ok", error or None)
            talk.at.cue = None
        elif kind == "turn_aborted":
            talk.tick(self._at)
            talk.interrupt(INTERRUPTED if item.reason in ("interrupted", None) else item.reason)
        elif kind == "thread_rolled_back":
            talk.tick(self._at)
            talk.event("human.decision", decision="rewind", turns=item.num_turns)
        elif kind in _VERDICTS:
            if item.call_id in talk.open_tools and rows.reports_failure(item):
                self._failed[item.call_id] = item.exit_code
        elif kind == "collab_agent_spawn_end":
            self._link(item.new_thread_id, item.call_id)
        elif kind == "sub_agent_activity":
            self._link(item.agent_thread_id if item.kind == "started" else None, item.event_id)
        elif kind == "thread_name_updated":
            talk.rename(item.thread_name)
        elif kind not in _SAID_ELSEWHERE:
            self._source.skip(f"event_msg/{kind}")

    def _prompt(self, text: Any) -> None:
        talk = self.talk
        talk.tick(self._at)
        if self._state.has_turns and talk.at.turn:
            talk.event("annotation", note=text, by="person")
            return
        if not talk.at.cue:
            talk.cue(str(talk.at.now))
        talk.begin_turn(text if type(text) is str else None)

    def _told(self, item: Item) -> None:
        content = content_of(item.content)
        text = content if type(content) is str else ""
        if self._bare and item.role == "user" and not text.startswith("<"):
            self._prompt(text)
        elif self.talk.at.turn and not text.startswith("<turn_aborted>"):
            self.talk.tick(self._at)
        self.talk.tell(item.role or "user", content)

    def _completed(self, item: dict[str, Any]) -> None:
        """Most items repeat a response item. What a script did is only here."""
        talk, key = self.talk, str(item.get("id"))
        if item.get("type") == "UserMessage":
            parts = item.get("content") or ()
            self._prompt("\n".join(text for text in map(content_of, parts) if type(text) is str))
        elif item.get("type") == "SubAgentActivity" and item.get("kind") == "started":
            self._link(item.get("agent_thread_id"), key)
        elif key in talk.open_tools:
            if item.get("status") == "failed":
                self._failed[key] = None
        elif self._script in talk.open_tools and (step := step_of(item)):
            talk.tick(self._at)
            talk.spans.end(tool_span(key), talk.at.now, parent=tool_span(self._script), **step)

    def _reply(self, item: Item) -> None:
        call = self._calls.speaking(self._at)
        if item.type == "reasoning":
            call.thinking += [str(content_of(part) or "") for part in (item.summary, item.content)]
        else:
            call.text.append(str(content_of(item.content) or ""))
        final = item.type != "reasoning" and item.phase != "commentary"
        self.talk.replied(call, final=final and not self._state.has_turns)

    def _tool_call(self, kind: str, item: Item) -> None:
        call, talk = self._calls.speaking(self._at), self.talk
        call_id = item.call_id or item.id or f"{talk.span}:{talk.at.now}"
        name = rows.tool_name(item.namespace, item.name or kind.removesuffix("_call"))
        talk.start_tool(call_id, name, rows.arguments_of(item))
        if name == "exec" or (name == "wait" and "cell_id" in str(item.arguments)):
            self._script = call_id  # a script that yields goes on inside the `wait` for it
        if kind in _HOSTED_CALLS:
            talk.finish_tool(call_id, ToolResult(item.result))
            call.tools.pop()

    def _tool_output(self, item: Item) -> None:
        talk, call_id = self.talk, item.call_id or ""
        tool, _ = talk.open_tools.get(call_id, (None, None))
        result = parse_result(item.output or item.tools, tool)
        talk.tick(talk.at.now + round(result.ms * 1000) if self._bare and result.ms else self._at)
        if not self._bare and (result.ms or 0) * 1000 <= talk.at.now - talk.before:
            result.ms = None
        if call_id in self._failed and result.status == "ok" and result.exit_code is None:
            text = result.output if type(result.output) is str else ""
            result.exit_code = self._failed.pop(call_id)
            result.status, result.error = "error", failure_reason(text, result.exit_code)
        talk.finish_tool(call_id, result)
        self._calls.answered = self._bare
        if tool == "spawn_agent":
            self._link(spawned_thread(result.output), call_id)

    def _link(self, thread: str | None, call_id: str | None) -> None:
        if thread and call_id:
            at, place = self._at or self.talk.at.now, {"parent": tool_span(call_id)}
            data = {"background": True}
            self.talk.spans.add(UPDATE, subagent_span(thread), at, kind="agent", data=data, **place)


def _message_of(error: Any) -> str:
    return str(error.get("message", error) if type(error) is dict else error)


FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read)
