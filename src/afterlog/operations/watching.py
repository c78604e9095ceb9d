"""Watching a store without waiting on it, for callers that keep their own time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from afterlog.index.base import RecordFilter
from afterlog.model.rows import RunFilter
from afterlog.model.times import now
from afterlog.model.trace import Trace
from afterlog.operations.reading import Reading
from afterlog.storage.lines import Line, to_dict

_LARGE_RUN = 1000


class Change(Struct, frozen=True):
    """`runs` have new records, or have stopped running without one."""

    runs: list[str]
    lines: Sequence[Line]

    def records(self) -> Iterator[dict[str, Any]]:
        return map(to_dict, self.lines)


class Watching(Reading):
    _held: Mapping[str, tuple[str, Trace]] = {}

    def changes(self, *, run: str | None = None, scope: str | None = None) -> Iterator[Change]:
        """Each step gives at once what has changed since the step before, or since this call."""
        where = self._where(run=run, scope=scope)
        steps = self.index.follow(RecordFilter(where=where), 0)
        next(steps)

        def watch(running: set[str]) -> Iterator[Change]:
            for lines in steps:
                before, running = running, self._running(where)
                written = {record.run for _, record in lines if record.run}
                yield Change(sorted(written | (before - running)), lines)

        return watch(self._running(where))

    def held_trace(self, run: str) -> Trace:
        """As `trace`, but the last two large ones are kept while they stay the same.

        It must not be changed.
        """
        found = self.run(run)
        (tree,) = self._trees([found])
        if sum(one.spans for one in tree) < _LARGE_RUN:
            return self._nest(tree)
        stamp = self.index.stamp(RunFilter(runs=tuple(one.id for one in tree)))
        held = self._held.get(found.id)
        if not held or held[0] != stamp:  # read after the stamp, so it is never older than that
            held = stamp, self.trace(found.id)
        others = [(one, kept) for one, kept in self._held.items() if one != found.id]
        self._held = dict([*others[-1:], (found.id, held)])  # two runs may be shown side by side
        return held[1].until(now()) if any(one.status == "running" for one in tree) else held[1]

    def _running(self, where: RunFilter) -> set[str]:
        runs = self.index.runs(where, "running") if self.index.open_runs() else []
        return {run.id for run in runs if "running" in map(self.index.liveness, run.writers)}
