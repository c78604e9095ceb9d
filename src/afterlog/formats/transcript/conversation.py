"""Turning a coding agent's conversation into spans: turns, model calls, tool calls and waits.

A reader sets a checkpoint in its source where each model call begins. So an import only has to save
`ConversationState`, and text that is still needed is read again from the checkpoint.
"""

from typing import Any

from msgspec import Struct

from afterlog.formats.transcript.git import (
    GitEvent,
    commit,
    commit_subjects,
    git_events,
    logged_commits,
    shell_command,
)
from afterlog.formats.transcript.ids import permission_span, root_span, subagent_span, tool_span
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.results import INTERRUPTED, ToolResult
from afterlog.formats.transcript.spans import SpanBuilder, non_empty
from afterlog.formats.transcript.titles import session_title
from afterlog.model.ids import derive_span_id
from afterlog.model.records import START, UPDATE, Outcome
from afterlog.model.times import SECOND
from afterlog.model.tree import NEXT_PROMPT, TURN
from afterlog.model.values import citation

_ON_PERSON = {"on": "person"}
_MAX_DISORDER = 60 * SECOND
_MIN_WAIT = SECOND // 4
_MIN_REQUEST = SECOND // 10
_GIT_EVENTS_KEPT = 30
_QUIET_COMMITS_KEPT = 10


class Trigger(Struct, array_like=True):
    """A prompt or notification that begins a turn if the agent acts on it."""

    key: str
    at: int
    by_person: bool = True


_STORED_NAMES = {
    "last_active": "active",
    "trigger": "cue",
    "provisional_status": "looks_over",
    "has_provisional_end": "looked_over",
}


class ConversationState(Struct, omit_defaults=True, rename=_STORED_NAMES):
    """What is saved between imports. Times are in microseconds.

    Stores hold these fields by name, so a field that is renamed goes in `_STORED_NAMES`.

    Attributes:
        now: The time of the current row.
        last_active: When the agent last did something.
        begun: Whether the session's or sub-agent's span has been started.
        named: Whether the session has been given a name.
        trigger: What will begin the next turn.
        turn: The span of the turn in progress.
        turn_began: When that turn began.
        provisional_status: The turn's status, if it appears to be over but is not marked so.
        has_provisional_end: Whether it ever appeared to be over, so that an end may be stored.
        model: The model that new calls use.
        git_events: Hashes of the latest commits and pull requests, which transcripts repeat.
        quiet_commits: The span of each recent commit whose ID git did not print, by a hash of its
            subject. A later `git log` may show it.
        described: When the session's span last gained data.
    """

    now: int = 0
    last_active: int = 0
    begun: bool = False
    named: bool = False
    trigger: Trigger | None = None
    turn: str | None = None
    turn_began: int = 0
    provisional_status: Outcome | None = None
    has_provisional_end: bool = False
    model: str | None = None
    git_events: list[str] = []
    quiet_commits: dict[str, str] = {}
    described: int = 0


