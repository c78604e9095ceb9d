"""A coding agent's conversation as spans: what the three kinds of transcript have in common.

A reader pins its source where each model call begins. So `Position` is all that an import has
to save, and the text that is still wanted is read again from there.
"""

from typing import Any

from msgspec import Struct

from afterlog.formats.agents.ids import permission_span, root_span, subagent_span, tool_span
from afterlog.formats.transcript.model_call import ModelCall
from afterlog.formats.transcript.results import INTERRUPTED, ToolResult, first_line
from afterlog.formats.transcript.spans import Spans, given
from afterlog.model.ids import derive_span_id
from afterlog.model.records import START, UPDATE, Outcome
from afterlog.model.times import SECOND
from afterlog.model.tree import TURN
from afterlog.model.values import citation

PERSON = {"on": "person"}
_LONGEST_STEP_BACK = 60 * SECOND
_SHORTEST_WAIT = SECOND // 4
_SHORTEST_REQUEST = SECOND // 10


class Cue(Struct, array_like=True):
    """Something that begins a turn if the agent acts on it."""

    key: str
    at: int
    by_person: bool = True


class Position(Struct, omit_defaults=True):
    """`active` is when the agent last did something. `looks_over` is how a turn would end now."""

    now: int = 0
    active: int = 0
    begun: bool = False
    named: bool = False
    cue: Cue | None = None
    turn: str | None = None
    turn_began: int = 0
    looks_over: Outcome | None = None
    looked_over: bool = False
    model: str | None = None


