"""Reading parts of the trace files. Both the local index and `push` use these."""

import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from afterlog.model.errors import AfterlogError
from afterlog.model.records import SPAN_TYPES, StoredRecord
from afterlog.model.rows import Event
from afterlog.model.times import from_datetime
from afterlog.storage import lines, paths
from afterlog.storage.content_file import is_json
from afterlog.storage.lines import Line

_ENDING_BYTES = 256


def is_pruned(record: StoredRecord, pruned: Mapping[str, int]) -> bool:
    """Return whether a record is a leftover of a run that was pruned at or after its time."""
    return record.run in pruned and from_datetime(record.ts) <= pruned[record.run or ""]


def without_pruned(records: list[Line], pruned: Mapping[str, int]) -> list[Line]:
    """Return the records without the leftovers of pruned runs."""
    if not pruned:
        return records
    return [line for line in records if not is_pruned(line[1], pruned)]


def is_event(record: StoredRecord) -> bool:
    """Return whether a record is an event, rather than a span's start, update or end."""
    return not (record.type in SPAN_TYPES and record.run and record.span)


def as_event(line: Line) -> Event:
    record = line[1]
    return Event(
        id=lines.record_id(line),
        ts_us=from_datetime(record.ts),
        type=record.type,
        run=record.run,
        span=record.span,
        data=record.data or {},
        summary=record.summary,
        source=record.source,
    )


def is_complete_line(line: bytes) -> bool:
    """Return whether a line is completely written: it has its newline, or is valid JSON."""
    return line.endswith(b"\n") or is_json(line)


def read_block(store: Path, path: str, offset: int, length: int) -> bytes:
    """Read a byte range of a trace file. The result is short if the file shrank or is gone."""
    try:
        fd = os.open(f"{store}/{paths.TRACES}/{path}", os.O_RDONLY)
    except FileNotFoundError:  # pruned a moment ago
        return b""
    try:
        return os.pread(fd, length, offset)
    finally:
        os.close(fd)


def ending_checksum(store: Path, path: str, offset: int) -> int:
    """Return a checksum of the bytes just before `offset`, to recognise the file later."""
    if not offset:
        return 0
    length = min(offset, _ENDING_BYTES)
    return zlib.crc32(read_block(store, path, offset - length, length))


def check_utf8_path(store: Path, path: str) -> str:
    """Return the path unchanged. Raise AfterlogError if it is not UTF-8, as databases need."""
    try:
        path.encode()
    except UnicodeEncodeError:
        full_path = store / paths.TRACES / path
        raise AfterlogError(f"The name {str(full_path)!r} is not UTF-8. Rename it.") from None
    return path
