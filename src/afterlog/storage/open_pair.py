"""One pair of trace files (events and content), open for appending."""

import errno
import os
from itertools import count
from os import write
from pathlib import Path
from time import monotonic

from afterlog.storage import paths
from afterlog.storage.posix import fcntl
from afterlog.storage.signals import reraise_from_signal_handler

MAX_FILE_BYTES = 64 * 1024 * 1024
CHECK_SECONDS = 0.01
"""How long a writer trusts that its files are still at their paths."""


class AppendFile:
    """A file that is open for appending.

    It is closed only when the last reference to it goes, so no thread can write to a reused
    descriptor.
    """

    _fd: int | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
        self._fd = self.fd = _move_to_high_descriptor(paths.private_opener(path, flags))
        self._opened = os.fstat(self.fd)

    def append(self, data: bytes) -> None:
        """Append data with one system call, so that lines never interleave. Raises OSError."""
        if write(self.fd, data) != len(data):
            raise OSError(errno.ENOSPC, "only part of a record could be written", str(self.path))

    def size(self) -> int | None:
        """Return the file's size, or None if it is no longer at its path or was truncated."""
        try:
            opened, at_path = os.fstat(self.fd), os.stat(self.path)
            written = os.lseek(self.fd, 0, os.SEEK_CUR)
        except OSError as error:
            reraise_from_signal_handler(error)
            return None
        return (
            at_path.st_size
            if os.path.samestat(opened, at_path) and written <= at_path.st_size
            else None
        )

    def __del__(self, fstat=os.fstat, close=os.close, same=os.path.samestat) -> None:  # type: ignore[no-untyped-def]
        # The defaults outlive the module at exit. A host that closed every descriptor may have
        # given this number to a file of its own.
        try:
            if self._fd is not None and same(fstat(self._fd), self._opened):
                close(self._fd)
        except OSError:
            pass


class OpenPair:
    """The first pair named `<stem>.<number>` in a scope's folder that has room.

    `trusted_until` is the time, by `monotonic`, after which the files must be checked again.
    """

    def __init__(self, store: Path, scope: str, stem: str) -> None:
        self.trusted_until = monotonic() + CHECK_SECONDS
        paths.create(store)
        folder = store / paths.TRACES / paths.scope_folder(scope)
        folder.mkdir(mode=0o700, exist_ok=True)
        candidates = (folder / f"{stem}.{n:03}{paths.EVENTS_SUFFIX}" for n in count())
        path = next(p for p in candidates if not (_is_full(p) or _is_full(paths.content_path(p))))
        self.stem = stem
        self.content = AppendFile(paths.content_path(path))
        self.events = AppendFile(path)
        self.known: dict[str, str] = {}

    def has_room(self) -> bool:
        """Whether both files are at their paths and below their size. If so, trust them again."""
        trusted_until = monotonic() + CHECK_SECONDS
        sizes = self.events.size(), self.content.size()
        if not all(size is not None and size < MAX_FILE_BYTES for size in sizes):
            return False
        self.trusted_until = trusted_until
        return True

    def has_moved(self) -> bool:
        """Whether a file was renamed or deleted. A write to it succeeds all the same."""
        return self.events.size() is None or self.content.size() is None


def _move_to_high_descriptor(fd: int) -> int:
    """Move a descriptor to a high number, which the program's own files will not be given.

    A program may close descriptors that are not its own. Its next file would take our number, and
    get our records. And in the place of a closed stdout, our file would get the program's output.
    """
    limit = os.sysconf("SC_OPEN_MAX")
    lowest = limit // 4 if 0 < limit < 1024 else 256
    try:
        return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, lowest)
    finally:
        os.close(fd)


def _is_full(path: Path) -> bool:
    try:
        return path.stat().st_size >= MAX_FILE_BYTES
    except FileNotFoundError:
        return False