class Conversation:
    """A session or, given `agent_id`, a sub-agent, whose one span stands in for its turns."""

    def __init__(
        self, spans: Spans, position: Position, facts: dict[str, Any], agent_id: str | None = None
    ) -> None:
        self.spans = spans
        self.at = position
        self.facts = facts
        self.is_subagent = agent_id is not None
        self.name = facts.get("agent", "sub-agent")
        self.span = subagent_span(agent_id) if agent_id else root_span(spans.run)
        self.parent = root_span(spans.run)
        self.began: int | None = None
        self.call: ModelCall | None = None
        self.open_tools: dict[str, tuple[str, Any]] = {}
        self.before = position.now
        self._unsent: list[dict[str, Any]] = []
        self._prompt: Any = None

    def tick(self, at: int | None) -> None:
        """Go to a row's time. A small step back is only disorder, so the file's order wins."""
        now = self.at.now
        if at is None or now - _LONGEST_STEP_BACK < at <= now:
            at = now + 1
        self.at.now = at
        self.before = now if 0 < now < at else at

    def tell(self, role: str, content: Any, **fields: Any) -> None:
        """A message that the next model call is given."""
        since = max(self.at.active, self.at.cue.at if self.at.cue else 0) or self.at.now
        if content and not self.spans.is_deleted(since):
            self._unsent.append({"role": role, "content": content, **fields})

    def cue(self, key: str, prompt: Any = None, *, by_person: bool = True) -> None:
        if by_person or self.at.looks_over:
            self._leave_turn()
        if not (self.at.turn or (self.at.cue and not by_person)):
            self.at.cue, self._prompt = Cue(key, self.at.now, by_person), prompt

    def begin_turn(self, prompt: str | None = None) -> str:
        """The turn that is under way, or else a new one from the latest cue."""
        at, prompt = self.at, prompt or self._prompt
        if at.turn:
            return at.turn
        cue = at.cue or Cue(str(at.now), self.before)
        title = first_line(prompt) if prompt and cue.by_person else None
        if self.is_subagent:
            at.turn = self.span
            self._begin(self.began or cue.at, self.name, prompt=prompt)
        else:
            at.turn = derive_span_id(TURN, cue.key)
            if title and at.begun and not at.named:
                self.spans.add(UPDATE, self.span, cue.at, name=title)
            at.named |= bool(at.cue and cue.by_person)
            self._wake(cue, title)
            self.spans.start(at.turn, cue.at, self.span, "step", TURN, data=given(prompt=prompt))
        at.turn_began = at.active = cue.at
        at.cue = at.looks_over = self._prompt = None
        at.looked_over = self.is_subagent and at.looked_over
        return at.turn

    def end_turn(self, status: Outcome | None = None, error: str | None = None) -> None:
        self.at.active = self.at.now if self.at.turn else self.at.active
        self._end_turn(status or self.at.looks_over or "ok", error)

    def interrupt(self, reason: str = INTERRUPTED) -> None:
        at, call = self.at, self.call
        if not at.turn:
            return
        if call and not (call.tools or call.is_whole):
            call.stop(at.now, "cancelled", reason)
        elif not (self.open_tools or at.looks_over) and at.now - self.before > _SHORTEST_REQUEST:
            self.ask().stop(at.now, "cancelled", reason)
        for call_id in list(self.open_tools):
            self.finish_tool(call_id, ToolResult(None, "cancelled", reason))
        self.end_turn("cancelled", reason)

    def ask(self, key: str | None = None) -> ModelCall:
        """A model call, from the row before this one: when its request could have been sent."""
        self._end_call()
        turn = self.begin_turn()
        span = self.call_span(key)
        began = max(self.before, self.at.turn_began)
        self.spans.start(span, began, turn, "model", "chat", data=given(input=self._unsent))
        self._unsent, self.open_tools, self.at.looks_over = [], {}, None
        self.at.active = self.at.now
        self.call = ModelCall(self.spans, span, turn, began)
        self.call.model = self.at.model
        return self.call

    def call_span(self, key: str | None) -> str:
        return derive_span_id("model", self.span, key or str(self.at.now))

    def replied(self, call: ModelCall, *, final: bool) -> None:
        """If `final`, the reply so far looks like the last of its turn."""
        self.at.active = self.at.now
        self.at.looks_over = call.status if final and not call.tools else None
        self.at.looked_over |= bool(self.at.looks_over)

    def start_tool(self, call_id: str, name: str, arguments: Any, *, shared: bool = False) -> None:
        if self.call:
            self.call.tools.append(name)
        self.open_tools[call_id] = name, arguments
        turn, self.at.looks_over = self.begin_turn(), None
        fields = {"call": call_id if shared else None, "data": {"input": arguments}}
        self.spans.start(tool_span(call_id), self.at.now, turn, "tool", name, **fields)

    def finish_tool(self, call_id: str, result: ToolResult) -> None:
        span, now = tool_span(call_id), self.at.now
        name, _ = self.open_tools.pop(call_id, (None, None))
        # The call's own row may be lost, and a span with no parent would be a second root.
        place = {} if name else {"parent": self.at.turn or self.span, "kind": "tool"}
        data = given(output=result.whole or result.output, exit_code=result.exit_code)
        self.spans.end(
            span, now, result.status, error=result.error, ms=result.ms, data=data, **place
        )
        if result.waited_for:
            wait = permission_span(call_id)
            self.spans.start(wait, self.before, span, "wait", result.waited_for, data=PERSON)
            self.spans.end(wait, now)
        told = result.output if result.whole else citation(span)
        self.tell("tool", told, name=name, span=span)
        if self.at.turn:
            self.at.active = now

    def compacted(self, began: int | None, **facts: Any) -> str:
        """The summary's model call is in no transcript, but its time may be known."""
        at = self.at
        span = derive_span_id("compaction", self.span, str(at.now))
        if at.looks_over:
            self._leave_turn()
        start = min(max(began or at.now, at.active), at.now)
        if not at.turn:
            self._wake(Cue(span, start))
        kind = "model" if began else "step"
        self.spans.start(span, start, at.turn or self.span, kind, "compaction")
        self.spans.event("compaction", span, at.now, **facts)
        self.spans.end(span, at.now)
        at.active, at.cue = at.now, None
        return span

    def event(self, type: str, **data: Any) -> None:
        if self.at.begun:
            self.spans.event(type, self.at.turn or self.span, self.at.now, **data)

    def rename(self, title: str | None) -> None:
        if title and self.at.begun and not self.is_subagent:
            self.tick(None)
            self.at.named = True
            self.spans.add(UPDATE, self.span, self.at.now, name=title)

    def pause(self) -> None:
        """The file ends here, for now. Write the ends that may never be marked."""
        at = self.at
        if self.call:
            self.call.write_end()
        if at.turn and at.looks_over:
            self.spans.end(at.turn, at.active, at.looks_over, error=self.call and self.call.error)
        elif at.turn and at.looked_over:
            self.spans.add(UPDATE, at.turn, at.now, ms=max(0, at.now - at.turn_began) / 1000)
        self.spans.release()

    def _begin(self, at: int, name: str, **facts: Any) -> None:
        if not self.at.begun:
            self.at.begun = True
            parent = self.parent if self.is_subagent else None
            data = given(**self.facts, **facts)
            self.spans.add(START, self.span, at, parent=parent, kind="agent", name=name, data=data)

    def _wake(self, cue: Cue, title: str | None = None) -> None:
        idle = self.at.active
        if self.at.begun and idle + _SHORTEST_WAIT < cue.at and not self.is_subagent:
            wait = derive_span_id("wait", cue.key)
            name, data = ("next prompt", PERSON) if cue.by_person else ("background task", None)
            self.spans.start(wait, idle, self.span, "wait", name, data=data)
            self.spans.end(wait, cue.at)
        self._begin(self.began or cue.at, title or self.name)

    def _leave_turn(self) -> None:
        """Something new begins, though the turn's end was never marked."""
        at = self.at
        if at.looks_over:
            self._end_turn(at.looks_over, None)
        elif self.open_tools or (self.call and not self.call.status):
            self.pause()
            at.turn = self.call = None
            self.open_tools = {}
        else:
            self._end_turn("cancelled", "no reply before the next prompt")

    def _end_turn(self, status: Outcome, error: str | None) -> None:
        if self.at.turn:
            error = error or (self.call.error if self.call else None)
            self._end_call()
            self.spans.end(self.at.turn, self.at.active, status, error=error)
        self.at.turn = self.at.looks_over = None

    def _end_call(self) -> None:
        if self.call:
            self.call.write_end()
        self.call = None
