"""Where a store keeps its files."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from afterlog.model.ids import hash_text

TRACES = "traces"
STATE = "state.ndjson"
INDEX = "index.db"
EVENTS_SUFFIX = ".ndjson"
CONTENT_SUFFIX = ".content"
STAGED_SUFFIX = ".tmp"
REPLACEMENT = "-new"
"""Ends the stem of a pair that takes the place of the one with the rest of the stem."""
FINGERPRINTS = "fingerprints"
PUSHED = "pushed"

_UNSAFE = re.compile(r"^\.|[^\w.@+-]")
_ESCAPES = re.compile(r"(?:%[0-9A-F]{2})+")
_LONGEST_FOLDER = 160
_GITIGNORE_ENTRIES = f"/{TRACES}/\n/{STATE}*\n/{INDEX}*\n/*.lock\n/{FINGERPRINTS}/\n/{PUSHED}/\n"


def scope_folder(scope: str) -> str:
    """Return the name of a scope's folder, which is one path segment for any scope."""
    name = _UNSAFE.sub(
        lambda char: "%" + char[0].encode(errors="backslashreplace").hex("%").upper(), scope
    )
    if len(name.encode()) > _LONGEST_FOLDER:
        return f"{name[: _LONGEST_FOLDER // 5]}~{hash_text(scope)[:16]}"
    return name or "%"


def folder_scope(folder: str) -> str:
    """Return the scope that a folder is named after. A very long one comes back shortened."""
    return _ESCAPES.sub(
        lambda run: bytes.fromhex(run[0].replace("%", "")).decode(errors="replace"), folder
    )


def content_path(events: Path) -> Path:
    """Return the path of the content file that goes with an events file."""
    return events.with_suffix(CONTENT_SUFFIX)


def staged(events: Path) -> tuple[Path, Path]:
    """Return where the edited copies of a pair's events and content are written."""
    return Path(f"{events}{STAGED_SUFFIX}"), Path(f"{content_path(events)}{STAGED_SUFFIX}")


def replacement(events: Path) -> Path:
    """Return the path of the events file that replaces this one."""
    return events.with_stem(events.stem + REPLACEMENT)


def pair_size(events: Path) -> int:
    """Return the bytes in both files of a pair. A missing file counts as empty."""
    size = 0
    for file in (events, content_path(events)):
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size


def scope_folders(store: Path) -> list[str]:
    """Return the name of each scope's folder, even an empty one, but no symbolic link."""
    return [entry.name for entry in _entries(store / TRACES) if entry.is_dir(follow_symlinks=False)]


def pairs(store: Path) -> list[Path]:
    """Return the path of each events file in the store, in order of name."""
    return sorted(store / TRACES / name for name, _ in pair_files(store))


def pair_files(store: Path, suffix: str = EVENTS_SUFFIX) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each events (or content) file as `<scope folder>/<file>`, with its `stat`."""
    for folder, files in folders(store, suffix):
        for name, stat in files.items():
            yield f"{folder}/{name}", stat


def folders(store: Path, suffix: str) -> Iterator[tuple[str, dict[str, os.stat_result]]]:
    """Each scope's folder, with its events (or content) files in order of name.

    An events file whose replacement is already there is left out.
    """
    replaced = f"{REPLACEMENT}{suffix}"
    for folder in _entries(store / TRACES):
        try:
            opened = os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            continue
        files = {}
        try:
            names = {name for name in os.listdir(opened) if name.endswith(suffix)}
            if suffix == EVENTS_SUFFIX:
                new = [name for name in names if name.endswith(replaced) and "~" in name]
                names -= {name.removesuffix(replaced) + suffix for name in new}
            for name in sorted(names):
                try:
                    if S_ISREG((stat := os.stat(name, dir_fd=opened)).st_mode):
                        files[name] = stat
                except FileNotFoundError:  # pruned since the listing
                    continue
        finally:
            os.close(opened)
        yield folder.name, files


def create(store: Path) -> None:
    """Make the store if it is not there: owner-only, and ignored by git."""
    store.mkdir(mode=0o700, parents=True, exist_ok=True)
    if (store / TRACES).is_dir():
        return
    # In a folder that holds other things, ignoring everything would hide the user's own files.
    others = {entry.name for entry in _entries(store)} - {".gitignore", TRACES}
    ignore = store / ".gitignore"
    own = "" if ignore.exists() else "/.gitignore\n"
    with open(ignore, "a", opener=private_opener) as file:
        file.write(f"\n{_GITIGNORE_ENTRIES}{own}" if others else "*\n")
    (store / TRACES).mkdir(mode=0o700, exist_ok=True)


def private_opener(path: str | Path, flags: int) -> int:
    """An `opener` that creates files for their owner alone."""
    return os.open(path, flags, 0o600)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