class Conversation:
    """Builds the spans of a session or a sub-agent, as a reader reports what happens in it.

    Args:
        spans: Collects the records.
        state: The saved state, which is updated in place.
        facts: The data for the start of its span.
        agent_id: Set for a sub-agent, which has one span in place of turns.

    Attributes:
        branch: The git branch that new model calls are made on.
        is_excerpt: Whether these are only some of the rows of a sub-agent that has its own file.
    """

    def __init__(
        self,
        spans: SpanBuilder,
        state: ConversationState,
        facts: dict[str, Any],
        agent_id: str | None = None,
    ) -> None:
        self.spans = spans
        self.state = state
        self.facts = facts
        self.is_subagent = agent_id is not None
        self.name = facts.get("agent", "sub-agent")
        self.span = subagent_span(agent_id) if agent_id else root_span(spans.run)
        self.parent = root_span(spans.run)
        self.work_id: str | None = None
        self.branch: str | None = facts.get("branch")
        self.is_excerpt = False
        self.began: int | None = None
        self.call: ModelCall | None = None
        self.open_tools: dict[str, tuple[str, Any]] = {}
        self.previous_time = state.now
        self._pending_input: list[dict[str, Any]] = []
        self._prompt: Any = None

    def advance_clock(self, at: int | None) -> None:
        """Move to a row's time, or by a microsecond if it has none.

        A small step back is only disorder among the rows, so then the file's order wins.
        """
        now = self.state.now
        if at is None or now - _MAX_DISORDER < at <= now:
            at = now + 1
        self.state.now = at
        self.previous_time = now if 0 < now < at else at

    def add_input(self, role: str, content: Any, **fields: Any) -> None:
        """Add a message to the input of the next model call, unless the user has deleted it."""
        state = self.state
        since = max(state.last_active, state.trigger.at if state.trigger else 0) or state.now
        if content and not self.spans.is_deleted(since):
            self._pending_input.append({"role": role, "content": content, **fields})

    def note_trigger(self, key: str, prompt: Any = None, *, by_person: bool = True) -> None:
        """Note something that may begin a turn. `key` identifies it in the source."""
        if by_person or self.state.provisional_status:
            self._close_unmarked_turn()
        if not (self.state.turn or (self.state.trigger and not by_person)):
            self.state.trigger, self._prompt = Trigger(key, self.state.now, by_person), prompt

    def begin_turn(self, prompt: str | None = None) -> str:
        """Return the span of the turn in progress, or begin a new turn from the latest trigger."""
        state, prompt = self.state, prompt or self._prompt
        if state.turn:
            return state.turn
        trigger = state.trigger or Trigger(str(state.now), self.previous_time)
        title = session_title(prompt) if prompt and trigger.by_person and not state.named else None
        if self.is_subagent:
            state.turn = self.span
            if state.begun:
                self._add_wait(trigger, NEXT_PROMPT)
            self._start_own_span(self.began or trigger.at, self.name, prompt=prompt)
        else:
            state.turn = derive_span_id(TURN, trigger.key)
            if title and state.begun:
                self.spans.add(UPDATE, self.span, trigger.at, name=title)
            state.named |= bool(state.trigger and trigger.by_person and title != "/clear")
            self._end_idle_period(trigger, title)
            data = non_empty(prompt=prompt, by=None if trigger.by_person else "agent")
            self.spans.start(state.turn, trigger.at, self.span, "step", TURN, data=data)
        if self.work_id:
            self.spans.add(UPDATE, state.turn, trigger.at, call=self.work_id)
        state.turn_began = state.last_active = trigger.at
        state.trigger = state.provisional_status = self._prompt = None
        state.has_provisional_end = self.is_subagent and state.has_provisional_end
        return state.turn

    def end_turn(self, status: Outcome | None = None, error: str | None = None) -> None:
        """End the turn in progress, at the current time."""
        if self.state.turn:
            self.state.last_active = self.state.now
        self._end_turn(status or self.state.provisional_status or "ok", error)

    def interrupt(self, reason: str = INTERRUPTED) -> None:
        """Cancel the turn in progress, with its model call and its open tool calls."""
        state, call = self.state, self.call
        if not state.turn:
            return
        if call and not (call.tools or call.is_complete):
            call.stop(state.now, "cancelled", reason)
        elif (
            not (self.open_tools or state.provisional_status)
            and state.now - self.previous_time > _MIN_REQUEST
        ):
            self.start_call().stop(state.now, "cancelled", reason)
        for call_id in list(self.open_tools):
            self.finish_tool(call_id, ToolResult(None, "cancelled", reason))
        self.end_turn("cancelled", reason)

    def start_call(self, key: str | None = None) -> ModelCall:
        """Start a model call at the previous row's time, the earliest that it could be sent."""
        self._end_call()
        turn = self.begin_turn()
        span = self.call_span(key)
        began = max(self.previous_time, self.state.turn_began)
        self.spans.start(
            span, began, turn, "model", "chat", data=non_empty(input=self._pending_input)
        )
        self._pending_input, self.open_tools, self.state.provisional_status = [], {}, None
        self.state.last_active = self.state.now
        self.call = ModelCall(self.spans, span, turn, began)
        self.call.model, self.call.facts["branch"] = self.state.model, self.branch
        return self.call

    def note_if_discarded(self, next_reply: str | None) -> None:
        """Mark the last reply as thrown away if it was cut off, and another follows unprompted."""
        call = self.call
        was_cut_off = call and call.facts.get("stop_reason") == "max_tokens"
        if call and was_cut_off and call.id != next_reply and not self._pending_input:
            call.facts["discarded"] = True

    def call_span(self, key: str | None) -> str:
        """Return the span ID of the model call with this key in the source."""
        return derive_span_id("model", self.span, key or str(self.state.now))

    def note_reply(self, call: ModelCall, *, final: bool) -> None:
        """Note that part of a reply arrived. `final` says that it appears to end the turn."""
        self.state.last_active = self.state.now
        self.state.provisional_status = call.status if final and not call.tools else None
        self.state.has_provisional_end |= bool(self.state.provisional_status)

    def start_tool(self, call_id: str, name: str, arguments: Any, *, shared: bool = False) -> None:
        """Start a tool call. `shared` says that its ID is unique across all sessions."""
        if self.call:
            self.call.tools.append(name)
        self.open_tools[call_id] = name, arguments
        turn, self.state.provisional_status = self.begin_turn(), None
        call, data = call_id if shared else None, {"input": arguments}
        self.spans.start(
            tool_span(call_id), self.state.now, turn, "tool", name, call=call, data=data
        )

    def finish_tool(self, call_id: str, result: ToolResult) -> None:
        """End a tool call, and add its result to the input of the next model call."""
        span, now = tool_span(call_id), self.state.now
        name, arguments = self.open_tools.pop(call_id, (None, None))
        # The call's own row may be lost, and a span with no parent would be a second root.
        fields: dict[str, Any] = (
            {} if name else {"parent": self.state.turn or self.span, "kind": "tool"}
        )
        output = result.whole or result.output
        data = non_empty(output=output, exit_code=result.exit_code, **result.facts)
        self.spans.end(
            span, now, result.status, error=result.error, ms=result.ms, data=data, **fields
        )
        if type(output) is str:
            self.note_git_output(shell_command(arguments), output, span)
        if result.waited_for:
            wait = permission_span(call_id)
            self.spans.start(
                wait, self.previous_time, span, "wait", result.waited_for, data=_ON_PERSON
            )
            self.spans.end(wait, now)
        content = result.output if result.whole else citation(span)
        self.add_input("tool", content, name=name, span=span)
        if self.state.turn:
            self.state.last_active = now

    def add_compaction(self, began: int | None, **facts: Any) -> str:
        """Add a compaction that ends now, and return its span.

        No transcript has the model call that wrote the summary, but `began` may give its start.
        """
        state = self.state
        span = derive_span_id("compaction", self.span, str(state.now))
        if state.provisional_status:
            self._close_unmarked_turn()
        start = min(max(began or state.now, state.last_active), state.now)
        if not state.turn:
            self._end_idle_period(Trigger(span, start))
        kind = "model" if began else "step"
        self.spans.start(span, start, state.turn or self.span, kind, "compaction")
        self.spans.event("compaction", span, state.now, **facts)
        self.spans.end(span, state.now)
        state.last_active, state.trigger = state.now, None
        return span

    def event(self, type: str, **data: Any) -> None:
        """Add an event to the turn in progress, or else to the session."""
        if self.state.begun:
            self.spans.event(type, self.state.turn or self.span, self.state.now, **data)

    def note_git_output(self, command: str, output: str, span: str) -> None:
        """Add the commits and pull requests that a tool's output shows, with earlier quiet ones."""
        quiet = self.state.quiet_commits
        quiet.update((derive_span_id(subject), span) for subject in commit_subjects(command))
        for event in git_events(command, output):
            self.add_git_event(event, span)
        for commit_id, subject in logged_commits(output) if quiet else ():
            if made_by := quiet.pop(derive_span_id(subject), None):
                self.add_git_event(commit(commit_id, subject, self.branch), made_by)
        self.state.quiet_commits = dict(list(quiet.items())[-_QUIET_COMMITS_KEPT:])

    def add_git_event(self, event: GitEvent, span: str | None = None) -> None:
        """Add a commit or a pull request once, to a span or else to the session."""
        state, (type, data) = self.state, event
        key = derive_span_id(data.get("url") or data["id"][:7])
        if state.begun and key not in state.git_events:
            state.git_events = [*state.git_events, key][-_GIT_EVENTS_KEPT:]
            self.spans.event(type, span or state.turn or self.span, state.now, key, **data)

    def describe(self, **data: Any) -> None:
        """Add data to the session's span, in place of any earlier values."""
        state = self.state
        if state.begun and not self.is_subagent:
            state.described = max(state.now, state.described + 1)
            self.spans.add(UPDATE, self.span, state.described, data=data)

    def state_usage(
        self, cost_usd: float | None, models: dict[str, dict[str, Any]], *, incomplete: bool = False
    ) -> None:
        """Keep the agent's own totals for the whole session so far.

        Args:
            cost_usd: What it says that the session cost.
            models: By model, its `cost_usd`, `web_searches` and token counts, named as in `Usage`.
            incomplete: Whether it could not price some model.
        """
        stated = non_empty(cost_usd=cost_usd, models=models, incomplete=incomplete or None)
        self.describe(stated_usage={**(stated or {}), "until_us": self.state.now})

    def rename(self, title: str | None) -> None:
        """Give the session a new name."""
        if title and self.state.begun and not self.is_subagent:
            self.advance_clock(None)
            self.state.named = True
            self.spans.add(UPDATE, self.span, self.state.now, name=title)

    def flush(self) -> None:
        """Write what is known at the current end of the file, as later rows may never come."""
        state = self.state
        if self.call:
            self.call.write_end()
        if state.turn and state.provisional_status:
            error = self.call.error if self.call else None
            self.spans.end(state.turn, state.last_active, state.provisional_status, error=error)
        elif state.turn and state.has_provisional_end:
            self.spans.add(
                UPDATE, state.turn, state.now, ms=max(0, state.now - state.turn_began) / 1000
            )
        self.spans.flush_starts()

    def _start_own_span(self, at: int, name: str, **facts: Any) -> None:
        if not self.state.begun:
            self.state.begun = True
            parent = self.parent if self.is_subagent else None
            data = non_empty(**self.facts, **facts)
            self.spans.add(START, self.span, at, parent=parent, kind="agent", name=name, data=data)

    def _end_idle_period(self, trigger: Trigger, title: str | None = None) -> None:
        """Add the wait between the last activity and a trigger, or start the session's span."""
        if self.state.begun and not self.is_subagent:
            if trigger.by_person:
                self._add_wait(trigger, NEXT_PROMPT, _ON_PERSON)
            else:
                self._add_wait(trigger, "background task")
        self._start_own_span(self.began or trigger.at, title or self.name)

    def _add_wait(self, trigger: Trigger, name: str, data: dict[str, Any] | None = None) -> None:
        """Add a wait from the last activity to a trigger, unless it is very short."""
        idle = self.state.last_active
        if idle and idle + _MIN_WAIT < trigger.at:
            key = f"{self.span} {trigger.key}" if self.is_subagent else trigger.key
            wait = derive_span_id("wait", key)
            self.spans.start(wait, idle, self.span, "wait", name, data=data)
            self.spans.end(wait, trigger.at)

    def _close_unmarked_turn(self) -> None:
        """Close the current turn because something new begins, though its end was not marked."""
        state = self.state
        if state.provisional_status:
            self._end_turn(state.provisional_status, None)
        elif self.open_tools or (self.call and not self.call.status):
            self.flush()
            state.turn = self.call = None
            self.open_tools = {}
        else:
            self._end_turn("cancelled", "no reply before the next prompt")

    def _end_turn(self, status: Outcome, error: str | None) -> None:
        if self.state.turn:
            error = error or (self.call.error if self.call else None)
            self._end_call()
            self.spans.end(self.state.turn, self.state.last_active, status, error=error)
        self.state.turn = self.state.provisional_status = None

    def _end_call(self) -> None:
        if self.call:
            self.call.write_end()
        self.call = None
