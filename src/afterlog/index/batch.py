"""Turning the files' new bytes into rows. It needs no database, so processes can share it."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from afterlog.index import calls, parts, tables
from afterlog.index.blocks import ENDING_BYTES, ending, visible
from afterlog.index.database import OutdatedError
from afterlog.index.progress import Progress, Stamp
from afterlog.model.records import SPAN_TYPES, StoredRecord
from afterlog.model.times import from_datetime
from afterlog.model.totals import total
from afterlog.model.tree import build_tree
from afterlog.storage import lines, paths
from afterlog.storage.lines import Line

_BATCH_BYTES = 512 * 1024
_BATCHES_HELD = 64


class Unread(Struct, gc=False):
    """A file that has grown, with its stamp now. Its new blocks count up from `first_block`."""

    id: int
    path: str
    scope: str
    read: Progress
    stamp: Stamp
    first_block: int

    @property
    def size(self) -> int:
        return max(0, self.stamp[0] - self.read.done)


class Batch(Struct):
    """Rows for the tables. Each run is totalled as if the index had nothing else of it."""

    files: list[tuple[Any, ...]] = []
    blocks: list[tuple[Any, ...]] = []
    run_blocks: list[tuple[str, int, bytes | None]] = []
    runs: dict[str, tuple[Any, ...]] = {}
    parts: dict[str, bytes] = {}
    calls: dict[str, list[int]] = {}


def batches(store: Path, pruned: Mapping[str, int], files: Iterable[Unread]) -> Iterator[Batch]:
    gatherer = _Gatherer(store, pruned)
    for file in files:
        yield from gatherer.read(file)
    yield gatherer.flush()


class _Pending:
    """What has been read of one run: each span's records, and each block's events."""

    __slots__ = ("blocks", "last", "scope", "spans")

    def __init__(self, scope: str) -> None:
        self.scope, self.last = scope, 0
        self.spans: defaultdict[str, list[StoredRecord]] = defaultdict(list)
        self.blocks: dict[int, list[Line]] = {}


class _Gatherer:
    """Gathers records by run and span, so that most runs are merged and totalled just once."""

    def __init__(self, store: Path, pruned: Mapping[str, int]) -> None:
        self._store, self._pruned = store, pruned
        self._compress = parts.compressor().compress
        self._runs: dict[str, _Pending] = {}
        self._batch = Batch()
        self._bytes = self._batches = self._blocks = 0

    def read(self, file: Unread) -> Iterator[Batch]:
        done, checksum = file.read.done, file.read.checksum
        loose, skipped, block = False, 0, b""
        try:
            with open(f"{self._store}/{paths.TRACES}/{file.path}", "rb") as handle:
                handle.seek(done)
                for number, (offset, block) in enumerate(lines.blocks(handle), file.first_block):
                    found, lost = lines.parse(block)
                    loose |= self._add(file, number, offset, len(block), found)
                    skipped += lost
                    done, checksum = offset + len(block), zlib.crc32(block, checksum)
                    if self._bytes >= _BATCH_BYTES:
                        yield self._flush_quiet_runs()
                    if done >= file.stamp[0]:  # a busy writer must not keep a reader here for ever
                        break
        except FileNotFoundError:
            raise OutdatedError(file.path) from None
        last = block[-ENDING_BYTES:]
        ended = (
            zlib.crc32(last) if len(last) == ENDING_BYTES else ending(self._store, file.path, done)
        )
        progress = (*file.stamp, done, ended, checksum)
        self._batch.files.append((loose or skipped > 0, skipped, *progress, file.id))

    def flush(self, ids: list[str] | None = None) -> Batch:
        batch, self._batch, compress = self._batch, Batch(), self._compress
        for run in list(self._runs) if ids is None else ids:
            pending = self._runs.pop(run)
            events = []
            for block, found in pending.blocks.items():
                texts = None
                if found:
                    texts = compress(b"\n".join([text for text, _ in found]))
                    events += [record for _, record in found]
                batch.run_blocks.append((run, block, texts))
            part = parts.merged(run, pending.spans, events)
            spans, signs = part.spans, parts.signs_of_life(part.spans, part.edges)
            if parts.is_kept(run, len(spans) + len(events), len(pending.blocks), self._pruned):
                batch.parts[run] = compress(parts.encode(part))
            if held := calls.held_by(spans):
                batch.calls[run] = list(held)
            batch.runs[run] = tables.run_row(
                *total(build_tree(run, spans, signs), signs, pending.scope)
            )
        return batch

    def _flush_quiet_runs(self) -> Batch:
        """Small batches stay in the processor's cache.

        A run that may go on is held back, as far as memory allows, since joining its parts would
        be the same work again.
        """
        self._bytes, self._batches = 0, self._batches + 1
        if self._batches % _BATCHES_HELD == 0:
            return self.flush()
        return self.flush([run for run, p in self._runs.items() if p.last < self._blocks - 1])

    def _add(self, file: Unread, block: int, offset: int, length: int, found: list[Line]) -> bool:
        """Returns whether the block holds anything that belongs to no run."""
        self._bytes, self._blocks = self._bytes + length, self._blocks + 1
        current, loose, times, types = None, False, [], set()
        for line in visible(found, self._pruned):
            record = line[1]
            times.append(record.ts)
            types.add(record.type)
            if not record.run:
                loose = True
                continue
            if record.run != current:
                current = record.run
                if not (pending := self._runs.get(current)):
                    pending = self._runs[current] = _Pending(file.scope)
                elif file.scope < pending.scope:
                    pending.scope = file.scope
                pending.last = self._blocks
                spans, events = pending.spans, pending.blocks.setdefault(block, [])
            if record.span and record.type in SPAN_TYPES:
                spans[record.span].append(record)
            else:
                events.append(line)
        times.sort()
        period = (from_datetime(times[0]), from_datetime(times[-1])) if times else (None, None)
        row = (block, file.id, offset, length, *period, tables.packed(sorted(types)), loose)
        self._batch.blocks.append(row)
        return loose
