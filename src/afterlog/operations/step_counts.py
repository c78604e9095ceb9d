"""Counting the failed checks and tool calls of many runs, through the cache of summaries."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from afterlog.config.symptoms import read_check_settings
from afterlog.model.rows import Run
from afterlog.operations.context import StoreContext
from afterlog.operations.many_runs import in_batches
from afterlog.operations.summaries import cached_summaries
from afterlog.operations.traces import count_steps, load_spans


def with_step_counts(context: StoreContext, runs: Iterable[Run]) -> Iterator[Run]:
    """Yield each run with its `count_steps`. Only a run that is new or has changed is loaded."""
    for batch in in_batches(runs):
        counts = cached_summaries(
            context.index,
            [[run] for run in batch],
            lambda group: count_steps(load_spans(context, group[0])),
            kind="step counts",
            result_type=dict[str, int],
            settings=read_check_settings(context.settings),
        )
        for run, fields in zip(batch, counts, strict=True):
            yield replace(run, **fields)
