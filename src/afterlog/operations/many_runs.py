"""Going through many runs a batch at a time, for `report`, `why` and `check`.

Each run is analysed once, and the result is cached in the index: see `summaries`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from afterlog.model.rows import Run, RunFilter
from afterlog.model.times import now
from afterlog.model.trace import Trace
from afterlog.operations.context import StoreContext
from afterlog.operations.filters import Filters, to_run_filter
from afterlog.operations.run_lookup import find_run, load_runs, run_trees, stream_runs
from afterlog.operations.summaries import cached_summaries, fingerprint
from afterlog.operations.traces import find_trace, load_nested_trace

T = TypeVar("T")

_BATCH_SIZE = 500
_LARGE_RUN_SPANS = 1000
_cached_traces: WeakKeyDictionary[StoreContext, dict[str, tuple[str, Trace]]] = WeakKeyDictionary()


def analyze_each_run(
    context: StoreContext,
    filters: Filters,
    question: tuple[object, ...],
    analyze: Callable[[list[Run]], T],
    result_type: type[T],
    running: bool,
    clock_key: Callable[[list[Run]], object] | None = None,
) -> Iterator[tuple[Run, T]]:
    """Yield each matching run, newest first, with what `analyze` returns for it.

    Args:
        question: The name of the analysis, followed by the settings that it depends on.
        analyze: Takes a run followed by the commands that ran inside it.
        running: Whether to include the runs that are still running.
        clock_key: See `cached_summaries`.
    """
    where = to_run_filter(context, filters)
    context.prices.reload()
    settings = (question, context.prices.cache_key)

    def is_wanted(run: Run) -> bool:
        return running or run.status != "running"

    for batch in in_batches(filter(is_wanted, stream_runs(context, where, None))):
        sessions = {run.id: run for run in sessions_of(context, where, batch) if is_wanted(run)}
        roots = [run for run in batch if not _began_inside(run, sessions)]
        trees = list(map(_without_late_commands, run_trees(context, roots)))
        results = cached_summaries(
            context.index,
            trees,
            analyze,
            kind=str(question[0]),
            result_type=result_type,
            settings=settings,
            clock_key=clock_key,
        )
        yield from zip(roots, results, strict=True)


def in_batches(runs: Iterable[Run]) -> Iterator[list[Run]]:
    remaining = iter(runs)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        yield batch


def sessions_of(context: StoreContext, where: RunFilter, runs: Sequence[Run]) -> list[Run]:
    """Return the sessions that these runs name and that match the filter.

    A run that itself names a session does not count as one.
    """
    if not (ids := tuple({run.session for run in runs if run.session})):
        return []
    named = load_runs(context, replace(where, runs=ids), priced=False)
    return [run for run in named if not run.session]


def cached_trace(context: StoreContext, run: str) -> Trace:
    """Return what `find_trace` does, keeping the last two large traces until they change.

    The caller must not modify the result.
    """
    root = find_run(context, run)
    (tree,) = run_trees(context, [root])
    if sum(member.spans for member in tree) < _LARGE_RUN_SPANS:
        return load_nested_trace(context, tree)
    key = fingerprint(context.index, tree)
    cache = _cached_traces.get(context, {})
    cached_key, trace = cache.get(root.id, (None, None))
    if trace is None or cached_key != key:
        trace = find_trace(context, root.id)  # read after the key, so it is never older than that
    others = [(run_id, entry) for run_id, entry in cache.items() if run_id != root.id]
    # Two are kept because the viewer shows two runs side by side.
    _cached_traces[context] = dict([*others[-1:], (root.id, (key, trace))])
    return _up_to_now(trace, tree)


def trace_if_cached(context: StoreContext, tree: list[Run]) -> Trace | None:
    """Return the trace of a run and its commands, if `cached_trace` has it and it is current."""
    key, trace = _cached_traces.get(context, {}).get(tree[0].id, (None, None))
    return _up_to_now(trace, tree) if trace and key == fingerprint(context.index, tree) else None


def _up_to_now(trace: Trace, tree: Sequence[Run]) -> Trace:
    return trace.until(now()) if any(member.status == "running" for member in tree) else trace


def _began_inside(run: Run, sessions: Mapping[str, Run]) -> bool:
    """Return whether a run began during its session.

    A session records nothing while it waits for a command, so an unfinished one may still go on.
    """
    if not (session := sessions.get(run.session or "")):
        return False
    return session.status == "unfinished" or run.start_us <= session.end_us


def _without_late_commands(tree: list[Run]) -> list[Run]:
    """Drop the commands that began after their session ended. They are analysed on their own."""
    kept = {tree[0].id: tree[0]}
    for run in tree[1:]:
        if _began_inside(run, kept):
            kept[run.id] = run
    return list(kept.values())
