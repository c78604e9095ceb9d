"""Removing a mistake from a database that a store was pushed to."""

import os
import random
import time

import pytest
from clickhouse import answers
from clickhouse.test_otlp_push import receiver  # noqa: F401
from clickhouse.test_push import agent_run
from removal.leaks import FILLER, SECRET, snapshot, write_unmasked
from removal.test_redact import KEY, everywhere
from support import run_id, span, write

import afterlog
from afterlog.config.settings import Privacy
from afterlog.index.clickhouse import schema
from afterlog.index.clickhouse.engine import Engine
from afterlog.model.errors import NotFoundError
from afterlog.storage.writer import Writer


def everything_in(url):
    engine = Engine(url)
    return repr([engine.rows(f"SELECT * FROM {table}") for table in schema.TABLES]).lower()


def assert_same(store, team):
    assert answers.totals(team) == answers.totals(store)
    for run in store.runs():
        assert answers.of_run(team, run.id) == answers.of_run(store, run.id)
        assert list(team.events(run=run.id)) == list(store.events(run=run.id))


def test_delete_says_where_a_copy_is_and_removes_it_from_a_given_url(
    cli, store, store_path, server, database, team
):
    url = server.url(database)
    write(store_path, agent_run(1, 3, names="abc"), agent_run(2, 4, start=5, names="abcd"))
    write(store_path, span(9, SECRET, 1, 2, parent=1, data={"big": f"{FILLER} {SECRET}"}))
    store.push(url)
    said = cli("delete", "1aaa", "--yes").stdout
    assert f"was pushed to clickhouse://127.0.0.1:{server.server_port}" in said
    assert "Would delete 10 records" in cli("delete", "1aaa", "--dry-run", "--from", url).stdout
    assert len(team.runs()) == 2
    said = cli("delete", "1aaa", "--yes", "--from", url).stdout
    assert "Deleted 10 records of 1 run in clickhouse://" in said and "pushed" not in said
    assert SECRET.lower() not in everything_in(url) and run_id(1) not in everything_in(url)
    assert_same(store, team)
    write(store_path, agent_run(3, 2, start=20))
    store.push(url)
    assert_same(store, team)


@pytest.mark.parametrize("seed", range(3))
def test_lists_that_build_on_a_deleted_runs_lists_stay_whole(store, store_path, url, team, seed):
    rng, chats = random.Random(seed), [[f"shared {n} {FILLER[:900]}" for n in range(3)]]
    writer, given = Writer(store_path, "test", Privacy()), {1: [], 2: []}
    for number in range(1, 30):
        run, start = rng.randint(1, 2), rng.choice(chats)
        more = [f"item-{number}-{n}. " + "x" * rng.choice([9, 1500]) for n in range(2)]
        chats.append(chat := start[: rng.randint(3, len(start))] + more)
        given[run] += chat
        writer.write_all(span(number, "call", number, number, run=run, data={"input": chat}))
    store.push(url)
    store.delete(run_id(1), database=url)
    stored = everything_in(url)
    assert [item for item in set(given[1]) - set(given[2]) if item.split()[0] in stored] == []
    for _ in range(2):
        assert_same(store, team)
        assert len(team.search("shared 1", limit=99)) == len(store.search("shared 1", limit=99))
        store.push(url)


@pytest.mark.parametrize(("secret", "given"), [(KEY, []), (SECRET, [SECRET])])
@pytest.mark.parametrize("order", ["at once", "push in between"])
def test_redact_masks_the_copy(store, store_path, url, team, secret, given, order):
    write_unmasked(store_path, everywhere(secret), agent_run(2, 3), scope=f"of-{secret}")
    with next(store_path.glob("traces/*/*.content")).open("a") as file:
        file.write(f'{{"$afterlog":"text","sha256":"{"a" * 64}","value":"{secret}"}}\n')
    store.push(url)
    if order == "push in between":
        assert store.redact(given).pushed == [team.location]
        store.push(url)
    result = store.redact(given, database=url)
    assert (result.database.records, result.pushed) == (5, [])
    assert secret[:10].lower() not in everything_in(url)
    for _ in range(2):
        assert_same(store, team)
        store.push(url)
    assert store.redact(given, database=url).database.records == 0


def test_the_database_can_be_the_store(store, store_path, url, team):
    write_unmasked(store_path, everywhere(KEY), agent_run(2, 3))
    store.push(url)
    before = snapshot(store_path)
    assert team.delete("2aaa").database.records == 8
    assert team.redact().database.runs == 1
    assert [run.name for run in team.runs()] == ["[masked: github-token]"]
    assert KEY.lower() not in everything_in(url) and snapshot(store_path) == before
    with pytest.raises(NotFoundError):
        team.delete("2aaa")


def test_a_bad_url_is_refused_before_anything_is_removed(cli, store_path, server):
    write(store_path, agent_run(1, 1))
    before = snapshot(store_path)
    assert "OTLP" in cli("delete", "1aaa", "-y", "--from", "http://127.0.0.1:1", code=2).stderr
    assert "Nothing has been" in cli("redact", "-y", "--from", server.url("none"), code=1).stderr
    assert snapshot(store_path) == before


def test_only_a_run_that_a_receiver_took_is_said_to_be_there(cli, store, store_path, receiver):  # noqa: F811
    write(store_path, agent_run(1, 1))
    store.push(f"http://127.0.0.1:{receiver.server_port}")
    write(store_path, agent_run(2, 1))
    assert store.delete("2aaa").pushed == []
    assert "already pushed to http://127.0.0.1" in cli("delete", "1aaa", "--yes").stdout


def test_a_run_that_began_after_the_last_push_is_not_said_to_be_pushed(store, store_path, url):
    write(store_path, agent_run(1, 1))
    store.push(url)
    for note in (store_path / "pushed").iterdir():
        os.utime(note, (time.time() - 60,) * 2)
    afterlog.span("later").end()
    assert store.delete("latest").pushed == []


def test_the_embedded_engine_keeps_no_old_part(store, store_path, url, database):
    write(store_path, agent_run(1, 2), agent_run(2, 2))
    store.push(url)
    store.delete("1aaa", database=url)
    query = f"SELECT name FROM system.parts WHERE database = '{database}' AND NOT active"
    assert Engine(url).column(query) == []


def test_a_pair_that_is_replaced_during_a_push_costs_its_successor_nothing(
    store, store_path, server, database, team
):
    def replace_the_pair(query):
        if "INTO record_rows" in query:
            server.before = lambda query: None
            with afterlog.Store(store_path) as other:
                other.redact([SECRET])
            write(store_path, agent_run(2, 9))

    write(store_path, span(1, SECRET, 0, 1))
    server.before = replace_the_pair
    store.push(server.url(database))
    store.push(server.url(database))
    assert answers.of_run(team, "2aaa") == answers.of_run(store, "2aaa")
