"""A store that is open for reading: its settings and its index."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from afterlog.config.settings import Settings
from afterlog.index import sqlite_version
from afterlog.index.base import Index
from afterlog.index.local import LocalIndex
from afterlog.model.catalog import CATALOG, EventType
from afterlog.model.errors import UsageError
from afterlog.operations.prices import Prices


class Opening:
    """Each use case first takes in what was written since the last one.

    `skipped` has the files behind the answers so far that hold unreadable lines, and how many.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.settings = Settings.load(path)
        self.index = _open_index(self.settings)
        self._prices = Prices(self.settings)
        self.skipped: dict[str, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.index.close()

    @property
    def path(self) -> Path:
        """The store's folder. A database has none, so whatever needs the files is refused."""
        if self.settings.remote:
            raise UsageError(
                f"This needs a store's own files, and {self.location} is a database. "
                "Give --store a folder."
            )
        return self.settings.store

    @property
    def location(self) -> str:
        """The store, as messages name it."""
        return str(self.index if self.settings.remote else self.settings.store)

    @cached_property
    def catalog(self) -> Mapping[str, EventType]:
        """The built-in event types and the user's own."""
        return {**CATALOG, **self.settings.table("events", EventType)}


def _open_index(settings: Settings) -> Index:
    if not settings.remote:
        if os.path.isfile(settings.store):
            raise UsageError(
                f"{settings.store} is a file, and a store is a folder. "
                "To read a file into your store, give it to the import command."
            )
        sqlite_version.check()
        return LocalIndex(settings.store)
    from afterlog.index.clickhouse.remote import RemoteIndex

    return RemoteIndex(settings.remote)
