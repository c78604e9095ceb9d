"""Renders the list of a run's artifacts, and the content of one."""

from collections.abc import Sequence

import msgspec

from afterlog.operations.reading.artifact import StoredArtifact
from afterlog.render import units
from afterlog.render.text import Cell, Column, Styled, Table

_COLUMNS = (
    *(Column("span"), Column("step", min_width=12), Column("attempt", right=True)),
    *(Column("name"), Column("format"), Column("size", right=True)),
)


def artifacts_table(artifacts: Sequence[StoredArtifact]) -> Table:
    """Return a table with a row for each artifact."""
    return Table(_COLUMNS, [_row(artifact) for artifact in artifacts])


def indented_json(value: object) -> str:
    """Format a value as indented JSON."""
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _row(artifact: StoredArtifact) -> list[Cell]:
    span_cells: list[Cell] = [
        Styled(artifact.span[:8], "dim"),
        artifact.span_name,
        str(artifact.attempt or ""),
    ]
    return [*span_cells, artifact.name, artifact.format, units.size(artifact.size)]
