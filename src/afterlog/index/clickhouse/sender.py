"""Push a store's new lines to ClickHouse.

The database records how far each file has been sent, and that is written last. So an interrupted
push only sends some lines again, and a dropped database is filled again.
"""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from afterlog.index.blocks import check_utf8_path, ending_checksum
from afterlog.index.clickhouse import content, run_records, summaries
from afterlog.index.clickhouse.batches import Batch, batches
from afterlog.index.clickhouse.conditions import QueryParameters, writer_key
from afterlog.index.clickhouse.engine import Engine, RefusedError, encode_rows
from afterlog.index.clickhouse.replaced import ReplacedLines
from afterlog.model.errors import UsageError
from afterlog.model.ids import hash_text
from afterlog.model.pushing import Pushed
from afterlog.model.records import Process, Status
from afterlog.storage import paths, state
from afterlog.storage.liveness import liveness, this_process

_STALE_LINES = (
    "Records that an import has since replaced are still there. No call counts twice, but some "
    "runs may keep an old name or scope."
)


class ClickHouseSender:
    """A `Sender` that pushes one store to a ClickHouse URL."""

    def __init__(self, store: Path, url: str) -> None:
        self._store, self._engine = store, Engine(url, create=True)
        self.location = self._engine.location
        self._name = store_name(store)
        self._sizes_when_idle: object = None
        self._has_upgraded = False

    def send(self) -> Iterator[Pushed]:
        """Send what is new. Yield a count each time that progress has been saved."""
        if (sizes := self._file_sizes()) == self._sizes_when_idle:
            return
        try:
            self._engine.check_schema()  # with --follow, the connection may be days old
            yield from self._remove_replaced(sizes)
            yield from self._send_files(sizes)
            if not self._has_upgraded:
                summaries.upgrade(self._engine)
                self._has_upgraded = True
            # Only this host can ask whether a writer is alive. One that has just exited may have
            # ended its spans after the files were read, so they are read again.
            if statuses := self._writer_statuses():
                yield from self._send_files(sizes := self._file_sizes())
                rows = [(self._name, writer, status) for writer, status in statuses.items()]
                self._engine.insert("writer_rows", encode_rows(rows))
            self._sizes_when_idle = None if "running" in statuses.values() else sizes
        finally:
            if self._engine.embedded:  # only one process at a time can open it
                self.close()

    def close(self) -> None:
        self._engine.close()

    def _file_sizes(self) -> dict[str, int]:
        """Return each file's size, with content files first so that they are sent first.

        They are measured last, since content is written before the records that refer to it.
        """
        events = sorted(paths.pair_files(self._store))
        files = sorted(paths.pair_files(self._store, paths.CONTENT_SUFFIX)) + events
        return {check_utf8_path(self._store, path): stat.st_size for path, stat in files}

    def _writer_statuses(self) -> dict[str, Status]:
        """Return the current status of this store's writers that still have open spans."""
        bind = QueryParameters()
        query = f"""SELECT writer FROM writer_rows FINAL
                    WHERE store = {bind(self._name)} AND status != 'crashed'
                    AND writer GLOBAL IN (SELECT arrayJoin(writers) FROM run_rows FINAL)"""
        keys = self._engine.column(query, bind)
        return {key: liveness(msgspec.json.decode(key, type=Process)) for key in keys}

    def _remove_replaced(self, sizes: Mapping[str, int]) -> Iterator[Pushed]:
        """Delete the lines that an import has replaced, and send those that took their place."""
        if not (replaced := ReplacedLines(self._engine, self._store, self._name)).pending:
            return
        try:
            replaced.delete()
        except (RefusedError, UsageError) as error:
            yield Pushed(to=self.location, messages=[f"{_STALE_LINES} {error}"])
            return
        yield from self._send_files(sizes, all_records=True)
        replaced.finish()

    def _send_files(self, sizes: Mapping[str, int], all_records: bool = False) -> Iterator[Pushed]:
        """Send each file from its saved offset, or from the start if it has been rewritten."""
        store, bind = self._store, QueryParameters()
        upload = _Upload(self._engine, store, self._name, sizes)
        query = (
            f"SELECT path, done, ending FROM progress_rows FINAL WHERE store = {bind(self._name)}"
        )
        sent = {
            path: done
            for path, done, checksum in self._engine.rows(query, bind)
            if done <= sizes.get(path, 0) and ending_checksum(store, path, done) == checksum
            if not (all_records and path.endswith(paths.EVENTS_SUFFIX))
        }
        with ThreadPoolExecutor(1) as thread:  # send one batch while reading the next
            pending = None
            for batch in batches(store, sent, sizes):
                if pending:
                    yield from pending.result()
                pending = thread.submit(upload.send_batch, batch)
            if pending:
                yield from pending.result()
                yield upload.finish()


