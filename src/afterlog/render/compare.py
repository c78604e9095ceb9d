"""Renders groups of runs side by side, with a table for each group beside the baseline."""

from collections.abc import Callable, Iterator
from math import floor, log10

from afterlog.analysis.comparison import Comparison, Figure, Group
from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table, suggestion

_TITLES = {
    "error_rate": "error rate",
    "mean_cost_usd": "cost per run",
    "mean_tokens": "tokens per run",
    "median_ms": "median time",
    "p95_ms": "p95 time",
}
_VALUE_LENGTH = 24


def compare_view(comparison: Comparison) -> Iterator[Block]:
    """Render each group beside the baseline, and the notes on how to read them."""
    if not comparison.groups:
        yield Line(f"No matching run has the label {comparison.by}.")
        return
    baseline, *others = comparison.groups
    if not others:
        yield from (_table(comparison.by, [baseline]), Line())
    for group in others:
        yield from (_table(comparison.by, [baseline, group]), Line())
        yield from (Line(sentence, lines=4) for sentence in conclusions(baseline, group))
        if group.diff:
            yield suggestion("Diff first: ", f"afterlog diff {' '.join(map(short_id, group.diff))}")
        yield Line()
    for note in notes(comparison):
        yield Line(Styled(note, "dim"), lines=3)


def _table(by: str, groups: list[Group]) -> Table:
    columns = [
        Column(by, min_width=14),
        *(Column(one_line(group.group, _VALUE_LENGTH), right=True) for group in groups),
        Column("difference", right=True, droppable=True),
        Column("95% interval"),
        Column(),
    ]
    return Table(columns, figure_rows(groups))


def figure_rows(groups: list[Group]) -> list[list[Cell]]:
    """Return each figure's title and values, and the last group's difference from the baseline."""
    rows: list[list[Cell]] = [["runs", *(f"{group.runs:,}" for group in groups), "", "", ""]]
    if any(group.cost_usd is not None for group in groups):
        totals = [units.cost(group.cost_usd, group.lower_bound) or "?" for group in groups]
        rows.append(["total cost", *totals, "", "", ""])
    for figures in zip(*(group.figures for group in groups), strict=True):
        if any(map(_is_worth_showing, figures)):
            values = map(_value, figures)
            rows.append([_title(figures[0]), *values, *_difference(figures[-1])])
    return rows


def _is_worth_showing(figure: Figure) -> bool:
    if figure.measure in ("error_rate", "score"):
        return figure.value is not None
    return bool(figure.value)


def _name(figure: Figure) -> str:
    return _TITLES.get(figure.measure) or one_line(figure.name, 40)


def _title(figure: Figure) -> str:
    return f"{figure.measure}: {_name(figure)}" if figure.name else _name(figure)


def _value(figure: Figure) -> Cell:
    if figure.value is None:
        return "?"
    text = _format(figure)(figure.value)
    return [text, Styled(f" ({figure.runs:,})", "dim")] if figure.measure == "score" else text


def _format(figure: Figure) -> Callable[[float], str]:
    match figure.measure:
        case "mean_cost_usd":
            return _money
        case "mean_tokens":
            return lambda tokens: units.count(round(tokens))
        case "median_ms" | "p95_ms":
            return units.duration
        case "score":
            return lambda score: f"{score:.3g}" if abs(score) < 100 else f"{score:,.0f}"
    return lambda share: f"{share:.1%}"


def _money(usd: float) -> str:
    """Format dollars with three significant digits, since a run may cost a fraction of a cent."""
    decimals = 2 - floor(log10(usd)) if 0 < usd < 1 else 2
    return f"${usd:,.{decimals}f}"


def _difference(figure: Figure) -> list[Cell]:
    """Return the difference, its interval, and what to make of them."""
    if figure.difference is None:
        return ["", "", ""]

    def signed(number: float) -> str:
        return ("-" if number < 0 else "+" if number else "") + _format(figure)(abs(number))

    if figure.low is None or figure.high is None:
        return [signed(figure.difference), "", Styled("too few runs to tell", "dim")]
    verdict = Styled("could be chance" if figure.low or figure.high else "same", "dim")
    if not figure.could_be_chance:
        verdict = Styled(_direction(figure), "bold")
    return [signed(figure.difference), f"{signed(figure.low)} to {signed(figure.high)}", verdict]


def _direction(figure: Figure) -> str:
    return "higher" if (figure.difference or 0) > 0 else "lower"


def conclusions(baseline: Group, group: Group) -> Iterator[str]:
    """Yield a sentence for what is clearly higher in a group, and one for what is lower."""
    first, second = (one_line(one.group, _VALUE_LENGTH) for one in (baseline, group))
    clear = [figure for figure in group.figures if not figure.could_be_chance]
    for direction in ("higher", "lower"):
        if titles := [_name(figure) for figure in clear if _direction(figure) == direction]:
            yield f"{direction.title()} in {second} than in {first}: {', '.join(titles)}"
    if not clear:
        yield f"Every difference between {first} and {second} could be chance."


def notes(comparison: Comparison) -> Iterator[str]:
    """Yield what a reader must know to read the figures rightly."""
    groups = comparison.groups
    if len(groups) > 1:
        yield "Even between equal groups, about 1 difference in 20 shows as higher or lower."
    elif not comparison.omitted:
        yield f"Every matching run has the same {comparison.by}, so there is nothing to compare."
    if any(group.scores for group in groups):
        yield "A score is a mean, with the number of runs that have it."
    runs = sum(group.runs for group in groups)
    ended = sum(group.figures[0].runs for group in groups)
    if ended < runs:
        yield f"Running, so only in the totals and scores: {units.plural(runs - ended, 'run')}."
    if (examined := sum(group.examined for group in groups)) < ended:
        yield f"Symptoms and causes are shares of a sample: {examined:,} of the {ended:,} runs."
    if unpriced := ended - sum(group.figures[1].runs for group in groups):
        yield f"No known cost, so left out of it: {units.plural(unpriced, 'run')}."
    if comparison.omitted:
        yield f"Left out: {units.plural(comparison.omitted, 'smaller group')}. Raise the limit."
