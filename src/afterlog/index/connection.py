"""One process's hold on `index.db`. Whatever is wrong with the file, the answers are the same."""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from afterlog.index import catchup, database
from afterlog.index.database import OutdatedError
from afterlog.model.errors import AfterlogError
from afterlog.storage import paths
from afterlog.storage.lock import locked

T = TypeVar("T")
Job = Callable[[sqlite3.Connection], T]

_DAMAGE = (OutdatedError, sqlite3.DatabaseError, ValueError, MemoryError)
_TRIES = 5


class Connection:
    """A damaged or outdated file is built again, and one that cannot be written is replaced by a
    copy in memory. It can be shared between threads.
    """

    def __init__(self, store: Path) -> None:
        self.store = store
        self.mutex = threading.RLock()
        self._path = store / paths.INDEX
        self._db: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._in_memory = False

    def run(self, job: Job[T]) -> T:
        """Run a job on the database. If the file proves to be damaged, rebuild it and try again."""
        with self.mutex:
            try:
                return job(self._db or self.catch_up())
            except _DAMAGE:
                if self._db and self._db.in_transaction:
                    self._db.rollback()
            try:
                return job(self.catch_up(afresh=True))
            except (OutdatedError, sqlite3.OperationalError):  # pruned again, or a full disk
                self._in_memory = True
                return job(self.catch_up(afresh=True))

    def read(self, job: Job[T]) -> T:
        """As `run`, with the index standing still for the job, whatever other processes add."""

        def in_snapshot(db: sqlite3.Connection) -> T:
            with db:
                db.execute("BEGIN")
                return job(db)

        return self.run(in_snapshot)

    def aside(self, job: Job[T]) -> T:
        """As `run`, but on a connection of its own, so that other threads need not wait."""
        if self._is_same_file():
            with closing(Connection(self.store)) as other:
                other.open()
                if self._is_same_file():
                    return other.run(job)
        return self.run(job)

    def turn(self, name: str = "index") -> AbstractContextManager[object]:
        """Keep other processes from the same work."""
        return locked(self.store, name) if self._opened else nullcontext()

    def reader(self, db: sqlite3.Connection) -> sqlite3.Connection:
        """A second connection, through which the index cannot be changed."""
        with self.turn():
            if self._is_same_file():
                other = sqlite3.connect(
                    f"{self._path.absolute().as_uri()}?mode=ro", timeout=60, uri=True
                )
                other.execute("SELECT 1 FROM sqlite_master").fetchall()  # opens the journal too
            else:
                db.backup(other := sqlite3.connect(":memory:"))
        return other

    def open(self) -> sqlite3.Connection:
        """The index as it was left, which may be behind the files."""
        return self._db or self._anywhere(lambda db: None, afresh=False)

    def catch_up(self, *, afresh: bool = False) -> sqlite3.Connection:
        with self.mutex:
            seen = None
            if self._db and not afresh and (self._in_memory or self._is_same_file()):
                with suppress(*_DAMAGE):
                    seen = catchup.unread(self._db, self.store)
                    if catchup.is_current(self._db, self.store, seen):
                        return self._db
            return self._anywhere(lambda db: catchup.catch_up(db, self.store, seen), afresh)

    def close(self) -> None:
        with self.mutex:
            if self._db:
                self._db.close()
            self._db = self._opened = None

    def __del__(self) -> None:
        self.close()

    def _is_same_file(self) -> bool:
        try:
            return self._opened is not None and os.path.samestat(self._opened, self._path.stat())
        except OSError:
            return False

    def _anywhere(self, job: Job[None], afresh: bool) -> sqlite3.Connection:
        if not self._in_memory and ((self.store / paths.TRACES).is_dir() or self._path.exists()):
            try:
                with locked(self.store, "index"):
                    return self._at(self._path, job, afresh)
            except (OSError, sqlite3.Error):  # a read-only store, or a full disk
                self._in_memory = True
        return self._at(None, job, afresh)

    def _at(self, path: Path | None, job: Job[None], afresh: bool) -> sqlite3.Connection:
        for _ in range(_TRIES):
            if afresh or (not self._is_same_file() if path else self._opened):
                self.close()
            if afresh and path:
                database.delete(path)
            try:
                if not self._db:
                    anew = path or afresh
                    self._db = (
                        database.connect(path) if anew else database.copy_in_memory(self._path)
                    )
                    self._opened = path.stat() if path else None
                job(self._db)
                return self._db
            except _DAMAGE as error:
                if afresh and not isinstance(error, OutdatedError):
                    raise
                afresh = True
        raise AfterlogError(f"Files in {self.store} keep being deleted. Try again in a moment.")
