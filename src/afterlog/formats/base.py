"""The interface that every imported format implements.

A format is a module with a `FORMAT`, listed in the registry in `importing`. A coding agent's reader
is listed through its package: see `formats.agents`.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from afterlog.formats.source import Source
from afterlog.model.errors import AfterlogError
from afterlog.model.records import Record


class FormatError(AfterlogError):
    """A file cannot be read. The message gives the cause; the caller adds the path."""


class RunLocation(Struct, frozen=True):
    """Says where to store the records that follow, up to the next `RunLocation`.

    Import writes the scope on the start of each root span that names none.

    Attributes:
        began_us: When their run began, which decides the month's file.
        folder: The run's working folder, whose project gives the scope and the privacy settings.
        scope: A scope key that overrides the folder's. With neither, the current scope is used.
        branch: The git branch at the start, by which a deleted worktree can be told from a project.
    """

    began_us: int
    folder: str | None = None
    scope: str | None = None
    branch: str | None = None


class Format(Struct, frozen=True, kw_only=True):
    """A file format that import reads.

    Attributes:
        name: Its name in messages.
        recognises: Says whether a file has this format, given its path and its first bytes
            (decompressed, without a byte order mark).
        read: Yields a `RunLocation`, then records with `origin="import"`. It must derive every ID
            from the source, so that reading a file again changes nothing.
        companions: Suffixes of files beside the source, such as `-wal`, whose changes count as
            changes to the source.
        revision: Raise it when `read` improves. The next import then reads the files again, and
            replaces what it stored from them.
        list_parts: For a database of sessions, returns each session's name and stamp: numbers that
            change when it does, the first of them its rough size in bytes. `read` is then called
            for each session that changed, with its name as `Source.part`.
    """

    name: str
    recognises: Callable[[Path, bytes], bool]
    read: Callable[[Source], Iterable[RunLocation | Record]]
    companions: tuple[str, ...] = ()
    revision: int = 0
    list_parts: Callable[[Path], dict[str, tuple[int, ...]]] | None = None
