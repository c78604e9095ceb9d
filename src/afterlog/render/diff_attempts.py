"""Renders the diff of two attempts: their findings, and each brief, artifact and answer."""

from collections.abc import Iterator
from itertools import groupby

from afterlog.analysis.diff_attempts import Attempt, AttemptDiff, DiffLine, TextDiff
from afterlog.render import units
from afterlog.render.diff import common_prefix_length
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table

_CONTEXT_LINES = 2
_CONTEXT_CHARACTERS = 60
_STYLES = {" ": "dim", "-": "red", "+": "green"}
_STATES = {"same": "is the same", "added": "is only in b", "missing": "is only in a"}


def attempts_view(diff: AttemptDiff, *, fold: bool = True) -> Iterator[Block]:
    """Render two attempts side by side. With `fold`, most unchanged text is left out."""
    columns = [
        Column(),
        Column(min_width=16),
        Column(),
        Column(),
        Column(right=True),
        Column(min_width=10),
    ]
    yield Table(columns, [_attempt_row("a", diff.a), _attempt_row("b", diff.b)])
    yield Line()
    yield from _findings(diff)
    for text in diff.texts:
        yield Line()
        yield Line([Styled(text.name, "bold"), f" {_summary(text)}"], never_cut=True)
        if text.state != "same" or not fold:
            yield from _diff_lines(text.lines, fold)
    if not diff.texts:
        yield Line()
        yield Line("Neither attempt recorded a brief, an answer or an artifact.", never_cut=True)


def _attempt_row(label: str, attempt: Attempt) -> list[Cell]:
    return [
        label,
        f"attempt {attempt.number} of {attempt.name}",
        Styled(attempt.span, "cyan"),
        units.status(attempt.status),
        units.duration(attempt.duration_ms),
        attempt.error or "",
    ]


def _findings(diff: AttemptDiff) -> Iterator[Block]:
    sides = {"a": diff.a.findings, "b": diff.b.findings}
    messages = {
        finding.rule: finding.message for findings in sides.values() for finding in findings or ()
    }
    groups = [
        ("fixed", "green", diff.fixed),
        ("still", "yellow", diff.still),
        ("new", "red", diff.new),
    ]
    summary = "" if messages else " none in either"
    if unchecked := [label for label, findings in sides.items() if findings is None]:
        groups = [("in b" if "a" in unchecked else "in a", "", list(messages))]
        summary = f" cannot be compared: no check ran in {' or '.join(unchecked)}"
    yield Line([Styled("findings", "bold"), summary], never_cut=True)
    for word, style, rules in groups:
        for rule in rules or ():
            message = Styled(f"  {messages[rule] or ''}".rstrip(), "dim")
            yield Line([Styled(f"  {word:5}  ", style), rule, message], never_cut=True)


def _summary(text: TextDiff) -> str:
    if text.state != "changed":
        return _STATES[text.state]
    added, removed = (sum(line.op == op for line in text.lines) for op in "+-")
    return f"+{added:,} -{removed:,}" if added or removed else "differs only in its line endings"


def _diff_lines(lines: list[DiffLine], fold: bool) -> Iterator[Block]:
    groups = [list(group) for _, group in groupby(lines, lambda line: line.op == " ")]
    for index, group in enumerate(groups):
        if group[0].op != " ":
            yield from _changed_lines(group, fold)
            continue
        head = _CONTEXT_LINES if index else 0
        tail = len(group) - (_CONTEXT_LINES if index < len(groups) - 1 else 0)
        texts = [f"  {line.text}" for line in group]
        if fold and tail - head > 1:
            texts[head:tail] = [f"  … {units.plural(tail - head, 'unchanged line')}"]
        yield from (Line(Styled(text, "dim"), never_cut=not fold) for text in texts)


def _changed_lines(lines: list[DiffLine], fold: bool) -> Iterator[Block]:
    """Render removed and added lines. If they pair up, highlight the part that differs."""
    old, new = ([line.text for line in lines if line.op == op] for op in "-+")
    others = new + old if len(old) == len(new) else [""] * len(lines)
    for line, other in zip(lines, others, strict=True):
        text, style = line.text, _STYLES[line.op]
        start = common_prefix_length(text, other)
        end = len(text) - common_prefix_length(text[start:][::-1], other[start:][::-1])
        before, middle, after = text[:start], text[start:end], text[end:]
        if fold and len(before) > 2 * _CONTEXT_CHARACTERS:
            before = "…" + before[-_CONTEXT_CHARACTERS:]
        if fold and len(after) > 2 * _CONTEXT_CHARACTERS:
            after = after[:_CONTEXT_CHARACTERS] + "…"
        differing = Styled(middle, f"bold {style}" if before or after else style)
        yield Line(
            [Styled(f"{line.op} {before}", style), differing, Styled(after, style)], never_cut=True
        )
