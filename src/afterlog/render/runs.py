"""Renders the list of runs."""

from collections.abc import Sequence

from afterlog.model.ids import short_ids
from afterlog.model.rows import Run
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Cell, Column, Styled, Table

NAME_LENGTH = 80
_COLUMNS = (
    Column("id"),
    Column("name", min_width=20),
    Column("scope", min_width=8),
    Column("model", min_width=12, droppable=True),
    Column("status"),
    Column("duration", right=True),
    Column("tokens", right=True, droppable=True),
    Column("cost", right=True),
    Column("age", right=True),
)


def runs_table(runs: Sequence[Run]) -> Table:
    """Return a table with a row for each run."""
    ids = short_ids(run.id for run in runs)
    if not any(run.failed_checks for run in runs):
        return Table(_COLUMNS, [_row(run, ids) for run in runs])
    rows = [[*_row(run, ids), Styled(str(run.failed_checks or ""), "red")] for run in runs]
    return Table((*_COLUMNS, Column("failed checks", right=True, droppable=True)), rows)


def run_duration(run: Run) -> str:
    """Format a run's duration, with a `+` if it has not ended."""
    return units.duration(run.wall_ms) + ("+" if run.duration_ms is None else "")


def run_cost(run: Run) -> str:
    """Format a run's cost, with a `+` if the true cost may be more."""
    return units.money(run.cost_usd) + ("+" if run.cost_usd is not None and run.lower_bound else "")


def _row(run: Run, ids: dict[str, str]) -> list[Cell]:
    cost = run_cost(run)
    return [
        Styled(ids[run.id], "cyan"),
        one_line(run.name, NAME_LENGTH),
        Styled(run.scope, "dim"),
        Styled(run.model or "", "dim"),
        units.status(run.status),
        run_duration(run),
        units.count(run.tokens.total),
        cost + " " if cost[-1:].isdigit() else cost,  # align the digits with those before a +
        Styled(units.age(run.start_us).removesuffix(" ago"), "dim"),
    ]
