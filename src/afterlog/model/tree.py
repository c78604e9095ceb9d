"""Building one tree from a run's spans, even if some are missing or form a cycle."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Sequence
from operator import attrgetter

from afterlog.model.ids import derive_span_id
from afterlog.model.records import Status, Usage
from afterlog.model.rows import Event, Span

SYNTHETIC_ROOT_ID = "0" * 16
"""The id of the root that is made up for a run with several roots, or none."""

REMOTE_PARENT = "remote_parent"
"""Marks a span whose parent came in a message, and may never be recorded, as a gateway's is not."""

TURN = "turn"
"""The name of the steps of an agent's session that each answer one prompt."""

NEXT_PROMPT = "next prompt"
"""The name of the waits in which a session or a sub-agent is idle between its turns."""

DEFAULT_MODEL = "default_model"
"""The field in which a span names the model of those of its children that name none."""

WORK = "work:"
"""How a `call` begins that stands for a whole turn or session, and so for all the calls in it."""

IN_SESSION = "session:"
"""How a `call` begins that names only the run of its session, whose transcript has no reply IDs."""

REPLAY_OF = "replay_of"
"""The field in which a call that `replay` answered names the recorded call. It cost nothing."""

_BY_TIME = attrgetter("start_us", "end_us", "id")


def build_tree(
    run: str, spans: list[Span], events: Sequence[Event], replayed: Collection[str] = ()
) -> list[Span]:
    """Return the spans in tree order, root first, with depth and inherited fields filled in.

    `replayed` holds the ids of the model calls that an earlier run also has. Of `events`, only the
    first and the last in time are needed.
    """
    spans.sort(key=_BY_TIME)
    by_id = {span.id: span for span in spans}
    root = _find_root(run, spans, by_id, events)
    children: defaultdict[str | None, list[Span]] = defaultdict(list)
    for span in spans:
        if span is not root:
            if span.parent not in by_id:
                span.parent = root.id
            children[span.parent].append(span)
    by_id[root.id] = root
    for call in _unrecorded_calls(root, spans, children):
        by_id[call.id] = call
        children[call.parent].append(call)
    ordered = _walk_down(root, None, children)
    if len(ordered) < len(by_id):
        ordered += _break_cycles(root, spans, children)
    _close_session(root, ordered)
    _extend_open_spans(ordered, by_id, events)
    _name_session_calls(spans)
    _mark_side_calls(spans)
    _mark_duplicates(ordered, by_id, replayed)
    _mark_replayed_work(ordered, replayed)
    _mark_answered_by_replay(ordered)
    return ordered


def _find_root(
    run: str, spans: list[Span], by_id: dict[str, Span], events: Sequence[Event]
) -> Span:
    """Return the run's only root span, or else a synthetic root for all its top spans."""
    roots = [span for span in spans if span.parent is None]
    if not roots:
        roots = [span for span in spans if REMOTE_PARENT in span.data and span.parent not in by_id]
        for span in roots:
            span.parent = None
    if len(roots) == 1:
        return roots[0]
    top_spans = roots or [span for span in spans if span.parent not in by_id] or spans
    names = list(dict.fromkeys(span.name for span in top_spans))
    run_name = next(filter(None, (span.label("run_name") for span in top_spans)), None)
    name = run_name or ", ".join(names[:3]) + (", …" if len(names) > 3 else "") or "events"
    # The last try of each name speaks for it, so a failure that was run again and passed is over.
    last_of_each_name = {span.name: span for span in roots}.values()
    worst_first: tuple[Status, ...] = ("unfinished", "error", "cancelled", "ok")
    deciding_span = min(
        last_of_each_name, key=lambda span: worst_first.index(span.status), default=None
    )
    times = [event.ts_us for event in events]
    start = min([span.start_us for span in spans[:1]] + times)
    end = max([span.end_us for span in spans] + times)
    status = deciding_span.status if deciding_span else "unfinished"
    session, *others = {span.label("session_run") for span in roots} or {None}
    return Span(
        run,
        SYNTHETIC_ROOT_ID,
        start,
        end,
        name=name if roots or not spans else f"{name} (root missing)",
        status=status,
        duration_ms=None if status == "unfinished" else (end - start) / 1000,
        error=deciding_span.error if deciding_span else None,
        data={"stand_in": True} | ({"session_run": session} if session and not others else {}),
    )


def _unrecorded_calls(root: Span, spans: list[Span], parents: Container[str | None]) -> list[Span]:
    """Return a stand-in model call for each step of a session whose calls are missing.

    That is a sub-agent with no transcript, or a web search, for which the agent calls a model of
    its own. The stand-in has no usage, so the session's tokens and cost are lower bounds.
    """
    if not (root.origin and root.kind == "agent" and "session" in root.data):
        return []
    return [
        Span(
            run=span.run,
            id=derive_span_id("unrecorded", span.id),
            start_us=span.start_us,
            end_us=span.start_us,
            parent=span.id,
            kind="model",
            name="calls not in the transcript",
            status="ok",
            origin=span.origin,
            data={"stand_in": True},
        )
        for span in spans
        if (span.kind == "agent" and span.id not in parents)
        or (span.name == "WebSearch" and span.status == "ok")
        if span.origin and span is not root
    ]


