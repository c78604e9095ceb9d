"""The tables that describe runs: filtering them, and computing their rows from the records."""

import re
import sqlite3
import zlib
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from pathlib import Path

import msgspec

from afterlog.index.base import allows_events_without_run
from afterlog.index.blocks import read_block
from afterlog.index.merging import merge_run, run_rows
from afterlog.index.sqlite.schema import IN_LIST, OutdatedError, column, to_json
from afterlog.model.conditions import DECIMAL, Condition
from afterlog.model.records import Status
from afterlog.model.rows import Run, RunFilter, Span, UsageRow
from afterlog.model.run_values import main_values, other_values
from afterlog.storage import lines
from afterlog.storage.lines import Line
from afterlog.storage.liveness import this_process

ParsedSegments = Mapping[tuple[int, int], list[Line]]
"""Records that need not be read again, by the block and the offset of their segment."""

NEWEST_FIRST = "ORDER BY start_us DESC, id"

USAGE_COLUMNS = [name for name in UsageRow.__struct_fields__ if name != "label"]

_INSERT_USAGE = f"""INSERT INTO usage ({", ".join(USAGE_COLUMNS)}, run_number)
                    VALUES ({"?, " * len(USAGE_COLUMNS)}?)"""
_usage_values = attrgetter(*USAGE_COLUMNS)

decode_run = msgspec.json.Decoder(Run).decode
_decode_calls = msgspec.json.Decoder(list[str]).decode


def matching(where: RunFilter, status: Status | None = None) -> tuple[str, list[object]]:
    """Return the SQL condition on `runs` for a filter, and its parameters."""
    conditions = {
        f"runs.id {IN_LIST}": where.runs,
        f"+runs.id {IN_LIST}": where.among,  # the + keeps to the order by time: it may be long
        f"runs.scope {IN_LIST}": where.scopes,
        f"session {IN_LIST}": where.sessions,
        "(end_us >= ? OR is_open)": where.since_us,
        "start_us < ?": where.until_us,
        "? IN (SELECT value FROM json_each(body, '$.agents'))": where.agent,
        _host_condition(where.host): where.host,
        "(status = ? OR is_open)": status,
    }
    given = {sql: value for sql, value in conditions.items() if value is not None}
    parameters: list[object] = [to_json(v) if type(v) is tuple else v for v in given.values()]
    clauses = list(given)
    if where.has_stated_totals:
        clauses.append("has_stated_totals")
    for condition in where.conditions:
        clause, values = _condition_sql(condition)
        clauses.append(clause)
        parameters += values
    return " AND ".join(clauses) or "1", parameters


def includes_events_without_run(where: RunFilter, scope: str) -> bool:
    """Return whether a filter matches the events of this scope that are outside any run."""
    return (
        allows_events_without_run(where)
        and (where.scopes is None or scope in where.scopes)
        and (where.host is None or where.host == this_process().host)
    )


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


def _condition_sql(condition: Condition) -> tuple[str, list[object]]:
    """Return SQL on `runs` for one condition, and its parameters."""
    key, value, number = condition.key, condition.value, condition.number
    values: list[object]
    if not value:
        label, score, values = "1", "1", [key, key]
    elif condition.is_ordering:
        label, score = f"as_number {condition.operator} ?", f"value {condition.operator} ?"
        values = [key, number, key, number]
    elif key == "commit":  # either id may be the abbreviated one
        label, score = "(instr(value, ?) = 1 OR instr(?, value) = 1)", "0"
        values = [key, value, value, key]
    else:
        label, score, values = "value = ?", "value = ?", [key, value, key, number]
    numbers = f"""SELECT run FROM labels WHERE key = ? AND {label}
                  UNION ALL SELECT run FROM scores WHERE key = ? AND {score}"""
    return f"runs.number {'NOT ' if condition.is_negated else ''}IN ({numbers})", values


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
    """Replace all the rows that describe a run."""
    spans, run, usage_rows = run_rows(run_id, records, folder_scope, replayed)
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
        "tokens": run.tokens.total or (None if run.model_calls_without_usage else 0),
        "from_otlp": run.from_otlp,
        "has_stated_totals": bool(run.stated_totals),
        "session": run.session,
        "is_open": bool(run.writers),
        "hosts": to_json(sorted(filter(None, hosts))),
        "replayed": to_json(replayed),
        "version": f"{len(records)}-{checksum:08x}",
        "body": to_json(run),
    }
    for old_number in column(db, "SELECT number FROM runs WHERE id = ?", run_id):
        for table in ("labels", "scores", "costs"):
            db.execute(f"DELETE FROM {table} WHERE run = ?", [old_number])
        for table in ("usage", "calls"):
            db.execute(f"DELETE FROM {table} WHERE run = ?", [run_id])
    insert = f"INSERT OR REPLACE INTO runs ({', '.join(row)}) VALUES (:{', :'.join(row)})"
    number = db.execute(insert, row).lastrowid
    db.executemany(_INSERT_USAGE, [(*_usage_values(usage), number) for usage in usage_rows])
    db.executemany(
        "INSERT INTO labels VALUES (?, ?, ?, ?, ?)", [(number, *row) for row in _label_rows(run)]
    )
    db.executemany(
        "INSERT INTO scores VALUES (?, ?, ?)", [(number, *score) for score in run.scores.items()]
    )
    calls = sorted({span.call for span in spans if span.call})
    db.executemany("INSERT INTO calls VALUES (?, ?)", [(run_id, call) for call in calls])


def _label_rows(run: Run) -> list[tuple[str, str, bool, float | None]]:
    """Return a run's rows in `labels`, without its number."""
    others = [(key, value) for key, values in other_values(run).items() for value in values]
    is_main = dict.fromkeys(others, False) | dict.fromkeys(main_values(run).items(), True)
    return [
        (key, value, main, float(value) if re.fullmatch(DECIMAL, value) else None)
        for (key, value), main in is_main.items()
    ]


def _runs_sharing_calls(db: sqlite3.Connection, runs: Sequence[str]) -> set[str]:
    """Return both runs of each pair that has a call in common and includes one of `runs`."""
    query = f"""SELECT DISTINCT ours.run, theirs.run
                FROM calls AS ours JOIN calls AS theirs USING (call)
                WHERE ours.run {IN_LIST} AND theirs.run <> ours.run"""
    return {run for pair in db.execute(query, [to_json(runs)]) for run in pair}


def _replayed_calls(db: sqlite3.Connection, run: str) -> list[str]:
    """Return the run's calls that an earlier run also has.

    Of two runs that start together, the one that ends later is the fork. A run that came by OTLP
    counts as later than any other, since a transcript says more about a call.
    """
    query = """
        SELECT call FROM calls AS ours WHERE run = ?1 AND EXISTS (
            SELECT 1 FROM calls AS theirs JOIN runs ON runs.id = theirs.run
            WHERE theirs.call = ours.call
              AND (from_otlp, start_us, end_us, id)
                  < (SELECT from_otlp, start_us, end_us, id FROM runs WHERE id = ?1))
        ORDER BY call"""
    return column(db, query, run)
