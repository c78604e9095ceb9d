"""Finding content by its hash. Content files are read only when some content is asked for.

They are read in pieces of whole lines, which are to content what blocks are to events.
"""

import re
import sqlite3
import zlib
from pathlib import Path

import msgspec

from afterlog.index.blocks import ending, read_block, storable
from afterlog.index.changes import changes
from afterlog.index.database import OutdatedError, transaction
from afterlog.index.progress import COLUMNS, Progress, Stamp, is_intact
from afterlog.storage import paths
from afterlog.storage.content import content_in

FIRST_PIECE = 2**30
"""Above every block's id, so that the text index can list both."""

_PIECE_BYTES = 128 * 1024
_FORMS = ("text", "json", "bytes")
_KEY = re.compile(f"({'|'.join(_FORMS)}):([0-9a-f]{{64}})")


def number(key: str) -> int | None:
    """A key in one SQLite integer: 60 bits of its hash, and its format."""
    match = _KEY.fullmatch(key)
    return match and int(match[2][:15], 16) * 4 + _FORMS.index(match[1])


def fetch(db: sqlite3.Connection, store: Path, key: str) -> bytes | None:
    query = """SELECT path, offset + start, content.length FROM content
               JOIN pieces ON pieces.id = piece WHERE content.id = ?"""
    if not (place := db.execute(query, [number(key)]).fetchone()):
        return None
    line = read_block(store, *place)
    if key[-64:-49].encode() not in line[:128] or len(line) < place[2]:
        raise OutdatedError(place[0])
    return line


def catch_up(db: sqlite3.Connection, store: Path) -> None:
    with transaction(db):
        changed = changes(db, store, paths.CONTENT_SUFFIX)
        for path, now in sorted(changed.files.items()):
            _read_file(db, store, storable(store, path), now)
        if changed.files:
            changed.save(db)


def _read_file(db: sqlite3.Connection, store: Path, path: str, now: Stamp) -> None:
    known = db.execute(f"SELECT {COLUMNS} FROM content_files WHERE path = ?", [path]).fetchone()
    read = Progress(*known or ())
    if not is_intact(store, path, read, now):
        raise OutdatedError(path)
    done, checksum, size = read.done, read.checksum, now[0]
    (piece,) = db.execute("SELECT ifnull(max(id), ?) FROM pieces", [FIRST_PIECE]).fetchone()
    try:
        file = open(store / paths.TRACES / path, "rb", buffering=1024 * 1024)  # noqa: SIM115
    except FileNotFoundError:
        raise OutdatedError(path) from None
    with file:
        file.seek(done)
        while done < size and (found := file.readlines(_PIECE_BYTES)):
            if not is_whole(found[-1]):
                found, size = found[:-1], 0
            if not found:
                break
            piece += 1
            rows, length = [], 0
            for line in found:
                if entry := content_in(line):
                    key, start = entry
                    rows.append((number(key), piece, length + start, len(line) - start))
                length, checksum = length + len(line), zlib.crc32(line, checksum)
            db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", [piece, path, done, length])
            # The first copy is kept: what a line cites is written before it, so no chain can loop.
            db.executemany("INSERT OR IGNORE INTO content VALUES (?, ?, ?, ?)", rows)
            done += length
    progress = [path, *now, done, ending(store, path, done), checksum]
    db.execute("INSERT OR REPLACE INTO content_files VALUES (?, ?, ?, ?, ?, ?, ?)", progress)


def is_whole(line: bytes) -> bool:
    """A last line with no newline is left for later, unless nothing is missing from it."""
    if not line.endswith(b"\n"):
        try:
            msgspec.json.decode(line, type=msgspec.Raw)
        except (ValueError, RecursionError):
            return False
    return True
