"""Count how often `compare`'s intervals claim a difference between groups from one distribution.

    python benchmarks/intervals.py [TRIALS]

An exact 95% interval would do so in 5% of the trials.
"""

import random
import sys
from collections.abc import Callable

from afterlog.analysis.intervals import (
    Interval,
    Share,
    mean_interval,
    quantile_interval,
    share_interval,
    spread_of,
)

SIZES = ((8, 8), (40, 40), (100, 100), (20, 200))
rng = random.Random(1)


def of_shares(a: list[float], b: list[float]) -> Interval | None:
    return share_interval(Share(a.count(1), len(a)), Share(b.count(1), len(b)))


def of_means(a: list[float], b: list[float]) -> Interval | None:
    return mean_interval(spread_of(a), spread_of(b))


def skewed() -> float:
    return rng.lognormvariate(0, 1)


CASES = {
    "Error rate of 10%": (of_shares, lambda: rng.random() < 0.1),
    "Yes or no, evenly": (of_shares, lambda: rng.random() < 0.5),
    "Mean, normal": (of_means, rng.gauss),
    "Mean, log-normal": (of_means, skewed),
    "Median, log-normal": (lambda a, b: quantile_interval(a, b, 0.5), skewed),
    "p95, log-normal": (lambda a, b: quantile_interval(a, b, 0.95), skewed),
}


def claims(
    interval: Callable[..., Interval | None],
    draw: Callable[[], float],
    sizes: tuple[int, int],
    trials: int,
) -> str:
    """Return the share of trials in which the interval leaves out zero."""
    pairs = ([sorted(draw() for _ in range(size)) for size in sizes] for _ in range(trials))
    intervals = [ends for pair in pairs if (ends := interval(*pair))]
    claimed = sum(not low <= 0 <= high for low, high in intervals)
    return f"{claimed / trials:.1%}" if intervals else "too few"


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 10_000
    print("| Runs in the groups |", " | ".join(f"{a} and {b}" for a, b in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, case in CASES.items():
        print(f"| {name} |", " | ".join(claims(*case, sizes, trials) for sizes in SIZES), "|")
