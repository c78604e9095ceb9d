import time

import pytest

from afterlog.model.ids import short_id

NOW = int(time.time())
SHAPES = {
    "logfire": f"{NOW * 1000:012x}",
    "uuid7": f"{NOW * 1000:012x}7",
    "datadog": f"{NOW:08x}00000000",
    "jaeger": "0" * 16,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_ids_that_begin_alike_are_shown_up_to_their_random_digits(shape):
    ids = [(SHAPES[shape] + digits).ljust(32, "e") for digits in ("abcd1", "abcd2")]
    first, second = map(short_id, ids)
    assert first != second and ids[0].startswith(first) and len(first) <= 24


def test_an_id_that_is_a_counter_is_shown_whole():
    assert short_id(f"{7:032x}") == f"{7:032x}"


@pytest.mark.parametrize("run", ["9f3c" * 8, "01ff" * 8, "0012" * 8])
def test_a_random_id_is_shown_as_eight_digits(run):
    assert short_id(run) == run[:8]
