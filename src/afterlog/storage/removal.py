"""Deleting and replacing file pairs, beside live writers and readers. Hold the import lock.

A pair is replaced in three steps, and a kill between any two loses and doubles nothing:

1. `retire` renames it, so that writers move on to a new pair.
2. `rewrite.stage` writes its edited copy, under names that readers pass over.
3. The copy is renamed. From then on readers pass over the old pair, which is deleted.
"""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from afterlog.model.ids import new_span_id
from afterlog.storage import paths, rewrite
from afterlog.storage.content_file import ContentFile, cited_by
from afterlog.storage.lock import locked
from afterlog.storage.open_pair import AppendFile
from afterlog.storage.rewrite import Changes, Editor

_WAIT_FOR_WRITERS_SECONDS = 0.2


def replace(store: Path, editors: Mapping[Path, Editor], note: Mapping[str, str]) -> Changes:
    """Replace each pair with its edited copy. `note` is for the event that says so.

    Each takes its place before the next is written, so that only one needs room on the disk.
    """
    changes = Changes()
    for events, retired in retire(editors).items():
        try:
            change = rewrite.stage(retired, editors[events], note)
            if change.files:
                _commit(store, retired)
                change.files = [f"{events.parent.name}/{events.name}"]
                changes.add(change)
        finally:
            for file in paths.staged(retired):
                file.unlink(missing_ok=True)
    return changes


def retire(pairs: Iterable[Path]) -> dict[Path, Path]:
    """Rename the pairs, and wait until writers have left them. Returns each one's new path.

    Readers read the new names like any other. A pair is always named by its events file.
    """
    retired = {
        old: old.with_stem(f"{_original_path(old).stem}~{new_span_id()[:8]}") for old in pairs
    }
    if not retired:
        return {}
    with _index_lock(next(iter(retired)).parents[2]):
        for old, new in retired.items():
            _rename(old, new)
    time.sleep(_WAIT_FOR_WRITERS_SECONDS)
    for old, new in retired.items():
        _copy_stray_content(new, old)
    return retired


def move(store: Path, retired: Path, folder: str, stem: str | None = None) -> None:
    """Move a retired pair to another folder or stem, because its name holds a secret."""
    stem = stem or _original_path(retired).stem
    target = store / paths.TRACES / folder / f"{stem}~{_retired_suffix(retired)}{retired.suffix}"
    target.parent.mkdir(mode=0o700, exist_ok=True)
    with _index_lock(store):
        _rename(retired, target)


def delete(store: Path, pairs: Iterable[Path]) -> None:
    """Delete both files of each pair."""
    with _index_lock(store):
        for events in pairs:
            _unlink(events)


def remove_if_empty(folder: Path) -> None:
    """Remove a scope's folder if it holds nothing but empty content files.

    A writer that was killed as it began may have left one.
    """
    with suppress(OSError):
        files = list(folder.iterdir())
        if all(file.suffix == paths.CONTENT_SUFFIX and not file.stat().st_size for file in files):
            for file in files:
                file.unlink()
            folder.rmdir()


def recover(store: Path) -> None:
    """Finish or undo the step in which an earlier removal was killed. Then every pair is whole."""
    (store / f"{paths.STATE}.new").unlink(missing_ok=True)
    for staged in filter(_retired_suffix, _own_files(store, paths.STAGED_SUFFIX)):
        staged.unlink()
    for events in filter(_retired_suffix, _own_files(store, paths.EVENTS_SUFFIX)):
        if events.stem.endswith(paths.REPLACEMENT):
            _unlink(events.with_stem(events.stem.removesuffix(paths.REPLACEMENT)))
    rejoin(store)
    for content in _orphaned_content(store):
        if _retired_suffix(content):
            content.unlink()
        elif content.stat().st_size:  # as a pair, it is checked like any other
            AppendFile(content.with_suffix(paths.EVENTS_SUFFIX))


def rejoin(store: Path) -> None:
    """Restore the content file of each pair of which only the events file was renamed."""
    for events in filter(_retired_suffix, _own_files(store, paths.EVENTS_SUFFIX)):
        content, original = paths.content_path(events), paths.content_path(_original_path(events))
        if content.exists():
            continue
        orphans = list(filter(_retired_suffix, _orphaned_content(store)))
        candidates = [file for file in orphans if _retired_suffix(file) == _retired_suffix(events)]
        candidates += [file for file in orphans if _original_path(file) == original]
        if candidates:
            candidates[0].rename(content)
        elif original.exists():  # writers may have gone on with it
            shutil.copy(original, staged := paths.staged(events)[1])
            staged.rename(content)


def _own_files(store: Path, suffix: str) -> list[Path]:
    folders = set(paths.scope_folders(store))
    files = (store / paths.TRACES / name for name, _ in paths.pair_files(store, suffix))
    return [file for file in files if file.parent.name in folders]


def _orphaned_content(store: Path) -> list[Path]:
    files = _own_files(store, paths.CONTENT_SUFFIX)
    return [file for file in files if not file.with_suffix(paths.EVENTS_SUFFIX).exists()]


def _commit(store: Path, retired: Path) -> None:
    (events, content), new = paths.staged(retired), paths.replacement(retired)
    with _index_lock(store):
        content.rename(paths.content_path(new))
        events.rename(new)
        _sync(new.parent)  # a power cut must not keep the deletion and lose the renaming
        _unlink(retired)


def _copy_stray_content(retired: Path, successor: Path) -> None:
    """Copy the content that the new pair's records need out of the retired pair.

    A writer that opened the pair between the two renames got the new events file and the old
    content.
    """
    with suppress(FileNotFoundError), rewrite.read_pair(successor) as pair:
        cited = pair.content.needed(key for _, record in pair.records for key in cited_by(record))
        if missing := cited - pair.content.places.keys():
            with open(paths.content_path(retired), "rb") as file:
                old = ContentFile(file)
                old.copy(old.needed(missing), AppendFile(paths.content_path(successor)).append)


def _index_lock(store: Path) -> AbstractContextManager[None]:
    """Lock readers out: one that listed the files during a rename could miss a pair."""
    return locked(store, "index")


def _original_path(file: Path) -> Path:
    """Return the path that a retired file had before it was renamed."""
    return file.with_stem(file.stem.partition("~")[0])


def _retired_suffix(file: Path) -> str:
    """Return the random suffix of a retired file's name. It is empty for any other file."""
    return file.stem.partition("~")[2]


def _rename(old: Path, new: Path) -> None:
    old.rename(new)
    with suppress(FileNotFoundError):
        paths.content_path(old).rename(paths.content_path(new))


def _unlink(events: Path) -> None:
    events.unlink(missing_ok=True)
    paths.content_path(events).unlink(missing_ok=True)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
