"""Watching a store without waiting on it, for callers that keep their own time."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from afterlog.index.base import RecordFilter
from afterlog.model.rows import RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.filters import to_run_filter
from afterlog.storage.lines import Line, to_dict


class Change(Struct, frozen=True):
    """`runs` have new records, or have stopped running without one."""

    runs: list[str]
    lines: Sequence[Line]

    def records(self) -> Iterator[dict[str, Any]]:
        return map(to_dict, self.lines)


def changes(
    context: StoreContext, *, run: str | None = None, scope: str | None = None
) -> Iterator[Change]:
    """Each step gives at once what has changed since the step before, or since this call."""
    where = to_run_filter(context, {"scope": scope}, run)
    steps = context.index.follow(RecordFilter(where=where), 0)
    next(steps)

    def watch(running: set[str]) -> Iterator[Change]:
        for lines in steps:
            before, running = running, _running(context, where)
            written = {record.run for _, record in lines if record.run}
            yield Change(sorted(written | (before - running)), lines)

    return watch(_running(context, where))


def _running(context: StoreContext, where: RunFilter) -> set[str]:
    runs = context.index.runs(where, "running") if context.index.open_runs() else []
    return {run.id for run in runs if "running" in map(context.index.liveness, run.writers)}
