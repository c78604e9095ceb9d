"""One suite for both indexes: each test runs on SQLite and on ClickHouse, with the same store."""

from datetime import timedelta

import pytest
from clickhouse import answers
from support import T0, record, run_id, span, span_id, write

import afterlog
from afterlog.index.clickhouse import remote
from afterlog.index.sql_views import VIEWS
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.model.records import UPDATE, Artifact, Finding, Process, Usage
from afterlog.model.times import to_datetime
from afterlog.operations import many_runs

ODD = "it's \\ {p0:String} %s \t\"; DROP TABLE run_rows --"
LONG = "The Café was\nclosed. " + "filler " * 400 + "needle-at-the-end"
CHAT = [{"role": "user", "content": f"message-{n} " + "word " * 150} for n in range(9)]
ELSEWHERE = Process("build-7", 41)


def at(seconds):
    return to_datetime(T0) + timedelta(seconds=seconds)


def call(number, start, tokens, model="gpt-5-mini", **fields):
    usage, data = Usage(input=tokens, output=10), {"model": model, **fields.pop("data", {})}
    fields = {"parent": 1, "kind": "model", "usage": usage, "data": data, **fields}
    return span(number, "chat", start, start + 1, **fields)


def fill(path):
    brief = [Artifact("brief.md", "text", LONG), Artifact("logo", "bytes", b"\0\xff" * 50)]
    write(
        path,
        span(1, "fix login", 0, 2000, kind="agent", data={"agent": "coder"}, source="bin/fix.py"),
        call(2, 1, 100, call="first", data={"input": CHAT[:4]}),
        call(3, 1000, 300_000, "claude-sonnet-4-5", data={"input": CHAT[:7]}),
        call(4, 1002, 7, "no-such-model", data={"input": CHAT}),
        span(5, "Edit", 3, 4, parent=1, kind="tool", status="error", error="no match"),
        span(6, "draft", 5, 6, parent=1, kind="attempt", findings=[Finding("long")]),
        span(7, "draft", 7, 8, parent=1, kind="attempt", findings=[]),
        record(UPDATE, 7.5, span=7, artifacts=brief),
        [record("guard.decision", 3.5, span=5, id="e1", data={"action": "blocked"})] * 2,
        record("deploy", 50, run=None, data={"text": "Ünï outside"}),
        scope="web",
    )
    write(
        path,
        span(1, "fork", 100, 200, run=2, kind="agent", writer=ELSEWHERE),
        call(2, 101, 100, run=2, call="first"),
        call(3, 103, 50, run=2, call="second"),
        span(2, ODD, 300, None, run=3, parent=9, data={"agent": ODD}),
        scope=ODD,
    )


@pytest.fixture(scope="module")
def places(tmp_path_factory, engine_folder):
    path, url = tmp_path_factory.mktemp("contract"), f"chdb://{engine_folder}?database=contract"
    fill(path)
    return {"sqlite": path, "clickhouse": url}


@pytest.fixture
def both(places):
    with afterlog.Store(places["sqlite"]) as local, afterlog.Store(places["clickhouse"]) as remote:
        local.push(places["clickhouse"])
        yield {"sqlite": local, "clickhouse": remote}


@pytest.fixture(params=["sqlite", "clickhouse"])
def either(request, both):
    return both[request.param]


def numbers(runs):
    return [int(run.id[0]) for run in runs]


def test_runs_come_newest_first_and_can_be_filtered(either):
    assert numbers(either.runs()) == [3, 2, 1]
    assert numbers(either.runs(limit=1, offset=1)) == [2]
    assert numbers(either.runs(limit=0)) == []
    assert numbers(either.runs(scope=ODD)) == [3, 2]
    assert numbers(either.runs(agent=ODD)) == [3]
    assert numbers(either.runs(host="build-7")) == [2]
    assert numbers(either.runs(status="unfinished")) == [3]
    assert numbers(either.runs(since=at(250))) == [3, 1]
    assert numbers(either.runs(until=at(100))) == [1]
    assert either.scopes() == [ODD, "web"]


def test_a_run_is_found_by_the_start_of_its_id(either):
    assert either.run("2a").name == "fork"
    for prefix in ("9", "%", "_", ODD, "\0", "\udc80"):
        with pytest.raises(NotFoundError):
            either.run(prefix)


def test_a_trace_is_a_tree_with_its_content(either):
    trace = either.trace("1", content=True)
    assert [one.id for one in trace.spans] == [span_id(n) for n in (1, 2, 5, 6, 7, 3, 4)]
    assert [one.attempt for one in trace.spans if one.attempt] == [1, 2]
    assert trace.by_id[span_id(4)].data["input"] == CHAT
    assert [event.id for event in trace.events] == ["e1"]
    assert either.artifact("1", "brief.md") == LONG
    assert either.artifact("1", "logo") == b"\0\xff" * 50
    assert either.trace("3").root.name == f"{ODD} (root missing)"


def test_a_replayed_call_counts_once(either):
    assert either.run("2").tokens.input == 50
    assert [one.duplicate for one in either.trace("2").spans] == [False, True, False]
    total = either.cost().total
    assert (total.tokens.input, total.duplicate_calls, total.unpriced_tokens) == (300_157, 1, 17)


