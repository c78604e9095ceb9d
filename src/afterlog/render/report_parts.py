"""Helpers that the sections of a report share."""

from afterlog.analysis.report import Report
from afterlog.render.text import Block, Column, Line, Styled, Table


def section(title: str, table: Table) -> list[Block]:
    """Return a titled table, or nothing if the table has no rows."""
    return [Line(), Line(Styled(title, "bold")), table] if table.rows else []


def more(count: int, what: str) -> list[Block]:
    """Return a note that `count` rows were left out, or nothing if none were."""
    text = f"  … and {count:,} more; raise --limit to see all the {what}"
    return [Line(Styled(text, "dim"))] if count else []


def ids_of(run: str, span: str, report: Report) -> str:
    """Return the ids to give to `afterlog show`, without the run's if it is the report's own."""
    span = span.rpartition(":")[2][:8]
    return span if run == report.run else f"{run[:8]} {span}"


def right(*titles: str) -> list[Column]:
    """Return a right-aligned column for each title."""
    return [Column(title, right=True) for title in titles]
