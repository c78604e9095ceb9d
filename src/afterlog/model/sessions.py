"""A command that an agent's tool call ran is a run of its own. Readers put it back in the call."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID
from afterlog.model.values import main_argument

_WORD = re.compile(r"\w+")
_CANDIDATES = 64
"""How many of the spans that are open when a command starts are looked at for its caller."""


def nest_runs(traces: Sequence[Trace]) -> Trace:
    """A session, then the runs that began in it, as one trace with each under its tool call.

    Time is split over a tree, so it then counts once. The given spans are used up, and each
    still names the run that it came from.
    """
    host, *guests = traces
    if not guests:
        return host
    placed = [(top, guest.run.session or "") for guest in guests for top in _tops(guest)]
    placed.sort(key=lambda pair: pair[0].start_us)
    taken = set(host.by_id)
    for guest in guests:
        _rename(guest.spans, taken)
    spans = host.spans + [span for guest in guests for span in guest.spans[_stands_in(guest) :]]
    callers: dict[str | None, list[Span]] = {}
    waiting = {trace.run.id: _possible_callers(trace) for trace in traces}
    roots = {guest.run.id: _tops(guest)[0] for guest in guests} | {host.run.id: host.root}
    for root, session in placed:
        opened, coming = callers.setdefault(session, []), waiting[session]
        while coming and coming[-1].start_us <= root.start_us:
            opened.append(coming.pop())
        opened[:] = [span for span in opened if _lasts_until(span, root.start_us)][-_CANDIDATES:]
        likeliest = max(opened, key=lambda span: _fit(span, root), default=roots[session])
        root.parent = host.by_id.get(root.label("session_call") or "", likeliest).id
    run = replace(host.run, end_us=max(trace.run.end_us for trace in traces))
    events = sorted((one for trace in traces for one in trace.events), key=lambda one: one.ts_us)
    return Trace(run, _in_tree_order(spans), events)


def _tops(guest: Trace) -> list[Span]:
    """Commands that share a run may each have come from another call."""
    return guest.children(guest.root) if _stands_in(guest) else [guest.root]


def _stands_in(guest: Trace) -> bool:
    return guest.root.id.endswith(SYNTHETIC_ROOT_ID)


def _rename(spans: list[Span], taken: set[str]) -> None:
    """A span's id is unique only within its run, and every stand-in root has the same."""
    names = {span.id: f"{span.run}:{span.id}" for span in spans if span.id in taken}
    for span in spans:
        span.id = names.get(span.id, span.id)
        span.parent = names.get(span.parent or "", span.parent)
        taken.add(span.id)


def _possible_callers(trace: Trace) -> list[Span]:
    """Latest first."""
    spans = (s for s in trace.spans[_stands_in(trace) :] if s.kind not in ("model", "wait"))
    return sorted(spans, key=lambda span: -span.start_us)


def _lasts_until(span: Span, instant: int) -> bool:
    """A hook records a call's start, and then nothing until it is over."""
    return span.end_us >= instant or (span.is_open and span.origin == "hook")


def _fit(span: Span, command: Span) -> tuple[int, bool, bool, int, int]:
    """Of parallel calls, the one whose text has most of the command's words, however quoted."""
    tool = span.kind == "tool"
    asked = set(_WORD.findall((tool and main_argument(span.data)) or ""))
    shared = asked.intersection(_WORD.findall(main_argument(command.data) or command.name))
    return len(shared), tool, span.end_us >= command.end_us, span.depth, span.start_us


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
