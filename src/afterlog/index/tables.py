"""Small queries that the parts of the index share. A row keeps its typed value in `body`."""

import sqlite3
import zlib
from collections.abc import Iterable
from typing import Any

import msgspec

from afterlog.index.base import Extent
from afterlog.model.records import Process
from afterlog.model.rows import Run, RunFilter, UsageRow
from afterlog.model.scopes import labels, split_key

decode_run = msgspec.json.Decoder(Run).decode
decode_spend = msgspec.json.Decoder(list[UsageRow]).decode
_encode = msgspec.json.Encoder().encode

EACH = "(SELECT value FROM json_each(?))"
"""For `IN`, with a `packed` list as its parameter."""

# Steps from each scope to the next, where DISTINCT would visit every run.
_SCOPES = """
    WITH RECURSIVE each(key) AS (
        SELECT min(scope) FROM run_rows UNION ALL
        SELECT (SELECT min(scope) FROM run_rows WHERE scope > key) FROM each WHERE key NOT NULL)
    SELECT key FROM each WHERE key NOT NULL UNION SELECT scope FROM files WHERE loose"""

# For the new runs that name a session, and the runs that name a new one.
_MOVE_HOME = """
    UPDATE run_rows SET home_us = min(start_us, coalesce(
        (SELECT start_us FROM run_rows AS host WHERE host.id = run_rows.session), start_us))
    WHERE revision IN (
        SELECT revision FROM run_rows WHERE revision > ?1 AND +session <> '' UNION ALL
        SELECT guest.revision FROM run_rows AS host CROSS JOIN run_rows AS guest
        WHERE host.revision > ?1 AND guest.session = host.id AND guest.session <> '')"""

_PAGE_SPANS = 2000
_RUN_AS_SPANS = 10


def packed(value: object) -> str:
    return _encode(value).decode()


def column(db: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    return [row[0] for row in db.execute(query, parameters)]


def run_conditions(where: RunFilter) -> tuple[str, list[object]]:
    """The SQL that holds for the `run_rows` that a filter lets through, and its parameters."""
    scope = "+run_rows.scope" if where.page else "run_rows.scope"  # a page's own index is quicker
    tests = {
        f"run_rows.id IN {EACH}": None if where.runs is None else packed(where.runs),
        f"{scope} IN {EACH}": None if where.scopes is None else packed(where.scopes),
        f"session <> '' AND session IN {EACH}": None
        if where.sessions is None
        else packed(where.sessions),
        "(run_rows.end_us >= ? OR open)": where.since_us,
        "run_rows.start_us < ?": where.until_us,
        "? IN (SELECT value FROM json_each(run_rows.body, '$.agents'))": where.agent,
        "json_extract(run_rows.body, '$.host') = ?": where.host,
        "home_us >= ?": where.page and where.page.start,
        "home_us < ?": where.page and where.page.stop,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(given) or "1", list(given.values())


def scopes(db: sqlite3.Connection) -> list[str]:
    return msgspec.json.decode(meta(db, "scopes", "[]"), type=list[str])


def save_scopes(db: sqlite3.Connection) -> None:
    keys = sorted(column(db, _SCOPES))
    set_meta(db, "scopes", packed(keys))
    # A new scope changes what another is called only if they share a name.
    shared = [key for key, label in labels(keys).items() if label != split_key(key)[0]]
    set_meta(db, "shared names", zlib.crc32(packed(shared).encode()))


def open_writers(db: sqlite3.Connection) -> set[Process]:
    runs = map(decode_run, column(db, "SELECT body FROM run_rows WHERE open"))
    return {writer for run in runs for writer in run.writers}


def run_row(run: Run, spend: list[UsageRow]) -> tuple[Any, ...]:
    known = run.id, run.scope, run.status, run.start_us, run.end_us, len(run.writers)
    return *known, run.session or "", packed(spend) if spend else "", packed(run), run.start_us


def save_runs(db: sqlite3.Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    """Each gets a new `revision`, above all others: that is how later work sees a change."""
    db.executemany(f"INSERT OR REPLACE INTO run_rows VALUES (NULL{', ?' * 10})", rows)


def move_homes(db: sqlite3.Connection, revision: int) -> None:
    """Follows every `save_runs` since that revision."""
    if column(db, "SELECT 1 FROM run_rows WHERE session <> '' LIMIT 1"):
        db.execute(_MOVE_HOME, [revision])


def extent(db: sqlite3.Connection, where: RunFilter) -> Extent | None:
    condition, parameters = run_conditions(where)
    passing = f"FROM run_rows WHERE {condition}"
    query = f"""SELECT (SELECT min(home_us) {passing}), (SELECT max(home_us) {passing}),
                       total(json_extract(body, '$.spans')) + count(*) * {_RUN_AS_SPANS}
                FROM (SELECT body {passing} LIMIT {_PAGE_SPANS // _RUN_AS_SPANS})"""
    first, last, spans = db.execute(query, parameters * 3).fetchone()
    return None if first is None else Extent(first, last, spans < _PAGE_SPANS)


def last_block(db: sqlite3.Connection) -> int:
    return column(db, "SELECT max(id) FROM blocks")[0] or 0


def last_revision(db: sqlite3.Connection) -> int:
    return column(db, "SELECT max(revision) FROM run_rows")[0] or 0


def meta(db: sqlite3.Connection, key: str, default: Any = None) -> Any:
    return next(iter(column(db, "SELECT value FROM meta WHERE key = ?", key)), default)


def set_meta(db: sqlite3.Connection, key: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [key, value])


def pruned_runs(db: sqlite3.Connection) -> dict[str, int]:
    return msgspec.json.decode(meta(db, "pruned", "{}"), type=dict[str, int])
