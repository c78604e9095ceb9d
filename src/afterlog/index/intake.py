"""Taking what is new in the files into the tables."""

import sqlite3
from collections import defaultdict
from collections.abc import Generator, Mapping
from contextlib import closing
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

from afterlog.index import calls, parts, tables
from afterlog.index.batch import Batch, Unread, batches
from afterlog.index.blocks import storable
from afterlog.index.database import OutdatedError
from afterlog.index.progress import COLUMNS, Progress, Stamp, is_intact
from afterlog.index.tables import EACH, column, packed
from afterlog.storage import lines, paths

_BYTES_A_PROCESS = 4_000_000
_FILE_AS_BYTES = 2000
_MOST_PROCESSES = 6


def take_in(
    db: sqlite3.Connection, store: Path, changed: Mapping[str, Stamp], pruned: Mapping[str, int]
) -> None:
    """A run that the index already knows gets a further part, and then its parts are joined."""
    files, revision = _unread(db, store, changed), tables.last_revision(db)
    split: set[str] = set()
    sharing: set[str] = set()
    with closing(_batches(store, pruned, files)) as found:
        for batch in found:
            split |= _save(db, store, batch)
            sharing |= calls.runs_sharing(db, (c for held in batch.calls.values() for c in held))
    if split or sharing:
        from afterlog.index.joins import Joiner

        Joiner(db, store, pruned, files[0].first_block).finish(split, sharing)
    tables.move_homes(db, revision)
    tables.save_scopes(db)


def _unread(db: sqlite3.Connection, store: Path, changed: Mapping[str, Stamp]) -> list[Unread]:
    names = sorted(storable(store, path) for path in changed)
    scope_of = cache(paths.folder_scope)
    new = ((path, scope_of(path.partition("/")[0])) for path in names)
    db.executemany("INSERT OR IGNORE INTO files (path, scope) VALUES (?, ?)", new)
    block = tables.last_block(db) + 1
    query = f"SELECT id, path, scope, {COLUMNS} FROM files WHERE path IN {EACH} ORDER BY path"
    files = []
    for number, path, scope, *progress in db.execute(query, [packed(names)]):
        file = Unread(number, path, scope, Progress(*progress), changed[path], block)
        if file.read.done and not is_intact(store, path, file.read, file.stamp):
            raise OutdatedError(path)
        files.append(file)
        block += file.size // lines.BLOCK_BYTES + 1
    return files


def _batches(
    store: Path, pruned: Mapping[str, int], files: list[Unread]
) -> Generator[Batch, None, None]:
    """A process takes neighbouring files, since a run that is in several is in those."""
    sizes = [file.size + _FILE_AS_BYTES for file in files]
    whole = sum(sizes)
    shares: defaultdict[int, list[Unread]] = defaultdict(list)
    if whole >= 2 * _BYTES_A_PROCESS:
        from afterlog.storage import workers

        count = min(whole // _BYTES_A_PROCESS, workers.usable_cores(), _MOST_PROCESSES)
        for file, size, end in zip(files, sizes, accumulate(sizes), strict=True):
            shares[(end - size // 2) * count // whole].append(file)
    if len(shares) > 1:
        yield from workers.run_in_workers(partial(batches, store, pruned), list(shares.values()))
    else:
        yield from batches(store, pruned, files)


def _save(db: sqlite3.Connection, store: Path, batch: Batch) -> set[str]:
    """Returns the runs that the index knew already."""
    db.executemany("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", batch.blocks)
    update = f"""UPDATE files SET loose = loose OR ?, skipped = skipped + ?,
                 ({COLUMNS}) = (?, ?, ?, ?, ?, ?) WHERE id = ?"""
    db.executemany(update, batch.files)
    known = set(column(db, f"SELECT id FROM run_rows WHERE id IN {EACH}", packed([*batch.runs])))
    if known:
        _spell_out(db, store, batch, known)
    db.executemany("INSERT INTO span_parts VALUES (?, ?)", batch.parts.items())
    db.executemany("INSERT INTO run_blocks VALUES (?, ?, ?)", batch.run_blocks)
    for run, held in batch.calls.items():
        calls.add(db, run, held)
    tables.save_runs(db, [row for run, row in batch.runs.items() if run not in known])
    return known


def _spell_out(db: sqlite3.Connection, store: Path, batch: Batch, runs: set[str]) -> None:
    """Joining needs both what the index had and what is new as parts, however short they are."""
    new = defaultdict(list)
    for run, block, _ in batch.run_blocks:
        new[run].append(block)
    for run in runs:
        if not column(db, "SELECT 1 FROM span_parts WHERE run = ? LIMIT 1", run):
            parts.save(db, run, parts.load(db, store, run)[0])
        if run not in batch.parts:
            parts.save(db, run, parts.from_files(db, store, run, new[run]))
