"""Finds repeated calls, and tells loops from polling."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from afterlog.analysis.calls import call_key, has_result, result_key
from afterlog.analysis.roles import Roles, normalize_name
from afterlog.analysis.symptoms._base import Context, Threshold
from afterlog.analysis.symptoms._polls import find_polls
from afterlog.analysis.symptoms._sequences import CallSequence, call_sequences, is_coding_session
from afterlog.config.symptoms import AtLeastTwo
from afterlog.model.rows import Span
from afterlog.model.units import count, money

REPEATS = Threshold("repeats", AtLeastTwo, 4)
MAX_PERIOD = 4
"""The most calls in one round of a cycle."""

_NOTE_TOOLS = frozenset({"think", "sequentialthinking", "todo write", "update plan"})
"""Tools that change nothing, so that the calls around them still follow each other."""

_CLOCK_SLACK_US = 1000
_MAX_RETRY_CALLS = 10


class Burst(Struct):
    """Calls of one sequence that repeat each other."""

    sequence: CallSequence
    calls: list[Span]

    @property
    def duration_us(self) -> int:
        return self.calls[-1].end_us - self.calls[0].start_us


class Repeats(Struct):
    """A run's loops, grouped by the requests that they repeat, its polls, and their calls' ids."""

    loops: dict[frozenset[object], list[Burst]] = {}
    polls: list[Burst] = []
    span_ids: set[str] = set()


def find_repeats(context: Context) -> Repeats:
    """Find the run's loops and polls. Finders share the result through `Context.cached`."""
    repeats = Repeats()
    # A transcript gives only the messages that are new to a model call, and not its whole request.
    has_requests = not is_coding_session(context.trace)
    for sequence in context.cached(call_sequences):
        actions = [call for call in sequence.tools if normalize_name(call.name) not in _NOTE_TOOLS]
        # Model calls that repeat around repeated tool calls are the same loop.
        for calls in (actions or sequence.tools, sequence.models if has_requests else []):
            if _add_bursts(repeats, sequence, calls, context):
                break
    return repeats


def format_cost(bursts: list[Burst]) -> str:
    """Return the dollars and unpriced tokens of the calls and of the models that asked for them."""
    spans = {
        span.id: span
        for burst in bursts
        for call in burst.calls
        for span in (call, *burst.sequence.requesting_model(call))
    }
    usd, unpriced = 0.0, 0
    for span in spans.values():
        if span.cost_usd is not None:
            usd += span.cost_usd
        elif span.usage:
            unpriced += span.usage.total
    parts = [money(usd)] if usd else []
    if unpriced:
        parts.append(f"{count(unpriced)} unpriced tokens")
    return " plus ".join(parts)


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
    for chain in find_polls(sequence, calls, requests, min_rounds, context):
        repeats.polls.append(Burst(sequence, [calls[index] for index in chain]))
        repeats.span_ids.update(calls[index].id for index in chain)
    requests = [
        call.id if call.id in repeats.span_ids else request  # a poll is in no loop
        for call, request in zip(calls, requests, strict=True)
    ]
    for start, end, period in _cycles(requests, min_rounds):
        cycle, key = calls[start:end], frozenset(requests[start : start + period])
        if not (period == 1 and is_successful_retry(cycle)):
            results = [result_key(call, context.roles.resolve) for call in cycle]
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
