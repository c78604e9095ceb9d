"""The reader of Codex rollouts, in all three generations: bare, wrapped and paginated."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import field

from afterlog.formats.agents.codex import AGENT, rows
from afterlog.formats.agents.codex.calls import ModelCalls, UsageState
from afterlog.formats.agents.codex.commands import Running, YieldedCommands
from afterlog.formats.agents.codex.results import parse_result, simplify_content, spawned_thread
from afterlog.formats.agents.codex.rows import Item, Row, script_step
from afterlog.formats.agents.codex.threads import CopiedHistory, Thread, read_header
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import Source, parse_time
from afterlog.formats.transcript import git
from afterlog.formats.transcript.conversation import Conversation, ConversationState
from afterlog.formats.transcript.ids import session_run, subagent_span, tool_span, work_id
from afterlog.formats.transcript.results import INTERRUPTED, ToolResult, first_line
from afterlog.formats.transcript.spans import SpanBuilder
from afterlog.formats.usage.openai import add_tool_fees
from afterlog.model.error_lines import failure_reason
from afterlog.model.records import UPDATE, Record

_HOSTED_CALLS = frozenset({"web_search_call", "image_generation_call"})
_CALLS = _HOSTED_CALLS | {"function_call", "custom_tool_call", "local_shell_call"}
_CALLS |= {"tool_search_call"}
_OUTPUTS = frozenset({"function_call_output", "custom_tool_call_output", "tool_search_output"})
_CALL_END_EVENTS = frozenset({"exec_command_end", "patch_apply_end", "mcp_tool_call_end"})
# These are bookkeeping, or repeat what other rows say.
_IGNORED_TYPES = frozenset(
    {"agent_message", "agent_reasoning", "agent_reasoning_raw_content", "context_compacted"}
    | {"image_generation_end", "view_image_tool_call", "thread_settings_applied", "compaction"}
    | {"collab_waiting_end", "collab_close_end", "collab_agent_interaction_end", "ghost_snapshot"}
    | {"collab_resume_end", "entered_review_mode", "exited_review_mode", "web_search_end"}
    | {"world_state", "security_risk_score", "inter_agent_communication_metadata"}
    | {"context_compaction", "thread_goal_updated", "realtime_item"}
    | {"dynamic_tool_call_request", "dynamic_tool_call_response"}
)


class _State(UsageState):
    """What is saved between imports. The field names are stored.

    Attributes:
        switched: The offset of the row in which git last switched branch.
        limits: The percentage of each of the plan's limits that is used.
    """

    position: ConversationState = field(default_factory=ConversationState)
    replay: CopiedHistory = field(default_factory=CopiedHistory)
    running: Running = {}
    switched: int = 0
    limits: list[float] = []


def _recognises(path: Path, head: bytes) -> bool:
    markers = (b'"session_meta"', b'"instructions"', b'"record_type"')
    return any(marker in head for marker in markers) and read_header(path) is not None


def _read(source: Source) -> Iterator[RunLocation | Record]:
    if not (header := read_header(source.path)):
        return
    thread = Thread(source.path, header)
    session, session_header = thread.session()
    branch = str((session_header.git or {}).get("branch") or "") or None
    yield RunLocation(parse_time(session_header.timestamp) or 0, session_header.cwd, branch=branch)
    reader = _Reader(source, thread, session, session_header)
    yield from reader.conversation.spans.read_rows(source, Row, reader.read_row)
    reader.conversation.flush()
    yield from reader.conversation.spans.drain()


class _Reader:
    """Turns the rows of one rollout into records, with a method for each type of row."""

    def __init__(self, source: Source, thread: Thread, session: str, session_header: Item) -> None:
        self._source, self._thread, header = source, thread, thread.header
        self._state = state = source.state(_State)
        self._is_bare = isinstance(header, Row)
        self._row_time: int | None = None
        self._script_call = ""
        self._failed_calls: dict[str | None, int | None] = {}
        spans = SpanBuilder(source, session_run(AGENT.name, session), timed=not self._is_bare)
        checkout = {key: value for key, value in (header.git or {}).items() if type(value) is str}
        if session == header.id:
            facts = {"agent": AGENT.name, "session": session, "cwd": header.cwd}
            facts |= {"version": header.cli_version, "branch": checkout.get("branch")}
            facts |= {"commit": checkout.get("commit_hash"), "forked_from": header.forked_from_id}
            self.conversation = Conversation(spans, state.position, facts)
            if session_header is not header:
                self.conversation.began = parse_time(session_header.timestamp)
        else:
            self.conversation = conversation = Conversation(spans, state.position, {}, header.id)
            conversation.name = header.subagent_name or conversation.name
            conversation.began = parse_time(header.timestamp)
            if (parent := header.parent_thread) and parent != session:
                conversation.parent = subagent_span(parent)
        self.conversation.branch = checkout.get("branch")
        self._name_work(state.turn_id)
        if state.switched:
            self.conversation.branch = git.branch_switched_to(source.line_at(state.switched))
        self._commands = YieldedCommands(self.conversation, state.running)
        self._calls = ModelCalls(self._checkpoint, self.conversation, state, header.model_provider)

    def read_row(self, row: Row) -> None:
        """Add the records of one row."""
        item, conversation, state = row.payload or row, self.conversation, self._state
        kind = (item.type if row.type in ("response_item", "event_msg") else row.type) or ""
        self._row_time = parse_time(row.timestamp)
        if kind == "turn_context":
            conversation.state.model = item.model or conversation.state.model
        elif item.thread_settings:
            state.tier = item.thread_settings.service_tier
        if state.replay.is_copied(row, self._row_time or 0, self._thread):
            if item.info and item.info.total_token_usage:
                state.counter = item.info.total_token_usage
        elif kind == "session_meta" or (self._is_bare and self._row_time and not kind):
            conversation.add_input(
                "system", simplify_content(item.base_instructions or item.instructions)
            )
            if self._is_bare and not conversation.state.now:
                conversation.state.now = self._row_time or 0
        elif row.record_type:
            self._calls.call_is_over = self._is_bare
        elif row.type == "event_msg":
            self._event(kind, item)
        elif kind == "reasoning" or (kind == "message" and item.role == "assistant"):
            self._reply(item)
        elif kind in ("message", "agent_message", "inter_agent_communication"):
            self._input_message(item)
        elif kind in _CALLS:
            self._tool_call(kind, item)
        elif kind in _OUTPUTS:
            self._tool_output(item)
        elif kind == "token_usage_record" and item.usage:
            call = self._calls.on_usage_record(item.usage, item.response_id, self._row_time)
            call.model = item.model or call.model
        elif kind == "compacted":
            began = (
                conversation.state.trigger.at
                if conversation.state.trigger
                else conversation.state.now
            )
            conversation.advance_clock(self._row_time)
            span = conversation.add_compaction(
                began, trigger="auto" if conversation.state.turn else "manual"
            )
            if item.message:
                conversation.spans.add(
                    UPDATE, span, conversation.state.now, data={"output": item.message}
                )
                conversation.add_input("user", item.message)
        elif kind not in _IGNORED_TYPES and kind != "turn_context":
            self._source.skip(kind or "row with no type")

    def _checkpoint(self) -> None:
        if not self._commands.holds_output:
            self._source.checkpoint()

    def _event(self, kind: str, item: Item) -> None:
        conversation, state = self.conversation, self._state
        if kind == "token_count":
            self._calls.on_token_count(item.info, self._row_time)
            self._note_limits(rows.limit_windows(item.rate_limits))
        elif kind == "task_started":
            conversation.advance_clock(self._row_time)
            conversation.note_trigger(item.turn_id or str(conversation.state.now))
            self._name_work(item.turn_id)
            state.turn_id, state.has_turns, state.has_usage_records = item.turn_id, True, False
            self._commands.on_new_turn()
        elif kind == "user_message":
            self._prompt(item.message)
        elif kind == "item_completed":
            self._item_completed(item.item or {})
        elif kind == "error" and conversation.state.turn:
            conversation.advance_clock(self._row_time)
            self._fail(item.message, item.codex_error_info)
        elif kind == "task_complete":
            self._turn_complete(item.error)
        elif kind == "turn_aborted":
            conversation.advance_clock(self._row_time)
            conversation.interrupt(
                INTERRUPTED if item.reason in ("interrupted", None) else item.reason
            )
        elif kind == "thread_rolled_back":
            conversation.advance_clock(self._row_time)
            conversation.event("human.decision", decision="rewind", turns=item.num_turns)
        elif kind in _CALL_END_EVENTS:
            if item.call_id in conversation.open_tools and rows.reports_failure(item):
                self._failed_calls[item.call_id] = item.exit_code
            self._commands.on_exit(
                item.call_id or "", item.exit_code, item.aggregated_output, self._row_time or 0
            )
        elif kind == "collab_agent_spawn_end":
            self._link_subagent(item.new_thread_id, item.call_id)
        elif kind == "sub_agent_activity":
            self._link_subagent(
                item.agent_thread_id if item.kind == "started" else None, item.event_id
            )
        elif kind == "thread_name_updated":
            conversation.rename(item.thread_name)
        elif kind not in _IGNORED_TYPES:
            self._source.skip(f"event_msg/{kind}")

    def _note_limits(self, windows: list[dict[str, Any]]) -> None:
        used = [float(window["used_percent"]) for window in windows]
        if used and used != self._state.limits and self.conversation.state.begun:
            self._state.limits = used
            self.conversation.describe(rate_limits=windows)

    def _turn_complete(self, error: Any) -> None:
        conversation, call = self.conversation, self.conversation.call
        conversation.advance_clock(self._row_time)
        has_failed = call and call.status == "error"
        is_unanswered = conversation.state.turn and (not call or call.tools)
        if error and not has_failed:
            details = error if type(error) is dict else {"message": error}
            self._fail(details.get("message", error), details.get("codex_error_info"))
        elif is_unanswered and max(self._state.limits, default=0) >= 100:
            # Most versions save no error: the reply just never comes.
            self._fail("no reply, with the plan's usage limit reached", None)
        conversation.end_turn()
        conversation.state.trigger = None

    def _fail(self, message: Any, code: Any) -> None:
        """Add a model call that ended in an API error. Unless a reply follows, the turn did too."""
        call = self.conversation.start_call()
        call.fail(self.conversation.state.now, first_line(str(message)), code)
        self.conversation.note_reply(call, final=True)
        self._calls.call_is_over = True

    def _name_work(self, turn: str | None) -> None:
        """Give the turn the ID that it has over OTLP."""
        self.conversation.work_id = turn and work_id(self._thread.header.id or "", turn)

    def _prompt(self, text: Any) -> None:
        """Begin a turn, or add an annotation if the user typed during one."""
        conversation = self.conversation
        conversation.advance_clock(self._row_time)
        if self._state.has_turns and conversation.state.turn:
            conversation.event("annotation", note=text, by="person")
            return
        if not conversation.state.trigger:
            conversation.note_trigger(str(conversation.state.now))
        conversation.begin_turn(text if type(text) is str else None)

    def _input_message(self, item: Item) -> None:
        content = simplify_content(item.content)
        text = content if type(content) is str else ""
        if self._is_bare and item.role == "user" and not text.startswith("<"):
            self._prompt(text)
        elif self.conversation.state.turn and not text.startswith("<turn_aborted>"):
            self.conversation.advance_clock(self._row_time)
        self.conversation.add_input(item.role or "user", content)

    def _item_completed(self, item: dict[str, Any]) -> None:
        """Handle a completed item.

        Most repeat a response item, but a script's steps are only here.
        """
        conversation, key = self.conversation, str(item.get("id"))
        if item.get("type") == "UserMessage":
            parts = item.get("content") or ()
            self._prompt(
                "\n".join(text for text in map(simplify_content, parts) if type(text) is str)
            )
        elif item.get("type") == "SubAgentActivity" and item.get("kind") == "started":
            self._link_subagent(item.get("agent_thread_id"), key)
        elif key in conversation.open_tools:
            if item.get("status") == "failed":
                self._failed_calls[key] = None
        elif self._commands.on_exit(
            key, item.get("exit_code"), item.get("aggregated_output"), self._row_time or 0
        ):
            return
        elif self._script_call in conversation.open_tools and (step := script_step(item)):
            conversation.advance_clock(self._row_time)
            conversation.spans.end(
                tool_span(key), conversation.state.now, parent=tool_span(self._script_call), **step
            )
            data = step["data"] or {}
            command, output = git.shell_command(data), str(data.get("output"))
            conversation.note_git_output(command, output, tool_span(key))

    def _reply(self, item: Item) -> None:
        call = self._calls.call_for_output(self._row_time)
        if item.type == "reasoning":
            call.thinking += [
                str(simplify_content(part) or "") for part in (item.summary, item.content)
            ]
        else:
            call.text.append(str(simplify_content(item.content) or ""))
        final = item.type != "reasoning" and item.phase != "commentary"
        self.conversation.note_reply(call, final=final and not self._state.has_turns)

    def _tool_call(self, kind: str, item: Item) -> None:
        call, conversation = self._calls.call_for_output(self._row_time), self.conversation
        call_id = item.call_id or item.id or f"{conversation.span}:{conversation.state.now}"
        name = rows.tool_name(item.namespace, item.name or kind.removesuffix("_call"))
        conversation.start_tool(call_id, name, rows.tool_arguments(item))
        if name == "exec" or (name == "wait" and "cell_id" in str(item.arguments)):
            self._script_call = call_id  # a script that yields goes on inside the `wait` for it
        if kind in _HOSTED_CALLS:
            conversation.finish_tool(call_id, ToolResult(item.result))
            call.tools.pop()
            add_tool_fees(call.facts, {"type": kind, "action": item.action})

    def _tool_output(self, item: Item) -> None:
        conversation, call_id = self.conversation, item.call_id or ""
        tool, arguments = conversation.open_tools.get(call_id, (None, None))
        result = parse_result(item.output or item.tools, tool)
        conversation.advance_clock(
            conversation.state.now + round(result.ms * 1000)
            if self._is_bare and result.ms
            else self._row_time
        )
        if (
            not self._is_bare
            and (result.ms or 0) * 1000 <= conversation.state.now - conversation.previous_time
        ):
            result.ms = None
        if call_id in self._failed_calls and result.status == "ok" and result.exit_code is None:
            text = result.output if type(result.output) is str else ""
            result.exit_code = self._failed_calls.pop(call_id)
            result.status, result.error = "error", failure_reason(text, result.exit_code)
        self._commands.on_result(call_id, result)
        self._note_branch(arguments, result.output)
        conversation.finish_tool(call_id, result)
        self._calls.call_is_over = self._is_bare
        if tool == "spawn_agent":
            self._link_subagent(spawned_thread(result.output), call_id)

    def _note_branch(self, arguments: Any, output: Any) -> None:
        """Follow a command that switches branch. Only the header names the branch."""
        if type(output) is str and (branch := git.branch_switched_to(output)):
            is_here = (arguments or {}).get("workdir") in (None, self._thread.header.cwd)
            if is_here and git.switches_branch(git.shell_command(arguments)):
                self.conversation.branch, self._state.switched = branch, self._source.offset

    def _link_subagent(self, thread: str | None, call_id: str | None) -> None:
        """Put a thread's span under the tool call that started it."""
        if thread and call_id:
            at, fields = (
                self._row_time or self.conversation.state.now,
                {"parent": tool_span(call_id)},
            )
            data = {"background": True}
            self.conversation.spans.add(
                UPDATE, subagent_span(thread), at, kind="agent", data=data, **fields
            )


FORMAT = Format(name=AGENT.title, recognises=_recognises, read=_read, revision=1)
