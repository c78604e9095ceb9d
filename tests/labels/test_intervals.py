"""On two samples from one distribution, an interval leaves out zero about 1 time in 20."""

import random
from functools import partial

import pytest

from afterlog.analysis import intervals
from afterlog.analysis.intervals import (
    Share,
    mean_interval,
    quantile_interval,
    share_interval,
    spread_of,
)

TRIALS = 600
DISTRIBUTIONS = {
    "normal": lambda rng: rng.gauss(10, 2),
    "skewed": lambda rng: rng.lognormvariate(0, 1),
    "long tail": lambda rng: rng.paretovariate(1.5),
    "stars": lambda rng: rng.choice([1, 1, 2, 3, 4, 4, 5, 5, 5, 5, 5]),
}


def of_shares(a, b):
    return share_interval(Share(sum(a), len(a)), Share(sum(b), len(b)))


def of_means(a, b):
    return mean_interval(spread_of(a), spread_of(b))


def of_quantiles(a, b, fraction):
    return quantile_interval(sorted(a), sorted(b), fraction)


def claims(interval, draw, sizes, draw_second=None, trials=TRIALS):
    """The share of trials in which the interval leaves out zero."""
    rng, count = random.Random(1), 0
    for _ in range(trials):
        a = [draw(rng) for _ in range(sizes[0])]
        b = [(draw_second or draw)(rng) for _ in range(sizes[1])]
        low, high = interval(a, b) or (0, 0)
        count += not low <= 0 <= high
    return count / trials


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_means_of_one_distribution(name):
    assert 0.015 <= claims(of_means, DISTRIBUTIONS[name], (40, 40)) <= 0.075
    for sizes in ((3, 3), (8, 8), (5, 60)):
        assert claims(of_means, DISTRIBUTIONS[name], sizes) <= 0.075, sizes


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_shares_of_one_distribution(rate):
    def draw(rng):
        return rng.random() < rate

    assert 0.02 <= claims(of_shares, draw, (80, 80)) <= 0.075
    for sizes in ((3, 3), (8, 8), (5, 60)):
        assert claims(of_shares, draw, sizes) <= 0.085, sizes


@pytest.mark.parametrize(("rate", "sizes"), [(0.05, (3, 150)), (0.95, (3, 150)), (0.02, (5, 150))])
def test_one_unlucky_run_in_a_small_group_is_no_difference(rate, sizes):
    assert claims(of_shares, lambda rng: rng.random() < rate, sizes, trials=2000) <= 0.05


@pytest.mark.parametrize(("fraction", "sizes"), [(0.5, (8, 8)), (0.5, (9, 60)), (0.95, (100, 100))])
def test_quantiles_of_one_distribution(fraction, sizes):
    interval = partial(of_quantiles, fraction=fraction)
    assert 0.01 <= claims(interval, DISTRIBUTIONS["skewed"], sizes) <= 0.075


@pytest.mark.parametrize("interval", [of_means, partial(of_quantiles, fraction=0.5)])
def test_a_doubled_cost_is_found(interval):
    draw = DISTRIBUTIONS["skewed"]
    assert claims(interval, draw, (100, 100), lambda rng: 2 * draw(rng), trials=50) > 0.85


def test_intervals_agree_with_published_values():
    # Newcombe (1998), 56 of 70 against 48 of 80; and the t table, at 1, 2, 10 and 120.
    assert share_interval(Share(48, 80), Share(56, 70)) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    expected = [12.706, 4.303, 2.228, 1.980]
    assert [intervals._t(df) for df in (1, 2, 10, 120)] == pytest.approx(expected, rel=0.003)


def test_too_few_runs_give_no_interval():
    assert of_means([1.0], [5.0, 6.0]) is None
    assert of_means([1.0] * 3, [2.0] * 3) is None
    assert of_means([1.0] * 4, [2.0] * 4) == (1, 1)
    assert share_interval(Share(0, 1), Share(9, 9)) is None
    assert quantile_interval(range(50), range(100, 150), 0.95) is None
