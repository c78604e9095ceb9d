"""A query on a database reads the three views, and nothing else."""

import pytest
from support import span, write

from afterlog.index.clickhouse import sql_guard
from afterlog.model.errors import AfterlogError, UsageError

FORGED = "x) (children 1)\\n" + " " * 11 + "Function lower (alias y"


@pytest.fixture
def team(team, store, url):
    write(store.path, span(1, "fix login", 0, 2), span(1, "fix login", 5, 6, run=2))
    store.push(url)
    return team


def run_as_the_owner(team, statement):
    with team.index.engine.client() as client:
        return client.command(statement)


def refuses(team, *queries):
    for query in queries:
        with pytest.raises(UsageError):
            pytest.fail(f"{query} gave {team.sql(query)}")


def test_a_query_cannot_write_or_reach_files_or_urls(team, server, tmp_path):
    (private := tmp_path / "private.txt").write_text("private")
    made, mock = tmp_path / "made.txt", f"http://127.0.0.1:{server.server_port}/"
    assert run_as_the_owner(team, f"SELECT file('{private}') SETTINGS readonly = 1") == "private"
    refuses(
        team,
        f"SELECT * FROM file('{private}', LineAsString)",
        f"SELECT * FROM '{private}'",
        f"SELECT `file`('{private}')",
        f"SELECT arrayMap(file, ['{private}'])",
        f"SELECT arrayMap(file, ['{private}']) AS `{FORGED}`",
        f"SELECT * APPLY(file) FROM (SELECT '{private}')",
        f"SELECT 1 WHERE 'a' IN `{private}`",
        f"SELECT 'private' IN default.`{private}`",
        f"WITH file AS f SELECT arrayMap(f, ['{private}'])",
        f"WITH (f -> arrayMap(f, ['{private}'])) AS lower SELECT lower(file)",
        f"SELECT * FROM url('{mock}', LineAsString)",
        f"SELECT 'a' IN url('{mock}', LineAsString)",
        f"SELECT * FROM view(SELECT file('{private}'))",
        f"SELECT * FROM numbers(length(file('{private}')))",
        f"SELECT b FROM values('a Int8, b String ALIAS file(''{private}'')', 1)",
        f"SELECT arrayReduce('quantile(length(file(''{private}'')) / 10)', [1])",
        f"SELECT arrayReduceInRanges('topK(length(file(''{private}'')))', [(1, 1)], [1])",
        f"SELECT CAST(1, 'SimpleAggregateFunction(max(length(file(''{private}''))), UInt8)')",
        f"SELECT sum(1) OVER (ORDER BY file('{private}'))",
        f"SELECT sum(1) OVER w WINDOW w AS (PARTITION BY file('{private}'))",
        f"SELECT sum(1) OVER (w ORDER BY file('{private}')) WINDOW w AS ()",
        f"SELECT sum(1) OVER (ROWS length(file('{private}')) PRECEDING)",
        f"SELECT sum(1) OVER (ORDER BY (SELECT sum(1) OVER (ORDER BY file('{private}'))))",
        f"SELECT 1 ORDER BY 1 WITH FILL TO length(file('{private}'))",
        f"SELECT 1 INTO OUTFILE '{made}'",
        f"SELECT 1) INTO OUTFILE '{made}' --",
        f"INSERT INTO FUNCTION file('{made}') SELECT 1",
        "WITH a AS (SELECT 1) INSERT INTO call_rows SELECT 1, 'a'",
        "SELECT 1 SETTINGS readonly = 0",
        "TRUNCATE run_rows",
    )
    assert not made.exists()
    assert server.queries == []


