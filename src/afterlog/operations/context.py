"""What every operation works with: a store's settings, index and prices."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from afterlog.config.settings import Settings
from afterlog.index.base import Index
from afterlog.index.sqlite.local import LocalIndex
from afterlog.model.catalog import CATALOG, EventType
from afterlog.model.errors import UsageError
from afterlog.operations.prices import Prices


class StoreContext:
    """An open store. It is the first argument of every operation.

    `skipped` counts the unreadable lines in each file that an answer so far was read from.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.index = _open_index(settings)
        self.prices = Prices(settings)
        self.skipped: dict[str, int] = {}

    @property
    def path(self) -> Path:
        """The store's folder. Raises UsageError if the store is a database."""
        if self.settings.remote:
            raise UsageError(
                f"This needs a store's own files, and {self.location} is a database. "
                "Give --store a folder."
            )
        return self.settings.store

    @property
    def location(self) -> str:
        """The store's folder or address, for messages."""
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
        return LocalIndex(settings.store)
    from afterlog.index.clickhouse.remote import RemoteIndex

    return RemoteIndex(settings.remote)
