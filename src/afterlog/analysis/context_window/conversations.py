"""Linking a run's model calls into conversations, and finding what came between two calls.

A coding agent's transcript stores only the new messages of each call. An instrumented client stores
each whole request: see `requests`. A call with no stored input follows its agent's last call, with
the results of the tools that ran in between.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from afterlog.analysis.context_window.items import (
    BYTES_PER_TOKEN,
    Arrival,
    Call,
    Item,
    Resolve,
    item_name,
    loads_tools,
    prompt_item,
    result_item,
    size_of,
)
from afterlog.analysis.context_window.requests import DEFINITIONS, Requests
from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import REPLAY_OF
from afterlog.model.values import NOT_STORED, citation, is_ref


def link_calls(trace: Trace, resolve: Resolve, resolve_history: Resolve) -> list[Call]:
    """Return the run's model calls in time order, each linked to the one that it continues.

    Args:
        trace: The run.
        resolve: Returns a stored value with its content in place of each reference.
        resolve_history: The same, but it may return a chat's messages as a `SharedList`.
    """
    return _Linker(trace, resolve, resolve_history).calls()


class _Linker:
    def __init__(self, trace: Trace, resolve: Resolve, resolve_history: Resolve) -> None:
        self._trace, self._resolve = trace, resolve
        self._requests = Requests(trace.root, resolve, resolve_history)
        self._agents: dict[str | None, str] = {}
        self._tools: defaultdict[str, list[Span]] = defaultdict(list)
        self._compactions: defaultdict[str, list[Span]] = defaultdict(list)
        self._unsent: defaultdict[str, list[Span]] = defaultdict(list)
        self._latest: dict[str, Call] = {}
        self._index_spans()

    def calls(self) -> list[Call]:
        calls = []
        for span in _model_calls(self._trace):
            call = Call(span, self._agents[span.id])
            if not span.usage:  # it failed, so the next call is the first to pay for its messages
                self._unsent[call.conversation].append(span)
                continue
            latest = self._latest.get(call.conversation)
            if span.name == "advisor" or "aside" in span.data:  # it had a prompt of its own
                call.conversation = span.id
            elif self._has_whole_request(span):
                self._requests.link(call, latest, self._tools_between)
            elif span.origin and self._trace.root.label("session"):
                self._link_by_transcript(call, latest)
            elif latest and _may_continue(latest, call):
                call.previous = latest
                call.arrivals = list(map(self._result, self._tools_between(latest, call)))
            if call.previous:
                call.compaction = self._compaction_between(call.previous, call)
            elif not call.arrivals:
                call.arrivals = [self._whole_start(call)]
            call.reply_size += sum(self._size(span, key) or 0 for key in ("output", "thinking"))
            self._latest[call.conversation] = call
            calls.append(call)
        return calls

    def _index_spans(self) -> None:
        """Find the agent that each span belongs to, and list each agent's tools and compactions."""
        for span in self._trace.spans:
            above = self._agents.get(span.parent, span.id)
            parent = self._trace.parent(span)
            is_boundary = (
                span.kind in ("agent", *TOOL_KINDS) or not parent or parent.run != span.run
            )
            self._agents[span.id] = span.id if is_boundary else above
            if span.kind in TOOL_KINDS:
                self._tools[above].append(span)
        for event in self._trace.events:
            if event.type == "compaction" and (step := self._trace.by_id.get(event.span or "")):
                marker = Span(step.run, step.id, event.ts_us, event.ts_us, data=step.data)
                self._compactions[self._agents[step.id]].append(marker)
        for tools in self._tools.values():
            tools.sort(key=attrgetter("start_us"))

    def _has_whole_request(self, span: Span) -> bool:
        if span.data.get("input") in (None, NOT_STORED):
            return False
        is_from_transcript = span.origin and self._trace.root.label("session")
        return not is_from_transcript or "parameters" in span.data

    def _link_by_transcript(self, call: Call, latest: Call | None) -> None:
        messages = self._new_messages(call)
        call.previous = latest
        tools = self._tools_between(latest, call) if latest else []
        if latest:
            latest.reply_size += sum(self._size(tool, "input") or 0 for tool in tools)
        if messages:
            added = [message for message in messages if message.get("name") not in DEFINITIONS]
            call.arrivals = [self._arrival(call.span, message) for message in added]
        else:
            call.arrivals = list(map(self._result, tools))
        if any(loads_tools(tool.data.get("output")) for tool in tools):
            call.changed = "more tools were loaded"
        self._requests.link_definitions(call, messages)

    def _new_messages(self, call: Call) -> list[dict[str, Any]]:
        messages = []
        for span in (*self._unsent.pop(call.conversation, ()), call.span):
            stored = span.data.get("input")
            if type(listed := self._resolve(stored) if is_ref(stored) else stored) is list:
                messages += [message for message in listed if type(message) is dict]
        return messages

    def _whole_start(self, call: Call) -> Arrival:
        agent = self._trace.by_id[call.conversation]
        whose = "" if agent is self._trace.root else f" of {agent.name}"
        name = item_name(f"instructions, tools and first messages{whose}")
        return Arrival(Item(call.span.id, "start", name), None)

    def _arrival(self, call: Span, message: dict[str, Any]) -> Arrival:
        """Return the item for one new message of a transcript."""
        content = message.get("content")
        if tool := self._trace.by_id.get(str(message.get("span"))):
            if content == citation(tool.id):
                return self._result(tool)
            item = result_item(tool, self._trace.root)
        elif message.get("role") == "system":
            item = Item(call.id, "prompt", f"added by the agent: {message.get('name') or 'note'}")
        else:
            item = prompt_item(call, content)
        return Arrival(item, size_of(content, self._resolve))

    def _result(self, tool: Span) -> Arrival:
        return Arrival(result_item(tool, self._trace.root), self._size(tool, "output"))

    def _size(self, span: Span, key: str) -> int | None:
        return size_of(span.data.get(key), self._resolve)

    def _tools_between(self, earlier: Call, later: Call) -> list[Span]:
        return _between(self._tools[later.conversation], earlier, later)

    def _compaction_between(self, earlier: Call, later: Call) -> Arrival | None:
        if not (markers := _between(self._compactions[later.conversation], earlier, later)):
            return None
        summary = Item(markers[-1].id, "summary", "summary of the conversation so far")
        return Arrival(summary, self._size(markers[-1], "output"))


def _between(spans: list[Span], earlier: Call, later: Call) -> list[Span]:
    """Return the spans that start after one call does, up to the start of a later one."""
    start = attrgetter("start_us")
    first, end = (bisect_right(spans, call.span.start_us, key=start) for call in (earlier, later))
    return spans[first:end]


def _may_continue(before: Call, call: Call) -> bool:
    """Return whether a prompt that was not stored has room for an earlier call and its reply."""
    least_growth = before.reply_size / BYTES_PER_TOKEN / 2
    return before.span.end_us <= call.span.start_us and call.tokens - before.tokens > least_growth


def _model_calls(trace: Trace) -> Iterator[Span]:
    """Yield each model call once, in time order.

    The calls that a fork replays cost nothing, but they are what filled its window.
    """
    seen = {span.call for span in trace.spans if span.usage and not span.duplicate}
    for span in sorted(trace.spans, key=attrgetter("start_us")):
        is_replay = span.call and span.call not in seen and not trace.children(span)
        if span.is_call and (not span.duplicate or is_replay or span.label(REPLAY_OF)):
            seen.add(span.call)
            yield span
