"""Finds the calls with which an agent kept checking on something while it waited for it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, starmap

from afterlog.analysis.calls import result_key
from afterlog.analysis.roles import Roles
from afterlog.analysis.shell import script_of
from afterlog.analysis.symptoms._base import Context
from afterlog.analysis.symptoms._sequences import CallSequence, is_coding_session, is_waiting_tool
from afterlog.model.rows import Span
from afterlog.model.times import SECOND

_MAX_CALLS_BETWEEN = 6
_SHORT_PAUSE_US = SECOND
_LONG_PAUSE_US = 10 * SECOND
_MIN_BUSY_POLLS = 12


def find_polls(
    sequence: CallSequence,
    calls: list[Span],
    requests: list[object],
    min_rounds: int,
    context: Context,
) -> Iterator[list[int]]:
    """Yield the indexes of each chain of polls.

    Args:
        sequence: Where the calls were made.
        calls: Its tool calls or its model calls.
        requests: For each call, a key that it shares with the calls that asked for the same.
        min_rounds: The fewest calls in a chain.
        context: The run.
    """
    by_request: defaultdict[object, list[int]] = defaultdict(list)
    for index, request in enumerate(requests):
        by_request[request].append(index)
    roles, is_session = context.roles, is_coding_session(context.trace)

    def acted(a: int, b: int) -> bool:
        """Whether the agent did something between two calls that it did at no other time."""
        between = (index for index in range(a + 1, b) if not is_waiting_tool(calls[index]))
        return any(len(by_request[requests[index]]) == 1 for index in between)

    def waited(a: int, b: int) -> bool:
        if is_waiting_tool(calls[a]):
            return calls[a].end_us - calls[a].start_us >= _SHORT_PAUSE_US // 2
        # After a new action, such as a click, a pause and a look are part of the work.
        return not acted(a, b) and sequence.paused_between(calls[a], calls[b])

    for indexes in by_request.values():
        for chain in _chains(calls, indexes, min_rounds, roles):
            is_polling = sum(starmap(waited, pairwise(chain))) * 2 >= len(chain)
            # A coding agent can wait only by making a call, whereas a program can sleep unseen.
            if not is_polling and not is_session:
                is_polling = _slept_unseen(sequence, calls, chain, roles)
            elif not is_polling and len(chain) >= _MIN_BUSY_POLLS:
                mostly_acted = sum(starmap(acted, pairwise(chain))) * 2 >= len(chain)
                is_polling = not mostly_acted and _watches_a_change(calls, chain, roles)
            if is_polling:
                yield chain


def _chains(
    calls: list[Span], indexes: list[int], min_rounds: int, roles: Roles
) -> list[list[int]]:
    """Split the repeats of one call where an edit or much other work lies between two of them."""
    if len(indexes) < min_rounds:
        return []
    chains = [indexes[:1]]
    for previous, index in pairwise(indexes):
        if index - previous - 1 > _MAX_CALLS_BETWEEN or any(
            roles.is_edit_tool(call) or roles.edited_files(call) for call in calls[previous:index]
        ):
            chains.append([])
        chains[-1].append(index)
    return [chain for chain in chains if len(chain) >= min_rounds]


def _watches_a_change(calls: list[Span], chain: list[int], roles: Roles) -> bool:
    """Return whether these are runs of a command, other than a check, whose output changes."""
    first = calls[chain[0]]
    if not script_of(first) or roles.is_check(first):
        return False
    return len({result_key(calls[index], roles.resolve) for index in chain}) > 2


def _slept_unseen(
    sequence: CallSequence, calls: list[Span], chain: list[int], roles: Roles
) -> bool:
    """Return whether a regular cycle of calls stood idle in at least half of its rounds."""
    if len({b - a for a, b in pairwise(chain)}) > 1:
        return False
    *earlier, last = (result_key(calls[index], roles.resolve) for index in chain)
    only_last_changed = len(set(earlier)) == 1 and last != earlier[0]
    min_gap_us = _SHORT_PAUSE_US if only_last_changed else _LONG_PAUSE_US
    rounds = (pairwise(calls[a : b + 1]) for a, b in pairwise(chain))
    pauses = sum(any(sequence.idle_us(*pair) >= min_gap_us for pair in pairs) for pairs in rounds)
    return pauses * 2 >= len(chain)
