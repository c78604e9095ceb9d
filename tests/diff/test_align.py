import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterlog.analysis.alignment import align


def paired(a, b):
    rows = align([(a, b)])
    assert [i for i, _ in rows if i is not None] == list(range(len(a)))
    assert [j for _, j in rows if j is not None] == list(range(len(b)))
    pairs = [(i, j) for i, j in rows if None not in (i, j)]
    assert all(a[i] == b[j] for i, j in pairs)
    return len(pairs)


@given(st.text("abc", max_size=40), st.text("abcd", max_size=40))
def test_short_sequences_get_the_longest_alignment(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for j, y in enumerate(b):
            row.append(above[j] + 1 if x == y else max(above[j + 1], row[j]))
    assert paired(a, b) == row[-1]


@pytest.mark.parametrize("kinds", [1, 3, 10**9])
def test_long_sequences_stay_in_step_past_scattered_and_large_gaps(kinds):
    chance = random.Random(kinds)
    a = [chance.randrange(kinds) for _ in range(8000)]
    b = [key for key in a if chance.random() > 0.02]
    kept = len(b)
    b[4000:4000] = ["new"] * 3000
    assert paired(a, b) >= kept * 0.999


def test_comparisons_grow_with_the_length_and_not_with_its_square():
    looks = 0

    class Key(int):
        def __hash__(self):
            nonlocal looks
            looks += 1
            return int(self)

        def __eq__(self, other):
            return hash(self) == int(other)

    chance = random.Random(1)
    counts = []
    for size in (4000, 16_000):
        looks = 0
        align([tuple([Key(chance.randrange(3)) for _ in range(size)] for _ in "ab")])
        counts.append(looks)
    assert counts[1] < counts[0] * 5
