"""Renders the files, commits and pull requests of a run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from afterlog.model.ids import short_id
from afterlog.model.values import one_line
from afterlog.render import units
from afterlog.render.text import Block, Cell, Column, Line, Styled, Table, suggestion

if TYPE_CHECKING:
    from afterlog.analysis.changes import ChangedFile, Changes

_FILES = (Column(right=True), Column(right=True), Column(min_width=30), Column(droppable=True))
_COMMITS = (Column(), Column(min_width=30), Column(min_width=10, droppable=True))


def changes_view(changes: "Changes") -> Iterator[Block]:
    """Render a table of files, and then the commits and pull requests."""
    files, run = changes.files, short_id(changes.run)
    if files:
        sums = f"  +{changes.added:,} -{changes.removed:,}"
        yield Line([Styled(f"{units.plural(len(files), 'file')} edited", "bold"), sums])
        yield Table(_FILES, list(map(_file_row, files)), indent=2)
        if any(file.lower_bound for file in files):
            note = "?: the trace does not show every line, as after sed or a script."
            yield Line(Styled(f"  {note}", "dim"))
    else:
        yield Line(f"Run {run} edited no file.")
    if changes.commits:
        yield from (Line(), Line(Styled(units.plural(len(changes.commits), "commit"), "bold")))
        rows: list[list[Cell]] = [
            [
                Styled(made.id[:12], "yellow"),
                one_line(made.subject or ""),
                Styled(made.branch or "", "dim"),
            ]
            for made in changes.commits
        ]
        yield Table(_COMMITS, rows, indent=2)
    if changes.pull_requests:
        count = units.plural(len(changes.pull_requests), "pull request")
        yield from (Line(), Line(Styled(count, "bold")))
        yield from (Line(f"  {opened.url}", never_cut=True) for opened in changes.pull_requests)
    if files:
        yield from (Line(), suggestion("The diffs: ", f"afterlog transcript {run}"))


def _file_row(file: "ChangedFile") -> list[Cell]:
    doubt = "?" if file.lower_bound else ""
    added, removed = (
        "?" if lines is None else f"{sign}{lines:,}{doubt if lines or not file.deleted else ''}"
        for sign, lines in (("+", file.added), ("-", file.removed))
    )
    edits = Styled("deleted" if file.deleted else units.plural(len(file.spans), "edit"), "dim")
    return [Styled(added, "green"), Styled(removed, "red"), file.path, edits]
