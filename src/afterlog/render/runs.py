"""Renders the list of runs."""

from collections.abc import Collection, Sequence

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
    Column("failed checks", right=True, droppable=True),
    Column("labels", min_width=16, droppable=True),
    Column("scores", min_width=12, droppable=True),
)
_LABELS_OF_MOST_RUNS = ("branch", "commit", "session")
"""They are left to `show`: in a list, they would crowd out the names."""


def runs_table(runs: Sequence[Run]) -> Table:
    """Return a table with a row for each run."""
    ids = short_ids(run.id for run in runs)
    return Table(_COLUMNS, [_row(run, ids) for run in runs])


def run_labels(run: Run, omit: Collection[str] = ()) -> str:
    """Format a run's labels as `KEY=VALUE`, with a commit's id shortened."""
    values = run.labels | ({"commit": run.labels["commit"][:12]} if "commit" in run.labels else {})
    return " ".join(f"{key}={value}" for key, value in values.items() if key not in omit)


def run_scores(run: Run) -> str:
    """Format a run's scores as `NAME=VALUE`."""
    return " ".join(f"{name}={units.score(value)}" for name, value in run.scores.items())


def run_duration(run: Run) -> str:
    """Format a run's duration, with a `+` if it has not ended."""
    return units.duration(run.wall_ms) + ("+" if run.duration_ms is None else "")


def run_cost(run: Run) -> str:
    """Format a run's cost, with a `+` if the true cost may be more."""
    return units.cost(run.cost_usd, run.lower_bound)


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
        Styled(str(run.failed_checks or ""), "red"),
        Styled(one_line(run_labels(run, _LABELS_OF_MOST_RUNS), NAME_LENGTH), "dim"),
        one_line(run_scores(run), NAME_LENGTH),
    ]
