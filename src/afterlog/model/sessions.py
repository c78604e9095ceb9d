"""Nesting the commands that an agent ran under the tool calls that ran them.

A command that is wrapped with `afterlog run` is a run of its own, which names the agent's session.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from afterlog.model.captured import join_capture, ran_session
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import main_argument

_WORD = re.compile(r"\w+")
_MAX_CANDIDATES = 64
"""How many of the spans that are open when a command starts are looked at for its caller."""


def nest_runs(traces: Sequence[Trace]) -> Trace:
    """Return one trace for a session, followed by the runs of the commands that began in it.

    Each command goes under its tool call, so that its time counts once. The given spans are changed
    in place, and each still names the run that it came from. A captured command that ran the
    session itself is joined with it: see `captured`.
    """
    session_trace, *others = traces
    if not others:
        return session_trace
    commands = []
    for other in others:
        if ran_session(other, session_trace):
            session_trace, rest = join_capture(session_trace, other)
            commands += [rest] if rest else []
        else:
            commands.append(other)
    traces = [session_trace, *commands]
    top_spans = [
        (top, command.run.session or "") for command in commands for top in _top_spans(command)
    ]
    top_spans.sort(key=lambda pair: pair[0].start_us)
    taken = set(session_trace.by_id)
    for command in commands:
        _make_ids_unique(command.spans, taken)
    spans = session_trace.spans + [
        span for command in commands for span in command.spans[_has_synthetic_root(command) :]
    ]
    callers: dict[str | None, list[Span]] = {}
    waiting = {trace.run.id: _possible_callers(trace) for trace in traces}
    roots = {command.run.id: _top_spans(command)[0] for command in commands} | {
        session_trace.run.id: session_trace.root
    }
    for root, session in top_spans:
        open_spans, upcoming = callers.setdefault(session, []), waiting[session]
        while upcoming and upcoming[-1].start_us <= root.start_us:
            open_spans.append(upcoming.pop())
        open_spans[:] = [span for span in open_spans if _lasts_until(span, root.start_us)][
            -_MAX_CANDIDATES:
        ]
        best_caller = max(
            open_spans, key=lambda span: _caller_score(span, root), default=roots[session]
        )
        root.parent = session_trace.by_id.get(root.label("session_call") or "", best_caller).id
    run = replace(session_trace.run, end_us=max(trace.run.end_us for trace in traces))
    events = sorted(
        (event for trace in traces for event in trace.events), key=lambda event: event.ts_us
    )
    return Trace(run, _in_tree_order(spans), events)


def _top_spans(trace: Trace) -> list[Span]:
    """Return a run's top spans. Commands that share a run may come from different tool calls."""
    return trace.children(trace.root) if _has_synthetic_root(trace) else [trace.root]


def _has_synthetic_root(trace: Trace) -> bool:
    return trace.root.id.endswith(SYNTHETIC_ROOT_ID)


def _make_ids_unique(spans: list[Span], taken: set[str]) -> None:
    """Prefix the span ids that are taken already: an id is unique only within its run."""
    names = {span.id: f"{span.run}:{span.id}" for span in spans if span.id in taken}
    for span in spans:
        span.id = names.get(span.id, span.id)
        span.parent = names.get(span.parent or "", span.parent)
        taken.add(span.id)


def _possible_callers(trace: Trace) -> list[Span]:
    """Return the spans that could have run a command, latest first."""
    spans = (
        s for s in trace.spans[_has_synthetic_root(trace) :] if s.kind not in ("model", "wait")
    )
    return sorted(spans, key=lambda span: -span.start_us)


def _lasts_until(span: Span, instant: int) -> bool:
    """Whether a span was still going on. A hook records nothing until a call is over."""
    return span.end_us >= instant or (span.is_open and span.origin == "hook")


def _caller_score(span: Span, command: Span) -> tuple[int, bool, bool, int, int]:
    """Score a possible caller. Of parallel calls, the best has most of the command's words."""
    is_tool = span.kind == "tool"
    call_words = set(_WORD.findall((is_tool and main_argument(span.data)) or ""))
    shared = call_words.intersection(_WORD.findall(main_argument(command.data) or command.name))
    return len(shared), is_tool, span.end_us >= command.end_us, span.depth, span.start_us


def _in_tree_order(spans: list[Span]) -> list[Span]:
    children: dict[str | None, list[Span]] = {}
    for span in sorted(spans[1:], key=lambda span: span.start_us):
        children.setdefault(span.parent, []).append(span)
    ordered, stack = [], spans[:1]
    while stack:
        ordered.append(parent := stack.pop())
        for child in reversed(children.get(parent.id, [])):
            child.depth = parent.depth + 1
            child.agent, child.stage = child.agent or parent.agent, child.stage or parent.stage
            stack.append(child)
    return ordered
