"""The connection to `index.db`. Whatever is wrong with the file, the answers stay the same."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from afterlog.index.sqlite import files
from afterlog.index.sqlite.schema import SCHEMA_VERSION, TABLES, OutdatedError
from afterlog.model.errors import AfterlogError
from afterlog.storage import paths
from afterlog.storage.lock import locked

T = TypeVar("T")
Job = Callable[[sqlite3.Connection], T]

# A damaged row can fail to decode (ValueError), or claim an absurd size (MemoryError).
_NEEDS_REBUILD = (OutdatedError, sqlite3.DatabaseError, ValueError, MemoryError)
_MAX_REBUILDS = 5


class Database:
    """Runs jobs on the index. It can be shared between threads.

    A damaged, outdated or foreign file is rebuilt, and the job is run again. If the file cannot be
    written, the work goes on in a copy in memory.
    """

    def __init__(self, store: Path) -> None:
        self.store = store
        self.mutex = threading.RLock()
        self.in_memory = False
        self._path = store / paths.INDEX
        self._db: sqlite3.Connection | None = None
        self._file_stat: os.stat_result | None = None  # None while the connection is to memory

    def run(self, job: Job[T]) -> T:
        """Call `job` with the connection, rebuilding the index and retrying if it is damaged."""
        with self.mutex:
            with suppress(*_NEEDS_REBUILD):
                return job(self._db or self.update())
            try:
                return job(self.update(rebuild=True))
            except (OutdatedError, sqlite3.OperationalError):  # pruned again, or a full disk
                self.in_memory = True
                return job(self.update(rebuild=True))

    def run_on_new_connection(self, job: Job[T]) -> T:
        """Run a long job like `run`, but without making the other threads wait for it."""
        if self._is_same_file():
            with closing(Database(self.store)) as other:
                other.open()
                if self._is_same_file():
                    return other.run(job)
        return self.run(job)

    def read(self, job: Job[T]) -> T:
        """Run a job on one snapshot of the index, whatever other processes write meanwhile."""

        def in_snapshot(db: sqlite3.Connection) -> T:
            with self.reading(db):
                return job(db)

        return self.run(in_snapshot)

    def write(self, job: Job[T]) -> T:
        """Run a job in a write transaction."""

        def in_transaction(db: sqlite3.Connection) -> T:
            with self.writing(db):
                return job(db)

        return self.run(in_transaction)

    def reading(self, db: sqlite3.Connection) -> AbstractContextManager[None]:
        """Hold a transaction, if none is open, so that several queries see one snapshot."""
        return nullcontext() if db.in_transaction else _transaction(db, "BEGIN")

    @contextmanager
    def writing(self, db: sqlite3.Connection) -> Iterator[None]:
        """Hold the write lock and a transaction. A kill inside leaves the index as it was."""
        with self.lock("index"), _transaction(db, "BEGIN IMMEDIATE"):
            yield

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Take a lock that is shared with other processes. An index in memory needs none."""
        return locked(self.store, name) if self._file_stat else nullcontext()

    def open(self) -> None:
        """Connect to the index as it was left, without reading any trace file."""
        if not self._db:
            self._connect_and_run(lambda db: None, rebuild=False)

    def update(self, *, rebuild: bool = False) -> sqlite3.Connection:
        """Index what is new in the events files, or all of them with `rebuild`."""

        def index_new_records(db: sqlite3.Connection) -> None:
            with _transaction(db, "BEGIN IMMEDIATE"):
                files.index_events(db, self.store)

        with self.mutex:
            if self._db and not rebuild and (self.in_memory or self._is_same_file()):
                with suppress(*_NEEDS_REBUILD):  # the usual case, which needs no lock
                    if files.is_up_to_date(self._db, self.store):
                        return self._db
            return self._connect_and_run(index_new_records, rebuild)

    def read_only_snapshot(self, db: sqlite3.Connection) -> sqlite3.Connection:
        """Return a new connection that sees what `db` sees now, and cannot change the index."""
        with self.lock("index"):
            if not self._is_same_file():
                db.backup(copy := sqlite3.connect(":memory:"))
                return copy
            uri = f"{self._path.absolute().as_uri()}?mode=ro"
            reader = sqlite3.connect(uri, timeout=60, uri=True)
            # The cache size is also how much a sort may hold before it uses a file.
            reader.executescript(
                "PRAGMA mmap_size = 2000000000; PRAGMA cache_size = -32000;"
                "BEGIN; SELECT 1 FROM settings LIMIT 1"
            )
            return reader

    def close(self) -> None:
        with self.mutex:
            if self._db:
                self._db.close()
            self._db = self._file_stat = None

    def __del__(self) -> None:
        self.close()

    def _is_same_file(self) -> bool:
        """Return whether the connection is to the file that is now at the index's path."""
        try:
            return bool(self._file_stat and os.path.samestat(self._file_stat, self._path.stat()))
        except OSError:
            return False

    def _connect_and_run(self, job: Job[None], rebuild: bool) -> sqlite3.Connection:
        store_exists = (self.store / paths.TRACES).is_dir() or self._path.exists()
        if store_exists and not self.in_memory:
            try:
                with locked(self.store, "index"):
                    return self._run_until_sound(self._connect_to_file, job, rebuild)
            except (OSError, sqlite3.Error):  # a read-only store, or a full disk
                self.in_memory = True
        return self._run_until_sound(self._connect_to_memory, job, rebuild)

    def _run_until_sound(
        self, connect: Callable[[bool], sqlite3.Connection], job: Job[None], rebuild: bool
    ) -> sqlite3.Connection:
        for _ in range(_MAX_REBUILDS):
            try:
                job(db := connect(rebuild))
                return db
            except _NEEDS_REBUILD as error:
                if rebuild and not isinstance(error, OutdatedError):
                    raise  # a new index cannot be damaged, so another rebuild would not help
                rebuild = True
        raise AfterlogError(f"Files in {self.store} keep being deleted. Try again in a moment.")

    def _connect_to_file(self, rebuild: bool) -> sqlite3.Connection:
        if self._db and not rebuild and self._is_same_file():
            return self._db
        self.close()
        if rebuild or not self._path.exists():
            delete(self._path)  # also a journal that was left from a deleted index
            os.close(paths.private_opener(self._path, os.O_RDWR | os.O_CREAT))
        self._db = _connect(self._path)
        self._file_stat = self._path.stat()
        return self._db

    def _connect_to_memory(self, rebuild: bool) -> sqlite3.Connection:
        if self._db and not rebuild and not self._file_stat:
            return self._db
        self.close()
        self._db = _connect(":memory:") if rebuild else _copy_to_memory(self._path)
        return self._db


