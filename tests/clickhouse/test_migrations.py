"""A database of the first release opens whole: before, during and after a migration."""

import itertools
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from clickhouse import version_1
from clickhouse.scenes import CLUSTER
from clickhouse.test_push import agent_run, push
from clickhouse.version_1 import TEST_MIGRATIONS, TITLE, WIDTH, every_answer
from support import python, write

import afterlog
from afterlog.index.clickhouse import migrations, schema
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.sender import ClickHouseSender
from afterlog.model.errors import AfterlogError

LATEST = 1 + len(TEST_MIGRATIONS)
TITLES = ["Fix the tests", "fix login", "make"]
SCRIPT = f"""
    import sys
    sys.path.insert(0, {str(Path(__file__).parents[1])!r})
    from clickhouse import test_migrations, version_1
    from afterlog.index.clickhouse import migrations
    migrations.MIGRATIONS = version_1.TEST_MIGRATIONS
"""


@pytest.fixture(autouse=True)
def old_database(store_path, engine_folder, database):
    shutil.copytree(version_1.STORE, store_path)
    version_1.restore(engine_folder, database)


@pytest.fixture
def next_release(monkeypatch):
    monkeypatch.setattr(migrations, "MIGRATIONS", TEST_MIGRATIONS)


def query(url, sql):
    with closing(Engine(url)) as engine:
        return engine.column(sql)


def versions(url):
    sql = "SELECT comment FROM system.tables WHERE database = currentDatabase() AND comment != ''"
    return set(map(migrations.parse_version, query(url, sql)))


def titles(url):
    """Read the two added columns, as a feature's query would."""
    with closing(Engine(url)) as engine:
        title, width = (engine.column_sql(column.table, column.name) for column in (TITLE, WIDTH))
        assert engine.column(f"SELECT min({width} = length(name)) FROM span_rows") == [1]
        return sorted(engine.column(f"SELECT {title} FROM run_rows FINAL"))


def assert_same_answers(url):
    with afterlog.Store(url) as team, afterlog.Store() as local:
        assert every_answer(team) == every_answer(local)


def test_a_read_only_user_gets_every_answer_from_the_first_schema(server, database):
    server.read_only = True
    with afterlog.Store(server.url(database)) as team, afterlog.Store() as local:
        unknown = ("labels", "scores")
        assert every_answer(team, unknown) == every_answer(local, unknown)
        assert team.sql("SELECT DISTINCT labels, scores FROM runs").rows == [(None, None)]
        assert [run.name for run in team.runs(where=["name=make"])] == ["make"]
        with pytest.raises(AfterlogError, match=r"pushed 3 runs .* afterlog push"):
            team.runs(where=["session=x"])


def test_a_push_of_another_store_gives_the_old_runs_their_labels(store, url, tmp_path):
    push(tmp_path / "empty", url)
    (session,) = store.runs(where=["session!="])
    with afterlog.Store(url) as team:
        found = team.runs(where=[f"session={session.labels['session']}"])
        assert [run.id for run in found] == [session.id]
        assert team.cost("session").json_rows() == store.cost("session").json_rows()
    assert_same_answers(url)


def test_a_read_only_user_reads_a_new_column_that_nobody_has_added(next_release, server, database):
    server.read_only, url = True, server.url(database)
    assert titles(url) == TITLES
    assert versions(url) == {1}
    assert not [sql for sql in server.queries if "ALTER" in sql]


def test_a_push_migrates_and_old_and_new_rows_have_the_column(next_release, store, url):
    write(store.path, agent_run(0x11, 2))
    store.push(url)
    assert versions(url) == {LATEST}
    assert query(url, "SELECT title FROM run_rows FINAL ORDER BY title") == [*TITLES, "run 17"]
    assert titles(url) == [*TITLES, "run 17"]
    assert_same_answers(url)


def test_a_new_database_has_the_same_tables_as_a_migrated_one(next_release, store, url, database):
    def tables(name):
        sql = f"""SELECT replaceOne(create_table_query, database, '') FROM system.tables
                  WHERE database = '{name}' ORDER BY name"""
        return query(url, sql)

    store.push(url)
    store.push(f"{url}_new")
    assert tables(database) == tables(f"{database}_new")


def test_a_migrated_database_is_not_altered_again(next_release, store, server, database):
    store.push(server.url(database))
    server.queries.clear()
    store.push(server.url(database))
    assert not [sql for sql in server.queries if "ALTER" in sql]


def test_a_user_who_may_only_insert_still_pushes(next_release, store, server, database, url):
    execute = server.execute

    def without_alter(sql, *rest):
        if sql.startswith("ALTER"):
            raise RuntimeError("Code: 497. DB::Exception: ann: Not enough privileges.")
        return execute(sql, *rest)

    server.execute = without_alter
    write(store.path, agent_run(0x11, 2))
    store.push(server.url(database))
    assert (versions(url), titles(url)) == ({1}, [*TITLES, "run 17"])
    store.push(url)
    assert (versions(url), titles(url)) == ({LATEST}, [*TITLES, "run 17"])


