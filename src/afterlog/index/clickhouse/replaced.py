"""Remove from ClickHouse the lines that an import has replaced in the store since the last push."""

from pathlib import Path

from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import Engine, encode_rows
from afterlog.index.clickhouse.removal import Remover
from afterlog.storage import state
from afterlog.storage.removed import removed_from
from afterlog.storage.replaced import Replaced, salt

_PROGRESS_PATH = "replaced"
"""The row of `progress_rows` that counts the store's entries which have been applied."""
_LINES_PER_QUERY = 10_000


class ReplacedLines:
    """The replaced lines of one store that a database may still have.

    A push calls `delete`, sends all the store's records again, and then calls `finish`. So a line
    that is back in the store is not lost, and an interrupted push is completed by the next.
    """

    def __init__(self, engine: Engine, store: Path, store_name: str) -> None:
        self._engine, self._store_name = engine, store_name
        entries, bind = list(state.read(store, Replaced)), QueryParameters()
        query = f"""SELECT done FROM progress_rows FINAL
                    WHERE store = {bind(store_name)} AND path = '{_PROGRESS_PATH}'"""
        done = sum(engine.column(query, bind)) if entries else 0
        # If the run was then pruned or deleted, nothing would take the place of its lines.
        removed = {run for run, _ in removed_from(store).runs}
        self._count = len(entries)
        self.pending = [entry for entry in entries[done:] if entry.run not in removed]

    def delete(self) -> None:
        """Delete the lines, and the totals of their runs. It needs the grant `ALTER DELETE`."""
        lines = [(entry.run, line) for entry in self.pending for line in entry.hashes()]
        for start in range(0, len(lines), _LINES_PER_QUERY):
            runs, hashes = zip(*lines[start : start + _LINES_PER_QUERY], strict=True)
            bind = QueryParameters()
            where = f"run IN {bind.array(set(runs))} AND halfMD5({bind(salt())} || line) IN "
            where += bind.array(hashes, "UInt64")
            query = f"SELECT DISTINCT run FROM record_rows WHERE {where}"
            if found := self._engine.column(query, bind):
                Remover(self._engine).drop_summaries(found)
                self._engine.delete("record_rows", where, bind)

    def finish(self) -> None:
        """Sum up the runs that the store sent no record of, and note that all this is done."""
        Remover(self._engine).restore_summaries()
        row = self._store_name, _PROGRESS_PATH, self._count, 0
        self._engine.insert("progress_rows", encode_rows([row]))
