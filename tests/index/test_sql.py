import csv
import io
import json
import subprocess
from collections import Counter

import pytest
from support import ROOT, python, record, run_id, span, stored_bytes, write

import afterlog
from afterlog.index.sql_views import VIEWS
from afterlog.model.errors import AfterlogError, UsageError
from afterlog.model.records import END, Artifact, Finding, Usage

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def rows(store, query):
    result = store.sql(query)
    return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


def flat(row, counts):
    fields = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
    return row | {f"{f}_tokens": counts and (counts.get(f) or 0) for f in fields}


def test_the_views_agree_with_the_other_commands(store, store_path, cli):
    call = {"kind": "model", "data": {"model": "gpt-5-mini"}, "usage": Usage(1000, 200, 50)}
    for run in (1, 2):
        write(
            store_path,
            span(1, "session", run, 9, run=run, scope="app", project=f"{run}" * 8),
            span(2, "plan", 3, 8, run=run, parent=1, data={"agent": "a", "stage": "plan"}),
            span(3, "replayed", 3, 4, run=run, parent=2, call="c1", **call),
            span(4, "draft", 4, 5, run=run, parent=2, kind="attempt", findings=[Finding("r")]),
            span(5, "draft", 5, 6, run=run, parent=2, kind="attempt", usage=Usage(1000, 200)),
            span(6, "chat", 5, 6, run=run, parent=5, **call),
            span(7, "ls", 6, 7, run=run, parent=2, kind="tool", status="error", error="no"),
            span(8, "x", 7, None, run=run, parent=2, artifacts=[Artifact("a", "text", "b")]),
        )
    write(store_path, span(1, "one", 0, 1, run=3), span(2, "two", 1, None, run=3))
    subprocess.run(python("import os\nwith afterlog.span('dies'): os._exit(0)"), check=True)
    with afterlog.span("lives"):
        runs = {row["id"]: row for row in rows(store, "SELECT * FROM runs")}
        assert {row["status"] for row in runs.values()} == {
            "ok",
            "unfinished",
            "crashed",
            "running",
        }
        for run in cli.json("runs"):
            ours = runs.pop(run["id"])
            ours |= {name: json.loads(ours[name]) for name in ("agents", "labels", "scores")}
            del ours["start_us"]
            assert ours.pop("day") == run["start"][:10]
            if run["status"] == "running":
                assert ours.pop("wall_ms") > 0
            assert ours.items() <= flat(run, (run["model_calls"] and run["tokens"]) or None).items()
            spans = rows(store, f"SELECT * FROM spans WHERE run = '{run['id']}'")
            shown = {one["id"]: one for one in cli.json("show", run["id"])}
            assert len(spans) == len(shown)
            for ours in spans:
                theirs = shown[ours["id"]]
                for key in ("findings", "artifacts", "data"):
                    ours[key] = json.loads(ours[key] or "null")
                assert ours.pop("scope") == run["scope"]
                assert ours.pop("model") == theirs["data"].get("model")
                del ours["start_us"]
                assert ours.pop("day") == theirs["start"][:10]
                counts = None if theirs["duplicate"] else theirs["usage"]
                assert ours.items() <= flat(theirs, counts).items()
    assert not runs
    totals = "SELECT sum(input_tokens), round(sum(cost_usd), 9) FROM "
    ((tokens, cost),) = store.sql(totals + "runs").rows
    assert (tokens, cost > 0) == (3000, True)
    assert store.sql(totals + "spans").rows == [(tokens, cost)]


def test_events_inherit_and_are_listed_once(store, store_path):
    events = [record("inside", 1, span=2, id="e1"), record("loose", 2, run=None, id="e2")]
    top = span(1, "top", 0, 3, source="a.py", data={"agent": "a", "stage": "s"})
    write(store_path, top, span(2, "below", 1, 2, parent=1), events, events)
    assert store.sql("SELECT id, ts, scope, agent, stage, source FROM events ORDER BY ts").rows == [
        ("e1", "2026-12-01T12:00:01.000000Z", "test", "a", "s", "a.py"),
        ("e2", "2026-12-01T12:00:02.000000Z", "test", None, None, None),
    ]


