"""Aligns two sequences, in time that grows with their length and not with its square.

difflib is quadratic when items repeat, and an agent's steps mostly do. rapidfuzz breaks ties
between equally long alignments in another way, and is quadratic too.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

Keys = Sequence[Hashable]
Pair = tuple[int | None, int | None]

_WINDOW = 1024


def align(levels: Sequence[tuple[Keys, Keys]]) -> list[Pair]:
    """Align two sequences by their items' keys.

    Args:
        levels: For each level, a key for every item of each sequence. A level pairs items with
            equal keys in the gaps that the levels before it left. None pairs with nothing.

    Returns:
        Every index of both sequences once, in order, with its partner's index or None.
    """
    ends = (len(levels[0][0]), len(levels[0][1]))
    paired: list[tuple[int, int]] = []
    for a, b in levels:
        for gap_a, gap_b in list(_gaps(paired, ends)):
            in_a = [index for index in gap_a if a[index] is not None]
            in_b = [index for index in gap_b if b[index] is not None]
            if in_a and in_b:
                common = _common_subsequence([a[i] for i in in_a], [b[j] for j in in_b])
                paired += [(in_a[i], in_b[j]) for i, j in common]
        paired.sort()
    rows: list[Pair] = []
    next_a = next_b = 0
    for i, j in [*paired, ends]:
        if next_a < i or next_b < j:
            rows += [(index, None) for index in range(next_a, i)]
            rows += [(None, index) for index in range(next_b, j)]
        rows.append((i, j))
        next_a, next_b = i + 1, j + 1
    return rows[:-1]


def unique_positions(keys: Keys) -> dict[Hashable, int]:
    """Return the index of each key that occurs only once."""
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def _gaps(paired: list[tuple[int, int]], ends: tuple[int, int]) -> Iterator[tuple[range, range]]:
    """Yield the ranges between consecutive pairs, where both sides have unpaired items."""
    next_a = next_b = 0
    for i, j in [*paired, ends]:
        if next_a < i and next_b < j:
            yield range(next_a, i), range(next_b, j)
        next_a, next_b = i + 1, j + 1


def _common_subsequence(a: Keys, b: Keys) -> list[tuple[int, int]]:
    """Return the index pairs of a common subsequence: the longest, if both fit in the window."""
    if a == b:
        return [(index, index) for index in range(len(a))]
    anchors = _anchors(a, b) if max(len(a), len(b)) > _WINDOW else []
    between = [
        pair for gap in _gaps(anchors, (len(a), len(b))) for pair in _match_in_windows(a, b, *gap)
    ]
    return anchors + between


def _anchors(a: Keys, b: Keys) -> list[tuple[int, int]]:
    """Return the longest chain of keys that are unique on both sides, by patience sorting."""
    in_b = unique_positions(b)
    pairs = [(i, in_b[key]) for key, i in unique_positions(a).items() if key in in_b]
    tails: list[int] = []
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(tails, j))
        tails[length : length + 1] = [j]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]


def _match_in_windows(a: Keys, b: Keys, left: range, right: range) -> Iterator[tuple[int, int]]:
    """Yield matches along the best path through half a window, then move the window on."""
    i, j = left.start, right.start
    while i < left.stop and j < right.stop:
        end_i, end_j = min(i + _WINDOW, left.stop), min(j + _WINDOW, right.stop)
        stop_i = end_i if end_i == left.stop else i + _WINDOW // 2
        stop_j = end_j if end_j == right.stop else j + _WINDOW // 2
        table = _lcs_table(a[i:end_i], b[j:end_j])
        while i < stop_i and j < stop_j:
            if a[i] == b[j]:
                yield i, j
                i, j = i + 1, j + 1
                continue
            without_a = _lcs_length(table, end_i - i - 1, end_j - j)
            without_b = _lcs_length(table, end_i - i, end_j - j - 1)
            # When it makes no difference here, skip on the side that has more to come.
            if (without_a, left.stop - i) >= (without_b, right.stop - j):
                i += 1
            else:
                j += 1


def _lcs_table(a: Keys, b: Keys) -> list[int]:
    """Return the table of longest common subsequences of the tails, a row as an int's bits."""
    masks: dict[Hashable, int] = {}
    for bit, key in enumerate(reversed(b)):
        masks[key] = masks.get(key, 0) | 1 << bit
    rows = [row := (1 << len(b)) - 1]
    for key in reversed(a):
        matches = row & masks.get(key, 0)
        rows.append(row := (row + matches) | (row - matches))
    return rows


def _lcs_length(table: list[int], tail_a: int, tail_b: int) -> int:
    """Return the length of the longest common subsequence of two tails of these lengths."""
    return tail_b - (table[tail_a] & ((1 << tail_b) - 1)).bit_count()
