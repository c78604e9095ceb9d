"""`state.ndjson`: how far each source was imported, and what was removed from the store.

Each line is a tagged struct, with its tag under `type`. A later line replaces an earlier one.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from afterlog.storage import paths
from afterlog.storage.open_pair import AppendFile

T = TypeVar("T", bound=msgspec.Struct)


class Pruned(msgspec.Struct, tag="pruned", omit_defaults=True, frozen=True, gc=False):
    """A run's records up to `until_us` were removed, and import must not store them again.

    until_us: Zero once the run is restored.
    by: The command that removed them.
    erased: Whether they are in no file. Until then, readers hide those that are left.
    scope: Set if only this scope's part of the run was removed.
    gap: If some were dated in the future, the time from the removal to the first of those.
        A record from this gap is new.
    """

    run: str
    until_us: int
    by: str = ""
    erased: bool = False
    scope: str | None = None
    gap: tuple[int, int] | None = None

    def covers(self, at_us: int) -> bool:
        return at_us <= self.until_us and not (self.gap and self.gap[0] < at_us < self.gap[1])


def append(store: Path, entries: Iterable[msgspec.Struct]) -> None:
    """Append entries to the state file."""
    if lines := msgspec.json.Encoder().encode_lines(entries):
        paths.create(store)
        AppendFile(store / paths.STATE).append(lines)


def read(store: Path, entry_type: type[T]) -> Iterator[T]:
    """Yield the entries of one type, oldest first."""
    try:
        file = open(store / paths.STATE, "rb")  # noqa: SIM115
    except (FileNotFoundError, NotADirectoryError):
        return
    with file:
        yield from decode(file, entry_type)


def decode(lines: Iterable[bytes], entry_type: type[T]) -> Iterator[T]:
    """Yield the entries of one type in these lines."""
    head = _head(entry_type)
    decode_line = msgspec.json.Decoder(entry_type).decode
    for line in lines:
        if (start := line.rfind(head)) >= 0:  # anything before it is a torn write
            try:
                yield decode_line(line[start:])
            except (ValueError, RecursionError):
                continue


def replace(store: Path, entry_type: type[T], entries: Iterable[T]) -> None:
    """Put these in place of all the entries of their type. Hold the import lock."""
    file, new_file = store / paths.STATE, store / f"{paths.STATE}.new"
    with open(file, "rb") as old, open(new_file, "wb", opener=paths.private_opener) as new:
        new.write(msgspec.json.Encoder().encode_lines(entries))
        # Anything before a line's last entry is a torn write.
        intact = (line[max(0, line.rfind(b'{"type":"')) :] for line in old)
        new.writelines(line for line in intact if not line.startswith(_head(entry_type)))
        new.flush()
        os.fsync(new.fileno())
    new_file.replace(file)


def unerased(store: Path) -> dict[str, Pruned]:
    """Return the runs whose removal is not finished, so that files may still hold records."""
    latest = {entry.run: entry for entry in read(store, Pruned) if entry.scope is None}
    return {run: entry for run, entry in latest.items() if not entry.erased}


def pruned_runs(store: Path) -> dict[str, int]:
    """Return the runs that readers hide, each with the time up to which they hide it."""
    return {run: entry.until_us for run, entry in unerased(store).items()}


def _head(entry_type: type[T]) -> bytes:
    return b'{"type":"%s"' % str(entry_type.__struct_config__.tag).encode()
