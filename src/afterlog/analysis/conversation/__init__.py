"""A run as a conversation: what was asked, what was answered, and the tool calls in between.

A coding agent's session has its prompts on its turns: see `sessions`. A program's are inside its
model calls: see `requests`.
"""

from collections.abc import Callable, Iterator
from operator import itemgetter

from afterlog.analysis.calls import second_reports
from afterlog.analysis.conversation.agents import Agents, is_stored
from afterlog.analysis.conversation.calls import Calls
from afterlog.analysis.conversation.messages import (
    Resolve,
    TranscriptMessage,
    from_user,
    readable,
    reply_parts,
    said,
    text_in,
)
from afterlog.analysis.conversation.requests import Requests
from afterlog.analysis.conversation.sessions import Session
from afterlog.analysis.edits import Edit
from afterlog.analysis.histories import Chats
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.trace import Trace

__all__ = ["TranscriptMessage", "read_conversation", "sub_agent_reader"]

_PROMPT_KEYS = ("prompt", "user_prompt", "input")


def read_conversation(
    trace: Trace,
    resolve: Resolve,
    resolve_history: Resolve,
    edits: dict[str, list[Edit]],
    *,
    whole: bool = False,
) -> list[TranscriptMessage]:
    """Return a run's messages in the order for reading, each with the number of its turn.

    Args:
        trace: The run.
        resolve: Returns a stored value with its content in place of each reference.
        resolve_history: The same, but it may return a chat's messages as a `SharedList`.
        edits: The edits to show with each span, by its id.
        whole: Whether to include thinking, injected text, and whole arguments and results.
    """
    calls = Calls(trace, resolve, edits, whole)
    messages = _Reader(trace, resolve, Chats(resolve_history), calls, whole).read(trace.root, 0)
    turn = 0
    for message in messages:
        turn += message.kind == "prompt"
        message.turn = max(turn, 1)
    return [m for m in messages if whole or m.kind not in ("thinking", "injected")]


def sub_agent_reader(
    trace: Trace, resolve: Resolve, resolve_history: Resolve
) -> Callable[[Span], TranscriptMessage]:
    """Return a function from a sub-agent, or the call that started it, to its task and answer."""
    calls = Calls(trace, resolve, {}, whole=False)
    reader = _Reader(trace, resolve, Chats(resolve_history), calls, whole=False, nested=False)
    return lambda span: reader.sub_agent(span, 0)[0]


class _Reader:
    def __init__(
        self,
        trace: Trace,
        resolve: Resolve,
        chats: Chats,
        calls: Calls,
        whole: bool,
        nested: bool = True,
    ) -> None:
        """Without `nested`, the sub-agents of what is read count as plain tool calls."""
        self._nested = nested
        self._trace, self._resolve, self._whole = trace, resolve, whole
        self._chats, self._calls = chats, calls
        self._agents, self._session = Agents(trace), Session(trace, resolve)
        self._repeated = _repeated_calls(trace)

    def read(self, top: Span, depth: int) -> list[TranscriptMessage]:
        """Return the messages of the agent at `top`, each sub-agent followed by its own."""
        requests = Requests(self._chats, self._calls)
        dated: list[tuple[int, list[TranscriptMessage]]] = []
        replaced = {}  # by id, and kept alive so that no other message gets that id
        for span, is_sub_agent in self._agents.spans_of(top, depth):
            if is_sub_agent or (self._is_tool(span) and not (depth and span is top)):
                is_read = is_sub_agent and self._nested
                messages = self.sub_agent(span, depth) if is_read else [self._calls.tool(span)]
                requested = requests.take_place(span, messages[0])
                replaced[id(requested)] = requested
                dated.append((span.start_us, messages))
                continue
            if self._agents.is_imported(span):
                dated += [(m.start_us, [m]) for m in self._session.messages_of(span)]
            elif span.kind == "agent" or span is top:
                dated += [(m.start_us, [m]) for m in self._own_words(span)]
            if span.kind == "model":
                dated.append((span.start_us, list(self._model_call(span, requests))))
        dated.sort(key=itemgetter(0))
        return [m for _, messages in dated for m in messages if id(m) not in replaced]

    def sub_agent(self, span: Span, depth: int) -> list[TranscriptMessage]:
        """Return the message that stands for a sub-agent, followed by its own."""
        inside = self.read(span, depth + 1)
        head = self._calls.sub_agent(span, inside)
        kept = [m for m in inside if m.kind == "reply" or m.text != head.task]
        for message in kept:
            message.kind = "notice" if message.kind == "prompt" else message.kind
            message.depth, message.parent = message.depth + 1, message.parent or span.id
        return [head, *kept]

    def _is_tool(self, span: Span) -> bool:
        """Return whether a span gets a line as a tool call."""
        parent, children = self._trace.parent(span), self._trace.children(span)
        if not parent:
            return span.kind in TOOL_KINDS and not children
        if _is_script(parent):
            return span.kind != "wait"
        if _is_script(span):
            return all(child.kind == "wait" for child in children)
        return span.kind in TOOL_KINDS and (parent.kind, parent.name) != ("tool", span.name)

    def _model_call(self, call: Span, requests: Requests) -> Iterator[TranscriptMessage]:
        if call.id in self._repeated or call.data.get("aside") or call.name == "compaction":
            return
        # A session has its own prompts and tool calls. A captured request adds what was injected.
        in_session = self._agents.is_imported(call)
        is_whole = not in_session or "parameters" in call.data
        if is_whole and is_stored(call.data.get("input")):
            yield from (
                m for m in requests.new_input(call) if m.kind == "injected" or not in_session
            )
        elif self._whole:
            yield from self._session.injected(call)
        parts = reply_parts(call, self._resolve)
        if thinking := text_in(parts, "thinking"):
            yield said("thinking", thinking, call, name=call.model)
        text = text_in(parts)
        if text and not (call.error and text.startswith(call.error.removesuffix("…"))):
            yield said("reply", text, call, name=call.model, duration_ms=call.duration_ms)
        if call.status == "error":
            yield said("notice", call.error or "The model call failed.", call, status="error")
        if is_whole:
            yield from (m for m in requests.reply(call, parts) if not in_session)

    def _own_words(self, agent: Span) -> Iterator[TranscriptMessage]:
        """Yield an agent's prompt and answer from its own span, if no model call has them."""
        if agent.id not in self._agents.with_requests:
            keys = _PROMPT_KEYS if agent.kind == "agent" else ("prompt",)
            given = next(filter(None, map(agent.data.get, keys)), None)
            yield from from_user(readable(self._resolve(given)), agent)
        if agent.kind == "agent" and agent.id not in self._agents.with_replies:
            answer = said("reply", readable(self._resolve(agent.data.get("output"))), agent)
            answer.start_us = agent.end_us
            yield from [answer] if answer.text else []


def _repeated_calls(trace: Trace) -> set[str]:
    """Return the ids of the model spans whose request and reply another span shows."""
    repeated = set()
    for report, call in second_reports(trace).items():
        has_content = any(is_stored(call.data.get(key)) for key in ("input", "output"))
        repeated.add(report if has_content else call.id)
    return repeated


def _is_script(span: Span) -> bool:
    """Return whether a span is a script of Codex's, whose steps are the real tool calls."""
    return span.name == "exec" and span.kind == "tool" and bool(span.origin)
