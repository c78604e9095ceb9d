"""What every outside format implements.

A format is a module with a `FORMAT`, listed in `ingest/known.py`.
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
    """Where the records that follow belong, up to the next `RunLocation`.

    `began_us` is when their run began, which picks its month. The scope is the key in `scope`,
    else that of the project around `folder`, else the current one. Import writes it on each
    outermost span's start that names none.
    """

    began_us: int
    folder: str | None = None
    scope: str | None = None


class Format(Struct, frozen=True, kw_only=True):
    """`recognises` sees the path and the first bytes, unpacked and without a byte order mark.

    `read` yields a `RunLocation`, then records with `origin="import"`. It must derive every id from
    the source's own, so that reading a file again changes nothing. `companions` are the endings
    of files beside the source, such as `-wal`, whose changes count as its own.
    """

    name: str
    recognises: Callable[[Path, bytes], bool]
    read: Callable[[Source], Iterable[RunLocation | Record]]
    companions: tuple[str, ...] = ()
