"""Reports of many runs, which the two indexes cut into different pages."""

from report.crowds import at, crowd, peak_bytes

from afterlog.index.clickhouse import prefetch, remote


def test_both_indexes_give_the_same_reports(store, store_path, team, url, monkeypatch):
    monkeypatch.setattr(remote, "_PAGE_RECORDS", 4000)
    crowd(store_path, range(400))
    store.push(url)
    assert team.report_scope(since=at(500)) == store.report_scope(since=at(500))
    assert team.report_days() == store.report_days()


def test_four_times_the_runs_take_little_more_memory(store, store_path, team, url, monkeypatch):
    monkeypatch.setattr(remote, "_PAGE_RECORDS", 6000)
    monkeypatch.setattr(remote, "_MEMO_BYTES", 0)
    monkeypatch.setattr(prefetch, "_RECENT", 100)
    peaks = []
    for numbers in (range(20), range(20, 300), range(300, 1200)):
        crowd(store_path, numbers)
        store.push(url)
        peaks.append(peak_bytes(lambda: team.report_scope(limit=10)))
    assert peaks[2] < peaks[1] * 2
