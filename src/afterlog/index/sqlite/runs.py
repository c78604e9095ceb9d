"""The `runs` and `usage` tables: filtering them, and computing their rows from the records."""

import sqlite3
import zlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import msgspec

from afterlog.index.base import UsageGroup, allows_events_without_run, without_times
from afterlog.index.blocks import read_block
from afterlog.index.merging import merge_run
from afterlog.index.sqlite.schema import IN_LIST, OutdatedError, column, to_json
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter, Span, UsageRow
from afterlog.model.times import QUARTER_HOUR
from afterlog.model.totals import run_totals
from afterlog.storage import lines
from afterlog.storage.lines import Line
from afterlog.storage.liveness import this_process

ParsedSegments = Mapping[tuple[int, int], list[Line]]
"""Records that need not be read again, by the block and the offset of their segment."""

NEWEST_FIRST = "ORDER BY start_us DESC, id"

_USAGE_KEY = "model, provider, tier, at_us, context, state"
_USAGE_SUMS = UsageRow.__struct_fields__[UsageRow.__struct_fields__.index("calls") :]

decode_run = msgspec.json.Decoder(Run).decode
_decode_calls = msgspec.json.Decoder(list[str]).decode


def matching(where: RunFilter, status: Status | None = None) -> tuple[str, list[object]]:
    """Return the SQL condition on `runs` for a filter, and its parameters."""
    conditions = {
        f"runs.id {IN_LIST}": where.runs,
        f"runs.scope {IN_LIST}": where.scopes,
        f"session {IN_LIST}": where.sessions,
        "(end_us >= ? OR is_open)": where.since_us,
        "start_us < ?": where.until_us,
        "? IN (SELECT value FROM json_each(body, '$.agents'))": where.agent,
        _host_condition(where.host): where.host,
        "(status = ? OR is_open)": status,
    }
    given = {sql: value for sql, value in conditions.items() if value is not None}
    parameters = [to_json(value) if type(value) is tuple else value for value in given.values()]
    return " AND ".join(given) or "1", list(parameters)


def includes_events_without_run(where: RunFilter, scope: str) -> bool:
    """Return whether a filter matches the events of this scope that are outside any run."""
    return (
        allows_events_without_run(where)
        and (where.scopes is None or scope in where.scopes)
        and (where.host is None or where.host == this_process().host)
    )


def usage(db: sqlite3.Connection, where: RunFilter, per: UsageGroup) -> list[UsageRow]:
    """See `Index.usage`."""
    conditions, parameters = ["1"], list[object]()
    if without_times(where) != RunFilter():
        condition, parameters = matching(without_times(where))
        conditions.append(f"run IN (SELECT id FROM runs WHERE {condition})")
    if where.since_us is not None:
        conditions.append("at_us > ?")
        parameters.append(where.since_us - QUARTER_HOUR)
    if where.until_us is not None:
        conditions.append("at_us < ?")
        parameters.append(where.until_us)
    source = f"FROM usage WHERE {' AND '.join(conditions)}"
    if per == "run":
        query = f"SELECT * {source} ORDER BY run, rowid"
    else:
        scope = "scope" if per == "scope" else "''"
        sums = ", ".join(f"sum({name})" for name in _USAGE_SUMS)
        query = f"SELECT '', {scope}, {_USAGE_KEY}, {sums} {source} GROUP BY 2, {_USAGE_KEY}"
    return [UsageRow(*row) for row in db.execute(query, parameters)]


def load_records(
    db: sqlite3.Connection,
    store: Path,
    run: str,
    parsed: ParsedSegments | None = None,
    *,
    only_events: bool = False,
) -> tuple[list[Line], str]:
    """Read a run's records from the files, in file order, and return them with their first scope.

    With `only_events`, skip the segments that hold no event. Raise OutdatedError if a file changed.
    """
    query = """SELECT block, path, segments.offset, segments.length, scope FROM segments
                JOIN blocks ON blocks.id = block JOIN files ON files.id = file
                WHERE run = ? AND has_events >= ? ORDER BY path, segments.offset"""
    records, scopes = [], set()
    for block, path, offset, length, scope in db.execute(query, [run, only_events]).fetchall():
        in_memory = parsed.get((block, offset)) if parsed else None
        records += in_memory or read_segment(store, path, offset, length, run)
        scopes.add(scope)
    return records, min(scopes, default="")


