"""Renders the diff of two runs as one tree."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from afterlog.analysis.diff import MEASURES, RunDiff, Side, Step
from afterlog.analysis.text_diff import Words
from afterlog.model.ids import short_id
from afterlog.model.rows import Run
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.runs import NAME_LENGTH, run_cost, run_duration
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table, suggestion

_Seen = set[tuple[Words, ...]]
"""The changed words that have been shown."""

ROWS_SHOWN = 80
_MAX_DEPTH = 12
_STEPS_WITH_WORDS = 10
_WORD_MARKS = {" ": ("", "", ""), "-": ("[-", "-]", "red"), "+": ("{+", "+}", "green")}
_RUN_COLUMNS = (
    *(Column(), Column("run"), Column("name", min_width=12), Column("status")),
    *(Column(title, right=True) for title in ("duration", "spans", "tokens", "cost")),
)
_STEP_COLUMNS = (
    *(Column(), Column("step", min_width=28, wraps=True), Column("status")),
    *(Column("time", right=True), Column("tokens", right=True, droppable=True)),
)


def diff_view(diff: RunDiff, *, fold: bool = True, limit: int = ROWS_SHOWN) -> Iterator[Block]:
    """Render both runs' totals, their first divergence, and the aligned steps.

    With `fold`, it shows about `limit` steps at most, always including the first divergence.
    """
    yield Table(_RUN_COLUMNS, [_run_row("a", diff.a), _run_row("b", diff.b)])
    yield Line()
    seen: _Seen = set()
    yield from _divergence(diff, seen)
    yield Line()
    shown = _steps_to_show(diff, limit) if fold else range(len(diff.steps))
    yield Table(_STEP_COLUMNS, list(_rows(diff, set(shown), seen, fold)))
    yield Line()
    same = len(diff.steps) - diff.added - diff.missing - diff.changed
    yield Line(
        f"{diff.added:,} added (+), {diff.missing:,} missing (-), "
        f"{diff.changed:,} changed (~), {same:,} unchanged",
        never_cut=True,
    )


def marked_words(words: list[Words]) -> list[str | Styled]:
    """Return changed words on one line, as `git diff --word-diff` marks them."""
    pieces: list[str | Styled] = []
    for piece in words:
        text = piece.text.replace("\n", "⏎").replace("\t", " ")
        opening, closing, style = _WORD_MARKS[piece.op]
        pieces.append(Styled(f"{opening}{text}{closing}", style))
    return pieces


def _run_row(label: str, run: Run) -> list[Cell]:
    figures = (run_duration(run), f"{run.spans:,}", units.count(run.tokens.total), run_cost(run))
    name = one_line(run.name, NAME_LENGTH)
    return [label, Styled(short_id(run.id), "cyan"), name, units.status(run.status), *figures]


def _divergence(diff: RunDiff, seen: _Seen) -> Iterator[Block]:
    if diff.first_divergence is None:
        yield Line(
            "No divergence: both runs took the same steps, with the same outcomes.", never_cut=True
        )
        return
    step = diff.steps[diff.first_divergence]
    if step.a and step.b:
        parts = [change for change in step.changes if change not in MEASURES]
        how = f"differs in {_join_with_and(parts)}"
    else:
        how = "is missing from b" if step.a else "is added in b"
    yield Line([Styled("First divergence: ", "bold"), f"{one_line(step.name, 60)} {how}"], lines=3)
    for label, side in zip("ab", (step.a, step.b), strict=True):
        if side:
            facts = [
                None if step.kind == "model" or "input" in step.changes else side.argument,
                side.model if "model" in step.changes else None,
                _findings(side) if "findings" in step.changes else None,
                None if "error" in step.changes else side.error and one_line(side.error),
            ]
            location: list[str | Styled] = [f"  {label}  ", Styled(side.span, "cyan"), "  "]
            details = "  ".join(filter(None, facts))
            yield Line([*location, units.status(side.status), details and "  ", details], lines=3)
    yield from _difference_lines(step, "  ", seen, fold=True)
    run, side = (diff.b, step.b) if step.b else (diff.a, step.a)
    if side:
        yield suggestion("  $ ", f"afterlog show {short_id(run.id)} --span {side.span}")


def _difference_lines(step: Step, indent: str, seen: _Seen, *, fold: bool) -> Iterator[Line]:
    """Yield a line for each of a step's differences, and add their changed words to `seen`.

    With `fold`, it leaves out those that were seen: a changed result is in every later prompt.
    """
    for difference in step.differences:
        changed = tuple(piece for piece in difference.words if piece.op != " ")
        if not (fold and changed in seen):
            seen.add(changed)
            field = Styled(f"{indent}{one_line(difference.field, 80)}: ", "dim")
            yield Line([field, *marked_words(difference.words)], flows=True)


def _findings(side: Side) -> str:
    return "not checked" if side.findings is None else ", ".join(side.findings) or "no findings"


def _steps_to_show(diff: RunDiff, limit: int) -> set[int]:
    """Return the indexes of the most important changes, their neighbours and their ancestors."""
    steps = diff.steps
    parents: list[int] = []
    latest = {-1: 0}
    for index, step in enumerate(steps):
        parents.append(latest[step.depth - 1])
        latest[step.depth] = index
    # One row stands for all that is under an added or a missing step.
    changed = [
        index
        for index, step in enumerate(steps)
        if step.changes and _is_paired(steps[parents[index]])
    ]
    changed.sort(key=lambda index: (index != diff.first_divergence, _importance(steps[index])))
    nearby = [
        neighbour
        for index in changed[:limit]
        for neighbour in (index - 1, index + 1)
        if 0 <= neighbour < len(steps) and parents[neighbour] == parents[index]
    ]
    shown = {0}
    others = range(len(steps)) if len(steps) <= _MAX_DEPTH else ()  # a small tree is shown whole
    for index in [*changed, *nearby, *others]:
        if len(shown) >= max(limit, 2):
            break
        for _ in range(_MAX_DEPTH):
            shown.add(index)
            index = parents[index]
    return shown


def _is_paired(step: Step) -> bool:
    return step.a is not None and step.b is not None


def _importance(step: Step) -> tuple[int, float]:
    """Return a sort key: changed outcomes, then other divergences, then the largest in time."""
    if "status" in step.changes or "findings" in step.changes:
        return 0, 0
    if step.a and step.b and step.changes[0] in MEASURES:
        return 2, -abs((step.a.duration_ms or 0) - (step.b.duration_ms or 0))
    return 1, 0


def _rows(diff: RunDiff, shown: set[int], seen: _Seen, fold: bool) -> Iterator[list[Cell] | Line]:
    """Yield a row for each shown step, and one for each range of hidden steps.

    Changed words go under the rows. With `fold`, only the first few steps and the last have them.
    """
    steps = diff.steps
    covered = 0
    with_words = [index for index in sorted(shown) if steps[index].differences]
    worded = {*with_words[: _STEPS_WITH_WORDS if fold else None], *with_words[-1:]}
    for visible, group in groupby(range(len(steps)), shown.__contains__):
        if visible:
            for index in group:
                side = steps[index].a or steps[index].b
                whole = side and not _is_paired(steps[index]) and index + 1 not in shown
                inside = side.inside if side and whole else 0
                covered = index + inside
                yield _row(steps[index], index == diff.first_divergence, inside)
                if index in worded:
                    indent = _indent(steps[index].depth) + " " * 6
                    yield from _difference_lines(steps[index], indent, seen, fold=fold)
        elif hidden := [steps[index] for index in group if index > covered]:
            differ = sum(bool(step.changes) for step in hidden)
            text = units.plural(len(hidden), "step" if differ else "unchanged step")
            text += f", {differ:,} with changes" if differ else ""
            indent = _indent(min(step.depth for step in hidden))
            yield ["", Styled(f"{indent}… {text}", "dim"), "", "", ""]


def _indent(depth: int) -> str:
    return "  " * min(depth, _MAX_DEPTH)


def _row(step: Step, first: bool, inside: int) -> list[Cell]:
    a, b = step.a, step.b
    sides = [side for side in (a, b) if side]
    if not step.changes:
        mark, style = " ", "dim"
    elif a and b:
        mark, style = "~", "yellow"
    else:
        mark, style = ("-", "red") if a else ("+", "green")
    name: list[str | Styled] = [_indent(step.depth), Styled(step.name, style)]
    if inside:
        name.append(Styled(f" and {inside:,} inside", style))
    if "model" in step.changes:
        name.append(f" {_join_with_arrow([side.model or '?' for side in sides])}")
    if "findings" in step.changes:
        name.append(f" findings: {_join_with_arrow([_findings(side) for side in sides])}")
    if parts := list(dict.fromkeys(difference.change for difference in step.differences)):
        name.append(Styled(f" (other {_join_with_and(parts)})", style))
    if step.kind != "model" and sides[-1].argument not in (None, step.name):
        name.append(Styled(f" {sides[-1].argument}", "dim"))
    status = _join_with_arrow([side.status for side in sides])
    times = _join_with_arrow([units.duration(side.duration_ms) for side in sides])
    return [
        Styled((">" if first else " ") + mark, f"bold {style}" if first else style),
        name,
        Styled("" if status == "ok" else status, units.STATUS_STYLES[sides[-1].status]),
        Styled(times, "" if "time" in step.changes else "dim"),
        Styled(_tokens([side.tokens for side in sides]), "" if "tokens" in step.changes else "dim"),
    ]


def _tokens(counts: list[int | None]) -> str:
    if set(counts) == {None}:
        return ""
    short = [units.count(count) or "?" for count in counts]
    # Two counts that round alike are written in full, or the row would show no change.
    return _join_with_arrow(
        short if len(set(short)) == len(set(counts)) else [f"{count:,}" for count in counts]
    )


def _join_with_and(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _join_with_arrow(values: list[str]) -> str:
    return " → ".join(dict.fromkeys(values))
