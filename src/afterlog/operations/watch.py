"""Polling a store for changes. Nothing here waits: the caller sleeps between polls."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from afterlog.index.base import RecordFilter
from afterlog.model.rows import RunFilter
from afterlog.operations.context import StoreContext
from afterlog.operations.filters import to_run_filter
from afterlog.storage.lines import Line, to_dict


class Change(Struct, frozen=True):
    """`runs` have new records, or have stopped running without one.

    `removed` is true if there are fewer runs than before, as after `clear`.
    """

    runs: list[str]
    lines: Sequence[Line]
    removed: bool = False

    def records(self) -> Iterator[dict[str, Any]]:
        return map(to_dict, self.lines)


def watch(
    context: StoreContext, *, run: str | None = None, scope: str | None = None
) -> Iterator[Change]:
    """Return an endless iterator. Each item is what changed since the last, or since this call."""
    where = to_run_filter(context, {"scope": scope}, run)
    polls = context.index.follow(RecordFilter(where=where), 0)
    next(polls)

    def each_change(running: set[str], count: int) -> Iterator[Change]:
        for lines in polls:
            was_running, running = running, _running_ids(context, where)
            written = {record.run for _, record in lines if record.run}
            previous_count, count = count, context.index.count(where)
            yield Change(sorted(written | (was_running - running)), lines, count < previous_count)

    return each_change(_running_ids(context, where), context.index.count(where))


def _running_ids(context: StoreContext, where: RunFilter) -> set[str]:
    runs = context.index.runs(where, "running") if context.index.open_runs() else []
    return {run.id for run in runs if "running" in map(context.index.liveness, run.writers)}
