"""Renders a conversation for a terminal, or as Markdown."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Block, Column, Line, Paragraph, Styled, Table, suggestion

if TYPE_CHECKING:
    from afterlog.analysis.conversation import TranscriptMessage
    from afterlog.analysis.edits import Edit
    from afterlog.operations.reading.transcript import Transcript

_DIFF_LINES = 40
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MARKS = {"error": "✗", "crashed": "✗", "cancelled": "⊘", "running": "▸", "unfinished": "?"}
_SLOW_MS = 5000
_CALLS = ("tool", "agent")


def transcript_view(transcript: "Transcript") -> Iterator[Block]:
    """Render a conversation for a terminal."""
    run = transcript.run
    yield Line([Styled(short_id(run.id), "cyan"), "  ", Styled(one_line(run.name), "bold")])
    yield Line(Styled(summary(transcript), "dim"))
    previous = None
    for message in transcript.messages:
        if not (message.kind in _CALLS and previous in _CALLS):
            yield Line()
        yield from _message_view(message, transcript.is_whole)
        previous = message.kind
    if transcript.resume:
        yield from (Line(), suggestion("Resume: ", transcript.resume))


def summary(transcript: "Transcript") -> str:
    """Return a line with a run's agent, start, number of turns and cost."""
    run = transcript.run
    cost = units.money(run.cost_usd) + ("+" if run.lower_bound else "") if run.cost_usd else ""
    start = units.local_time(run.start_us, "%Y-%m-%d %H:%M")
    return " · ".join(
        filter(None, (run.agent, start, units.plural(transcript.turns, "turn"), cost))
    )


def mark(message: "TranscriptMessage") -> str:
    """Return the sign of a call that did not succeed, or "". A failed check is a failure."""
    return "✗" if message.check == "failed" else _MARKS.get(message.status or "", "")


def remark(message: "TranscriptMessage") -> str:
    """Return what follows a call on its line: its lines changed, its size, a long duration."""
    added, removed = (
        sum(getattr(edit, key) or 0 for edit in message.edits) for key in ("added", "removed")
    )
    remarks = [
        f"+{added} -{removed}" if added or removed else "",
        "check passed" if message.check == "passed" else "",
        units.plural(message.tool_calls, "tool call") if message.tool_calls else "",
        units.duration(message.duration_ms) if (message.duration_ms or 0) >= _SLOW_MS else "",
        units.money(message.cost_usd) if message.cost_usd else "",
    ]
    return ", ".join(filter(None, remarks))


def diff_lines(edit: "Edit", whole: bool) -> tuple[list[str], str]:
    """Return the lines of a diff to show, and a note on those that are left out."""
    lines = edit.diff.split("\n")
    if whole or len(lines) <= _DIFF_LINES + 5:
        return lines, ""
    return lines[:_DIFF_LINES], f"… {len(lines) - _DIFF_LINES:,} more lines, which --all shows"


def request_text(call: "TranscriptMessage") -> str | None:
    """Return a sub-agent's task or a tool's arguments, unless an edit tool's diff shows those."""
    is_shown = call.edits and all(edit.diff for edit in call.edits)
    return call.task or (None if is_shown else call.arguments)


def label(message: "TranscriptMessage") -> str:
    """Return the heading of thinking or of injected text."""
    if message.kind == "thinking":
        return "Thinking"
    return f"Added by the agent: {one_line(message.name)}" if message.name else "Added by the agent"


def _message_view(message: "TranscriptMessage", whole: bool) -> Iterator[Block]:
    indent = message.depth * 4
    margin = " " * indent
    if message.kind == "prompt":
        when = units.local_time(message.start_us, "%b %d %H:%M")
        yield Line([Styled(f"── Turn {message.turn} ", "bold cyan"), Styled(when, "dim")])
        yield Paragraph(message.text, indent, "bold", wraps=True)
    elif message.kind == "reply":
        yield Paragraph(message.text, indent, wraps=True)
    elif message.kind == "notice":
        style = units.STATUS_STYLES.get(message.status or "", "dim")
        text = message.text if whole else one_line(message.text, 300)
        yield Paragraph(f"{mark(message) or '·'} {text}", indent + 2, style, wraps=True)
    elif message.kind in _CALLS:
        yield from _call_view(message, indent + 2, whole)
    else:
        yield Line([margin, Styled(f"  {label(message)}", "dim bold")])
        yield Paragraph(message.text, indent + 4, "dim", wraps=True)


def _call_view(message: "TranscriptMessage", indent: int, whole: bool) -> Iterator[Block]:
    sign = mark(message)
    colour = "red" if sign == "✗" else "yellow" if sign else "blue"
    name, _, request = message.text.partition(" ")
    name = f"Sub-agent {name}" if message.kind == "agent" else name
    pieces = [
        Styled(f"{' ' * indent}{sign or '●'} {name}", colour),
        Styled(f" {request}", "shrinks"),
    ]
    after = Styled(f"  {remark(message)}".rstrip(), "dim")
    yield Table([Column(min_width=20)], [[[*pieces, after]]])
    margin = " " * (indent + 2)
    if message.error:
        yield Line([margin, Styled(one_line(message.error), colour)])
    for edit in message.edits:
        if len(message.edits) > 1 or edit.path not in message.text:
            yield Line([margin, Styled(edit.path, "bold")])
        lines, left_out = diff_lines(edit, whole) if edit.diff else ([], "")
        for line in lines:
            style = _DIFF_STYLES.get(line[:1], "dim")
            yield Paragraph(line.expandtabs(4) or " ", indent + 2, style)
        if left_out:
            yield Line([margin, Styled(left_out, "dim")])
    if whole:
        for text in filter(None, (request_text(message), message.result and f"→ {message.result}")):
            yield Paragraph(text, indent + 2, "dim")
    elif message.kind == "agent" and message.result:
        yield Line([margin, Styled(f"→ {one_line(message.result)}", "dim")])
