"""Import skips converting the values that `is_plain` accepts."""

import random

from afterlog.storage.json_values import MAX_DEPTH, MAX_ITEMS, is_plain, to_json_fields

PLAIN = ["", "text", 0, -7, 1.5, True, None]
NOT_PLAIN = [float("nan"), float("inf"), 10**30, b"bytes", (1, 2)]


def random_value(rng, depth):
    shape = rng.choice(["scalar", "list", "dict"]) if depth else "scalar"
    if shape == "scalar":
        return rng.choice(NOT_PLAIN if rng.random() < 0.1 else PLAIN)
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if shape == "list" else {f"k{n}": item for n, item in enumerate(items)}


def test_fields_are_plain_exactly_when_converting_them_changes_nothing():
    rng = random.Random(1)
    for _ in range(500):
        fields = {"value": random_value(rng, 4)}
        converted = to_json_fields(fields)
        unchanged = repr(converted) == repr(fields) and "b'" not in repr(fields)
        assert is_plain(fields) == unchanged, fields


def test_fields_past_a_limit_are_not_plain():
    deep = []
    for _ in range(MAX_DEPTH):
        deep = [deep]
    assert is_plain({"value": deep[0]})
    assert not is_plain({"value": deep})
    assert not is_plain({"value": ["x" * MAX_ITEMS]})
