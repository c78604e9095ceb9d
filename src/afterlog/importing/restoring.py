"""Which of a source's runs an import may bring back, after they were removed or lost."""

from collections.abc import Container
from typing import NamedTuple

from afterlog.storage.removed import Removed
from afterlog.storage.state import Pruned


class Restore(NamedTuple):
    """By default, none.

    pruned: Restore the runs that `prune` removed.
    deleted: Restore those that were removed on purpose, too.
    stored: Set when a file that was already imported is read only for the runs to restore.
        These are the runs that the store has.
    """

    pruned: bool = False
    deleted: bool = False
    stored: Container[str] | None = None

    def lifts(self, entry: Pruned) -> bool:
        return self.deleted or (self.pruned and entry.by == "prune")

    def wants(self, run: str | None, removed: Removed) -> bool:
        """Whether to look at this run's records at all."""
        if self.stored is None:
            return True
        if entry := removed.runs.get((run or "", None)):
            return self.lifts(entry)
        return run is not None and run not in self.stored


EVERYTHING = Restore(pruned=True, deleted=True)
