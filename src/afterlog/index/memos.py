"""What others work out from runs, kept until those runs change."""

import sqlite3
from collections.abc import Callable

from afterlog.index import edition, tables
from afterlog.index.catchup import no_collection
from afterlog.index.connection import Connection
from afterlog.index.database import transaction
from afterlog.index.tables import column
from afterlog.model.ids import hash_text
from afterlog.model.records import Status
from afterlog.model.rows import RunFilter
from afterlog.model.trace import Liveness

_MOST_MEMOS = 20_000


def memo(
    connection: Connection,
    key: str,
    where: RunFilter,
    make: Callable[[], bytes],
    liveness: Liveness,
    is_sound: Callable[[sqlite3.Connection, int], bool],
) -> bytes:
    """`is_sound` says whether `make` saw all there is of runs that go up to a revision."""

    def look(db: sqlite3.Connection) -> tuple[str | None, int, list[bytes]]:
        statuses = _statuses(db, where, liveness)
        if "running" in statuses:
            return None, 0, []
        stamp, revision = _stamp(db, where, statuses)
        query = "SELECT body FROM memos WHERE key = ? AND stamp = ?"
        return stamp, revision, column(db, query, key, stamp)

    def save(db: sqlite3.Connection) -> None:
        if is_sound(db, revision):
            with connection.turn(), transaction(db):
                row = db.execute(
                    "INSERT OR REPLACE INTO memos VALUES (?, ?, ?)", [key, stamp, body]
                )
                db.execute("DELETE FROM memos WHERE rowid <= ? - ?", [row.lastrowid, _MOST_MEMOS])

    stamp, revision, kept = connection.read(look)
    if kept:
        return kept[0]
    with no_collection():
        body = make()
    if stamp:
        connection.run(save)
    return body


def stamp_of(db: sqlite3.Connection, where: RunFilter, liveness: Liveness) -> str:
    """Unlike a memo it may outlast the index, and a new index numbers revisions anew."""
    stamp, _ = _stamp(db, where, _statuses(db, where, liveness))
    return f"{tables.meta(db, 'identity')} {stamp}"


def _statuses(db: sqlite3.Connection, where: RunFilter, liveness: Liveness) -> list[Status]:
    condition, parameters = tables.run_conditions(where)
    query = f"SELECT body FROM run_rows WHERE open AND {condition} ORDER BY id"
    runs = map(tables.decode_run, column(db, query, *parameters))
    return [liveness(writer) for run in runs for writer in run.writers]


def _stamp(db: sqlite3.Connection, where: RunFilter, statuses: list[Status]) -> tuple[str, int]:
    """A stamp of the runs that pass, and their last revision."""
    condition, parameters = tables.run_conditions(where)
    # An open run passes any `since_us`, but callers drop it once it is known to have crashed.
    query = f"""SELECT group_concat(CASE WHEN end_us < ? THEN -revision ELSE revision END),
                max(revision)
                FROM run_rows WHERE {condition}"""
    revisions, last = db.execute(query, [where.since_us or 0, *parameters]).fetchone()
    others = tables.meta(db, "shared names"), edition.of_answers()
    return hash_text(f"{revisions} {statuses} {others}"), last or 0