def test_the_views_follow_the_files(store, store_path):
    query = "SELECT status, (SELECT count(*) FROM events) FROM spans"
    assert store.sql(query).rows == []
    write(store_path, span(1, "step", 0, None))
    assert store.sql(query).rows == [("unfinished", 0)]
    write(store_path, record(END, 1, span=1, status="error"), record("note", 1))
    assert store.sql(query).rows == [("error", 1)]


def test_a_join_by_column_name_reads_current_rows(store, store_path):
    write(store_path, span(1, "step", 0, 2, data={"agent": "a"}), record("note", 1, span=1))
    assert store.sql("SELECT count(*) FROM spans JOIN events USING (agent)").rows == [(1,)]


def test_a_run_that_passes_midnight(store, store_path):
    query = """SELECT c.day, p.day FROM spans c JOIN spans p ON p.run = c.run AND p.id = c.parent"""
    for end in (None, 50_000):
        write(store_path, span(1, "top", 0, end), span(2, "late", 43_200, 43_201, parent=1))
        assert store.sql(query).rows == [("2026-12-02", "2026-12-01")]


def test_what_changes_with_no_new_record_in_a_run(store, store_path, tmp_path):
    call = {"kind": "model", "data": {"model": "ours"}, "usage": Usage(input=1_000_000)}
    write(store_path, span(1, "chat", 0, 1, scope="app", project="1" * 8, **call))
    script = "with afterlog.span('waits'):\n print(flush=True); input()"
    query = "SELECT scope, cost_usd FROM spans WHERE name = 'chat'"
    status = "SELECT status FROM spans WHERE name = 'waits'"
    with subprocess.Popen(python(script), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert (store.sql(query).rows, store.sql(status).rows) == ([("app", None)], [("running",)])
        child.kill()
    assert store.sql(status).rows == [("crashed",)]
    write(store_path, span(1, "other", 0, 1, run=2, scope="app", project="2" * 8))
    assert store.sql(query).rows == [("app@11111111", None)]
    (tmp_path / "afterlog.toml").write_text("[prices.ours]\ninput = 2.0")
    with afterlog.Store() as repriced:
        assert repriced.sql(query).rows == [("app@11111111", 2.0)]


@pytest.mark.parametrize(
    "columns", ["name", "kind", "status", "model", "agent", "stage", "scope", "day", "run"]
)
def test_the_usual_groupings_count_every_span(store, store_path, columns):
    for run in (1, 2, 3):
        said = {"model": f"m{run % 2}", "agent": f"a{run % 2}", "stage": f"s{run // 2}"}
        below = span(2, "ls", 1, 2, run=run, parent=1, kind="tool", status="error", data=said)
        write(store_path, span(1, "top", 0, 3, run=run), below, scope=f"scope {run % 2}")
    query = f"SELECT {columns}, count(*) FROM spans GROUP BY 1"
    each = Counter(value for (value,) in store.sql(f"SELECT {columns} FROM spans").rows)
    assert (dict(store.sql(query).rows), each.total()) == (each, 6)


@pytest.fixture
def four_days(store_path):
    for n in range(1, 9):
        at = n * 43_200 - 0.000_001 * (n % 4 == 1)  # each noon, and each midnight or just before
        below = span(2, "start", at + 50_000, at + 50_001, run=n, parent=1, kind="tool")
        write(store_path, span(1, f"job {9 - n}", at, at + 60_000, run=n), below)


@pytest.mark.usefixtures("four_days")
def test_times_and_joins_read_only_the_rows_that_they_need(store):
    below = "p.run = c.run AND p.id = c.parent"
    for query, index in {
        "SELECT name FROM spans ORDER BY start DESC LIMIT 3": "spans_by_start",
        "SELECT id FROM spans WHERE start BETWEEN '2026-12-02' AND '2026-12-03'": "spans_by_start",
        f"SELECT count(*) FROM spans c JOIN spans p ON {below}": "spans_by_run (run=? AND id=?)",
    }.items():
        assert index in str(store.sql(f"EXPLAIN QUERY PLAN {query}").rows), query


def test_whole_gives_large_values(store, store_path):
    write(store_path, span(1, "read", 0, 1, data={"output": "x" * 5000, "short": "1.50"}))
    query = """SELECT length(json_extract(whole(data), '$.output')),
               length(whole(json_extract(data, '$.output'))), whole(json_extract(data, '$.short'))
               FROM spans"""
    assert store.sql(query).rows == [(5000, 5000, "1.50")]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM runs",
        "DELETE FROM run_rows",
        "WITH x AS (SELECT 1) UPDATE spans SET name = 'x'",
        "CREATE TABLE t (a)",
        "CREATE TEMP TABLE t (a)",
        "DROP VIEW runs",
        "ATTACH 'made.db' AS other",
        "VACUUM",
        "VACUUM INTO 'made.db'",
        "PRAGMA query_only = OFF",
        "PRAGMA user_version = 9",
        "PRAGMA journal_mode = DELETE",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "SELECT * FROM pragma_optimize",
        "SELECT load_extension('x')",
        "SELECT 1; DELETE FROM run_rows",
        "BEGIN EXCLUSIVE",
        "ANALYZE",
        "SELECT * FROM run_rows",
        "SELECT zeroblob(2000000000)",
        "SELECT '\udc80'",
        "SELECT \0",
        "SELECT ?",
        "'",
        " ",
    ],
)
def test_nothing_can_be_changed(store, store_path, tmp_path, query):
    write(store_path, span(1, "step", 0, 1))
    store.sql("SELECT * FROM spans, events")
    before = stored_bytes(store_path).count(b"step"), store.sql("SELECT * FROM runs")
    with pytest.raises(UsageError):
        store.sql(query)
    assert (stored_bytes(store_path).count(b"step"), store.sql("SELECT * FROM runs")) == before
    assert not list(tmp_path.rglob("made.db"))


