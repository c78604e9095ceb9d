"""How one span reads on a line: its title, and the remarks under it."""

from collections.abc import Iterator

from afterlog.analysis.captions import caption, first_words
from afterlog.model.rows import Span
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Styled

Pieces = list[str | Styled]

_MARKS = {"error": "✗", "cancelled": "⊘", "running": "▸", "crashed": "✗", "unfinished": "?"}
_FINDINGS_SHOWN = 5
_LONGEST_PROSE = 120
_LONGEST_ERROR = 1000


def title(span: Span, root: Span, *, known: bool = False) -> Pieces:
    """A span's name, which attempt it is, and what it was asked or, for a model, what it said.

    `known` leaves out a model or an argument that the reader has just seen.
    """
    name = one_line(span.name)
    style = units.KIND_STYLES.get(span.kind, "bold")
    failed = span.status in ("error", "crashed")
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
        if said := _said(span):
            pieces.append(Styled(f" {said}", "dim"))
    elif not known and (asked := one_line(caption(span, root))) not in ("", name):
        pieces.append(" " + asked.removeprefix(name + " "))
    return pieces


def trouble(span: Span) -> Pieces:
    """What goes before the title of a span that did not end well, or has not ended."""
    if span.status == "ok":
        return []
    mark = _MARKS[span.status] + (f" {span.status}" if span.is_open else "")
    loud = "" if span.status == "cancelled" else " reverse"
    return [Styled(mark, units.STATUS_STYLES[span.status] + loud), " "]


def remarks(trace: Trace, span: Span) -> Iterator[Styled]:
    """The lines under a span. An error that only passed up from below is said once, down there."""
    children = trace.children(span)
    if span.error and not any(child.error == span.error for child in children):
        reason, code = one_line(span.error, _LONGEST_ERROR), span.data.get("exit_code")
        if type(code) is int and code and not reason.lower().startswith("exit"):
            reason = f"exit code {code}: {reason}"
        yield Styled(reason, units.STATUS_STYLES[span.status])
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
        yield Styled("artifacts: " + ", ".join(one.name for one in span.artifacts), "dim")


def _said(span: Span) -> str:
    """A reply with no words, such as one that only calls a tool, is told by its length."""
    if words := one_line(first_words(span.data.get("output")), _LONGEST_PROSE):
        return f"“{words}”"
    return (
        f"{units.count(span.usage.output)} tokens out" if span.usage and span.usage.output else ""
    )
