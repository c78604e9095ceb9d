"""Load all the records of a run from ClickHouse, to compute its spans and totals."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from afterlog.index.blocks import is_event
from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.merging import merge_run, run_rows
from afterlog.model.pushing import UnavailableError
from afterlog.model.rows import Event, Run, Span, UsageRow
from afterlog.model.times import from_datetime
from afterlog.storage import lines
from afterlog.storage.lines import Line

_GROUP_RECORDS = 30_000
_GROUP_RUNS = 2000


class LaggingError(UnavailableError):
    """A read was answered by a replica that does not yet have all that was written."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(f"A replica of {engine.location} does not yet have what was just sent.")


class Totals(NamedTuple):
    """A count and a checksum of a run's records, which both SQL and Python can compute."""

    records: int
    checksum: int


class Fingerprint(NamedTuple):
    """A run's totals, and the result of `RunRecords.keys`."""

    totals: Totals
    keys: set[int]


class RunRecords:
    """The lines of one run.

    Attributes:
        scope: The first in sort order of the scopes that its records were stored in.
        hosts: The hosts that pushed its records.
    """

    __slots__ = ("hosts", "lines", "run", "scope")

    def __init__(self, run: str, scope: str, hosts: Collection[str]) -> None:
        self.run, self.scope, self.hosts = run, scope, hosts
        self.lines: list[Line] = []

    def count(self) -> int:
        """Return the number of distinct records, counted as the database counts them."""
        return len(self.keys())

    def keys(self) -> set[int]:
        """Return a hash of each distinct record. The hashes are valid only in this process."""
        return {
            hash((record.ts, record.id) if record.id and is_event(record) else text.strip())
            for text, record in self.lines
        }

    def fingerprint(self) -> Fingerprint:
        keys = self.keys()
        sums = {zlib.crc32(f"{from_datetime(r.ts)}{r.type}".encode()) for _, r in self.lines}
        return Fingerprint(Totals(len(keys), sum(sums)), keys)

    def build_spans(self, replayed: Collection[str]) -> tuple[list[Span], list[Event]]:
        """Return its spans in tree order, and its first and last events."""
        return merge_run(self.run, self.lines, replayed)

    def build_rows(self, replayed: Collection[str]) -> tuple[list[Span], Run, list[UsageRow]]:
        """Return its spans in tree order, the run with its totals and labels, and its usage."""
        spans, run, usage = run_rows(self.run, self.lines, self.scope, replayed)
        # An imported session names no host, and then belongs to the one that pushed it.
        run.host = run.host or min(self.hosts)
        return spans, run, usage


def totals(engine: Engine, runs: Iterable[str]) -> dict[str, Totals]:
    """Return the totals of each run that has records in the database."""
    bind = QueryParameters()
    query = f"""SELECT run, uniqExact(ts_us, key), sumDistinct(CRC32(toString(ts_us) || type))
                FROM record_rows WHERE run IN {bind.array(runs)} GROUP BY run"""
    return {run: Totals(*rest) for run, *rest in engine.rows(query, bind)}


def groups(sizes: Iterable[tuple[str, int]]) -> Iterator[list[str]]:
    """Split (run, record count) pairs into groups of runs that fit in memory together."""
    group, total = [], 0
    for run, size in sizes:
        group.append(run)
        total += size
        if total >= _GROUP_RECORDS or len(group) >= _GROUP_RUNS:
            yield group
            group, total = [], 0
    if group:
        yield group


def load(engine: Engine, runs: Iterable[str]) -> list[RunRecords]:
    """Return the records of these runs. A run with no records is left out."""
    bind = QueryParameters()
    query = f"""SELECT run, file, place, scope, host, line FROM record_rows
                WHERE run IN {bind.array(runs)}"""
    by_run = defaultdict(list)
    for row in engine.rows(query, bind):
        by_run[row[0]].append(row)
    loaded = []
    for run, rows in by_run.items():
        rows.sort(key=itemgetter(1, 2))
        records = RunRecords(run, min([row[3] for row in rows]), {row[4] for row in rows})
        records.lines = lines.parse(b"\n".join(dict.fromkeys([row[5] for row in rows])))[0]
        loaded.append(records)
    return loaded


def load_all(engine: Engine, sizes: Mapping[str, int]) -> Iterator[list[RunRecords]]:
    """Load runs in groups. Raise LaggingError if one has fewer records than `sizes` says."""
    for group in groups(sizes.items()):
        loaded = load(engine, group)
        if len(loaded) < len(group) or any(len(run.lines) < sizes[run.run] for run in loaded):
            raise LaggingError(engine)
        yield loaded
