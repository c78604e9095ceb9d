"""Acolyte's `trace.db`, its daemon log as logfmt or JSON, and the output of `acolyte trace`."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from afterlog.formats.acolyte import entries
from afterlog.formats.acolyte.tasks import Tasks
from afterlog.formats.base import Format, RunLocation
from afterlog.formats.source import BAD_LINE, Source, read_head
from afterlog.formats.sqlite import SQLITE
from afterlog.model.records import Record


class _State(msgspec.Struct):
    tasks: Tasks = msgspec.field(default_factory=Tasks)
    cursor: entries.Cursor = msgspec.field(default_factory=entries.Cursor)


def _recognises(path: Path, head: bytes) -> bool:
    if head.startswith(SQLITE):
        return entries.has_events(path)
    # Many programs log a time, a level and a message, so those alone say nothing.
    is_likely = path.parent.name == "daemons" or b"task_id" in head
    return is_likely and any(map(entries.from_line, head.split(b"\n")))


def _read(source: Source) -> Iterator[RunLocation | Record]:
    state = source.state(_State)
    if read_head(source.path).startswith(SQLITE):
        new_entries = entries.from_database(source.path, state.cursor)
    else:
        new_entries = map(entries.from_line, source.lines(entries.is_whole))
    for entry in new_entries:
        if entry:
            yield from state.tasks.records(entry)
        else:
            source.skip(BAD_LINE)


FORMAT = Format(name="Acolyte", recognises=_recognises, read=_read, companions=("-wal",))
