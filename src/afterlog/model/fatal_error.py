"""Finds the error that ended a run, among those that the run handled."""

import re
from collections.abc import Callable, Sequence

from afterlog.model.rows import Span

_EXCEPTION = r"\w(?:Error|Exception)\b"
_EXIT_STATUS = "(?i)exit (?:code|status)|exited|died with"
_NO_REASON_OF_ITS_OWN = ("SystemExit", "ExceptionGroup", "BaseExceptionGroup")


def fatal_path(top: Span, children: Callable[[Span], Sequence[Span]]) -> list[Span]:
    """Return the spans that a fatal error passed through, from `top` down to where it began.

    Args:
        top: A run's root, or any other span.
        children: Returns a span's children, as `Trace.children` does.

    Returns:
        One span for each level, or nothing if `top` did not end in an error.
    """
    path = [top] if top.status == "error" else []
    while path and (child := failed_through(path[-1], children(path[-1]))):
        path.append(child)
    return path


def fatal_error(spans: Sequence[Span]) -> str | None:
    """Return the outermost message on a run's fatal path, given its spans in tree order."""
    root = spans[0]
    if root.error or root.status != "error":
        return root.error
    by_parent: dict[str | None, list[Span]] = {}
    for span in spans:
        by_parent.setdefault(span.parent, []).append(span)
    path = fatal_path(root, lambda span: by_parent.get(span.id, ()))
    return next((span.error for span in path if span.error), None)


def failed_through(span: Span, children: Sequence[Span]) -> Span | None:
    """Return the child whose error made a span fail, or None if the failure is the span's own.

    An exception that passes up keeps its message, so a span that raised another one failed by
    itself. A span that only gave up, or exited with a code, failed through its last failed child,
    unless it went on working after that.
    """
    failed = [child for child in children if child.status == "error"]
    if not failed:
        return None
    error = span.error or ""
    passed_up = [child for child in failed if child.error and child.error == error]
    if passed_up := passed_up or [child for child in failed if is_quoted_in(child, error)]:
        return _last(passed_up)
    last = _last(failed)
    # An exception for used-up retries or for a command's exit code does not repeat the message.
    is_summed_up = (
        not last.error
        or last.kind == "attempt"
        or (last.kind == "command" and re.search(_EXIT_STATUS, error))
        or _is_clients_error_for(last, error)
    )
    if _raised(span) and not (is_summed_up and last is _last(children)):
        return None
    return None if _was_handled(last, children) else last


def is_quoted_in(span: Span, text: str) -> bool:
    """Return whether the text holds the span's error message, with or without its type."""
    message = (span.error or "").split(": ", 1)[-1].rstrip("…")
    # A word or two, such as the key of a KeyError, can be there by chance.
    return bool(span.error) and (message if message.count(" ") > 1 else span.error or "") in text


def _is_clients_error_for(call: Span, error: str) -> bool:
    """Return whether an error is what a client raises for this failed request to a model.

    The call has the transport's error, which a client words in its own way.
    """
    if call.kind != "model" or "api" not in call.data or not call.error:
        return False
    if not (status := re.match(r"HTTP (\d+): ", call.error)):
        return bool(re.match(r"[\w.]*(?:Connect|Timeout)", error))
    message = call.error.rpartition(": ")[2].rstrip("…")
    return status[1] in error or (" " in message and message in error)


def _raised(span: Span) -> bool:
    """Return whether a span ended with an exception that gives a reason of its own."""
    error = span.error or ""
    if error.startswith(_NO_REASON_OF_ITS_OWN):
        return False
    return "traceback" in span.data or bool(re.search(_EXCEPTION, error))


def _last(spans: Sequence[Span]) -> Span:
    return max(reversed(spans), key=lambda span: span.end_us)


def _was_handled(failed: Span, siblings: Sequence[Span]) -> bool:
    """Return whether a call, or another try at the same step, succeeded after a failure."""
    return any(
        other.status == "ok"
        and other.start_us >= failed.end_us
        and (other.kind in ("model", "tool", "agent") or other.name == failed.name)
        for other in siblings
    )
