"""Renders the diff of two attempts: their findings, and each brief, artifact and answer."""

from collections.abc import Iterator
from itertools import groupby

from afterlog.analysis.diff_attempts import Attempt, AttemptDiff, TextDiff
from afterlog.analysis.text_diff import DiffLine, shorten_unchanged
from afterlog.render import units
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table

_CONTEXT_LINES = 2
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
        ("came back", "red", diff.returned),
        ("not checked", "dim", diff.unchecked),
    ]
    summary = "" if messages else " none in either"
    if unchecked := [label for label, findings in sides.items() if findings is None]:
        groups = [("in b" if "a" in unchecked else "in a", "", list(messages))]
        verb = "were" if len(unchecked) > 1 else "was"
        summary = f" cannot be compared: {' and '.join(unchecked)} {verb} not checked"
    yield Line([Styled("findings", "bold"), summary], never_cut=True)
    width = max((len(word) for word, _, rules in groups if rules), default=0)
    for word, style, rules in groups:
        for rule in rules or ():
            message = Styled(f"  {messages.get(rule) or ''}".rstrip(), "dim")
            yield Line([Styled(f"  {word:{width}}  ", style), rule, message], never_cut=True)


def _summary(text: TextDiff) -> str:
    if text.state != "changed":
        return _STATES[text.state]
    added, removed = (sum(line.op == op for line in text.lines) for op in "+-")
    return f"+{added:,} -{removed:,}" if added or removed else "differs only in its line endings"


def _diff_lines(lines: list[DiffLine], fold: bool) -> Iterator[Block]:
    groups = [list(group) for _, group in groupby(lines, lambda line: line.op == " ")]
    for index, group in enumerate(groups):
        if group[0].op != " ":
            yield from (_changed_line(line, fold) for line in group)
            continue
        head = _CONTEXT_LINES if index else 0
        tail = len(group) - (_CONTEXT_LINES if index < len(groups) - 1 else 0)
        texts = [f"  {line.text}" for line in group]
        if fold and tail - head > 1:
            texts[head:tail] = [f"  … {units.plural(tail - head, 'unchanged line')}"]
        yield from (Line(Styled(text, "dim"), never_cut=not fold) for text in texts)


def _changed_line(line: DiffLine, fold: bool) -> Line:
    """Render a removed or an added line, with its changed words in bold."""
    style = _STYLES[line.op]
    if line.words is None:
        return Line(Styled(f"{line.op} {line.text}", style), never_cut=True)
    words = shorten_unchanged(line.words) if fold else line.words
    pieces = (Styled(piece.text, style if piece.op == " " else f"bold {style}") for piece in words)
    return Line([Styled(f"{line.op} ", style), *pieces], never_cut=True)