def _walk_down(
    top: Span, top_parent: Span | None, children: dict[str | None, list[Span]]
) -> list[Span]:
    """Return a span and its descendants in tree order, and remove them from `children`.

    Each span inherits its parent's agent, stage, source and writer. There is no recursion, since a
    tree can be very deep.
    """
    ordered = []
    stack = [(top_parent, iter([top]))]
    while stack:
        parent, siblings = stack[-1]
        for span in siblings:
            ordered.append(span)
            if "agent" in span.data or "stage" in span.data:
                span.agent, span.stage = span.label("agent"), span.label("stage")
            if parent:
                span.depth = parent.depth + 1
                span.agent = span.agent or parent.agent
                span.stage = span.stage or parent.stage
                if DEFAULT_MODEL in parent.data and span.kind == "model":
                    span.data = {"model": parent.data[DEFAULT_MODEL]} | span.data
                if parent.source and not span.source:
                    span.source = parent.source
                if parent.writer and not (span.writer or span.origin or span.sent):
                    span.writer = parent.writer
            if span.id in children:
                stack.append((span, iter(children.pop(span.id))))
                break
        else:
            stack.pop()
    return ordered


def _break_cycles(
    root: Span, spans: list[Span], children: dict[str | None, list[Span]]
) -> list[Span]:
    """Return the spans that are their own ancestors, with each cycle cut at its earliest span."""
    ordered = []
    for span in spans:
        if span.id in children and span.parent in children:
            children[span.parent] = [other for other in children[span.parent] if other is not span]
            span.parent = root.id
            ordered += _walk_down(span, root, children)
    return ordered


def _close_session(root: Span, ordered: list[Span]) -> None:
    """Give a coding agent's session the status and end of its last turn.

    A session can always be resumed, so it has no end record of its own.
    """
    if root.origin and root.kind == "agent" and root.status == "unfinished":
        turns = [span for span in ordered if span.depth == 1 and span.name == TURN]
        if turns and turns[-1].status != "unfinished":
            root.status, root.error = turns[-1].status, turns[-1].error
            root.end_us = max(span.end_us for span in ordered[1:])
            root.duration_ms = max(0, root.end_us - root.start_us) / 1000


def _extend_open_spans(ordered: list[Span], ids: Container[str], events: Sequence[Event]) -> None:
    """Move the end of each unfinished span to the last activity inside it."""
    if "unfinished" not in [span.status for span in ordered]:
        return
    last_activity: dict[str | None, int] = {}
    for event in events:
        span_id = event.span if event.span in ids else ordered[0].id
        last_activity[span_id] = max(last_activity.get(span_id, event.ts_us), event.ts_us)
    for span in reversed(ordered):
        latest = span.end_us
        if span.id in last_activity:
            latest = max(latest, last_activity.pop(span.id))
            if span.status == "unfinished":
                span.end_us = latest
        if latest >= last_activity.get(span.parent, latest):
            last_activity[span.parent] = latest


def _name_session_calls(spans: list[Span]) -> None:
    """Give each call that is only known to be `IN_SESSION` a `call` of its own.

    It is the Nth in its session with these tokens, which a transcript and a capture agree on.
    """
    seen: Counter[tuple[str, str, str]] = Counter()
    for span in spans:
        if span.call and span.call.startswith(IN_SESSION):
            usage = span.usage or Usage()
            key = span.call, str(usage.total), str(usage.output or 0)
            seen[key] += 1
            span.call = derive_span_id(*key, str(seen[key])) if span.usage else None


def _mark_side_calls(spans: list[Span]) -> None:
    """Mark a coding agent's captured calls that offer no tools, such as for a title, as `aside`."""
    captured = [
        s for s in spans if "api" in s.data and "agent" in s.data and "session.id" in s.data
    ]
    side_calls = [span for span in captured if not span.data.get("tools")]
    for span in side_calls if len(side_calls) < len(captured) else ():  # it may have none at all
        span.data = span.data | {"aside": True}


def _mark_duplicates(
    ordered: list[Span], by_id: dict[str, Span], replayed: Collection[str]
) -> None:
    """Mark repeated reports of one model call, so that its usage counts once.

    Usage is often repeated on the spans around a call, and on replays of the call in a fork.
    """
    calls = [span for span in ordered if span.usage or span.call or span.kind == "model"]
    visited = set()
    for span in calls:
        parent = by_id.get(span.parent or "")
        if span.usage:
            # A model call that reaches this one through a tool is a call of its own.
            through_tool = False
            while parent and (parent.id, through_tool) not in visited:
                visited.add((parent.id, through_tool))
                if parent.kind == "model":
                    parent.duplicate |= not through_tool
                elif parent.usage:
                    parent.duplicate = True
                through_tool |= parent.kind == "tool"
                parent = by_id.get(parent.parent or "")
        elif span.kind == "model" and parent and parent.kind == "model":
            span.duplicate = True
    seen = set(replayed)
    with_call_id = [span for span in calls if span.call and not span.call.startswith(WORK)]
    for span in sorted(with_call_id, key=lambda span: (not span.usage, span.start_us, span.depth)):
        if span.call and not span.duplicate:
            span.duplicate = span.call in seen
            seen.add(span.call)


def _mark_replayed_work(ordered: list[Span], replayed: Collection[str]) -> None:
    """Mark the model calls of each turn or session that another run also has."""
    if not (work := {call for call in replayed if call.startswith(WORK)}):
        return
    inside: set[str | None] = set()
    for span in ordered:
        if span.call in work or span.parent in inside:
            inside.add(span.id)
            span.duplicate |= span.is_call


def _mark_answered_by_replay(ordered: list[Span]) -> None:
    """Mark the calls that `replay` answered, what is inside them, and other reports of them."""
    answered = [span for span in ordered if span.kind == "model" and span.label(REPLAY_OF)]
    if not answered:
        return
    inside: set[str | None] = {span.id for span in answered}
    since = {span.call: span.start_us for span in reversed(answered) if span.call}
    for span in ordered:
        # The call that was recorded may be earlier in the same run.
        is_other_report = span.call in since and span.end_us >= since[span.call]
        if span.id in inside or span.parent in inside or is_other_report:
            inside.add(span.id)
            span.duplicate |= span.is_call