def test_a_query_cannot_read_other_tables(team, database):
    for table in ("salaries", "name"):
        run_as_the_owner(team, f"CREATE TABLE {table} ENGINE Memory AS SELECT 7 AS pay")
    refuses(
        team,
        "SELECT * FROM salaries",
        "SELECT *, 'salaries AS (' FROM salaries",
        "SELECT * FROM (WITH salaries AS (SELECT 1) SELECT * FROM salaries) a, salaries b",
        "SELECT 7 IN salaries",
        "SELECT sum(1) OVER (PARTITION BY 7 IN salaries)",
        "SELECT globalNotIn(7, (salaries))",
        "WITH salaries AS t SELECT 7 IN t",
        "WITH salaries AS t, t AS u SELECT * FROM u",
        "WITH salaries AS `q (alias z`, `q (alias z` AS t SELECT 7 IN t",
        "SELECT arrayMap(t -> 7 IN t, [salaries])",
        "SELECT 7 IN t FROM (SELECT * REPLACE (salaries AS t) FROM (SELECT 1 AS t))",
        f"SELECT 7 IN {database}.name",
        f"SELECT * FROM {database}.salaries",
        "SELECT * FROM merge('sal')",
        "SELECT hasColumnInTable(currentDatabase(), 'salaries', 'pay')",
        "SELECT * FROM system.settings",
        "SELECT * FROM {p0:Identifier}",
    )
    assert team.sql("SELECT DISTINCT name FROM runs WHERE name IN ('fix login')").rows
    with pytest.raises(UsageError, match=r"There is no table rums\. The views are runs"):
        team.sql("SELECT * FROM rums")


def test_a_function_is_refused_unless_it_is_known_to_be_harmless(team, database):
    run_as_the_owner(team, f"CREATE FUNCTION {database} AS x -> x")
    refuses(team, f"SELECT {database}(1)", f"SELECT arrayMap({database}, [1])")
    run_as_the_owner(team, f"DROP FUNCTION {database}")
    refuses(team, "SELECT hostName()", "SELECT getSetting('readonly')", "SELECT sleep(0)")
    with pytest.raises(UsageError, match=r"no function json_extract\(\)"):
        team.sql("SELECT json_extract(data, '$.a') FROM spans")


def test_the_guard_knows_every_function_that_takes_a_function(team):
    query = "SELECT DISTINCT categories FROM system.functions WHERE higher_order"
    taking = sql_guard._CATEGORIES.intersection(team.index.engine.column(query))
    assert taking == set(sql_guard._TAKING_FUNCTIONS)


@pytest.mark.parametrize(
    ("query", "row"),
    [
        (
            "SELECT count(*), [1, 2], 'file(x) {p0:Int8}' FROM runs",
            (2, "[1,2]", "file(x) {p0:Int8}"),
        ),
        ("SELECT lower(name) AS file FROM runs WHERE file != '' GROUP BY file", ("fix login",)),
        ("SELECT COUNT(DISTINCT name), sumIf(spans, 1), median(spans) FROM runs", (1, 2, 1)),
        (
            "SELECT arrayMap(x -> x + 1, [1]), arrayMap(upper, ['a']), 'a\\n`'",
            ("[2]", '["A"]', "a\n`"),
        ),
        ("SELECT rank() OVER w AS `a b` FROM runs WINDOW w AS (ORDER BY id) LIMIT 1", (1,)),
        (
            """SELECT sum(spans) OVER (PARTITION BY name, status ORDER BY start DESC, id
               ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS n FROM runs ORDER BY n DESC LIMIT 1""",
            (2,),
        ),
        ("WITH a AS (SELECT id FROM runs) SELECT count() FROM spans WHERE run IN a", (2,)),
        ("SELECT CASE 1 WHEN 1 THEN 2 END, EXISTS (SELECT 1), 1::Int8, trim(' a')", (2, 1, 1, "a")),
        ("SELECT toDate('2027-01-02') + INTERVAL 1 DAY, 1 FROM numbers(1)", ("2027-01-03", 1)),
        ("SELECT 1, 1, unhex('ff'), toUInt64(1), map('a', 1)", (1, 1, "\ufffd", 1, '{"a":1}')),
    ],
)
def test_ordinary_queries_pass_and_stream_the_same(team, query, row):
    held, streamed = team.sql(query), team.iter_sql(query)
    assert held.rows == list(streamed.rows) == [row]
    assert held.columns == streamed.columns


def test_a_query_is_stopped_in_time_and_before_any_row_is_given(team):
    endless = "SELECT number FROM numbers(100000000000) WHERE sipHash64(number) % 1000000 = 0"
    for ask in (team.sql, team.iter_sql):
        with pytest.raises(AfterlogError, match=r"stopped after 0\.2 s"):
            ask(endless, seconds=0.2)
