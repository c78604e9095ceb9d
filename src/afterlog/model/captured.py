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

_COMMAND_FIELDS = ("command", "args", "cwd", "git", "clean", "exit_code", "signal")
_COUNTS = (
    *("model_calls", "model_calls_without_usage", "unpriced_tokens"),
    *("partial_calls", "underpriced_calls"),
)
_COMPACTION = "compaction"
_END = attrgetter("end_us")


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
    run = _with_totals_of(session.run, command.run)
    for captured, copy in _pairs(session, command):
        spans[copy.id] = _one_span(captured, copy)
        run.model_calls_without_usage -= _lacks_usage(copy)
        for child in filter(_is_retry, session.children(copy)):
            del spans[child.id]
        for child in filter(_is_retry, command.children(captured)):
            spans[child.id] = replace(child, run=copy.run, parent=copy.id)
        moved |= {captured.id, *(child.id for child in command.children(captured))}
    for span in session.spans:
        if (
            _stands_in_for_calls(span)
            and command.run.start_us <= span.start_us <= command.run.end_us
        ):
            run.model_calls_without_usage -= _lacks_usage(spans.pop(span.id))
    facts = {key: command.root.data[key] for key in _COMMAND_FIELDS if key in command.root.data}
    spans[session.root.id] = root = replace(session.root, data=facts | session.root.data)
    if _ended_session_badly(command, session):
        root.status = run.status = command.root.status
        root.error = run.error = command.root.error
        root.end_us = run.end_us = max(run.end_us, command.run.end_us)
        root.duration_ms = (root.end_us - root.start_us) / 1000
    joined = Trace(run, list(spans.values()), session.events + command.events)
    return joined, _rest(command, moved, session.root)


def _pairs(session: Trace, command: Trace) -> Iterator[tuple[Span, Span]]:
    """Yield each captured call with the transcript's copy of it.

    The copy of a call that failed, or of a compaction, may have no tokens and no ID. It is paired
    with the last captured call that overlaps it in time, and that could be that call.
    """
    copies = [span for span in session.spans if span.kind == "model" and "api" not in span.data]
    copies = [span for span in copies if not _stands_in_for_calls(span)]
    by_call = {span.call: span for span in copies if span.call}
    calls = [span for span in command.spans if span.kind == "model"]
    named = {span.call for span in calls if span.call}
    unnamed = sorted((s for s in copies if s.call not in named and not _has_tokens(s)), key=_END)
    for captured in sorted(calls, key=attrgetter("start_us"), reverse=True):
        if copy := by_call.pop(captured.call or "", None):
            yield captured, copy
            continue
        index = bisect_left(unnamed, captured.start_us, key=_END)
        if index < len(unnamed) and unnamed[index].start_us <= captured.end_us:
            is_whole = captured.status == "ok" and _has_tokens(captured)
            if unnamed[index].name == _COMPACTION or not is_whole:
                yield captured, unnamed.pop(index)


def _has_tokens(call: Span) -> bool:
    return bool(call.usage and call.usage.total)


def _lacks_usage(call: Span) -> bool:
    return not (call.usage or call.duplicate)


def _stands_in_for_calls(span: Span) -> bool:
    """Whether a span stands for calls that a transcript leaves out, and that a capture has."""
    return span.kind == "model" and "stand_in" in span.data


def _is_retry(span: Span) -> bool:
    return span.kind in ("attempt", "wait")


def _one_span(captured: Span, copy: Span) -> Span:
    """The capture knows what was sent, and when. The transcript knows where the call belongs."""
    counted = copy if captured.duplicate else captured
    if copy.name == _COMPACTION:  # its output is the summary as the agent went on to use it
        data = captured.data | copy.data | {"aside": True}
    else:  # of a call that failed, the copy's output may be the agent's own message
        data = {key: value for key, value in copy.data.items() if key != "output"} | captured.data
    return replace(
        captured,
        run=copy.run,
        id=copy.id,
        parent=copy.parent,
        name=copy.name,
        origin=copy.origin,
        agent=copy.agent,
        data=data,
        usage=counted.usage,
        duplicate=counted.duplicate,
        cost_usd=counted.cost_usd,
        prompt_prices=counted.prompt_prices,
        lower_bound=counted.lower_bound,
    )


def _ended_session_badly(command: Trace, session: Trace) -> bool:
    """Whether the command failed or was killed, and the session neither says so nor went on."""
    return (
        command.root.status in ("error", "crashed", "cancelled")
        and session.root.status in ("ok", "unfinished")
        and all(span.start_us <= command.run.end_us for span in session.spans)
    )


def _rest(command: Trace, moved: set[str], session: Span) -> Trace | None:
    """Return the command's spans that the session does not have, under a synthetic root."""
    top = replace(command.root, id=SYNTHETIC_ROOT_ID)
    left = [span for span in command.spans[1:] if not (span.id in moved or "derived" in span.data)]
    for span in left:
        if span.parent == command.root.id or span.parent in moved:
            span.parent = top.id
        if span.kind == "model" and span.label("session.id") == session.label("session"):
            span.origin = session.origin
            if span.status == "ok" and not session.is_open:  # or else its transcript would have it
                span.data = span.data | {"aside": True}
    return Trace(command.run, [top, *left], []) if left else None


def _with_totals_of(run: Run, command: Run) -> Run:
    """Return the session's run with the command's model calls and labels added."""
    counts = {name: getattr(run, name) + getattr(command, name) for name in _COUNTS}
    return replace(
        run,
        tokens=Tokens(*map(_sum, astuple(run.tokens), astuple(command.tokens))),
        cost_usd=_sum(run.cost_usd, command.cost_usd),
        model=run.model or command.model,
        labels=command.labels | run.labels,
        **counts,
    )


def _sum(first: float | None, second: float | None) -> Any:
    return second if first is None else round(first + (second or 0), 10)
