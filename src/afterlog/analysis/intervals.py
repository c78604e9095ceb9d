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
_POISSON_BOUNDS = {1: 0.0513, 2: 0.3554}
"""By number of hits, the mean of a Poisson count that reaches that number 5% of the time."""


class Share(NamedTuple):
    """How many of some runs have something."""

    hits: int
    total: int


class Spread(NamedTuple):
    """A sample. `scatter` is the root of the sum of its squared distances from the mean."""

    size: int
    mean: float
    scatter: float


class _Estimate(NamedTuple):
    value: float
    low: float
    high: float


def spread_of(values: Sequence[float]) -> Spread:
    """Return the size, the mean and the scatter of a sample."""
    if not values or min(values) == max(values):  # a mean of equal values may be off by a digit
        return Spread(len(values), values[0] if values else 0, 0)
    mean = fsum(values) / len(values)
    return Spread(len(values), mean, dist(values, [mean] * len(values)))


def quantile(ordered: Sequence[float], fraction: float) -> float:
    """Return a quantile of one or more sorted values, interpolating between two neighbours."""
    return _at(ordered, fraction * (len(ordered) - 1))


def share_interval(a: Share, b: Share) -> Interval | None:
    """Return Newcombe's interval for a difference of proportions, which also holds near 0 and 1."""
    return _combine(_wilson(a), _wilson(b)) if min(a.total, b.total) >= 3 else None


def mean_interval(a: Spread, b: Spread) -> Interval | None:
    """Return an interval for a difference of means: the wider of Welch's and Student's.

    Welch's alone is too narrow when a small sample has missed the long tail that costs have, and
    Student's alone when the smaller sample varies more.
    """
    n, m, difference = a.size, b.size, b.mean - a.mean
    if min(n, m) < 2:
        return None
    error_a, error_b = a.scatter / sqrt(n * (n - 1)), b.scatter / sqrt(m * (m - 1))
    if not (error := hypot(error_a, error_b)):
        return (difference, difference) if min(n, m) >= _FEWEST_IDENTICAL else None
    welch = error * _t(1 / ((error_a / error) ** 4 / (n - 1) + (error_b / error) ** 4 / (m - 1)))
    student = hypot(a.scatter, b.scatter) * sqrt((1 / n + 1 / m) / (n + m - 2)) * _t(n + m - 2)
    margin = max(welch, student)
    return difference - margin, difference + margin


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
    return _Estimate(
        hits / total, _lowest_share(hits, total), 1 - _lowest_share(total - hits, total)
    )


def _lowest_share(hits: int, total: int) -> float:
    """Return Wilson's lower bound, with Brown, Cai and DasGupta's correction for one or two hits.

    Without it, one unlucky run in a small group would often count as a difference.
    """
    if hits in _POISSON_BOUNDS:
        return _POISSON_BOUNDS[hits] / total
    margin = _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4)
    return (hits + _Z**2 / 2 - margin) / (total + _Z**2)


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
