import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import afterlog
from afterlog.model.ids import short_id, short_ids
from afterlog.render.runs import runs_table
from afterlog.render.text import plain_text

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


@given(st.sets(st.text("ab", min_size=1, max_size=32).map(lambda end: end.rjust(32, "a"))))
def test_in_a_list_each_short_id_names_one_run(runs):
    for run, short in short_ids(runs).items():
        assert [other for other in runs if other.startswith(short)] == [run]


@pytest.mark.parametrize("run", ["9f3c" * 8, "01ff" * 8, "0012" * 8])
def test_a_random_id_is_shown_as_eight_digits(run):
    assert short_id(run) == run[:8]


def test_the_list_of_runs_tells_apart_ids_of_any_shape(store):
    ids = [f"{NOW:08x}{digit * 24}" for digit in "12"]  # as AWS X-Ray makes them
    for run in ids:
        with afterlog.resume(f"00-{run}-{'b' * 16}-01"):
            afterlog.span("request").end()
    shown = [line.split()[0] for line in plain_text([runs_table(store.runs())]).splitlines()[1:]]
    assert sorted(store.run(short).id for short in shown) == ids