def delete(path: Path) -> None:
    """Delete an index file and its journal. The caller holds the store's `index` lock."""
    for suffix in ("", "-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(f"{path}{suffix}")


@contextmanager
def _transaction(db: sqlite3.Connection, begin: str) -> Iterator[None]:
    with db:
        db.execute(begin)
        yield


def _connect(path: Path | str) -> sqlite3.Connection:
    """Open an index, creating its tables if it is empty. Raise sqlite3.Error if it is not ours."""
    db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
    try:
        # The trace files can rebuild the index, so a power cut may cost time but no data.
        db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA cache_size = -8000; PRAGMA journal_size_limit = 0"
        )
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version == 0 and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            # Rows of spans are often over 1 kB, and would leave much of a 4 kB page empty.
            db.executescript(
                "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL;"
                f"BEGIN; {TABLES} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;"
            )
        elif version != SCHEMA_VERSION:
            raise sqlite3.DatabaseError(f"index version {version}")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _copy_to_memory(path: Path) -> sqlite3.Connection:
    """Return a copy of the index file in memory, or an empty index if the file is unusable."""
    # With no journal beside it, SQLite opens a file in a read-only folder only as immutable.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "immutable=1"
    db = _connect(":memory:")
    with suppress(OSError, sqlite3.Error):
        mtime_before = path.stat().st_mtime_ns
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as file:
            if file.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,):
                file.backup(db)
        if path.stat().st_mtime_ns == mtime_before:  # otherwise its owner wrote during the copy
            return db
    db.close()
    return _connect(":memory:")
