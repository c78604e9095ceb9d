"""Sending a store's new lines to the engine.

How far each file was sent is kept in the engine, and is written last. A push that is stopped at any
point sends some lines again, and a database that was dropped is filled again.
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from afterlog.index.blocks import ending, storable
from afterlog.index.clickhouse import content, run_records, summaries
from afterlog.index.clickhouse.batches import Batch, batches
from afterlog.index.clickhouse.conditions import Bound, writer_key
from afterlog.index.clickhouse.engine import Engine, encode_rows
from afterlog.index.clickhouse.store_name import store_name
from afterlog.model.records import Process, Status
from afterlog.model.sending import Pushed
from afterlog.storage import paths
from afterlog.storage.liveness import liveness


class ClickHouseSender:
    """See `Sender`."""

    def __init__(self, store: Path, url: str) -> None:
        self._store, self._engine = store, Engine(url, create=True)
        self.location = self._engine.location
        self._name = store_name(store)
        self._settled: object = None

    def send(self) -> Iterator[Pushed]:
        if (sizes := self._sizes()) == self._settled:
            return
        try:
            yield from self._send_files(sizes)
            # Only this host can ask whether a writer is alive. One that has just gone may have
            # ended its spans after the files were read, so they are read again.
            if verdicts := self._verdicts():
                yield from self._send_files(sizes := self._sizes())
                rows = [(self._name, writer, status) for writer, status in verdicts.items()]
                self._engine.insert("writer_rows", encode_rows(rows))
            self._settled = None if "running" in verdicts.values() else sizes
        finally:
            if self._engine.embedded:  # only one process at a time can open it
                self.close()

    def close(self) -> None:
        self._engine.close()

    def _sizes(self) -> dict[str, int]:
        """Content comes first, and is measured last, since it is written before what cites it."""
        events = sorted(paths.pair_files(self._store))
        files = sorted(paths.pair_files(self._store, paths.CONTENT_SUFFIX)) + events
        return {storable(self._store, path): stat.st_size for path, stat in files}

    def _verdicts(self) -> dict[str, Status]:
        bind = Bound()
        query = f"""SELECT writer FROM writer_rows FINAL
                    WHERE store = {bind(self._name)} AND status != 'crashed'
                    AND writer GLOBAL IN (SELECT arrayJoin(writers) FROM run_rows FINAL)"""
        keys = self._engine.column(query, bind)
        return {key: liveness(msgspec.json.decode(key, type=Process)) for key in keys}

    def _send_files(self, sizes: Mapping[str, int]) -> Iterator[Pushed]:
        store, bind = self._store, Bound()
        delivery = _Delivery(self._engine, store, self._name, sizes)
        query = (
            f"SELECT path, done, ending FROM progress_rows FINAL WHERE store = {bind(self._name)}"
        )
        sent = {
            path: done
            for path, done, ended in self._engine.rows(query, bind)
            if done <= sizes.get(path, 0) and ending(store, path, done) == ended
        }
        with ThreadPoolExecutor(1) as thread:  # the engine takes one batch while the next is read
            taking = None
            for batch in batches(store, sent, sizes):
                if taking:
                    yield from taking.result()
                taking = thread.submit(delivery.take, batch)
            if taking:
                yield from taking.result()
                yield delivery.finish()


class _Delivery:
    """A run that is whole in one batch comes summed up. Any other is read back from the engine."""

    def __init__(self, engine: Engine, store: Path, name: str, files: Iterable[str]) -> None:
        self._engine, self._store, self._name = engine, store, name
        self._inodes = {path: _inode(store, path) for path in files}
        self._progress: dict[str, int] = {}
        self._split: dict[str, int] = {}
        self._sent: dict[str, set[int]] = {}
        self._counted: set[str] = set()
        self._pushed = Pushed(to=engine.location)

    def take(self, batch: Batch) -> list[Pushed]:
        """Returns what has become safe."""
        engine, pushed, runs = self._engine, self._pushed, batch.summaries
        pushed.content += content.send(engine, batch.content)
        engine.insert("record_rows", b"".join(batch.record_rows))
        _send_calls(engine, batch.calls)
        writers = [(self._name, writer_key(writer), "unfinished") for writer in batch.writers]
        engine.insert("writer_rows", encode_rows(writers))
        if runs:
            stored, whole = run_records.totals(engine, runs), {}
            for run, (totals, keys) in batch.fingerprints.items():
                if stored.get(run) == totals:
                    whole[run] = runs[run]
                else:
                    self._split[run] = stored.get(run, totals).records
                    self._sent.setdefault(run, set()).update(keys)
            summaries.save(engine, whole)
        pushed.records += batch.records
        pushed.skipped += batch.skipped
        pushed.runs += len(runs.keys() - self._counted)
        self._counted.update(runs)
        self._progress |= batch.progress
        # Reading back waits until as much is new, or a very long run would be read once a batch.
        return [self.finish()] if sum(self._split.values()) <= pushed.records else []

    def finish(self) -> Pushed:
        engine, pushed = self._engine, self._pushed
        for loaded in run_records.load_all(engine, self._split):
            if not all(self._sent[one.run] <= one.keys() for one in loaded):
                raise run_records.LaggingError(engine)
            summaries.save(engine, {one.run: summaries.summarise(one) for one in loaded})
        rows = [
            (self._name, path, done, ending(self._store, path, done))
            for path, done in self._progress.items()
        ]
        # A pair that was renamed meanwhile may have left its name to a new one.
        rows = [row for row in rows if _inode(self._store, row[1]) == self._inodes[row[1]]]
        engine.insert("progress_rows", encode_rows(rows))
        self._progress, self._split, self._sent = {}, {}, {}
        self._pushed = Pushed(to=engine.location)
        return pushed


def _inode(store: Path, path: str) -> int | None:
    try:
        return (store / paths.TRACES / path).stat().st_ino
    except FileNotFoundError:
        return None


def _send_calls(engine: Engine, calls: set[tuple[int, str]]) -> None:
    """Reads them back, since a call that cannot be seen yet would count in two runs."""
    if not calls:
        return
    engine.insert("call_rows", encode_rows(calls))
    bind = Bound()
    numbers = bind.array({number for number, _ in calls}, "UInt64")
    rows = engine.rows(f"SELECT call, run FROM call_rows WHERE call IN {numbers}", bind)
    if not calls <= set(map(tuple, rows)):
        raise run_records.LaggingError(engine)
