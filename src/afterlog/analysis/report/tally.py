"""Counts and durations of calls. They add up to the same in any order, in bounded memory."""

from bisect import bisect, bisect_left
from collections.abc import Mapping
from itertools import accumulate, pairwise
from math import inf
from typing import TypeVar

from msgspec import Struct

from afterlog.model.rows import Span

K = TypeVar("K")

EXACT_CALLS = 200
"""`Tally.shorten` leaves up to this many durations as they are."""

_LEADING_DIGITS = (*range(250, 500, 5), *range(500, 1000, 10), *range(1000, 2500, 20))
_BUCKETS = (*range(250), *(digits * 10**power for power in range(16) for digits in _LEADING_DIGITS))
"""Round numbers of microseconds. Every duration is within 1% of one of them."""

_BUCKET_ENDS = [*((low + high + 1) // 2 for low, high in pairwise(_BUCKETS)), inf]


class Tally(Struct, array_like=True, gc=False):
    """The totals of some calls.

    The duration of each call that ended is in `durations_us`, or else is counted in `histogram`
    under the index of its nearest bucket.
    """

    calls: int = 0
    total_us: int = 0
    wait_us: int = 0
    failures: int = 0
    cancelled: int = 0
    durations_us: list[int] = []
    histogram: dict[int, int] = {}

    def add(self, calls: list[Span], total_us: float, wait_us: float, failed: set[str]) -> None:
        self.calls += len(calls)
        self.total_us += round(total_us)
        self.wait_us += round(wait_us)
        for span in calls:
            if span.duration_ms is not None:
                self.durations_us.append(span.end_us - span.start_us)
            if span.id in failed:
                self.failures += 1
            elif span.status == "cancelled":
                self.cancelled += 1

    def merge(self, other: "Tally") -> None:
        self.calls += other.calls
        self.total_us += other.total_us
        self.wait_us += other.wait_us
        self.failures += other.failures
        self.cancelled += other.cancelled
        self.durations_us += other.durations_us
        if other.histogram:
            add_counts(self.histogram, other.histogram)

    def shorten(self) -> None:
        """Move the durations into the histogram, unless there are few enough to keep."""
        if self.histogram or len(self.durations_us) > EXACT_CALLS:
            durations, start = sorted(self.durations_us), 0
            while start < len(durations):  # a step for each bucket, not for each call
                bucket = bisect(_BUCKET_ENDS, durations[start])
                end = bisect_left(durations, _BUCKET_ENDS[bucket], start)
                self.histogram[bucket] = self.histogram.get(bucket, 0) + end - start
                start = end
            self.durations_us = []

    def median_and_p95(self) -> tuple[int, int] | tuple[None, None]:
        """Return the median duration, and the 95th percentile by nearest rank."""
        if self.histogram:
            self.shorten()
            buckets = sorted(self.histogram)
            running_counts = list(accumulate(self.histogram[bucket] for bucket in buckets))
            ranks = _ranks(running_counts[-1])
            low, high, p95 = (_BUCKETS[buckets[bisect(running_counts, rank)]] for rank in ranks)
        elif durations := sorted(self.durations_us):
            low, high, p95 = (durations[rank] for rank in _ranks(len(durations)))
        else:
            return None, None
        return (low + high) // 2, p95


def add_counts(total: dict[K, int], counts: Mapping[K, int]) -> None:
    """Add `counts` to `total`, in place."""
    for key, count in counts.items():
        total[key] = total.get(key, 0) + count


def _ranks(size: int) -> tuple[int, int, int]:
    """Return the positions of the two middle values and of the 95th percentile."""
    return (size - 1) // 2, size // 2, (size * 95 - 1) // 100
