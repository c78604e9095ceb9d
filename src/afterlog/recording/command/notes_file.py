"""The notes file on disk. The command writes it unmasked, so no line may stay there for long."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from afterlog.storage.json_values import MAX_VALUE_BYTES
from afterlog.storage.paths import private_opener

_PREFIX, _LOCK = "afterlog-notes-", ".lock"
_MIN_ABANDONED_SECONDS = 60
"""A younger file may be one that its wrapper has yet to lock."""


class NotesFile:
    """A private temporary file for a command's notes. Raises OSError if it cannot be made.

    The wrapper locks another file beside it, since the command's processes may lock this one.
    """

    def __init__(self) -> None:
        folder = _private_folder()
        self._fd, self.path = tempfile.mkstemp(".ndjson", _PREFIX, folder)
        self._position = 0
        self._in_long_line = False
        self._resources = ExitStack()
        self._resources.callback(os.close, self._fd)
        if folder:
            with suppress(OSError):
                self._resources.enter_context(_locked(self.path))
                _remove_abandoned(folder)

    def new_lines(self, *, to_the_end: bool) -> Iterator[bytes]:
        """Each line is blanked as it is read, since a kill may leave nobody to remove the file.

        Of a line over 64 MiB, only that much is given, without a newline.
        """
        with suppress(OSError), open(self.path, "rb") as file:
            file.seek(self._position)
            while line := file.readline(MAX_VALUE_BYTES):
                if not (line.endswith(b"\n") or to_the_end or len(line) == MAX_VALUE_BYTES):
                    break
                with suppress(OSError):
                    os.pwrite(self._fd, b"\n".rjust(len(line)), self._position)
                self._position += len(line)
                if not self._in_long_line:
                    yield line
                self._in_long_line = not line.endswith(b"\n")

    def remove(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)
        with suppress(OSError):
            self._resources.close()


def _private_folder() -> str | None:
    """A process that outlives its command makes the file anew, with permissions of its own.

    None if another user has taken the folder's name.
    """
    folder = os.path.join(tempfile.gettempdir(), f"afterlog-{os.geteuid()}")
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    return folder if status.st_uid == os.geteuid() and not status.st_mode & 0o077 else None


def _remove_abandoned(folder: str) -> None:
    for entry in os.scandir(folder):
        with suppress(OSError):
            is_old = entry.stat().st_mtime < time.time() - _MIN_ABANDONED_SECONDS
            if is_old and entry.name.startswith(_PREFIX):
                with _locked(notes := entry.path.removesuffix(_LOCK)):
                    os.unlink(notes)


@contextmanager
def _locked(notes: str) -> Iterator[None]:
    """Raises OSError if another process has the lock."""
    with open(notes + _LOCK, "wb", opener=private_opener) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            os.unlink(file.name)
