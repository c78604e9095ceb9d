"""What was removed from a store and must stay out of it: deleted runs, and redacted texts."""

import threading
from functools import lru_cache
from pathlib import Path

from afterlog.storage import paths, state
from afterlog.storage.redacted import Redacted, RedactedTexts
from afterlog.storage.state import Pruned

_CHECKED_BYTES = 256


class Removed:
    """Follows the state file. Each `refresh` reads only the lines that were added since the last.

    runs: The latest entry for each run and scope. The scope is None for a whole run.
    texts: Masks the texts that were given to `redact`.
    """

    runs: dict[tuple[str, str | None], Pruned]
    texts: RedactedTexts
    _offset: int
    _ending: bytes

    def __init__(self, store: Path) -> None:
        self._path = store / paths.STATE
        self._lock = threading.Lock()
        self._reset()

    def refresh(self) -> None:
        with self._lock:
            try:
                file = open(self._path, "rb")  # noqa: SIM115
            except (FileNotFoundError, NotADirectoryError):
                self._reset()
                return
            with file:
                file.seek(self._offset - len(self._ending))
                if file.read(len(self._ending)) != self._ending:  # the file was replaced
                    self._reset()
                    file.seek(0)
                new = file.read()
            new = new[: new.rfind(b"\n") + 1]
            lines = new.splitlines()
            for entry in state.decode(lines, Pruned):
                self.runs[entry.run, entry.scope] = entry
                if not entry.until_us:  # the run was restored
                    del self.runs[entry.run, entry.scope]
            if texts := list(state.decode(lines, Redacted)):
                self.texts = RedactedTexts([*self.texts.entries, *texts])
            self._offset += len(new)
            self._ending = (self._ending + new)[-_CHECKED_BYTES:]

    def entries(self, run: str, scope: str) -> list[Pruned]:
        """Return the removals that apply to a run's records in one scope."""
        return [entry for key in (None, scope) if (entry := self.runs.get((run, key)))]

    def _reset(self) -> None:
        self.runs = {}
        self.texts = RedactedTexts([])
        self._offset, self._ending = 0, b""


def removed_from(store: Path) -> Removed:
    """Return the store's removals, up to date. They are cached, to keep requests cheap."""
    removed = _shared(store)
    removed.refresh()
    return removed


_shared = lru_cache(maxsize=8)(Removed)