def test_limits(store):
    with pytest.raises(AfterlogError, match=r"stopped after 0\.05 s"):
        store.sql(FOREVER.format("max(i)"), seconds=0.05)
    result = store.sql(FOREVER.format("i"), limit=2)
    assert (result.rows, result.more) == ([(1,), (2,)], True)
    assert not store.sql("SELECT 1", limit=1).more


def test_a_mistake_names_the_columns(cli):
    assert "cost_usd" in cli("sql", "SELECT cost FROM runs", code=2).stderr


def test_output(cli, store_path):
    names = ["=cmd()", " +1", "-x", "@a", 'a,"b";\r\nc', "\x1b[2J", "配置"]
    write(store_path, *(span(n, name, n, 9, run=n) for n, name in enumerate(names, 1)))
    query = 'SELECT name AS "=n", -1 AS id, NULL AS id, 1e999 AS i FROM runs ORDER BY start'
    assert cli.json("sql", query) == [{"=n": n, "id": -1, "id:2": None, "i": "inf"} for n in names]
    text = cli("sql", query, "--csv", text=False).stdout.decode()
    header, *cells = csv.reader(io.StringIO(text, newline=""))
    assert (header[0], cells[0][1:3]) == ("'=n", ["-1", ""])
    assert [row[0] for row in cells] == [
        *(f"'{n}" for n in names[:4]),
        names[4],
        "\\x1b[2J",
        "配置",
    ]
    shown = cli("sql", "-", input=f"\ufeff-- saved\r\n{query};\r\n").stdout
    assert "\\x1b[2J" in shown and len(shown.splitlines()) == 8


def test_rows_that_are_too_wide_are_turned_on_their_side(cli, store_path, monkeypatch):
    write(store_path, span(1, "step", 0, 1))
    monkeypatch.setenv("COLUMNS", "80")
    lines = [line.split() for line in cli("sql", "SELECT * FROM runs").stdout.splitlines()]
    assert (len(lines), lines[:2]) == (len(VIEWS["runs"]), [["id", run_id(1)], ["name", "step"]])


def test_the_docs_name_every_column_and_their_queries_run(store, store_path):
    write(store_path, span(1, "step", 0, 1, run=1), record("note", 1))
    page = (ROOT / "docs" / "search.md").read_text()
    for view, columns in VIEWS.items():
        section = page.split(f"### `{view}`")[1].split("\n#")[0]
        assert [column for column in columns if f"`{column}`" not in section] == []
    queries = [block.split("```")[0] for block in page.split("```sql\n")[1:]]
    assert queries and all(store.sql(query).columns for query in queries)
    assert store.sql("SELECT id FROM runs").rows == [(run_id(1),)]
