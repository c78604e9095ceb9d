"""Pushing to ClickHouse: many stores, in any order, however it is interrupted."""

import json
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from clickhouse import answers
from support import AFTERLOG, python, record, run_id, span, write

import afterlog
from afterlog.index.clickhouse import batches, conditions
from afterlog.model.errors import AfterlogError
from afterlog.model.records import Process, Usage


def agent_run(run, calls, start=0, names=None):
    records = span(1, f"run {run}", start, start + calls + 2, run=run, kind="agent")
    for n in range(calls):
        data = {"model": "gpt-5-mini", "output": f"{run} {n} " + "long " * 300 * (n == 0)}
        fields = {"usage": Usage(input=run + n, output=1), "call": names and names[n]}
        at = start + n
        records += span(
            n + 2, "chat", at, at + 1, run=run, parent=1, kind="model", data=data, **fields
        )
    return records


def push(path, url, **options):
    with afterlog.Store(path) as store:
        return store.push(url, **options)


def test_three_stores_add_up_though_one_is_pushed_twice_and_one_is_killed(
    tmp_path, server, database, team, cli
):
    paths, url = [tmp_path / name for name in "abc"], server.url(database)
    for number, path in enumerate(paths):
        write(path, *(agent_run(0x11 + number * 16 + n, 60) for n in range(9)), scope=path.name)
    twice = [subprocess.Popen([AFTERLOG, "push", url, "--store", paths[0]]) for _ in range(2)]
    assert [process.wait() for process in twice] == [0, 0]
    push(paths[1], url)
    shutil.copytree(paths[1], tmp_path / "copy")
    assert push(tmp_path / "copy", url).runs == 9

    small_batches = f"""
        from afterlog.index.clickhouse import batches
        batches.BATCH_BYTES = 1
        afterlog.Store({str(paths[2])!r}).push({url!r})"""
    server.queries.clear()
    server.before = lambda sql: (
        doomed.kill() if sum("INTO span_rows" in one for one in server.queries) == 2 else None
    )
    doomed = subprocess.Popen(python(small_batches))
    assert doomed.wait() == -9
    server.before = lambda sql: None
    assert 18 < len(team.runs()) < 27
    (resumed,) = cli.json("push", url, "--store", paths[2])
    assert 0 < resumed["records"] < 9 * 122

    stores = [afterlog.Store(path) for path in paths]
    runs = sorted((run for store in stores for run in store.runs()), key=lambda run: run.id)
    assert answers.plain(team.runs()) == answers.plain(runs)
    total, parts = team.cost().total, [store.cost().total for store in stores]
    assert total.tokens.input == sum(part.tokens.input for part in parts)
    assert total.cost_usd == pytest.approx(sum(part.cost_usd for part in parts))
    assert team.sql("SELECT count(*) FROM spans").rows == [(27 * 61,)]
    assert len(list(team.events())) == 27 * 122
    assert cli("push", url, "--store", paths[2]).stdout.startswith("Nothing new in")


@pytest.mark.parametrize("seed", range(2))
def test_records_dealt_among_hosts_give_what_one_store_gives(seed, tmp_path, store, team, url):
    """Runs are split between stores and replay each other's calls, and the pushes race."""
    rng, calls = random.Random(seed), [f"call-{n}" for n in range(9)]
    runs = [agent_run(n, 5, rng.randrange(50), rng.sample(calls, 5)) for n in range(1, 7)]
    records = [one for run in runs for one in run]
    write(store.path, records)
    rng.shuffle(records)
    paths = [tmp_path / name for name in "abc"]
    for half in (records[:30], records[30:]):
        for number, path in enumerate(paths):
            write(path, half[number::3], rng.sample(half, 2))
        with ThreadPoolExecutor(3 if seed % 2 else 1) as pool:
            list(pool.map(push, paths, [url] * 3))
    assert team.cost().total.calls <= len(calls)
    assert answers.totals(team) == answers.totals(store)
    assert answers.view(team, "spans") == answers.view(store, "spans")


def test_a_push_that_fails_at_any_step_is_finished_by_the_next(tmp_path, store, server, database):
    fork, original = agent_run(2, 3, 50, "abc"), agent_run(1, 2, 0, "ab")
    write(store.path, fork, original)
    write(tmp_path / "fork", fork)
    write(tmp_path / "original", original)
    url = server.url(database)
    push(tmp_path / "fork", url)
    with afterlog.Store(url) as team:
        for table in ("content", "record", "call", "span", "run", "progress"):
            server.before = lambda sql, table=table: 503 if f"INTO {table}_rows" in sql else None
            with pytest.raises(AfterlogError, match=r"Cannot reach .* Nothing is lost"):
                push(tmp_path / "original", url, patience=0)
            assert team.cost().total.calls == 3
        server.before = lambda sql: None
        push(tmp_path / "original", url)
        assert answers.totals(team) == answers.totals(store)


def test_it_backs_off_while_the_server_is_away(store, server, database, team, monkeypatch):
    write(store.path, agent_run(1, 2))
    waits = []
    monkeypatch.setattr("afterlog.operations.push.time.sleep", lambda seconds: None)
    server.before = lambda sql: 502 if len(waits) < 9 else None
    store.push(server.url(database), on_wait=lambda why, seconds: waits.append(seconds))
    assert len(team.runs()) == 1
    assert waits[0] <= 0.5 < waits[2] < waits[4] < waits[8] <= 30


