"""Bringing other tools' files into the store."""

import os
import sys
from collections.abc import Iterator

from msgspec.structs import replace

from afterlog.importing.importer import Importer, OnProgress
from afterlog.importing.result import ImportResult
from afterlog.operations.context import StoreContext
from afterlog.operations.run_lookup import ids_with_prefix


def import_files(
    context: StoreContext,
    *paths: str | os.PathLike[str],
    scope: str | None = None,
    again: bool = False,
    on_progress: OnProgress | None = None,
) -> ImportResult:
    """Import what is new in these files and folders or, with `again`, all of it."""
    result = _importer(context, scope).run(paths, on_progress, again=again)
    if again or result.upgraded:
        context.index.refresh()  # which forgets the text that was replaced
    return result


def watch_files(
    context: StoreContext,
    *paths: str | os.PathLike[str],
    scope: str | None = None,
    on_progress: OnProgress | None = None,
) -> Iterator[ImportResult]:
    """Import now, and again whenever the files change, without end."""
    return _importer(context, scope).watch(paths, on_progress)


def _importer(context: StoreContext, scope: str | None) -> Importer:

    # `path` refuses a store that is a database's address, and not a folder.
    settings = replace(context.settings, store=context.path)
    # Indexing uses one core, so the first read is sooner if it goes on beside the import.
    return Importer(
        settings, scope, meanwhile=context.index.refresh, stored=lambda: _stored_runs(context)
    )


def _stored_runs(context: StoreContext) -> set[str]:
    context.index.refresh()
    return set(ids_with_prefix(context, "", sys.maxsize))