def test_two_pushes_migrate_at_once(next_release, store_path, server, database, url):
    in_step = threading.Barrier(2, timeout=60)

    def wait_for_the_other(sql):
        if sql.startswith("ALTER"):
            in_step.wait()

    server.before = wait_for_the_other
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(push, [store_path] * 2, [server.url(database)] * 2))
    assert not in_step.broken
    assert (versions(url), titles(url)) == ({LATEST}, TITLES)
    assert_same_answers(url)


def test_an_older_migration_that_finishes_last_loses_nothing(monkeypatch, store, url, database):
    monkeypatch.setattr(migrations, "MIGRATIONS", TEST_MIGRATIONS[:-1])
    late = list(migrations.statements(database, None, 1))
    monkeypatch.setattr(migrations, "MIGRATIONS", TEST_MIGRATIONS)
    store.push(url)
    for statement in late:
        query(url, statement)
    assert (versions(url), titles(url)) == ({LATEST - 1}, TITLES)
    store.push(url)
    assert versions(url) == {LATEST}


def test_the_database_reads_alike_after_every_step(next_release, url, database):
    for statement in migrations.statements(database, None, 1):
        assert titles(url) == TITLES
        query(url, statement)
    assert (versions(url), titles(url)) == ({LATEST}, TITLES)


@pytest.mark.parametrize("step", ["ADD COLUMN", "MODIFY COMMENT"])
def test_the_next_push_finishes_what_a_killed_one_began(
    step, next_release, store, server, database, url
):
    seen = itertools.count(1)

    def kill_at_the_second(sql):
        if step in sql and next(seen) == 2:
            pusher.kill()
            return 503
        return None

    server.before = kill_at_the_second
    pusher = subprocess.Popen(
        python(f"{SCRIPT}    afterlog.Store().push({server.url(database)!r})")
    )
    assert pusher.wait() == -9
    assert 1 in versions(url)
    assert titles(url) == TITLES
    store.push(server.url(database))
    assert (versions(url), titles(url)) == ({LATEST}, TITLES)
    assert_same_answers(url)


def test_a_newer_schema_is_refused_with_what_to_do(monkeypatch, store, server, database, cli):
    url = server.url(database)
    with closing(ClickHouseSender(store.path, url)) as following:
        list(following.send())
        with monkeypatch.context() as patch:
            patch.setattr(migrations, "MIGRATIONS", TEST_MIGRATIONS)
            store.push(url)
        write(store.path, agent_run(0x11, 2))
        message = f"has schema version {LATEST}, and this release of afterlog knows up to"
        with pytest.raises(AfterlogError, match=message):
            list(following.send())
    for command in (("push", url), ("runs", "--store", url)):
        assert f"{message} {LATEST - 2}. Upgrade afterlog." in cli(*command, code=1).stderr


def test_every_migration_computes_its_columns_from_the_first_schema(next_release, url):
    for column in itertools.chain.from_iterable(TEST_MIGRATIONS):
        value = migrations.column_sql(column.table, column.name, 1)
        assert query(url, f"SELECT {value} FROM {column.table} LIMIT 1")


def test_a_cluster_is_migrated_only_by_a_push_that_names_it():
    """It needs a process of its own, for an embedded engine that is configured as a cluster."""
    Path("config.xml").write_text(CLUSTER.replace("zookeeper>", "unused>"))
    subprocess.run(python(f"{SCRIPT}    test_migrations.migrate_a_cluster()"), check=True)


def migrate_a_cluster():
    import chdb
    from clickhouse.engine_server import EngineServer

    location = f"{Path.cwd()}/engine?config-file=config.xml"
    with chdb.connect(location), EngineServer(location) as server, afterlog.Store() as store:
        execute, url = server.execute, server.url("afterlog")
        server.execute = lambda sql, *rest: execute(version_1.without_replication(sql), *rest)
        version_1.restore(location, "afterlog", "cluster.sql")
        store.push(url)
        assert (versions(url), titles(url)) == ({1}, TITLES)

        write(store.path, agent_run(0x11, 2))
        store.push(f"{url}?cluster=team")
        assert (versions(url), titles(url)) == ({LATEST}, [*TITLES, "run 17"])
        assert_same_answers(url)
        alters = [sql.split()[2:6] for sql in server.queries if sql.startswith("ALTER")]
        assert {" ".join(words[1:]) for words in alters} == {"ON CLUSTER 'team'"}
        tables = [words[0].removeprefix("`afterlog`.") for words in alters]
        assert tables.index("run_rows_local") < tables.index("run_rows")
        assert tables[-len(schema.TABLES) :] == list(schema.TABLES)
