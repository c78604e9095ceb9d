"""A push after an import has replaced records leaves the database as the store now is."""

import pytest
from importing import old_sessions as old
from importing.transcripts import everything, totals

from afterlog.index.clickhouse.engine import Engine, RefusedError


@pytest.fixture(autouse=True)
def pushed_then_upgraded(store_path, url, request):
    old.restore(store_path)
    store = request.getfixturevalue("store")
    store.push(url)
    store.import_files("sessions")


def test_replaced_records_leave_the_database(store, team, url):
    store.push(url)
    for run in store.runs():
        theirs = team.run(run.id)
        assert (theirs.name, theirs.scope, theirs.tokens) == (run.name, run.scope, run.tokens)
    local, remote = everything(store), everything(team)
    assert {run: rest for run, (_, *rest) in remote.items()} == {
        run: rest for run, (_, *rest) in local.items()
    }
    assert len(list(team.events())) == len(list(store.events()))
    assert not store.push(url).records


def test_without_the_right_to_delete_nothing_counts_twice(store, team, url, monkeypatch):
    def refuse(*arguments):
        raise RefusedError("Not enough privileges", "Not enough privileges", 497)

    monkeypatch.setattr(Engine, "delete", refuse)
    assert "Not enough privileges" in store.push(url).messages[0]
    assert totals(team.runs())["input"] == totals(store.runs())["input"]
    assert totals(team.runs())["tool_calls"] == totals(store.runs())["tool_calls"]


def test_a_run_that_was_deleted_here_since_stays_whole_there(store, team, url):
    before = team.run(old.NAMED).tokens
    store.delete(old.NAMED)
    store.push(url)
    assert team.run(old.NAMED).tokens == before
