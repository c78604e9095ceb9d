"""All the records of a run, from which its spans and totals are worked out."""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import attrgetter, itemgetter
from typing import NamedTuple

from afterlog.index import parts
from afterlog.index.blocks import as_event, is_event
from afterlog.index.clickhouse.conditions import Bound
from afterlog.index.clickhouse.engine import Engine
from afterlog.model.records import SPAN_TYPES, StoredRecord
from afterlog.model.rows import Event, Span
from afterlog.model.sending import UnavailableError
from afterlog.model.times import from_datetime
from afterlog.model.tree import build_tree
from afterlog.storage import lines
from afterlog.storage.lines import Line

_RECORDS_AT_ONCE = 30_000
_RUNS_AT_ONCE = 2000


class LaggingError(UnavailableError):
    """A read was answered by a replica that does not yet have all that was written."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(f"A replica of {engine.location} does not yet have what was just sent.")


class Totals(NamedTuple):
    """What both the engine and a push can work out about a run's records, to compare them."""

    records: int
    checksum: int


class Fingerprint(NamedTuple):
    """`keys` are those of `Held.keys`."""

    totals: Totals
    keys: set[int]


class RunRecords:
    """`scope` is the first of the folders that its records were in, and `hosts` pushed them."""

    __slots__ = ("hosts", "lines", "run", "scope")

    def __init__(self, run: str, scope: str, hosts: Collection[str]) -> None:
        self.run, self.scope, self.hosts = run, scope, hosts
        self.lines: list[Line] = []

    def count(self) -> int:
        """How many records it has, each counted once, as the engine counts them."""
        return len(self.keys())

    def keys(self) -> set[int]:
        """A hash of each distinct record, valid in this process."""
        return {
            hash((record.ts, record.id) if record.id and is_event(record) else text.strip())
            for text, record in self.lines
        }

    def fingerprint(self) -> Fingerprint:
        keys = self.keys()
        sums = {zlib.crc32(f"{from_datetime(r.ts)}{r.type}".encode()) for _, r in self.lines}
        return Fingerprint(Totals(len(keys), sum(sums)), keys)

    def arranged(self, replayed: Collection[str]) -> tuple[list[Span], list[Event]]:
        """Its spans in tree order, and its first and last events."""
        spans: defaultdict[str, list[StoredRecord]] = defaultdict(list)
        events = []
        for _, record in self.lines:
            if record.span and record.type in SPAN_TYPES:
                spans[record.span].append(record)
            else:
                events.append(record)
        part = parts.merged(self.run, spans, events)
        signs = parts.signs_of_life(part.spans, part.edges)
        return build_tree(self.run, part.spans, signs, replayed), signs

    def events(self) -> list[Event]:
        events = (as_event(line) for line in self.lines if is_event(line[1]))
        once = {(event.ts_us, event.id): event for event in events}
        return sorted(once.values(), key=attrgetter("ts_us"))


def totals(engine: Engine, runs: Iterable[str]) -> dict[str, Totals]:
    """The totals of what the engine has of each run. One of which it has nothing is left out."""
    bind = Bound()
    query = f"""SELECT run, uniqExact(ts_us, key), sumDistinct(CRC32(toString(ts_us) || type))
                FROM record_rows WHERE run IN {bind.array(runs)} GROUP BY run"""
    return {run: Totals(*rest) for run, *rest in engine.rows(query, bind)}


def groups(sizes: Iterable[tuple[str, int]]) -> Iterator[list[str]]:
    """The runs, as many at a time as are worth holding in memory."""
    group, total = [], 0
    for run, size in sizes:
        group.append(run)
        total += size
        if total >= _RECORDS_AT_ONCE or len(group) >= _RUNS_AT_ONCE:
            yield group
            group, total = [], 0
    if group:
        yield group


def load(engine: Engine, runs: Iterable[str]) -> list[RunRecords]:
    bind = Bound()
    query = f"""SELECT run, file, place, scope, host, line FROM record_rows
                WHERE run IN {bind.array(runs)}"""
    by_run = defaultdict(list)
    for row in engine.rows(query, bind):
        by_run[row[0]].append(row)
    found = []
    for run, rows in by_run.items():
        rows.sort(key=itemgetter(1, 2))
        held = RunRecords(run, min([row[3] for row in rows]), {row[4] for row in rows})
        held.lines = lines.parse(b"\n".join(dict.fromkeys([row[5] for row in rows])))[0]
        found.append(held)
    return found


def load_all(engine: Engine, sizes: Mapping[str, int]) -> Iterator[list[RunRecords]]:
    """Load runs that have at least so many records. Raises LaggingError if one has fewer."""
    for group in groups(sizes.items()):
        loaded = load(engine, group)
        if len(loaded) < len(group) or any(len(one.lines) < sizes[one.run] for one in loaded):
            raise LaggingError(engine)
        yield loaded
