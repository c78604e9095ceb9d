"""Reports of many runs, which are added up in batches."""

from report.crowds import at, crowd, peak_bytes

from afterlog.analysis.report import sums
from afterlog.index.clickhouse import prefetch, remote
from afterlog.operations import many_runs


def test_both_indexes_give_the_same_reports(store, store_path, team, url, monkeypatch):
    monkeypatch.setattr(remote, "_RUNS_PER_PAGE", 70)
    crowd(store_path, range(400))
    store.push(url)
    assert team.report_scope(since=at(500)) == store.report_scope(since=at(500))
    assert team.report_days() == store.report_days()


def test_four_times_the_runs_take_little_more_memory(store, store_path, team, url, monkeypatch):
    monkeypatch.setattr(remote, "_RUNS_PER_PAGE", 100)
    monkeypatch.setattr(many_runs, "_BATCH_SIZE", 100)
    monkeypatch.setattr(sums, "_BATCH_SIZE", 100)
    monkeypatch.setattr(remote, "_MAX_SUMMARY_BYTES", 0)
    monkeypatch.setattr(prefetch, "_RECENT_VALUES", 100)
    peaks = []
    for numbers in (range(20), range(20, 300), range(300, 1200)):
        crowd(store_path, numbers)
        store.push(url)
        peaks.append(peak_bytes(lambda: team.report_scope(limit=10)))
    assert peaks[2] < peaks[1] * 2