class _Upload:
    """Sends batches, and keeps each run's summary rows up to date.

    If a batch holds all of a run's records, the batch's own summary is saved. Any other run is read
    back from the database and summarised again.
    """

    def __init__(self, engine: Engine, store: Path, name: str, files: Iterable[str]) -> None:
        self._engine, self._store, self._name = engine, store, name
        self._inodes = {path: _inode(store, path) for path in files}
        self._progress: dict[str, int] = {}
        self._partial_runs: dict[str, int] = {}
        self._sent_keys: dict[str, set[int]] = {}
        self._counted_runs: set[str] = set()
        self._pushed = Pushed(to=engine.location)

    def send_batch(self, batch: Batch) -> list[Pushed]:
        """Insert a batch. Return what was pushed if progress was saved, or else an empty list."""
        engine, pushed, runs = self._engine, self._pushed, batch.summaries
        pushed.content += content.send(engine, batch.content)
        engine.insert("record_rows", b"".join(batch.record_rows))
        _send_calls(engine, batch.calls)
        writers = [(self._name, writer_key(writer), "unfinished") for writer in batch.writers]
        engine.insert("writer_rows", encode_rows(writers))
        if runs:
            stored, complete = run_records.totals(engine, runs), {}
            for run, (totals, keys) in batch.fingerprints.items():
                if stored.get(run) == totals:
                    complete[run] = runs[run]
                else:
                    self._partial_runs[run] = stored.get(run, totals).records
                    self._sent_keys.setdefault(run, set()).update(keys)
            summaries.save(engine, complete)
        pushed.records += batch.records
        pushed.skipped += batch.skipped
        pushed.runs += len(runs.keys() - self._counted_runs)
        self._counted_runs.update(runs)
        self._progress |= batch.progress
        # Put off reading partial runs back until as many records have been sent as they hold.
        # Otherwise a very long run would be read again for every batch.
        return [self.finish()] if sum(self._partial_runs.values()) <= pushed.records else []

    def finish(self) -> Pushed:
        """Summarise the partial runs, save progress, and return the counts since the last save."""
        engine, pushed = self._engine, self._pushed
        for loaded in run_records.load_all(engine, self._partial_runs):
            if not all(self._sent_keys[run.run] <= run.keys() for run in loaded):
                raise run_records.LaggingError(engine)
            summaries.save(engine, {run.run: summaries.summarise(run) for run in loaded})
        rows = [
            (self._name, path, done, ending_checksum(self._store, path, done))
            for path, done in self._progress.items()
        ]
        # Skip a file that was replaced meanwhile: the offset belongs to the old one.
        rows = [row for row in rows if _inode(self._store, row[1]) == self._inodes[row[1]]]
        engine.insert("progress_rows", encode_rows(rows))
        self._progress, self._partial_runs, self._sent_keys = {}, {}, {}
        self._pushed = Pushed(to=engine.location)
        return pushed


class StoreName(msgspec.Struct, tag="store_name"):
    """The name under which a database keeps a store's push progress.

    `place` is a hash of the machine and the path, so that a copy of the store gets its own name.
    """

    place: str
    name: str


def store_name(store: Path) -> str:
    """Return the store's name. The first push saves it, since the host name in it can change."""
    process, path = this_process(), str(store.resolve())
    place = hash_text(process.machine or "", path)[:32]
    for entry in state.read(store, StoreName):
        if entry.place == place:
            return entry.name
    name = hash_text(process.host, path)[:32]
    with suppress(OSError):  # a read-only store can be pushed too
        if (store / paths.TRACES).is_dir():
            state.append(store, [StoreName(place, name)])
    return name


def _inode(store: Path, path: str) -> int | None:
    try:
        return (store / paths.TRACES / path).stat().st_ino
    except FileNotFoundError:
        return None


def _send_calls(engine: Engine, calls: set[tuple[int, str]]) -> None:
    """Insert call ids and read them back, since one that is not yet visible would count twice."""
    if not calls:
        return
    engine.insert("call_rows", encode_rows(calls))
    bind = QueryParameters()
    numbers = bind.array({number for number, _ in calls}, "UInt64")
    rows = engine.rows(f"SELECT call, run FROM call_rows WHERE call IN {numbers}", bind)
    if not calls <= set(map(tuple, rows)):
        raise run_records.LaggingError(engine)
