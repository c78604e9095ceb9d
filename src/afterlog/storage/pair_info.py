"""What a file pair holds, read from the pair itself and not from the index."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec import Struct, field

from afterlog.model.records import StoredRecord
from afterlog.model.times import from_datetime, now
from afterlog.storage import lines, paths
from afterlog.storage.seals import REWRITTEN, SEAL


class PairInfo(Struct):
    """`runs` has the time of each run's last record here; under None, of those outside any run.

    began: The time of each run's first record here.
    future: For a run that has records dated after now, the time of the first.
    hooked: The runs that have a record from a hook.
    linked: Whether it is reached by a symbolic link, and so is not the store's to change.
    """

    name: str
    path: Path
    scope: str
    size: int
    linked: bool = False
    runs: dict[str | None, int] = {}
    began: dict[str, int] = {}
    future: dict[str | None, int] = {}
    hooked: set[str | None] = set()
    types: Counter[str] = field(default_factory=Counter)
    skipped: int = 0
    dropped: int = 0


def inspect_pairs(store: Path, hidden: Mapping[str, int]) -> Iterator[PairInfo]:
    """Yield what each pair holds. Records of `hidden` runs count in `runs`, not in `types`."""
    for path in paths.pairs(store):
        folder = path.parent
        scope = paths.folder_scope(folder.name)
        pair = PairInfo(f"{folder.name}/{path.name}", path, scope, paths.pair_size(path))
        pair.linked = is_linked(path)
        try:
            _read(pair, hidden)
        except FileNotFoundError:  # pruned since the listing
            continue
        yield pair


def is_linked(events: Path) -> bool:
    """Whether a pair is reached through a symbolic link."""
    return any(map(Path.is_symlink, (events.parent, events, paths.content_path(events))))


def records(events: Path) -> Iterator[StoredRecord]:
    """Yield the readable records of an events file."""
    with open(events, "rb") as file:
        for _, block in lines.blocks(file):
            yield from (record for _, record in lines.parse(block)[0])


def _read(pair: PairInfo, hidden: Mapping[str, int]) -> None:
    bytes_read, size, present = 0, pair.path.stat().st_size, now()
    with open(pair.path, "rb") as file:
        for offset, block in lines.blocks(file):
            parsed, skipped = lines.parse(block)
            pair.skipped += skipped
            bytes_read = offset + len(block)
            for _, record in parsed:
                at_us = from_datetime(record.ts)
                if record.type not in (SEAL, REWRITTEN):
                    pair.runs[record.run] = max(at_us, pair.runs.get(record.run, at_us))
                if record.run:
                    pair.began.setdefault(record.run, at_us)
                if record.origin == "hook":
                    pair.hooked.add(record.run)
                if present < at_us <= pair.future.get(record.run, at_us):
                    pair.future[record.run] = at_us
                if at_us > hidden.get(record.run or "", -1):
                    pair.types[record.type] += 1
                if record.type == "trace.dropped":
                    count = (record.data or {}).get("count")
                    pair.dropped += count if type(count) is int else 0
    pair.skipped += bytes_read < size  # the last line is torn
