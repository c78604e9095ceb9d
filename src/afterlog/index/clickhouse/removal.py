"""Delete and replace records in ClickHouse. Rows are physically deleted, not just hidden."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec import Raw

from afterlog.config.addresses import Address
from afterlog.index.blocks import is_event
from afterlog.index.clickhouse import content, run_records, schema, summaries
from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import SCHEMES, Engine, Row, encode_rows
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.model.errors import UsageError
from afterlog.storage import lines, paths
from afterlog.storage.content_file import ContentFile, cited_by

_KEYS_PER_QUERY = 1000
_ROW_HASH = "cityHash64(line, scope)"
_PREFIX = r"""extract(line, '^[^,]*,"sha256":"[0-9a-f]*","prefix":"([0-9a-f]*)"')"""


def check_database(url: str) -> None:
    """Raise AfterlogError unless the URL names a reachable database that has been pushed to."""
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
    """Deletes from one database. An interrupted deletion is completed by running it again."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.location = self.engine.location

    def close(self) -> None:
        self.engine.close()

    def delete(self, run: str, dry_run: bool) -> int:
        """Delete a run and the content that only it uses. Return how many records it had."""
        loaded = run_records.load(self.engine, [run])
        if not dry_run:
            records = [record for source in loaded for _, record in source.lines]
            cited = {key for record in records for key in cited_by(record)}
            self.drop_content(cited, without_run=run)
            others = summaries.neighbours(self.engine, [run]) - {run}
            self._delete_in("call_rows", "run", [run])
            summaries.recompute(self.engine, others)  # a shared call is now theirs to count
            self._delete_in("record_rows", "run", [run])
            self._delete_in("span_rows", "run", [run])
            self._delete_in("run_rows", "id", [run])
            self.purge()
        return sum(source.count() for source in loaded)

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
        """Yield every run's records, in groups. Records outside any run have the run id ""."""
        sizes = self.engine.rows("SELECT run, count() FROM record_rows GROUP BY run")
        for group in run_records.groups((run, size) for run, size in sizes):
            yield run_records.load(self.engine, group)

    def replace(self, run: str, new: Mapping[bytes, bytes], scopes: Mapping[str, str]) -> list[int]:
        """Insert a corrected copy of each of a run's rows whose line or scope must change.

        Args:
            run: The run's id.
            new: The replacement for each line that must change.
            scopes: The replacement for each scope that must change.

        Returns:
            The hashes of the old rows, to pass to `drop_records`.
        """
        bind, rows, hashes = QueryParameters(), [], []
        query = f"""SELECT ts_us, type, span, source, call, scope, host, file, place, line,
                    {_ROW_HASH} FROM record_rows WHERE run = {bind(run)}"""
        for ts_us, _, _, _, call, scope, host, file, place, line, row in self.engine.rows(
            query, bind
        ):
            if line not in new and scope not in scopes:
                continue
            text, record = lines.parse(new.get(line, line))[0][0]
            if scope in scopes:
                scope = scopes[scope]
                file = f"{paths.scope_folder(scope)}/{file.partition('/')[2]}"
            own_id = lines.record_id((text, record)) if is_event(record) else ""
            identity = own_id, record.type, record.span or "", record.source or "", call
            origin = scope, host, file, place
            rows.append((run, ts_us, *identity, *origin, Raw(text), content.folded([text])[0]))
            hashes.append(row)
        self.engine.insert("record_rows", encode_rows(rows))
        return hashes

    def drop_records(self, hashes: Collection[int]) -> None:
        """Delete the record rows with these hashes, which `replace` returned."""
        self._delete_in("record_rows", _ROW_HASH, hashes, "UInt64")

    def drop_summaries(self, runs: Collection[str]) -> None:
        """Delete the run and span rows of these runs."""
        self._delete_in("span_rows", "run", runs)
        self._delete_in("run_rows", "id", runs)

    def drop_progress(self, folders: Collection[str]) -> None:
        """Forget how far the files in these scope folders have been pushed."""
        self._delete_in("progress_rows", "splitByChar('/', path)[1]", folders)

    def restore_summaries(self) -> None:
        """Compute the rows of the runs that have records but no row in `run_rows`."""
        query = """SELECT DISTINCT run FROM record_rows
                   WHERE run != '' AND run GLOBAL NOT IN (SELECT id FROM run_rows)"""
        summaries.recompute(self.engine, self.engine.column(query))

    def drop_content(self, cited: Collection[str], without_run: str | None = None) -> None:
        """Delete this content and what it refers to, except for what a record still needs.

        The records of `without_run` do not count.
        """
        if not cited:
            return
        with self._json_content() as lists:
            needed = lists.needed(self._referenced_keys(without_run))
            reached = lists.needed(cited)
            reached |= lists.needed(lists.prefixes(reached))
            unwanted = reached - needed
            # A list whose prefix is deleted is stored again in full, and loses its old rows.
            query = f"SELECT key, family, {_PREFIX} AS prefix FROM content_rows WHERE prefix != ''"
            rows: list[Row] = []
            for key, family, prefix in self.engine.rows(query):
                if f"json:{prefix}" in unwanted and key not in unwanted:
                    fresh: list[bytes] = []
                    lists.copy({key}, fresh.append)
                    line = b"".join(fresh).strip()
                    rows.append((key, family, 0, line.decode(), content.folded([line])[0]))
            self.engine.insert("content_rows", encode_rows(rows))
        self._delete_in("content_rows", f"concat('json:', {_PREFIX})", unwanted)
        self._delete_in("content_rows", "key", unwanted)

    def uncited(self) -> Iterator[tuple[str, bytes]]:
        """Yield the key and line of each piece of content that no record needs."""
        with self._json_content() as lists:
            needed = lists.needed(self._referenced_keys(None))
        keys = sorted(set(self.engine.column("SELECT DISTINCT key FROM content_rows")) - needed)
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            bind = QueryParameters()
            chunk = bind.array(keys[start : start + _KEYS_PER_QUERY])
            query = f"SELECT key, line FROM content_rows WHERE key IN {chunk}"
            for block in self.engine.blocks(query, bind):
                yield from map(tuple, block)

    def _referenced_keys(self, without_run: str | None) -> Iterator[str]:
        bind = QueryParameters()
        other = "1" if without_run is None else f"run != {bind(without_run)}"
        query = f"SELECT line FROM record_rows WHERE {other} AND position(line, 'sha256') > 0"
        for block in self.engine.blocks(query, bind):
            for _, record in lines.parse(b"\n".join(row[0] for row in block))[0]:
                yield from cited_by(record)

    @contextmanager
    def _json_content(self) -> Iterator[ContentFile]:
        """Download all the content that can refer to other content, to an unnamed file."""
        query = "SELECT line FROM content_rows WHERE startsWith(key, 'json:') ORDER BY depth"
        with tempfile.TemporaryFile() as file:
            for block in self.engine.blocks(query, {}):
                file.writelines(row[0] + b"\n" for row in block)
            yield ContentFile(file)

    def _delete_in(
        self, table: str, expression: str, values: Iterable[object], sql_type: str = "String"
    ) -> None:
        listed = list(values)
        for start in range(0, len(listed), _KEYS_PER_QUERY):
            bind = QueryParameters()
            self.engine.delete(
                table,
                f"{expression} IN {bind.array(listed[start : start + _KEYS_PER_QUERY], sql_type)}",
                bind,
            )
