"""The list of a run's artifacts, and the content of one."""

from collections.abc import Sequence

import msgspec

from afterlog.operations.reading.artifact import StoredArtifact
from afterlog.render import units
from afterlog.render.text import Cell, Column, Styled, Table

_COLUMNS = (
    *(Column("span"), Column("step", least=12), Column("attempt", right=True)),
    *(Column("name"), Column("format"), Column("size", right=True)),
)


def artifacts_table(artifacts: Sequence[StoredArtifact]) -> Table:
    return Table(_COLUMNS, [_row(one) for one in artifacts])


def indented(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _row(one: StoredArtifact) -> list[Cell]:
    place: list[Cell] = [Styled(one.span[:8], "dim"), one.span_name, str(one.attempt or "")]
    return [*place, one.name, one.format, units.size(one.size)]
