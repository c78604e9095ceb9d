"""Finds repeated calls, and tells loops from polling."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from msgspec import Struct

from afterlog.analysis.calls import call_key, has_result, result_key
from afterlog.analysis.roles import Roles
from afterlog.analysis.symptoms._base import Context, Threshold
from afterlog.analysis.symptoms._sequences import SHORT_PAUSE_US, CallSequence, call_sequences
from afterlog.config.symptoms import AtLeastTwo
from afterlog.model.rows import Span
from afterlog.model.times import SECOND

REPEATS = Threshold("repeats", AtLeastTwo, 4)
MAX_PERIOD = 4
"""The most calls in one round of a cycle."""

_LONG_PAUSE_US = 10 * SECOND
_CLOCK_SLACK_US = 1000
_MAX_RETRY_CALLS = 10


class Burst(Struct):
    """Consecutive calls of one sequence that repeat a cycle."""

    sequence: CallSequence
    calls: list[Span]

    @property
    def duration_us(self) -> int:
        return self.calls[-1].end_us - self.calls[0].start_us


class Repeats(Struct):
    """A run's bursts, grouped by the requests that they repeat, and the ids of all their calls."""

    loops: dict[frozenset[object], list[Burst]] = {}
    polls: dict[frozenset[object], list[Burst]] = {}
    span_ids: set[str] = set()


def find_repeats(context: Context) -> Repeats:
    """Find the run's loops and polls. Finders share the result through `Context.cached`."""
    repeats = Repeats()
    for sequence in context.cached(call_sequences):
        # Model calls that repeat around repeated tool calls are the same loop.
        if not _add_bursts(repeats, sequence, sequence.tools, context):
            _add_bursts(repeats, sequence, sequence.models, context)
    return repeats


def is_successful_retry(calls: list[Span]) -> bool:
    """Return whether these are a few failed calls followed by one that succeeded."""
    recovered = calls[-1].status == "ok" and all(call.status == "error" for call in calls[:-1])
    return recovered and len(calls) <= _MAX_RETRY_CALLS


def _add_bursts(
    repeats: Repeats, sequence: CallSequence, calls: list[Span], context: Context
) -> bool:
    """Add the bursts among `calls` to `repeats`, and return whether there were any."""
    min_rounds, count_before = context.threshold(REPEATS), len(repeats.span_ids)
    if len(calls) < min_rounds:
        return False
    requests = [_request_key(call, context.roles) for call in calls]
    for start, end, period in _cycles(requests, min_rounds):
        cycle, key = calls[start:end], frozenset(requests[start : start + period])
        results = list(map(result_key, cycle))
        if _is_polling(sequence, cycle, results, period):
            repeats.polls.setdefault(key, []).append(Burst(sequence, cycle))
            repeats.span_ids.update(call.id for call in cycle)
        elif not (period == 1 and is_successful_retry(cycle)):
            for loop in _with_same_results(cycle, results, period, min_rounds):
                repeats.loops.setdefault(key, []).append(Burst(sequence, loop))
                repeats.span_ids.update(call.id for call in loop)
    return len(repeats.span_ids) > count_before


def _request_key(call: Span, roles: Roles) -> object:
    """Return a key that two calls share only if the trace shows that they asked for the same."""
    # Edits of one file differ in their text, which a harness may not record.
    if not (call.error or has_result(call)) and roles.is_edit_tool(call):
        return call.id
    return call_key(call) or call.id


def _cycles(keys: Sequence[object], min_rounds: int) -> Iterator[tuple[int, int, int]]:
    """Yield (start, end, period) for each slice that repeats a few keys `min_rounds` times."""
    start = 0
    while start < len(keys):
        for period in range(1, MAX_PERIOD + 1):
            end = start + period
            while end < len(keys) and keys[end] == keys[end - period]:
                end += 1
            if end - start >= period * min_rounds:
                yield start, end, period
                start = end
                break
        else:
            start += 1


def _is_polling(
    sequence: CallSequence, calls: list[Span], results: list[bytes], period: int
) -> bool:
    """Return whether the agent paused in at least half of the rounds of a cycle."""
    changes = sum(a != b for a, b in zip(results, results[period:], strict=False))
    only_last_changed = changes == 1 and results[-1] != results[-1 - period]
    min_gap_us = SHORT_PAUSE_US if only_last_changed else _LONG_PAUSE_US
    pauses = sum(sequence.paused_between(a, b, min_gap_us) for a, b in pairwise(calls))
    return pauses * 2 * period >= len(calls)


def _with_same_results(
    calls: list[Span], results: list[bytes], period: int, min_rounds: int
) -> Iterator[list[Span]]:
    """Yield the slices of a cycle whose rounds ran one after another and got the same results."""

    def repeats_last_round(index: int) -> bool:
        previous = index - period
        ran_after = calls[index].start_us + _CLOCK_SLACK_US >= calls[previous].end_us
        return ran_after and results[index] == results[previous]

    for is_repeat, group in groupby(range(period, len(calls)), repeats_last_round):
        indexes = list(group)
        if is_repeat and len(indexes) + period >= period * min_rounds:
            yield calls[indexes[0] - period : indexes[-1] + 1]
