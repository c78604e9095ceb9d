"""Showing a captured command and the coding agent's session that it ran as one trace.

The proxy records each model call in the command's run, and the agent's transcript records it again
in the session's. Both have the same `call`, so it is counted once. Here they become one span.
"""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from msgspec.structs import astuple, replace

from afterlog.model.rows import Run, Span, Tokens
from afterlog.model.trace import Trace
from afterlog.model.tree import SYNTHETIC_ROOT_ID

RAN_SESSION = "ran_session"
"""Marks a command whose `session_run` is a session that it ran, and not one that ran it."""

_COMMAND_FIELDS = ("command", "args", "cwd", "commit", "clean", "exit_code", "signal")
_COUNTS = (
    *("model_calls", "model_calls_without_usage", "unpriced_tokens"),
    *("partial_calls", "underpriced_calls"),
)
_START = attrgetter("start_us")


def ran_session(command: Trace, session: Trace) -> bool:
    """Whether a trace is that of a captured command which ran this session."""
    return command.root.data.get(RAN_SESSION) is True and command.run.session == session.run.id


def join_capture(session: Trace, command: Trace) -> tuple[Trace, Trace | None]:
    """Move a command's captured calls into the session that it ran.

    Returns:
        The session, whose spans are no longer in tree order. Then what is left of the command,
        such as the calls that no transcript has, under a synthetic root; or None if nothing is.
    """
    spans, moved = dict(session.by_id), set()
    for captured, copy in _pairs(session, command):
        moved.add(captured.id)
        spans[copy.id] = _one_span(captured, copy)
        for child in filter(_is_retry, session.children(copy)):
            del spans[child.id]
        for child in command.children(captured):
            moved.add(child.id)
            if _is_retry(child):
                spans[child.id] = replace(child, run=copy.run, parent=copy.id)
    root = session.root
    facts = {key: command.root.data[key] for key in _COMMAND_FIELDS if key in command.root.data}
    spans[root.id] = replace(root, data=facts | root.data)
    run = _with_totals_of(session.run, command.run)
    joined = Trace(run, list(spans.values()), session.events + command.events)

    top = replace(command.root, id=SYNTHETIC_ROOT_ID)
    left = [span for span in command.spans[1:] if not (span.id in moved or "derived" in span.data)]
    for span in left:
        if span.parent == command.root.id or span.parent in moved:
            span.parent = top.id
            if span.is_call and not span.data.get("tools"):  # such as a call for a title
                span.data = span.data | {"aside": True}
    return joined, Trace(command.run, [top, *left], []) if left else None


def _pairs(session: Trace, command: Trace) -> Iterator[tuple[Span, Span]]:
    """Yield each captured call with the transcript's copy of it.

    A call that failed has no ID. Its copy is the failed call that was in progress when it ended.
    """
    copies = [span for span in session.spans if span.kind == "model" and "api" not in span.data]
    by_call = {span.call: span for span in copies if span.call}
    failed = sorted(filter(_has_no_reply, copies), key=attrgetter("end_us"))
    for captured in sorted(command.spans, key=_START, reverse=True):
        if captured.kind == "model" and (copy := by_call.pop(captured.call or "", None)):
            yield captured, copy
        elif captured.kind == "model" and _has_no_reply(captured):
            index = bisect_left(failed, captured.start_us, key=attrgetter("end_us"))
            if index < len(failed) and failed[index].start_us <= captured.end_us:
                yield captured, failed.pop(index)


def _has_no_reply(call: Span) -> bool:
    return call.status in ("error", "cancelled") and not (call.usage or call.call)


def _is_retry(span: Span) -> bool:
    return span.kind in ("attempt", "wait")


def _one_span(captured: Span, copy: Span) -> Span:
    """The capture knows what was sent, and when. The transcript knows where the call belongs."""
    counted = copy if captured.duplicate else captured
    return replace(
        captured,
        run=copy.run,
        id=copy.id,
        parent=copy.parent,
        origin=copy.origin,
        agent=copy.agent,
        data=copy.data | captured.data,
        usage=counted.usage,
        duplicate=counted.duplicate,
        cost_usd=counted.cost_usd,
        prompt_prices=counted.prompt_prices,
        lower_bound=counted.lower_bound,
    )


def _with_totals_of(run: Run, command: Run) -> Run:
    """Return the session's run with the command's model calls added to its totals."""
    counts = {name: getattr(run, name) + getattr(command, name) for name in _COUNTS}
    tokens = Tokens(*map(_sum, astuple(run.tokens), astuple(command.tokens)))
    return replace(run, tokens=tokens, cost_usd=_sum(run.cost_usd, command.cost_usd), **counts)


def _sum(first: float | None, second: float | None) -> Any:
    return second if first is None else round(first + (second or 0), 10)
