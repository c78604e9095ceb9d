"""What the sections of a report have in common."""

from afterlog.analysis.report import Report
from afterlog.render.text import Block, Column, Line, Styled, Table


def section(title: str, table: Table) -> list[Block]:
    return [Line(), Line(Styled(title, "bold")), table] if table.rows else []


def more(count: int, what: str) -> list[Block]:
    text = f"  … and {count:,} more; raise --limit to see all the {what}"
    return [Line(Styled(text, "dim"))] if count else []


def ids_of(run: str, span: str, report: Report) -> str:
    """The ids to give to `afterlog show`."""
    span = span.rpartition(":")[2][:8]
    return span if run == report.run else f"{run[:8]} {span}"


def right(*titles: str) -> list[Column]:
    return [Column(title, right=True) for title in titles]
