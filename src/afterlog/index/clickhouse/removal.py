"""Removing and replacing a run's records in the engine. Rows are deleted, not just hidden."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Raw

from afterlog.config.addresses import Address
from afterlog.index.blocks import is_event
from afterlog.index.clickhouse import content, run_records, schema, summaries
from afterlog.index.clickhouse.conditions import Bound
from afterlog.index.clickhouse.engine import SCHEMES, Engine, Row, encode_rows
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.model.errors import UsageError
from afterlog.storage import lines, paths
from afterlog.storage.content_file import ContentFile, cited_by

_AT_ONCE = 1000
_ROW = "cityHash64(line, scope)"
_PREFIX = r"""extract(line, '^[^,]*,"sha256":"[0-9a-f]*","prefix":"([0-9a-f]*)"')"""


def check(url: str) -> None:
    """Raise unless the URL names a database that can be reached, and was pushed to."""
    if Address(url).scheme not in SCHEMES:
        raise UsageError(
            "afterlog can remove a copy only from ClickHouse: clickhouse://, clickhouses:// or "
            "chdb://. OTLP has no way to delete, so use the receiver's own tools."
        )
    engine = Engine(url)
    try:
        engine.rows("SELECT 1")
    finally:
        engine.close()


class Remover:
    """The steps are ordered so that one which is stopped is finished by running it again."""

    def __init__(self, url: str) -> None:
        self.engine = Engine(url)
        self.location = self.engine.location

    def close(self) -> None:
        self.engine.close()

    def delete(self, run: str, dry_run: bool) -> int:
        """Returns how many records the run had."""
        loaded = run_records.load(self.engine, [run])
        if not dry_run:
            cited = {key for one in loaded for _, record in one.lines for key in cited_by(record)}
            self.drop_content(cited, without_run=run)
            others = summaries.neighbours(self.engine, [run]) - {run}
            self._delete_in("call_rows", "run", [run])
            self.summarise(others)  # a call that they shared with it is now theirs to count
            self._delete_in("record_rows", "run", [run])
            self._delete_in("span_rows", "run", [run])
            self._delete_in("run_rows", "id", [run])
            self.purge()
        return sum(one.count() for one in loaded)

    def purge(self) -> None:
        """Have the embedded engine delete the files of the parts that were rewritten.

        A server does that by itself after eight minutes, but the embedded one seldom runs so long.
        """
        if not self.engine.embedded:
            return
        with self.engine.client() as client:
            for table in schema.TABLES:
                client.command(f"ALTER TABLE {table} MODIFY SETTING old_parts_lifetime = 0")
                # It has no such partition, but dropping one also deletes the old parts at once.
                client.command(f"ALTER TABLE {table} DROP PARTITION ID 'none'")
                client.command(f"ALTER TABLE {table} RESET SETTING old_parts_lifetime")

    def runs(self) -> Iterator[list[RunRecords]]:
        """Every run, some at a time. Records outside any run are in one with an empty id."""
        sizes = self.engine.rows("SELECT run, count() FROM record_rows GROUP BY run")
        for group in run_records.groups((run, size) for run, size in sizes):
            yield run_records.load(self.engine, group)

    def replace(self, run: str, new: Mapping[bytes, bytes], scopes: Mapping[str, str]) -> list[int]:
        """Add a new row for each row of a run with one of these lines or scopes.

        Returns the hashes of the old rows, for `drop_records`.
        """
        bind, rows, hashes = Bound(), [], []
        query = f"""SELECT ts_us, type, span, source, call, scope, host, file, place, line, {_ROW}
                    FROM record_rows WHERE run = {bind(run)}"""
        for at, _, _, _, call, scope, host, file, place, line, row in self.engine.rows(query, bind):
            if line not in new and scope not in scopes:
                continue
            text, record = lines.parse(new.get(line, line))[0][0]
            if scope in scopes:
                scope = scopes[scope]
                file = f"{paths.scope_folder(scope)}/{file.partition('/')[2]}"
            own_id = lines.record_id((text, record)) if is_event(record) else ""
            about = own_id, record.type, record.span or "", record.source or "", call
            where = scope, host, file, place
            rows.append((run, at, *about, *where, Raw(text), content.folded([text])[0]))
            hashes.append(row)
        self.engine.insert("record_rows", encode_rows(rows))
        return hashes

    def drop_records(self, hashes: Collection[int]) -> None:
        self._delete_in("record_rows", _ROW, hashes, "UInt64")

    def drop_summaries(self, runs: Collection[str]) -> None:
        self._delete_in("span_rows", "run", runs)
        self._delete_in("run_rows", "id", runs)

    def drop_progress(self, folders: Collection[str]) -> None:
        self._delete_in("progress_rows", "splitByChar('/', path)[1]", folders)

    def unsummarised(self) -> list[str]:
        query = """SELECT DISTINCT run FROM record_rows
                   WHERE run != '' AND run GLOBAL NOT IN (SELECT id FROM run_rows)"""
        return self.engine.column(query)

    def summarise(self, runs: Collection[str]) -> None:
        """Work these runs' rows out again, from the records that are there now."""
        if not runs:
            return
        bind = Bound()
        query = f"SELECT id, version FROM run_rows FINAL WHERE id IN {bind.array(runs)}"
        versions = dict(map(tuple, self.engine.rows(query, bind)))
        sizes = {
            run: totals.records for run, totals in run_records.totals(self.engine, runs).items()
        }
        for group in run_records.load_all(self.engine, sizes):
            fresh = {
                one.run: summaries.summarise(one, (), versions.get(one.run, -1)) for one in group
            }
            summaries.save(self.engine, fresh)

    def drop_content(self, cited: Collection[str], without_run: str | None = None) -> None:
        """Delete what these keys lead to, but for what other records need."""
        if not cited:
            return
        with self._lists() as lists:
            needed = lists.needed(self._cited(without_run))
            reached = lists.needed(cited)
            reached |= lists.needed(lists.prefixes(reached))
            doomed = reached - needed
            # A list that builds on one that goes is stored afresh, and its old rows go too.
            query = f"SELECT key, family, {_PREFIX} AS prefix FROM content_rows WHERE prefix != ''"
            rows: list[Row] = []
            for key, family, prefix in self.engine.rows(query):
                if f"json:{prefix}" in doomed and key not in doomed:
                    fresh: list[bytes] = []
                    lists.copy({key}, fresh.append)
                    line = b"".join(fresh).strip()
                    rows.append((key, family, 0, line.decode(), content.folded([line])[0]))
            self.engine.insert("content_rows", encode_rows(rows))
        self._delete_in("content_rows", f"concat('json:', {_PREFIX})", doomed)
        self._delete_in("content_rows", "key", doomed)

    def uncited(self) -> Iterator[tuple[str, bytes]]:
        """The key and line of content that no record needs."""
        with self._lists() as lists:
            needed = lists.needed(self._cited(None))
        keys = sorted(set(self.engine.column("SELECT DISTINCT key FROM content_rows")) - needed)
        for at in range(0, len(keys), _AT_ONCE):
            bind = Bound()
            some = bind.array(keys[at : at + _AT_ONCE])
            query = f"SELECT key, line FROM content_rows WHERE key IN {some}"
            for block in self.engine.blocks(query, bind):
                yield from map(tuple, block)

    def _cited(self, without_run: str | None) -> Iterator[str]:
        bind = Bound()
        other = "1" if without_run is None else f"run != {bind(without_run)}"
        query = f"SELECT line FROM record_rows WHERE {other} AND position(line, 'sha256') > 0"
        for block in self.engine.blocks(query, bind):
            for _, record in lines.parse(b"\n".join(row[0] for row in block))[0]:
                yield from cited_by(record)

    @contextmanager
    def _lists(self) -> Iterator[ContentFile]:
        """All the content that can cite other content, in a temporary file with no name."""
        query = "SELECT line FROM content_rows WHERE startsWith(key, 'json:') ORDER BY depth"
        with tempfile.TemporaryFile() as file:
            for block in self.engine.blocks(query, {}):
                file.writelines(row[0] + b"\n" for row in block)
            yield ContentFile(file)

    def _delete_in(
        self, table: str, what: str, values: Iterable[object], of: str = "String"
    ) -> None:
        listed = list(values)
        for at in range(0, len(listed), _AT_ONCE):
            bind = Bound()
            self.engine.delete(
                table, f"{what} IN {bind.array(listed[at : at + _AT_ONCE], of)}", bind
            )
