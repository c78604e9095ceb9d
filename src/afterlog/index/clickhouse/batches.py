"""Read a store's new lines in batches, and convert them to ClickHouse rows."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec import Raw

from afterlog.index.blocks import is_complete_line, is_event, without_pruned
from afterlog.index.clickhouse import content
from afterlog.index.clickhouse.engine import encode_rows
from afterlog.index.clickhouse.run_records import Fingerprint, RunRecords
from afterlog.index.clickhouse.summaries import Summary, summarise
from afterlog.index.merging import gc_paused
from afterlog.model.records import Process
from afterlog.model.times import from_datetime
from afterlog.storage import lines, paths, state
from afterlog.storage.liveness import is_local, this_process

BATCH_BYTES = 16 * 1024 * 1024


class Batch:
    """The rows for about `BATCH_BYTES` of a store's files.

    Attributes:
        progress: For each file, the offset at which this batch ends.
        writers: The processes on this host that wrote its records.
        summaries: Each run's rows, computed from this batch's records alone.
        fingerprints: For each run, what tells whether the database has other records of it.
    """

    def __init__(self, pruned: Mapping[str, int]) -> None:
        self.size = self.records = self.skipped = 0
        self.progress: dict[str, int] = {}
        self.content: list[bytes] = []
        self.record_rows: list[bytes] = []
        self.calls: set[tuple[int, str]] = set()
        self.writers: set[Process] = set()
        self.summaries: dict[str, Summary] = {}
        self.fingerprints: dict[str, Fingerprint] = {}
        self._pruned, self._host = pruned, this_process().host
        self._runs: dict[str, RunRecords] = {}

    def add(self, path: str, offset: int, block: bytes) -> None:
        """Add a block of whole lines that starts at `offset` in a file."""
        self.size += len(block)
        self.progress[path] = offset + len(block)
        if path.endswith(paths.CONTENT_SUFFIX):
            self.content += block.split(b"\n")
            return
        parsed, skipped = lines.parse(block)
        parsed = without_pruned(parsed, self._pruned)
        self.records += len(parsed)
        self.skipped += skipped
        scope, host = paths.folder_scope(path.partition("/")[0]), self._host
        current = None
        for line in parsed:
            if run := line[1].run:
                if run != current:
                    current = run
                    run_records = self._runs.setdefault(run, RunRecords(run, scope, [host]))
                    run_records.scope = min(run_records.scope, scope)
                run_records.lines.append(line)
        self.writers.update([r.writer for _, r in parsed if r.writer and is_local(r.writer)])
        texts = content.folded([text for text, _ in parsed])
        # fmt: off
        self.record_rows.append(encode_rows([
            (
                r.run or "", from_datetime(r.ts),
                lines.record_id((text, r)) if is_event(r) else "", r.type, r.span or "",
                r.source or "", self._add_call(r.call, r.run) if r.call and r.run else 0,
                scope, host, path, place, Raw(text), folded,
            )
            for place, (text, r), folded in zip(count(offset), parsed, texts, strict=False)
        ]))
        # fmt: on

    def finish(self) -> None:
        """Compute each run's summary and fingerprint, and release its records."""
        while self._runs:
            run, run_records = self._runs.popitem()
            self.summaries[run] = summarise(run_records)
            self.fingerprints[run] = run_records.fingerprint()

    def _add_call(self, call: str, run: str) -> int:
        """Note that a run made a model call, and return the call id's 64-bit hash."""
        number = int.from_bytes(hashlib.sha256(call.encode()).digest()[:8])
        self.calls.add((number, run))
        return number


def batches(store: Path, sent: Mapping[str, int], sizes: Mapping[str, int]) -> Iterator[Batch]:
    """Yield batches of the lines between each file's offset in `sent` and its size in `sizes`."""
    pruned = state.pruned_runs(store)
    blocks = (
        (path, *block)
        for path, size in sizes.items()
        if sent.get(path, 0) < size
        for block in _blocks(store, path, sent.get(path, 0), size)
    )
    while True:
        batch = Batch(pruned)
        with gc_paused():
            for block in blocks:
                batch.add(*block)
                if batch.size >= BATCH_BYTES:
                    break
            batch.finish()
        if not batch.size:
            return
        yield batch


def _blocks(store: Path, path: str, done: int, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield blocks of whole lines, each with its offset.

    It stops at about `size`, so that a busy writer cannot keep a push going for ever.
    """
    with suppress(FileNotFoundError), open(store / paths.TRACES / path, "rb") as file:
        file.seek(done)
        if path.endswith(paths.EVENTS_SUFFIX):
            for offset, block in lines.blocks(file):
                yield offset, block
                if offset + len(block) >= size:
                    return
            return
        while done < size and (chunk := file.readlines(lines.BLOCK_BYTES)):
            if not is_complete_line(chunk[-1]):
                chunk, size = chunk[:-1], 0
            yield done, (block := b"".join(chunk))
            done += len(block)
