"""Telling which spans belong to a run's main agent, and which to its sub-agents."""

from collections.abc import Callable
from typing import Any

from afterlog.model.rows import TOOL_KINDS, Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import NOT_STORED

_CONTAINERS = frozenset({"agent", *TOOL_KINDS})
_MAX_DEPTH = 20


class Agents:
    """The agents of one run.

    An agent or a tool that calls a model is a sub-agent if what it is inside calls one too.
    Otherwise it only groups the conversation, as a workflow groups its agents.

    Attributes:
        is_session: Whether the run was imported from a coding agent's transcript.
        with_requests: The ids of the spans that have a model call with a stored input below them.
        with_replies: The same for an output.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.is_session = is_session(trace)
        self.with_requests = self._above(lambda call: is_stored(call.data.get("input")))
        self.with_replies = self._above(lambda call: is_stored(call.data.get("output")))
        self._with_calls = self._above(lambda call: True)
        self._with_own_calls = self._above(lambda call: True, up_to=_CONTAINERS)

    def is_imported(self, span: Span) -> bool:
        """Return whether a span is the session's own, and not that of a program run inside it."""
        return self.is_session and bool(span.origin)

    def spans_of(self, top: Span, depth: int) -> list[tuple[Span, bool]]:
        """Return one agent's spans in time order, each with whether it is a sub-agent.

        `top` is the run's root or a sub-agent, which `depth` others are around.
        """
        children = self._trace.children
        has_many = sum(child.kind == "agent" for child in children(top)) > 1
        spans, stack = [], [(top, has_many if depth else self.is_session and bool(top.origin))]
        while stack:
            span, is_in_agent = stack.pop()
            is_sub_agent = (
                is_in_agent and span is not top and depth < _MAX_DEPTH and self._is_agent(span)
            )
            spans.append((span, is_sub_agent))
            if not is_sub_agent:
                can_own = span is top or span.kind in _CONTAINERS
                is_in_agent |= can_own and span.id in self._with_own_calls
                stack += [(child, is_in_agent) for child in reversed(children(span))]
        return sorted(spans, key=lambda pair: pair[0].start_us)

    def _is_agent(self, span: Span) -> bool:
        kinds = (other.kind for other in (span, *self._trace.children(span)))
        return span.kind in _CONTAINERS and (span.id in self._with_calls or "agent" in kinds)

    def _above(
        self, is_wanted: Callable[[Span], bool], up_to: frozenset[str] = frozenset()
    ) -> set[str | None]:
        """Return the ids of the ancestors of some model calls, as far as a kind in `up_to`."""
        found: set[str | None] = set()
        for span in reversed(self._trace.spans):
            is_on_the_way = span.id in found and span.kind not in up_to
            if is_on_the_way or (span.kind == "model" and is_wanted(span)):
                found.add(span.parent)
        return found


def is_session(trace: Trace) -> bool:
    """Return whether a run was imported from a coding agent's transcript."""
    root = trace.root
    if root.id == SYNTHETIC_ROOT_ID and any(  # a sub-agent whose session is gone
        top.origin and top.kind == "agent" and "prompt" in top.data for top in trace.children(root)
    ):
        return True
    return bool(root.origin and root.label("session"))


def is_stored(value: Any) -> bool:
    """Return whether a field was recorded, with its content."""
    return value not in (None, NOT_STORED)
