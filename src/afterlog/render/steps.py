"""Formats one span for a tree: its title, its status mark, and the remarks under it."""

import re
from collections.abc import Iterator

from afterlog.analysis.calls import is_from_a_tracer
from afterlog.analysis.captions import caption, first_words
from afterlog.analysis.failures import only_answered_no
from afterlog.analysis.outcomes import requested_tools, result_start
from afterlog.model.records import Status
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Styled

Pieces = list[str | Styled]

_STATUS_MARKS = {"error": "✗", "cancelled": "⊘", "running": "▸", "crashed": "✗", "unfinished": "?"}
_STATE = re.compile(r'messages=|\[\{"')
_FINDINGS_SHOWN = 5
_MAX_REPLY_LENGTH = 120
_MAX_ERROR_LENGTH = 1000


def title(span: Span, root: Span, *, known: bool = False) -> Pieces:
    """Return a span's name, attempt number and stage, what it was asked, and what came of it.

    `known` leaves out a model or an argument that the reader has just seen.
    """
    name = one_line(span.name)
    style = units.KIND_STYLES.get(span.kind, "bold")
    failed = shown_status(span) in ("error", "crashed")
    pieces: Pieces = [Styled(name, "bold red" if failed else style)]
    if span.kind == "wait" and not name.lower().startswith("wait"):
        pieces.insert(0, Styled("wait ", style))
    if span.attempt:
        limit = span.data.get("limit")
        pieces.append(f" {span.attempt}" + (f" of {limit}" if type(limit) is int else ""))
    if (stage := span.label("stage")) and stage != name:
        pieces.append(Styled(f" [{one_line(stage, 30)}]", "dim"))
    if span.kind == "model":
        if not known and span.model and span.model not in name:
            pieces.append(Styled(f" {one_line(span.model)}", style))
        tools = requested_tools(span)
        if reply := _reply_summary(span, has_tools=bool(tools)):
            pieces.append(Styled(f" {reply}", "dim shrinks"))
        if tools:
            pieces.append(Styled(f" → {tools}", units.KIND_STYLES["tool"]))
        return pieces
    if not known and (request := shown_argument(span, root)):
        pieces.append(Styled(f" {request}", "shrinks"))
    if result := result_start(span):
        pieces.append(Styled(f" → {result}", "dim"))
    return pieces


def shown_argument(span: Span, root: Span) -> str:
    """Return a step's argument, unless it repeats its name or is a framework's whole state."""
    name, request = one_line(span.name), one_line(caption(span, root))
    is_state = span.kind != "tool" and is_from_a_tracer(span) and _STATE.match(request)
    return "" if is_state or request == name else request.removeprefix(name + " ")


def shown_status(span: Span) -> Status:
    """Return the status to draw. A failed check is an error, and a search with no match is not."""
    if only_answered_no(span):
        return "ok"
    return "error" if span.status == "ok" and span.check == "failed" else span.status


def status_mark(span: Span) -> Pieces:
    """Return the mark before the title of a span that did not succeed, or has not ended."""
    if (status := shown_status(span)) == "ok":
        return []
    mark = _STATUS_MARKS[status] + (f" {status}" if span.is_open else "")
    emphasis = "" if status == "cancelled" else " reverse"
    return [Styled(mark, units.STATUS_STYLES[status] + emphasis), " "]


def check_failure(trace: Trace, span: Span) -> str | None:
    """Return why a step's check failed, unless an error or a step inside it says so already."""
    if span.check != "failed" or span.error:
        return None
    if any(child.check == "failed" for child in trace.children(span)):
        return None
    return f"check failed: {one_line(span.check_line)}" if span.check_line else "check failed"


def remarks(trace: Trace, span: Span) -> Iterator[Styled]:
    """Yield the lines under a span. An error that a child also has is shown only on the child."""
    children = trace.children(span)
    if only_answered_no(span):
        yield Styled(f"exit code {span.data['exit_code']}: no match", "dim")
    elif span.error and not any(child.error == span.error for child in children):
        reason, code = one_line(span.error, _MAX_ERROR_LENGTH), span.data.get("exit_code")
        if type(code) is int and code and not reason.lower().startswith("exit"):
            reason = f"exit code {code}: {reason}"
        yield Styled(reason, units.STATUS_STYLES[span.status])
    if failure := check_failure(trace, span):
        yield Styled(failure, "red")
    if span.status == "crashed" and not any(child.status == "crashed" for child in children):
        yield Styled("in flight when its process died", "red")
    findings = span.findings or ()
    for finding in findings[:_FINDINGS_SHOWN]:
        message = f": {one_line(finding.message)}" if finding.message else ""
        yield Styled(f"! {finding.rule}{message}", "yellow")
    if len(findings) > _FINDINGS_SHOWN:
        yield Styled(f"! and {len(findings) - _FINDINGS_SHOWN} more", "yellow")
    if span.findings == []:
        yield Styled("✓ no findings", "green")
    if type(images := span.data.get("images")) is list and images:
        yield Styled("images: " + ", ".join(map(one_line, images)), "dim")
    if span.artifacts:
        yield Styled("artifacts: " + ", ".join(artifact.name for artifact in span.artifacts), "dim")


def _reply_summary(span: Span, *, has_tools: bool) -> str:
    """Return the start of a model's reply or, if it has no text or tools, its length in tokens."""
    if words := one_line(first_words(span.data.get("output")), _MAX_REPLY_LENGTH):
        return f"“{words}”"
    if span.usage and span.usage.output and not has_tools:
        return f"{units.count(span.usage.output)} tokens out"
    return ""
