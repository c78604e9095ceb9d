"""Sorting more rows than memory should hold."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from msgspec import msgpack

from afterlog.model.errors import AfterlogError

T = TypeVar("T")

_Key = tuple[str | float, ...]


class ExternalSort(Generic[T]):
    """Collects rows, and yields them sorted by `key`. The sort is stable.

    Past a few megabytes, SQLite moves them to a temporary file that is private and has no name.
    Raises AfterlogError if that file cannot be written.
    """

    def __init__(self, row_type: type[T], key: Callable[[T], _Key]) -> None:
        self._key, self._decode = key, msgpack.Decoder(row_type).decode
        self._db = sqlite3.connect("", check_same_thread=False)
        self._columns = ""
        self._count = 0

    def __del__(self) -> None:
        self._db.close()

    def __len__(self) -> int:
        return self._count

    def add(self, row: T) -> None:
        values = (*self._key(row), msgpack.encode(row))
        try:
            if not self._count:
                self._columns = ", ".join(f"key{number}" for number in range(len(values) - 1))
                self._db.execute(f"CREATE TABLE rows ({self._columns}, body)")
            self._db.execute(f"INSERT INTO rows VALUES ({', '.join('?' * len(values))})", values)
        except sqlite3.OperationalError as error:
            raise _temporary_file_error(error) from None
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        if not self._count:
            return
        query = f"SELECT body FROM rows ORDER BY {self._columns}, rowid"
        try:
            yield from (self._decode(body) for (body,) in self._db.execute(query))
        except sqlite3.OperationalError as error:
            raise _temporary_file_error(error) from None


def _temporary_file_error(error: Exception) -> AfterlogError:
    return AfterlogError(f"Cannot sort in a temporary file: {error}. Set TMPDIR to another folder.")