def test_cost_takes_the_calls_in_a_range(either):
    assert either.cost(since=at(102), until=at(1001)).total.tokens.input == 300_050
    assert either.cost(host="build-7").total.tokens.input == 50
    assert [row.key for row in either.cost("scope").rows] == ["web", ODD]
    assert [row.name for row in either.cost("run").rows] == ["fix login", "fork"]


def test_events_are_filtered_and_listed_once(either):
    def types(**filters):
        return [event["type"] for event in either.events(**filters)]

    assert types(types=["guard.*", "[d]eploy"]) == ["guard.decision", "deploy"]
    assert types(scope="web", since=at(10), until=at(999)) == ["deploy"]
    assert types(source="fix.py", types=["[gd]*"]) == ["guard.decision"]
    assert types(run="1", tail=2) == ["span.end", "span.end"]
    assert types(tail=0) == types(types=["nothing"]) == []
    assert len(types(host="build-7")) == 6


def test_search_reads_content_whatever_its_case_and_accents(either):
    def found(text, **filters):
        return [(hit.name, hit.field) for hit in either.search(text, **filters)]

    assert [hit.artifact for hit in either.search("CAFE was closed")] == ["brief.md"]
    assert len(found("needle-at-the-end")) == 1
    assert [len(found(f"message-{n}")) for n in (0, 5, 8)] == [3, 2, 1]
    assert [name for name, _ in found("uni outside")] == ["deploy"]
    assert {name for name, _ in found(ODD)} == {ODD}
    assert found("no match", host="build-7") == found("absent") == []


def test_sql_has_the_same_views(either):
    for name, columns in VIEWS.items():
        assert either.sql(f"SELECT * FROM {name} WHERE 0").columns == list(columns)
    query = """SELECT r.name, sum(s.input_tokens) AS n FROM spans s JOIN runs r ON r.id = s.run
               WHERE s.kind = 'model' GROUP BY r.name ORDER BY n; -- by run"""
    assert either.sql(query).rows == [("fork", 50), ("fix login", 300_107)]
    limited = either.sql("WITH a AS (SELECT id FROM runs) SELECT * FROM a ORDER BY id", limit=1)
    assert (limited.rows, limited.more) == ([(run_id(1),)], True)
    with pytest.raises(UsageError, match="The columns of runs are: id, name"):
        either.sql("SELECT nope FROM runs")
    for query in ("DROP TABLE run_rows", "SELECT * FROM run_rows", "SELECT 1; SELECT 2", "SELEC"):
        with pytest.raises(UsageError):
            either.sql(query)


def test_the_analysis_works(either):
    assert either.check("1", rules=[{"max_time": "1s"}]).verdicts
    assert either.report("1").as_json()["failures"][0]["count"] == 1
    assert either.report_rules()[0].rule == "long"


@pytest.mark.parametrize(
    "question",
    [
        answers.totals,
        answers.of_every_run,
        lambda store: list(store.events()),
        lambda store: list(store.events(source="*")),
        lambda store: [answers.of_run(store, run) for run in "123"],
        lambda store: [answers.view(store, name) for name in VIEWS],
        lambda store: answers.plain(store.diff("1", "2")),
        lambda store: [b"".join(store.export(run)) for run in "123"],
    ],
)
def test_the_answers_are_equal(both, question):
    assert question(both["clickhouse"]) == question(both["sqlite"])


def test_the_answers_are_equal_with_sessions_and_commands_on_many_pages(
    store, team, url, monkeypatch
):
    monkeypatch.setattr(many_runs, "_BATCH_SIZE", 5)
    monkeypatch.setattr(remote, "_RUNS_PER_PAGE", 7)
    for n in range(0x10, 0x20):
        inside = {"kind": "command", "data": {"session_run": run_id(n)}, "status": "error"}
        session = span(1, "session", n * 10, n * 10 + 25, run=n), call(2, n * 10, n, run=n)
        write(store.path, *session, span(3, "make", n * 10 + n, n * 10 + 40, run=n + 16, **inside))
    store.push(url)
    assert answers.of_every_run(team) == answers.of_every_run(store)
    assert len(team.why(scope="test").runs) == 16 + 6  # six commands began after their session
    ranged = {"since": at(175), "until": at(255), "limit": 3}
    assert team.cost("run", **ranged) == store.cost("run", **ranged)
    assert [row.tokens.input for row in team.cost("run", **ranged).rows] == [25, 24, 23]


def test_the_answers_are_equal_for_the_whole_corpus(corpus, store, team, url):
    store.import_files(corpus)
    assert store.push(url).runs == len(store.runs()) > 30
    assert answers.totals(team) == answers.totals(store)
    assert list(team.events()) == list(store.events())
    for name in VIEWS:
        assert answers.view(team, name) == answers.view(store, name)
    for run in store.runs():
        assert answers.of_run(team, run.id) == answers.of_run(store, run.id)
    for text in ("error", "permission denied", "→", "README.md", "you are"):
        assert team.search(text, limit=300) == store.search(text, limit=300)
    assert answers.of_every_run(team) == answers.of_every_run(store)
