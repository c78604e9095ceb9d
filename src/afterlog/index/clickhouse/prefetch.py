"""Saving queries for a reader that goes through a list of runs, in a fixed amount of memory."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from afterlog.index.clickhouse import run_records
from afterlog.index.clickhouse.conditions import Bound
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.run_records import RunRecords
from afterlog.model.rows import Run

T = TypeVar("T")

_RECORDS_A_SPAN = 3
_USUAL_RECORDS = 1000
_RECENT = 4000
_LOADED_ALONE = 2
"""A reader of one run, or of two to compare, has no use for others."""


class Recent(Generic[T]):
    """Facts that came with the last few pages of runs."""

    def __init__(self) -> None:
        self._new: dict[str, T] = {}
        self._old: dict[str, T] = {}

    def keep(self, key: str, value: T) -> None:
        if len(self._new) >= _RECENT:
            self._old, self._new = self._new, {}
        self._new[key] = value

    def get(self, key: str) -> T | None:
        return self._new.get(key) or self._old.get(key)


class Loaded(NamedTuple):
    """`replayed` are the run's calls that an earlier run has too."""

    records: RunRecords
    replayed: list[str]


class Loader:
    """Fetches a run's records together with those of the runs that were `listed` near it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.listed: Sequence[str] = ()
        self._sizes = Recent[int]()
        self._loaded: dict[str, Loaded] = {}
        self._loads = 0

    def expect(self, runs: Sequence[Run]) -> None:
        """A reader takes a session and the commands that ran in it one after another."""
        for run in runs:
            self._sizes.keep(run.id, (run.spans + 1) * _RECORDS_A_SPAN)
        if len(runs) > 1:
            places = {run.id: place for place, run in enumerate(runs)}
            near = sorted(runs, key=lambda run: places.get(run.session or "", places[run.id]))
            self.listed = [run.id for run in near]

    def get(self, run: str) -> Loaded | None:
        if found := self._loaded.get(run):
            return found
        self._loads += 1
        self._loaded = {}  # first, so that two groups are never in memory
        wanted, listed = [run], self.listed
        if self._loads > _LOADED_ALONE and run in listed:
            sizes = ((one, self._sizes.get(one) or _USUAL_RECORDS) for one in listed)
            wanted = next(group for group in run_records.groups(sizes) if run in group)
        bind = Bound()
        query = f"SELECT id, replayed FROM run_rows FINAL WHERE id IN {bind.array(wanted)}"
        replayed = dict(map(tuple, self._engine.rows(query, bind)))
        self._loaded = loaded = {
            one.run: Loaded(one, replayed.get(one.run, []))
            for one in run_records.load(self._engine, wanted)
        }
        return loaded.get(run)
