"""Bringing other tools' files into the store."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from afterlog.operations.reading import Reading

if TYPE_CHECKING:
    from afterlog.importing.importer import Importer, OnProgress
    from afterlog.importing.outcome import Imported


class Importing(Reading):
    """With no paths, the sources are the transcripts of Claude Code, Codex and Gemini CLI.

    `scope` replaces the scope that each source names. `on_progress` is called with the bytes that
    are done and the bytes in all. A file that cannot be read is listed in the result's `problems`.
    """

    def import_files(
        self,
        *paths: str | os.PathLike[str],
        scope: str | None = None,
        again: bool = False,
        on_progress: "OnProgress | None" = None,
    ) -> "Imported":
        """Import what is new in these files and folders.

        again: Read them from the start, restore what was deleted or lost, and take in any edits.
        """
        result = self._importer(scope).run(paths, on_progress, again=again)
        if again:
            self.index.refresh()  # which forgets the text that was replaced
        return result

    def watch_files(
        self,
        *paths: str | os.PathLike[str],
        scope: str | None = None,
        on_progress: "OnProgress | None" = None,
    ) -> "Iterator[Imported]":
        """Import now, and again whenever the files change. It never ends."""
        return self._importer(scope).watch(paths, on_progress)

    def _importer(self, scope: str | None) -> "Importer":
        from afterlog.importing.importer import Importer

        # `path` refuses a store that is a database's address, and not a folder.
        settings = replace(self.settings, store=self.path)
        # Indexing uses one core, so the first read is sooner if it goes on beside the import.
        return Importer(settings, scope, meanwhile=self.index.refresh, stored=self._stored_runs)

    def _stored_runs(self) -> set[str]:
        return set(self.run_ids("", sys.maxsize))