def read_segment(store: Path, path: str, offset: int, length: int, run: str) -> list[Line]:
    """Return the records of one segment. Raise OutdatedError if they are no longer there."""
    text = read_block(store, path, offset, length)
    records, _ = lines.parse(text)
    if len(text) < length or {record.run or "" for _, record in records} != {run}:
        raise OutdatedError(path)
    return records


def merge_spans(db: sqlite3.Connection, run: str, records: list[Line]) -> list[Span]:
    """Return a run's spans in tree order, with the calls that it replayed marked as duplicates."""
    stored = column(db, "SELECT replayed FROM runs WHERE id = ?", run)
    return merge_run(run, records, _decode_calls(stored[0]))[0] if stored else []


def update(
    db: sqlite3.Connection, store: Path, changed: Sequence[str], parsed: ParsedSegments
) -> None:
    """Merge the runs that have new records again, and save their rows."""
    # Which run a shared call counts in depends on the times of both, so that is settled second.
    sharing = _runs_sharing_calls(db, changed)
    for run in changed:
        _save(db, run, *load_records(db, store, run, parsed), replayed=[])
    for run in sharing | _runs_sharing_calls(db, changed):
        replayed = _replayed_calls(db, run)
        if [to_json(replayed)] != column(db, "SELECT replayed FROM runs WHERE id = ?", run):
            _save(db, run, *load_records(db, store, run, parsed), replayed)
    db.execute("DELETE FROM scopes")
    db.execute(
        """INSERT INTO scopes SELECT DISTINCT scope FROM runs
           UNION SELECT scope FROM files WHERE has_lines_without_run"""
    )


def _host_condition(host: str | None) -> str:
    """A run that names no host belongs to this machine, which is the one that would push it."""
    named = "? IN (SELECT value FROM json_each(hosts))"
    is_this_machine = host is not None and host == this_process().host
    return f"({named} OR hosts = '[]')" if is_this_machine else named


def _save(
    db: sqlite3.Connection,
    run_id: str,
    records: list[Line],
    folder_scope: str,
    replayed: Collection[str],
) -> None:
    """Replace a run's rows in `runs`, `usage` and `calls`."""
    spans, first_and_last_events = merge_run(run_id, records, replayed)
    run, usage_rows = run_totals(spans, first_and_last_events, folder_scope)
    hosts = {run.host, *[span.writer.host for span in spans if span.writer]}
    checksum = zlib.crc32(to_json(replayed).encode())
    for text, _ in records:
        checksum = zlib.crc32(text, checksum)
    row = {
        "id": run.id,
        "scope": run.scope,
        "status": run.status,
        "start_us": run.start_us,
        "end_us": run.end_us,
        "session": run.session,
        "is_open": bool(run.writers),
        "hosts": to_json(sorted(filter(None, hosts))),
        "replayed": to_json(replayed),
        "version": f"{len(records)}-{checksum:08x}",
        "body": to_json(run),
    }
    db.execute(f"INSERT OR REPLACE INTO runs ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
    db.execute("DELETE FROM usage WHERE run = ?", [run_id])
    placeholders = ", ".join("?" * len(UsageRow.__struct_fields__))
    db.executemany(
        f"INSERT INTO usage VALUES ({placeholders})", map(msgspec.structs.astuple, usage_rows)
    )
    db.execute("DELETE FROM calls WHERE run = ?", [run_id])
    calls = sorted({span.call for span in spans if span.call})
    db.executemany("INSERT INTO calls VALUES (?, ?)", [(run_id, call) for call in calls])


def _runs_sharing_calls(db: sqlite3.Connection, runs: Sequence[str]) -> set[str]:
    """Return both runs of each pair that has a call in common and includes one of `runs`."""
    query = f"""SELECT DISTINCT ours.run, theirs.run
                FROM calls AS ours JOIN calls AS theirs USING (call)
                WHERE ours.run {IN_LIST} AND theirs.run <> ours.run"""
    return {run for pair in db.execute(query, [to_json(runs)]) for run in pair}


def _replayed_calls(db: sqlite3.Connection, run: str) -> list[str]:
    """Return the run's calls that an earlier run also has.

    Of two runs that start together, the one that ends later is the fork.
    """
    query = """
        SELECT call FROM calls AS ours WHERE run = ?1 AND EXISTS (
            SELECT 1 FROM calls AS theirs JOIN runs ON runs.id = theirs.run
            WHERE theirs.call = ours.call
              AND (start_us, end_us, id) < (SELECT start_us, end_us, id FROM runs WHERE id = ?1))
        ORDER BY call"""
    return column(db, query, run)
