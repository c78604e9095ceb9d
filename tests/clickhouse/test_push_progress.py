"""A push saves its progress under a name that lasts, and only once the database has it all."""

import os
import re
import subprocess

import pytest
from clickhouse import answers
from clickhouse.test_push import agent_run, push
from support import python, record, span, write

from afterlog.index.clickhouse import schema
from afterlog.model.errors import AfterlogError
from afterlog.model.ids import hash_text


def push_as(host, url):
    """How many records a push sends while the machine has this name."""
    code = f"""
        import os
        os.uname = lambda real=os.uname(): os.uname_result((real[0], {host!r}, *real[2:]))
        print(afterlog.Store().push({url!r}).records)"""
    return int(subprocess.check_output(python(code)))


def test_a_new_host_name_sends_nothing_again(store, server, database, team):
    write(store.path, agent_run(1, 2))
    assert push_as("office", server.url(database)) == 6
    write(store.path, agent_run(2, 1))
    assert push_as("cafe", server.url(database)) == 4
    assert push_as("home", server.url(database)) == 0
    assert (len(team.runs()), team.cost().total) == (2, store.cost().total)


def test_progress_has_the_name_that_earlier_releases_gave_it(store, team, url):
    write(store.path, agent_run(1, 1))
    store.push(url)
    names = team.index.engine.column("SELECT DISTINCT store FROM progress_rows")
    assert names == [hash_text(os.uname().nodename, str(store.path))[:32]]


def lag(server, team, tables, reads):
    """Answer those reads of the tables for which `reads(sql)` holds from a copy made now."""
    with team.index.engine.client() as client:
        for table in tables:
            client.command(f"CREATE TABLE {table}_behind AS {table}")
            client.command(f"INSERT INTO {table}_behind SELECT * FROM {table}")
    execute, named = server.execute, re.compile(rf"FROM ({'|'.join(tables)})\b")

    def from_the_copy(sql, *rest):
        return execute(named.sub(r"FROM \1_behind", sql) if reads(sql) else sql, *rest)

    server.execute = from_the_copy


FIRST = [*span(1, "job", 0, None, run=3), *agent_run(2, 3, 50, "abc")]
LATER = {
    "a new run": agent_run(1, 1),
    "as many records as the replica has": [record("span.end", 0, run=3, span=1, status="ok")],
    "more of a run": span(2, "step", 1, 2, run=3, parent=1),
    "an earlier run with the same calls": agent_run(1, 2, 0, "ab"),
}


@pytest.mark.parametrize(
    ("later", "tables", "query"),
    [
        *[(later, list(schema.TABLES), "") for later in LATER],
        ("more of a run", ["record_rows"], "line FROM"),
        ("an earlier run with the same calls", ["call_rows"], ""),
    ],
)
def test_a_replica_that_lags_is_waited_for(later, tables, query, store, server, database, team):
    url, waits = server.url(database), []
    write(store.path, FIRST)
    push(store.path, url)
    write(store.path, LATER[later])
    lag(server, team, tables, lambda sql: query in sql and not waits)
    with pytest.raises(AfterlogError, match=r"does not yet have .* Nothing is lost"):
        push(store.path, url, patience=0)
    pushed = push(store.path, url, on_wait=lambda why, seconds: waits.append(why))
    assert (pushed.records, len(waits)) == (len(LATER[later]), 1)
    assert answers.totals(team) == answers.totals(store)
    assert answers.view(team, "spans") == answers.view(store, "spans")
