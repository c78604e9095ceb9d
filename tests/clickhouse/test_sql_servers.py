"""A query gives the same answer to a read-only user, and on an engine with fewer categories."""

import pytest
from support import span, write

import afterlog
from afterlog.model.errors import UsageError

TOOLS = "(SELECT run, count(*) AS n, count(*) + 1 FROM spans WHERE kind = 'tool' GROUP BY run)"
JOINS = [
    "SELECT runs.name FROM runs LEFT JOIN spans ON spans.run = runs.id AND spans.kind = 'tool' "
    "WHERE spans.id IS NULL",
    "SELECT r.name, s.depth, s.kind FROM runs r left outer join spans s "
    "ON s.run = r.id AND s.name = 'LEFT JOIN (x'",
    "SELECT r.name, count(s.id) FROM runs r LEFT JOIN spans s ON s.run = r.id AND s.depth = 1 "
    "GROUP BY r.name",
    f"SELECT r.name, t.n FROM runs r LEFT JOIN {TOOLS} t ON t.run = r.id",
    f"SELECT r.name, t.n FROM {TOOLS} t RIGHT JOIN runs r ON t.run = r.id",
    f"WITH t AS {TOOLS}, j AS (SELECT name, n FROM runs LEFT JOIN t ON t.run = runs.id) "
    "SELECT name, n FROM j UNION ALL SELECT runs.name, t.n FROM runs LEFT JOIN t ON run = runs.id",
    "SELECT a.n, b.n FROM (SELECT 1 AS n) a FULL JOIN (SELECT 2 AS n) b ON a.n = b.n",
    "SELECT name, e.type FROM runs LEFT JOIN events e ON e.run = runs.id",
    "SELECT s.name, t.n FROM spans s LEFT JOIN " + TOOLS + " t USING (run)",
    "SELECT name FROM runs WHERE id IN (SELECT r.id FROM runs r LEFT JOIN spans s "
    "ON s.run = r.id AND s.depth = 1 WHERE s.run IS NULL)",
]


@pytest.fixture
def pushed(store, url):
    tool = span(2, "grep", 1, 2, parent=1, kind="tool")
    write(store.path, span(1, "with a tool", 0, 3), tool, span(1, "without", 5, 6, run=2))
    store.push(url)


@pytest.fixture
def reader(pushed, server, database):
    server.read_only = True
    with afterlog.Store(server.url(database)) as opened:
        yield opened


def test_an_outer_join_gives_a_read_only_user_nulls(store, team, reader):
    for query in JOINS:
        ours, theirs = team.sql(query), reader.sql(query)
        expected = sorted(ours.rows, key=repr)
        if "RIGHT" not in query and "FULL" not in query:  # SQLite has these only from 3.39
            assert sorted(store.sql(query).rows, key=repr) == expected, query
        assert sorted(theirs.rows, key=repr) == expected, query
        assert sorted(reader.iter_sql(query).rows, key=repr) == expected, query
        assert theirs.columns == ours.columns, query


def test_tables_of_any_kind_can_be_joined_by_a_read_only_user(team, reader):
    query = """SELECT * FROM (SELECT 1 AS n, [1] AS list) a RIGHT JOIN numbers(2) b ON n = number
               ORDER BY number"""
    assert reader.sql(query) == team.sql(query)
    assert reader.sql(query).rows == [(None, "[]", 0), (1, "[1]", 1)]


def test_everyday_functions_work_where_the_engine_files_them_under_nothing(
    pushed, team, monkeypatch
):
    """ClickHouse 25.8 has no category for these, nor for `file`."""
    real = team.index.engine.rows
    unfiled = "(SELECT * REPLACE ('' AS categories) FROM system.functions)"
    monkeypatch.setattr(
        team.index.engine,
        "rows",
        lambda q, *rest: real(q.replace("system.functions", unfiled), *rest),
    )
    query = """SELECT count(), toString(max(depth)), countIf(JSONHas(data, 'a')) FROM spans
               WHERE name LIKE 'with%' AND NOT kind IN ('model', 'tool')"""
    assert team.sql(query).rows == [(2, "0", 0)]
    for function in ("file('a')", "sleep(0)", "hostName()", "getMacro('a')"):
        with pytest.raises(UsageError, match="cannot use"):
            team.sql(f"SELECT {function}")