def test_a_run_that_two_hosts_share_is_found_by_either(tmp_path, team, url):
    write(tmp_path / "a", span(1, "deploy", 0, 9, writer=Process("laptop", 1)))
    write(tmp_path / "b", span(2, "build", 1, 2, parent=1, writer=Process("runner", 1)))
    push(tmp_path / "b", url)
    assert team.run().name == "build (root missing)"
    push(tmp_path / "a", url)
    assert team.sql("SELECT name FROM spans ORDER BY depth").rows == [("deploy",), ("build",)]
    assert [len(team.runs(host=host)) for host in ("laptop", "runner", "other")] == [1, 1, 0]


def test_a_long_run_across_many_batches(store, team, url, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    write(store.path, agent_run(1, 1500))
    assert store.push(url).records == 3002
    assert answers.totals(team) == answers.totals(store)
    assert list(team.events(tail=1200)) == list(store.events(tail=1200))
    assert len(team.search("gpt-5-mini")) == 1500


def test_the_writers_host_says_whether_it_is_alive(store, team, url):
    code = "with afterlog.span('job'): print(flush=True); input()"
    with subprocess.Popen(python(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        store.push(url)
        assert [run.status for run in team.runs(status="running")] == ["running"]
        assert team.sql("SELECT status FROM spans").rows == [("running",)]
        hour = 60 * conditions.HEARD_WITHIN_US
        with team.index.engine.client() as client:
            client.command("TRUNCATE writer_rows")
            client.command(
                f"""INSERT INTO writer_rows (store, writer, status, seen_us)
                SETTINGS insert_allow_materialized_columns = 1
                SELECT store, writers[1], 'running', {conditions.SERVER_NOW} - {hour}
                FROM run_rows, progress_rows"""
            )
        assert team.run().status == "unfinished"
        writer.kill()
    store.push(url)
    assert [run.status for run in team.runs(status="crashed")] == ["crashed"]
    assert team.trace().root.status == "crashed"
    assert (
        team.sql("SELECT status FROM runs UNION ALL SELECT status FROM spans").rows
        == [("crashed",)] * 2
    )


def test_two_stores_may_hold_each_list_as_the_others_continuation(tmp_path, team, url):
    start = [f"{n} " + "x" * 900 for n in range(4)]
    lists = [[*start, "left"], [*start, "right"]]
    for run, order in ((1, lists), (2, lists[::-1])):
        for number, items in enumerate(order, 1):
            write(tmp_path / str(run), span(number, "s", number, 9, run=run, data={"input": items}))
            push(tmp_path / str(run), url)
    assert [one.data["input"] for one in team.trace("2", content=True).spans[1:]] == lists[::-1]
    assert len(team.search("3 xxx")) == 4


def test_torn_and_damaged_lines_cost_only_themselves(store, team, url):
    write(store.path, agent_run(1, 1))
    (path,) = store.path.glob("traces/*/*.ndjson")
    whole = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n")
    path.write_bytes(whole[:-30])
    assert store.push(url).records == 3
    path.write_bytes(whole + b"not json\n")
    again = store.push(url)
    assert (again.records, again.skipped) == (1, 1)
    assert answers.totals(team) == answers.totals(store)
    path.unlink()
    write(store.path, agent_run(2, 9))
    assert store.push(url).records == 20


def test_a_dropped_database_is_filled_again(store, team, url, database):
    write(store.path, agent_run(1, 1))
    store.push(url)
    with team.index.engine.client() as client:
        client.command(f"DROP DATABASE {database} SYNC")
    assert store.push(url).records == 4


def test_following_sends_and_shows_each_new_record_once(store, server, database, team):
    write(store.path, agent_run(1, 1))
    command = [AFTERLOG, "push", server.url(database), "--follow", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as pusher:
        assert json.loads(pusher.stdout.readline())["records"] == 4
        changes = team.watch(scope="test")
        assert next(changes).runs == []
        write(store.path, record("late", -500, span=1))
        assert json.loads(pusher.stdout.readline())["records"] == 1
        assert [event["type"] for event in next(changes).records()] == ["late"]
        assert next(changes).runs == []
        pusher.send_signal(2)
    assert pusher.returncode == 0


def test_very_many_runs_fit_in_a_servers_parameters(store, server, database):
    usage = {"kind": "model", "usage": Usage(input=1), "data": {"model": "gpt-5"}}
    write(store.path, *(span(1, "s", n, n, run=0x1000 + n, **usage) for n in range(4200)))
    store.push(server.url(database))
    with afterlog.Store(server.url(database)) as team:
        assert answers.plain(team.runs()) == answers.plain(store.runs())


def test_threads_share_one_store(store, team, url):
    write(store.path, *(agent_run(n, n) for n in range(1, 7)))
    store.push(url)
    with ThreadPoolExecutor(4) as pool:
        traces = pool.map(lambda n: team.trace(run_id(n), content=True), [*range(1, 7)] * 3)
        assert [len(trace.spans) for trace in traces] == [*range(2, 8)] * 3
