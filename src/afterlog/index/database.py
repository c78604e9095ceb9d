"""The SQLite file: its tables, opening it, and starting it again."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

from afterlog.index import edition
from afterlog.storage import paths

_TABLES = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO meta VALUES ('identity', hex(randomblob(8)));
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, scope TEXT, loose DEFAULT 0, skipped DEFAULT 0,
    size DEFAULT 0, modified DEFAULT 0, inode DEFAULT 0,
    done DEFAULT 0, ending DEFAULT 0, checksum DEFAULT 0);
CREATE INDEX damaged_files ON files (path) WHERE skipped;
CREATE INDEX loose_files ON files (scope) WHERE loose;
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, file INTEGER, offset INTEGER, length INTEGER,
    first_us INTEGER, last_us INTEGER, types TEXT, loose INTEGER);
CREATE TABLE run_blocks (run TEXT, block INTEGER, events BLOB);
CREATE INDEX blocks_by_run ON run_blocks (run, block);
CREATE TABLE span_parts (run TEXT, body BLOB);
CREATE INDEX parts_by_run ON span_parts (run);
CREATE TABLE tips (run TEXT UNIQUE, body BLOB);
CREATE TABLE run_numbers (number INTEGER PRIMARY KEY, id TEXT UNIQUE);
CREATE TABLE calls (call INTEGER, run INTEGER, PRIMARY KEY (call, run)) WITHOUT ROWID;
CREATE TABLE run_rows (
    revision INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, scope TEXT, status TEXT,
    start_us INTEGER, end_us INTEGER, open INTEGER, session TEXT, spend TEXT, body TEXT,
    home_us INTEGER);
CREATE INDEX run_by_home ON run_rows (home_us, scope, start_us, end_us, open);
CREATE INDEX run_by_start ON run_rows (start_us);
CREATE INDEX run_by_scope ON run_rows (scope, start_us, end_us, open);
CREATE INDEX run_open ON run_rows (id) WHERE open;
CREATE INDEX run_by_session ON run_rows (session) WHERE session <> '';
CREATE TABLE memos (key TEXT UNIQUE, stamp TEXT, body BLOB);
CREATE TABLE content_files (
    path TEXT PRIMARY KEY, size INTEGER, modified INTEGER, inode INTEGER,
    done INTEGER, ending INTEGER, checksum INTEGER) WITHOUT ROWID;
CREATE TABLE pieces (id INTEGER PRIMARY KEY, path TEXT, offset INTEGER, length INTEGER);
CREATE TABLE content (id INTEGER PRIMARY KEY, piece INTEGER, start INTEGER, length INTEGER);
"""


Turn = Callable[[], AbstractContextManager[object]]
"""Keeps other processes from writing. Work that is put off until it is needed holds it briefly."""


class OutdatedError(Exception):
    """Something that the index has read is gone or has changed, so it has to start again."""


def connect(path: Path | None) -> sqlite3.Connection:
    """Open the index, or one in memory. The caller holds the lock. Raises sqlite3.Error."""
    if path and not path.exists():
        delete(path)  # a journal left from a deleted index is not this one's
        os.close(paths.private(path, os.O_RDWR | os.O_CREAT))
    db = sqlite3.connect(
        path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
    )
    try:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            db.executescript(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
                f"BEGIN; {_TABLES} PRAGMA user_version = {edition.of_rows()}; COMMIT;"
            )
        elif version != edition.of_rows():
            raise sqlite3.DatabaseError(f"index version {version}")
        # The files can rebuild the index, so a power cut may cost time but no data.
        db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 0"
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def copy_in_memory(path: Path) -> sqlite3.Connection:
    """An index to go on from where the file cannot be written. A new one if the file is no use."""
    # With no journal beside it, SQLite opens a file in a read-only folder only as immutable.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    db = connect(None)
    with suppress(OSError, sqlite3.Error):
        before = path.stat().st_mtime_ns
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as file:
            if file.execute("PRAGMA user_version").fetchone() == (edition.of_rows(),):
                file.backup(db)
        if path.stat().st_mtime_ns == before:  # or else its owner wrote to it meanwhile
            return db
    db.close()
    return connect(None)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """A process that is killed inside one leaves the index as it was."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def delete(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(f"{path}{suffix}")
