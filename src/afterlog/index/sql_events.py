"""A row for each event. Only `sql` needs them, so its first use builds them."""

import sqlite3
from functools import partial
from pathlib import Path

from afterlog.index import tables
from afterlog.index.blocks import as_event, is_event, read_block, visible
from afterlog.index.database import Turn, transaction
from afterlog.index.steps import BLOCKS, Place, prepared
from afterlog.index.tables import packed
from afterlog.storage import lines, paths

TABLES = """
CREATE TABLE event_rows (run, ts_us, id, type, span, scope, summary, source, data);
CREATE UNIQUE INDEX event_by_run ON event_rows (run, ts_us, id);
CREATE UNIQUE INDEX loose_events ON event_rows (ts_us, id) WHERE run IS NULL;
CREATE INDEX event_by_type ON event_rows (type);
"""


def catch_up(db: sqlite3.Connection, store: Path, turn: Turn) -> None:
    """The caller is the only builder."""
    query = f"{BLOCKS} WHERE blocks.id > ? ORDER BY blocks.id"
    new = db.execute(query, [tables.meta(db, "blocks with rows", 0)]).fetchall()
    for last, rows in prepared(partial(_rows, store, tables.pruned_runs(db)), new):
        with turn(), transaction(db):
            db.executemany("INSERT OR IGNORE INTO event_rows VALUES (?,?,?,?,?,?,?,?,?)", rows)
            tables.set_meta(db, "blocks with rows", last)


def _rows(store: Path, pruned: dict[str, int], step: list[Place]) -> list[tuple[object, ...]]:
    """An event in a run is in that run's scope, wherever its line is."""
    rows: list[tuple[object, ...]] = []
    for _, path, offset, length in step:
        scope = paths.folder_scope(path.partition("/")[0])
        found = visible(lines.parse(read_block(store, path, offset, length))[0], pruned)
        for event in (as_event(line) for line in found if is_event(line[1])):
            place = event.run or None, event.ts_us, event.id, event.type, event.span
            said = event.summary, event.source, packed(event.data)
            rows.append((*place, None if event.run else scope, *said))
    return rows
