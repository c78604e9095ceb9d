"""Many runs are added up in batches. No answer may depend on how the batches fall."""

import random
from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from report.crowds import at, crowd, peak_bytes, reports
from support import run_id, span, write

from afterlog.analysis.attempts import Attempt, group_into_series, shorten_series
from afterlog.analysis.report import sums
from afterlog.analysis.report.tally import EXACT_CALLS, Tally
from afterlog.index.sqlite import local
from afterlog.model.records import Finding
from afterlog.operations import many_runs


@pytest.fixture
def runs_read(store, monkeypatch):
    read, spans = [], store.index.spans
    monkeypatch.setattr(store.index, "spans", lambda run: read.append(run) or spans(run))
    return read


def use_batches_of(monkeypatch, size):
    monkeypatch.setattr(local, "_RUNS_PER_PAGE", size)
    monkeypatch.setattr(many_runs, "_BATCH_SIZE", size)
    monkeypatch.setattr(sums, "_BATCH_SIZE", size)


@pytest.mark.parametrize("where", [{}, {"since": at(777), "until": at(3333)}])
def test_answers_are_those_of_a_single_batch(store, store_path, monkeypatch, where):
    def answers():
        return [*reports(store, **where), store.why(**{"since": at(0)} | where)]

    use_batches_of(monkeypatch, 7)
    for numbers in (range(50, 300), range(300, 400), range(50)):
        crowd(store_path, numbers)
        batched = answers()
    use_batches_of(monkeypatch, 10**9)
    store.index.rebuild()
    assert batched == answers()
    assert batched[0].nested_runs
    assert max(series.count for series in batched[1].series) > 200


def test_after_a_new_run_only_that_run_is_read(store, store_path, runs_read):
    crowd(store_path, range(400))
    store.report_scope(since=at(400))
    runs_read.clear()
    crowd(store_path, [410])
    report = store.report_scope(since=at(400))
    assert set(runs_read) == {run_id(0x10000 + 410)}
    assert report.runs == len(store.runs(since=at(400)))


def test_four_times_the_runs_take_little_more_memory(store, store_path, monkeypatch):
    use_batches_of(monkeypatch, 100)
    peaks = []
    for numbers in (range(200), range(200, 400), range(400, 1600)):
        crowd(store_path, numbers)
        store.index.rebuild()
        peaks.append(peak_bytes(lambda: store.report_scope(limit=10)))
    assert peaks[2] < peaks[1] * 2


def test_many_runs_list_a_hundred_series_unless_asked_for_more(store, store_path):
    checked = {"kind": "command", "findings": [Finding("a")]}
    for name in ("dev", None):
        runs = range(256, 361) if name else range(512, 616)
        write(store_path, *(span(1, name or f"job {n}", n, n, run=n, **checked) for n in runs))
    for limit, listed in ((None, 100), (500, 105)):
        report = store.report_scope(limit=limit)
        assert (report.series_count, report.series[0].count) == (105, 105)
        assert (len(report.series), len(report.series[0].attempts)) == (listed, listed)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.none() | st.text("abc", max_size=4), st.booleans()), max_size=30),
    st.randoms(use_true_random=False),
)
def test_a_shortened_series_is_judged_as_the_whole_one(outcomes, rng):
    def shortened(some):
        if len(some) > 1 and rng.random() < 0.8:
            cut = rng.randrange(1, len(some))
            some = shortened(some[:cut]) + shortened(some[cut:])
        kept, others = shorten_series(some, 1)
        dropped.extend(others)
        return kept

    whole, dropped = [], []
    for n, (rules, failed) in enumerate(outcomes):
        whole.append(Attempt("run", str(n), "scope", "dev", "error" if failed else "ok", n))
        whole[-1].findings = None if rules is None else [*map(Finding, rules)]
    kept = shortened([*map(replace, whole)])
    verdicts = [
        [(s.count, s.not_converging) for s in group_into_series(some)] for some in (kept, whole)
    ]
    assert verdicts[0] == verdicts[1]
    assert len(kept) <= 12
    changes = [
        {one.span: (one.fixed, one.still, one.returned) for one in some}
        for some in (kept + dropped, whole)
    ]
    assert changes[0] == changes[1]


@given(st.integers(1, 3 * EXACT_CALLS), st.integers(0, 15))
def test_medians_are_exact_for_a_few_calls_and_within_1_percent_for_many(size, digits):
    rng = random.Random(size)
    times = [round(10 ** rng.uniform(0, digits)) for _ in range(size)]
    whole, pieced, left = Tally(durations_us=times[:]), Tally(), rng.sample(times, size)
    while left:
        cut = rng.randint(1, len(left))
        piece, left = Tally(durations_us=left[:cut]), left[cut:]
        piece.shorten()
        pieced.merge(piece)
    whole.shorten()
    pieced.shorten()
    exact = (int(median(times)), sorted(times)[-(-size * 95 // 100) - 1])
    assert pieced.median_and_p95() == whole.median_and_p95()
    assert whole.median_and_p95() == pytest.approx(exact, rel=0.01 * (size > EXACT_CALLS), abs=0)
