"""Reading the lines of events files. A damaged line is skipped, and costs no other."""

import hashlib
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import IO, Any

import msgspec

from afterlog.model.records import StoredRecord

BLOCK_BYTES = 128 * 1024
_LONGEST_LINE = 4 * 1024 * 1024
_DEEPEST = 200
_MOST_PIECES = 64
_RECORD_START = re.compile(rb'\{"v": ?1, ?"ts"')
_BOM = b"\xef\xbb\xbf"
_decoder = msgspec.json.Decoder(StoredRecord)

Line = tuple[bytes, StoredRecord]


def blocks(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Whole lines from the file's position on, in blocks, each with its offset.

    A last line with no newline is left for later, unless it is already a whole record.
    """
    offset = file.tell()
    while block := file.read(BLOCK_BYTES):
        rest = b"\n" if block.endswith(b"\n") else file.readline(_LONGEST_LINE)
        if not block.endswith(b"\n"):
            block += rest
        if not rest.endswith(b"\n") and len(rest) < _LONGEST_LINE:
            cut = block.rfind(b"\n") + 1
            if block := block if _decode(block[cut:].removeprefix(_BOM)) else block[:cut]:
                yield offset, block
            return
        yield offset, block
        offset += len(block)


def parse(block: bytes) -> tuple[list[Line], int]:
    """Return the records in a block, each with its own bytes, and the number of skipped lines."""
    texts = block.splitlines()
    try:
        if not any(map(_too_deep, [text for text in texts if len(text) > 2 * _DEEPEST])):
            return list(zip(texts, map(_decoder.decode, texts), strict=True)), 0
    except (ValueError, RecursionError):
        pass
    lines: list[Line] = []
    skipped = 0
    for text in texts:
        recovered, lost = _recover(text.removeprefix(_BOM).strip())
        lines += recovered
        skipped += lost
    return lines, skipped


def record_id(line: Line) -> str:
    """Return a record's id. A span's records have none, so theirs is a hash of their bytes."""
    text, record = line
    return record.id or hashlib.blake2b(text.strip(), digest_size=8).hexdigest()


def to_dict(line: Line) -> dict[str, Any]:
    """Return the record with every field that it has on disk, known or not, and its id."""
    text, record = line
    try:
        fields = msgspec.json.decode(text)
    except ValueError:  # parsing passed over the fields that it does not know, and one is damaged
        fields = msgspec.to_builtins(record)
    return {**fields, "id": record_id(line)}


def _recover(text: bytes) -> tuple[list[Line], bool]:
    """Return the whole records in a damaged line, and whether any of the line was lost.

    A write that was cut short has no newline, so the next record is joined onto it.
    """
    records: list[Line] = []
    start = 0
    for _ in range(_MOST_PIECES):
        if not text or start < 0:
            break
        nested = records and start > 0 and text[start - 1] in b":,["  # a value of the torn record
        if not nested and (record := _decode(text[start:])):
            records.insert(0, (text[start:], record))
            text, start = text[:start], 0
        else:
            start = later.start() if (later := _RECORD_START.search(text, start + 1)) else -1
    return records, bool(text)


def _too_deep(text: bytes) -> bool:
    """Whether JSON nests so deeply that its readers would run out of stack."""
    # Several times as fast as `count`.
    if len(text) - len(text.replace(b"[", b"").replace(b"{", b"")) <= _DEEPEST:
        return False
    brackets = re.sub(rb'"[^"\\]*(?:\\.[^"\\]*)*"?|[^][{}"]+', b"", text)
    return max(accumulate(1 if char in b"[{" else -1 for char in brackets), default=0) > _DEEPEST


def _decode(text: bytes) -> StoredRecord | None:
    try:
        return None if _too_deep(text) else _decoder.decode(text)
    except (ValueError, RecursionError):
        return None
