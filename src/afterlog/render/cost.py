"""Renders the cost table, and the notes under it on what was counted and left out."""

from collections.abc import Iterator

from afterlog.analysis.cost import PERIODS, Cost, CostRow
from afterlog.model.ids import short_ids
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.runs import NAME_LENGTH
from afterlog.render.stated import stated_lines
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table

_FIGURES = ("calls", "input", "output", "cache read", "cache write", "cost")
_UNPRICED_SHOWN = 5


def cost_view(cost: Cost) -> Iterator[Block]:
    """Render a row for each group, the total, and the notes."""
    title = f"{cost.by} ({cost.tz})" if cost.by in PERIODS else cost.by
    columns = [
        Column(title, min_width=None if cost.by in (*PERIODS, "run") else 12),
        Column("name", min_width=10),
        *(Column(figure, right=True) for figure in _FIGURES),
    ]
    ids = short_ids(row.key for row in cost.rows if row.key and cost.by == "run")
    rows = [
        [_key(cost, row, ids), one_line(row.name or "", NAME_LENGTH), *_figures(row)]
        for row in cost.rows
    ]
    if cost.omitted:
        rows.append([Styled(f"{cost.omitted:,} more", "dim"), *[""] * (len(columns) - 1)])
    rows.append([Styled("total", "bold"), "", *_figures(cost.total, "bold")])
    yield Table(columns, rows)
    yield Line()
    for label, text in _notes(cost):
        yield Line([Styled(label.ljust(13), "dim"), text], lines=3)


def cost_text(row: CostRow) -> str:
    """Format a row's cost, or say in a word or two why it has none."""
    if row.cost_usd is not None:
        return units.cost(row.cost_usd, row.lower_bound)
    if row.calls:
        return "no price"
    if row.below_stated:
        return "unrecorded"
    return "no usage" if row.lower_bound else "duplicate"


def _key(cost: Cost, row: CostRow, ids: dict[str, str]) -> Cell:
    if row.key is None:
        return Styled("(not named)" if cost.by == "model" else "(none)", "dim")
    return Styled(ids[row.key], "cyan") if cost.by == "run" else one_line(row.key)


def _figures(row: CostRow, style: str = "") -> list[Cell]:
    tokens = row.tokens
    counts = (tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)
    money = cost_text(row)
    money += "" if money.endswith("+") else " "  # align the digits with those before a +
    return [Styled(text, style) for text in (f"{row.calls:,}", *map(units.count, counts), money)]


def _notes(cost: Cost) -> Iterator[tuple[str, str]]:
    """Yield (label, text) for each note under the table."""
    total = cost.total
    unpriced = units.plural(total.unpriced_tokens, "unpriced token")
    if total.cost_usd is None:
        yield "Total", f"not known: {unpriced}" if total.calls else "not known"
    else:
        plus = f" plus {unpriced}" if total.unpriced_tokens else ""
        at_least = "at least " if total.lower_bound and not plus else ""
        yield "Total", f"{at_least}{units.money(total.cost_usd)}{plus}"
    if total.calls:
        yield "Counted", f"{_calls(total.calls)}, {units.plural(total.tokens.total or 0, 'token')}"
    if total.web_searches:
        yield "Searches", f"{total.web_searches:,} on the web"
    if total.duplicate_calls:
        tokens = units.plural(total.duplicate_tokens, "token")
        yield "Duplicates", f"{_calls(total.duplicate_calls)}, {tokens}, left out"
    if total.calls_without_usage:
        yield "No usage", f"{_calls(total.calls_without_usage)} without usage, left out"
    if total.partial_calls:
        yield "Lower bound", f"{_calls(total.partial_calls)} whose final count never came"
    if total.underpriced_calls:
        yield (
            "Lower bound",
            f"{_calls(total.underpriced_calls)} with a tier or fee that has no price",
        )
    for index, line in enumerate(stated_lines(cost.stated)):
        yield ("", line) if index else ("Stated", f"in runs where the agent counts more: {line}")
    for index, entry in enumerate(cost.unpriced[:_UNPRICED_SHOWN]):
        detail = ", ".join(filter(None, (entry.provider, entry.server, entry.tier)))
        name = (entry.model or "a model with no name") + (f" ({detail})" if detail else "")
        yield "" if index else "No price", f"{name}: {units.plural(entry.tokens, 'token')}"
    if len(cost.unpriced) > _UNPRICED_SHOWN:
        yield "", f"and {units.plural(len(cost.unpriced) - _UNPRICED_SHOWN, 'more model')}"
    if any(entry.model for entry in cost.unpriced):
        yield "", 'Add rates to afterlog.toml, under [prices."MODEL"].'
    own = f"; your own for {', '.join(cost.own_prices)}" if cost.own_prices else ""
    yield "Prices", f"list prices from {cost.prices}{own}"


def _calls(number: int) -> str:
    return units.plural(number, "call")
