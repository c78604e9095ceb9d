"""A run's context windows, and what their parts cost, as the viewer's Context tab shows them."""

from collections import defaultdict
from heapq import nlargest
from itertools import count
from operator import attrgetter
from typing import Any

from afterlog.analysis.captions import caption
from afterlog.analysis.context_window.misses import CacheMiss
from afterlog.analysis.context_window.profile import WindowSize
from afterlog.model.times import format_timestamp
from afterlog.model.trace import Trace
from afterlog.model.values import one_line
from afterlog.operations.store import Store
from afterlog.render import units

_MAX_COLUMNS = 600
_MAX_CHARTS = 12
_MAX_ROWS = 100
_SMALLEST_SHARE = 0.005
_DEAREST = attrgetter("extra_usd", "tokens")


def build_context_tab(store: Store, trace: Trace) -> dict[str, Any]:
    """Return the report on a run with its dearest rows, and with charts in place of `windows`.

    The first chart is the main agent's. The dearest of the other `conversations` follow it.
    """
    report = store.context(trace.run.id)
    windows: dict[str, list[WindowSize]] = defaultdict(list)
    for window in report.windows:
        windows[window.conversation].append(window)
    groups, total = list(windows.values()), report.cost_usd
    charted = groups[:1] + nlargest(_MAX_CHARTS, groups[1:], lambda own: (_cost(own), len(own)))
    misses = {miss.span: miss for miss in report.cache_misses}
    starts = {window.span: window.start_us for window in report.windows}
    shown = report.first(_MAX_ROWS)
    shown.windows, shown.cache_misses = [], []
    return shown.as_json() | {
        "charts": [_chart(own, misses, trace) for own in charted],
        "conversations": len(groups),
        "compactions": sum(window.compacted for window in report.windows),
        "misses": len(misses),
        "extra_usd": sum(miss.extra_usd for miss in misses.values()),
        "cache_misses": [
            _miss(miss) | {"start": format_timestamp(starts[miss.span])}
            for miss in nlargest(_MAX_ROWS, misses.values(), _DEAREST)
        ],
        "sources": [
            source.as_json() | {"share": source.cost_usd / total}
            for source in report.sources
            if total and source.cost_usd >= total * _SMALLEST_SHARE
        ],
    }


def _chart(windows: list[WindowSize], misses: dict[str, CacheMiss], trace: Trace) -> dict[str, Any]:
    """Return one agent's chart. In a long run, a column is the largest of several calls."""
    owner = trace.by_id.get(windows[0].conversation, trace.root)
    calls, peak = len(windows), max(window.tokens for window in windows)
    width = min(calls, _MAX_COLUMNS)
    ranges = (range(calls * i // width, calls * (i + 1) // width) for i in range(width))
    return {
        "span": owner.id,
        "name": one_line(owner.name),
        "task": one_line(caption(owner, trace.root)),
        "calls": calls,
        "peak_tokens": peak,
        "cost_usd": _cost(windows) or None,
        "levels": [(level, units.count(level).replace(".0", "")) for level in _grid_levels(peak)],
        "ticks": [call for call in _grid_levels(calls) if 0 < call <= calls],
        "columns": [_column(windows, numbers, misses) for numbers in ranges],
    }


def _column(
    windows: list[WindowSize], numbers: range, misses: dict[str, CacheMiss]
) -> dict[str, Any]:
    number = max(numbers, key=lambda number: windows[number].tokens)
    largest, own = windows[number], windows[numbers.start : numbers.stop]
    missed = [misses[window.span] for window in own if window.span in misses]
    return {
        "span": largest.span,
        "call": number + 1,
        "start": format_timestamp(largest.start_us),
        "tokens": largest.tokens,
        "cost_usd": largest.cost_usd,
        "kinds": {kind: {"tokens": tokens} for kind, tokens in largest.by_kind.items() if tokens},
        "compacted": next((window.span for window in own if window.compacted), None),
        "miss": _miss(max(missed, key=_DEAREST)) if missed else None,
    }


def _grid_levels(peak: int) -> range:
    """Return at most six round numbers, from 0 to the first that is not below `peak`."""
    steps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(step for step in steps if step * 5 >= peak)
    return range(0, max(peak, 1) + step, step)


def _cost(windows: list[WindowSize]) -> float:
    return sum(window.cost_usd or 0 for window in windows)


def _miss(miss: CacheMiss) -> dict[str, Any]:
    return miss.as_json() | {"explanation": miss.explanation}
