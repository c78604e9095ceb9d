"""Counting each run's failed checks for a list of runs, through the cache of summaries."""

from collections.abc import Iterable, Iterator

from afterlog.config.symptoms import read_check_settings
from afterlog.model.rows import Run
from afterlog.operations.context import StoreContext
from afterlog.operations.many_runs import in_batches
from afterlog.operations.summaries import cached_summaries
from afterlog.operations.traces import count_failed_checks, load_spans


def with_failed_checks(context: StoreContext, runs: Iterable[Run]) -> Iterator[Run]:
    """Yield each run with `failed_checks` set. Only a run that is new or has changed is loaded."""
    for batch in in_batches(runs):
        counts = cached_summaries(
            context.index,
            [[run] for run in batch],
            lambda group: count_failed_checks(load_spans(context, group[0])),
            kind="failed checks",
            result_type=int,
            settings=read_check_settings(context.settings),
        )
        for run, count in zip(batch, counts, strict=True):
            run.failed_checks = count
            yield run
