"""95% confidence intervals for the difference between two samples.

Each function takes the baseline first, and returns None if the samples are too small to tell.
"""

from collections.abc import Sequence
from math import dist, fsum, hypot, sqrt
from typing import NamedTuple

Interval = tuple[float, float]

_Z = 1.959964
_FEWEST_IDENTICAL = 4
"""With fewer values than this, a sample that never varies is too likely to be a coincidence."""


class Share(NamedTuple):
    """How many of some runs have something."""

    hits: int
    total: int


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float


def mean(values: Sequence[float]) -> float:
    """Return the mean of one or more values."""
    return fsum(values) / len(values)


def quantile(ordered: Sequence[float], fraction: float) -> float:
    """Return a quantile of one or more sorted values, interpolating between two neighbours."""
    return _at(ordered, fraction * (len(ordered) - 1))


def share_interval(a: Share, b: Share) -> Interval | None:
    """Return Newcombe's interval for a difference of proportions, which also holds near 0 and 1."""
    return _combine(_wilson(a), _wilson(b)) if min(a.total, b.total) >= 3 else None


def mean_interval(a: Sequence[float], b: Sequence[float]) -> Interval | None:
    """Return an interval for a difference of means: the wider of Welch's and Student's.

    Welch's alone is too narrow when a small sample has missed the long tail that costs have, and
    Student's alone when the smaller sample varies more.
    """
    n, m = len(a), len(b)
    if min(n, m) < 2:
        return None
    mean_a, mean_b = mean(a), mean(b)
    squares_a, squares_b = dist(a, [mean_a] * n) ** 2, dist(b, [mean_b] * m) ** 2
    margin = 0.0
    if min(a) < max(a) or min(b) < max(b):
        part_a, part_b = squares_a / (n - 1) / n, squares_b / (m - 1) / m
        weight = part_a / (part_a + part_b)
        welch = _t(1 / (weight**2 / (n - 1) + (1 - weight) ** 2 / (m - 1))) * sqrt(part_a + part_b)
        student = _t(n + m - 2) * sqrt((squares_a + squares_b) / (n + m - 2) * (1 / n + 1 / m))
        margin = max(welch, student)
    elif min(n, m) < _FEWEST_IDENTICAL:
        return None
    return mean_b - mean_a - margin, mean_b - mean_a + margin


def quantile_interval(a: Sequence[float], b: Sequence[float], fraction: float) -> Interval | None:
    """Return an interval for a difference of quantiles, from the ranks of two sorted samples."""
    first, second = _by_rank(a, fraction), _by_rank(b, fraction)
    return first and second and _combine(first, second)


def _combine(a: _Estimate, b: _Estimate) -> Interval:
    """Return the interval of `b - a` from the interval of each, by Zou and Donner's method."""
    difference = b.value - a.value
    return (
        difference - hypot(b.value - b.low, a.high - a.value),
        difference + hypot(b.high - b.value, a.value - a.low),
    )


def _wilson(share: Share) -> _Estimate:
    hits, total = share
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    margin = _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return _Estimate(hits / total, centre - margin, centre + margin)


def _by_rank(ordered: Sequence[float], fraction: float) -> _Estimate | None:
    """Bound a quantile by two ranks of the sample. Return None if one would lie outside it."""
    size = len(ordered)
    centre, margin = size * fraction - 0.5, _Z * sqrt(size * fraction * (1 - fraction))
    if centre - margin < 0 or centre + margin > size - 1:
        return None
    low, high = _at(ordered, centre - margin), _at(ordered, centre + margin)
    return _Estimate(quantile(ordered, fraction), low, high)


def _at(ordered: Sequence[float], position: float) -> float:
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


def _t(freedom: float) -> float:
    """Return Student's t for a 95% interval, by its series in one over the degrees of freedom."""
    terms = (_Z, 2.372272, 2.822499, 2.555850, 1.589534, 1.406)  # the last makes it exact at 1
    return fsum(term / freedom**power for power, term in enumerate(terms))
