"""Adding a span for each tool call that the messages show and no span records."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from afterlog.analysis.roles import normalize_name
from afterlog.analysis.tool_steps.results import read_result
from afterlog.analysis.tool_steps.tool_calls import Content, ToolCall, find_tool_calls
from afterlog.model.ids import derive_span_id
from afterlog.model.rows import Span

DERIVED = "derived"
"""The field that marks a span which was worked out from the messages."""

_NEVER = 2**63
_START = attrgetter("start_us")


def with_tool_steps(spans: list[Span], content: Content) -> list[Span]:
    """Return a run's spans, in tree order, with the derived tool steps among them."""
    calls = sorted((s for s in spans if s.kind == "model" and "api" in s.data), key=_START)
    if not calls or not (tool_calls := find_tool_calls(calls, content)):
        return spans
    by_id = {span.id: span for span in spans}
    recorded = _RecordedSteps(spans, by_id)
    steps = []
    for _, group in groupby(tool_calls, lambda tool_call: tool_call.asked_by.id):
        # With no result, it is a structured reply, or the program never ran it, unless that
        # program is still at it or died there.
        asked = list(group)
        is_in_flight = asked[0].asked_by is calls[-1] and spans[0].is_open
        for number, tool_call in recorded.leave_out(asked):
            if (tool_call.result or is_in_flight) and (parent := _parent(tool_call, by_id)):
                steps.append(_step(tool_call, number, parent, content))
    return _in_tree_order(spans, steps) if steps else spans


class _RecordedSteps:
    """The spans in which a program, a framework or a transcript may have recorded a tool call."""

    def __init__(self, spans: list[Span], by_id: dict[str, Span]) -> None:
        self._ids = {span.call for span in spans if span.kind == "tool"}
        self._tool_starts: list[int] = []
        self._by_name: defaultdict[str, list[Span]] = defaultdict(list)
        for span in sorted(spans[1:], key=_START):
            # A tool inside a model call is the server's own.
            if span.kind != "model" and by_id[span.parent or ""].kind != "model":
                self._by_name[normalize_name(span.name)].append(span)
                if span.kind == "tool":
                    self._tool_starts.append(span.start_us)

    def leave_out(self, asked: list[ToolCall]) -> list[tuple[int, ToolCall]]:
        """Return those of one reply's tool calls that have no span, each with its place.

        A span of any kind counts if it has the tool's name, and began before the result was sent.
        If a tool span of another name began then, it may be any of them, and none is returned.
        """
        since = asked[0].asked_by.start_us
        until = max((call.sent_by.start_us for call in asked if call.sent_by), default=_NEVER)
        other_tools = bisect_right(self._tool_starts, until) - bisect_left(self._tool_starts, since)
        names = set()
        for name in {normalize_name(call.request.name) for call in asked}:
            spans = self._by_name.get(name, [])
            first = bisect_left(spans, since, key=_START)
            if named := spans[first : bisect_right(spans, until, key=_START)]:
                names.add(name)
                other_tools -= sum(span.kind == "tool" for span in named)
        return [
            (number, call)
            for number, call in enumerate(() if other_tools else asked)
            if normalize_name(call.request.name) not in names and call.request.id not in self._ids
        ]


def _parent(tool_call: ToolCall, by_id: dict[str, Span]) -> Span | None:
    """Return the innermost span around both model calls, or with no result, the innermost open one.

    The spans' times might say more, but would then make two runs of one program differ.
    """
    around = _ancestors(tool_call.asked_by, by_id)
    if not tool_call.sent_by:
        return next((span for span in around if span.is_open), None)
    shared = {span.id for span in _ancestors(tool_call.sent_by, by_id)}
    return next((span for span in around if span.id in shared), None)


def _ancestors(span: Span, by_id: dict[str, Span]) -> Iterator[Span]:
    """Yield the spans around a span, innermost first, that are not model calls."""
    while span.parent in by_id:
        span = by_id[span.parent]
        if span.kind != "model":
            yield span


def _step(tool_call: ToolCall, number: int, parent: Span, content: Content) -> Span:
    call, sent_by = tool_call.asked_by, tool_call.sent_by
    end_us = max(call.end_us, min(sent_by.start_us if sent_by else _NEVER, parent.end_us))
    step = Span(
        run=call.run,
        id=derive_span_id("tool step", call.id, str(number)),
        start_us=call.end_us,
        end_us=end_us,
        parent=parent.id,
        kind="tool",
        name=tool_call.request.name or "tool",
        data={"input": tool_call.arguments, DERIVED: True},
        source=call.source,
        call=tool_call.request.id or None,
        writer=call.writer,
        depth=parent.depth + 1,
        agent=call.agent,
        stage=call.stage,
    )
    if not tool_call.result:
        step.status = parent.status
        return step
    output, exit_code, step.error = read_result(tool_call.result, content.resolve)
    step.status = "ok" if step.error is None else "error"
    step.duration_ms = (step.end_us - step.start_us) / 1000
    step.data |= {"output": output} | ({} if exit_code is None else {"exit_code": exit_code})
    return step


def _in_tree_order(spans: list[Span], steps: list[Span]) -> list[Span]:
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in (*spans[1:], *steps):
        children[span.parent].append(span)
    ordered, stack = [], [spans[0]]
    while stack:
        ordered.append(span := stack.pop())
        stack += sorted(children.get(span.id, ()), key=_START)[::-1]
    return ordered
