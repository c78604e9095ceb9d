"""Fetching runs in groups for a reader that goes through a list of them, in bounded memory."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from afterlog.index.clickhouse import run_records
from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.model.rows import Run

T = TypeVar("T")

_RECORDS_PER_SPAN = 3
_DEFAULT_RECORDS = 1000
_RECENT_VALUES = 4000
_LOADS_BEFORE_PREFETCH = 2
"""A reader of one run, or of two to compare, has no use for others."""


class RecentValues(Generic[T]):
    """A mapping that forgets all but its last few thousand entries."""

    def __init__(self) -> None:
        self._new: dict[str, T] = {}
        self._old: dict[str, T] = {}

    def put(self, key: str, value: T) -> None:
        if len(self._new) >= _RECENT_VALUES:
            self._old, self._new = self._new, {}
        self._new[key] = value

    def get(self, key: str) -> T | None:
        return self._new.get(key) or self._old.get(key)


class LoadedRun(NamedTuple):
    """`replayed` are the run's calls that an earlier run has too."""

    records: RunRecords
    replayed: list[str]


class RunLoader:
    """Fetches a run's records together with those of the runs that were `listed` near it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.listed: Sequence[str] = ()
        self._sizes = RecentValues[int]()
        self._loaded: dict[str, LoadedRun] = {}
        self._loads = 0

    def expect(self, runs: Sequence[Run]) -> None:
        """Note the runs that may be read next, with each command beside its session."""
        for run in runs:
            self._sizes.put(run.id, (run.spans + 1) * _RECORDS_PER_SPAN)
        if len(runs) > 1:
            positions = {run.id: position for position, run in enumerate(runs)}
            ordered = sorted(
                runs, key=lambda run: positions.get(run.session or "", positions[run.id])
            )
            self.listed = [run.id for run in ordered]

    def get(self, run: str) -> LoadedRun | None:
        if cached := self._loaded.get(run):
            return cached
        self._loads += 1
        self._loaded = {}  # first, so that two groups are never in memory
        wanted, listed = [run], self.listed
        if self._loads > _LOADS_BEFORE_PREFETCH and run in listed:
            sizes = ((other, self._sizes.get(other) or _DEFAULT_RECORDS) for other in listed)
            wanted = next(group for group in run_records.groups(sizes) if run in group)
        bind = QueryParameters()
        query = f"SELECT id, replayed FROM run_rows FINAL WHERE id IN {bind.array(wanted)}"
        replayed = dict(map(tuple, self._engine.rows(query, bind)))
        self._loaded = loaded = {
            records.run: LoadedRun(records, replayed.get(records.run, []))
            for records in run_records.load(self._engine, wanted)
        }
        return loaded.get(run)
