"""Conditions, sorting and cost by label, with the same answers on both engines."""

from pathlib import Path

import pytest
from support import record, span, write

import afterlog
from afterlog.model.errors import UsageError
from afterlog.model.records import Usage
from afterlog.web.routes import ROUTES

COMMIT = "4bf92f3577b34da6a3ce929d0e0e473600f067aa"
DAY = 86_400


def call(number, run, at, tokens, model="gpt-4o", **data):
    """At gpt-4o's price, a million tokens in cost $2.50."""
    fields = {"kind": "model", "usage": Usage(tokens, 0), "data": {"model": model, **data}}
    return span(number, "chat", at, at + 1, run=run, parent=1, **fields)


def score(run, name, value):
    return record("score", 40 * DAY, run, id=name, data={"name": name, "value": value})


@pytest.fixture(scope="module")
def locations(tmp_path_factory, engine_folder):
    path, url = tmp_path_factory.mktemp("labels"), f"chdb://{engine_folder}?database=labels"
    first = {"run_labels": {"user": "ann", "v": "1.10", "q": "low"}, "branch": "main"}
    second = {"run_labels": {"user": "o'b = \\ob", "v": "9"}, "branch": "main", "commit": COMMIT}
    write(
        path,
        span(1, "a", 0, 10, run=1, data=first),
        call(2, 1, 1, 1_000_000),
        span(3, "edit_file", 2, 3, parent=1, kind="tool", data={"path": "src/app.py"}),
        score(1, "q", 0.25),
        span(1, "b", 6 * DAY, 32 * DAY, run=2, data=second),
        call(2, 2, 6 * DAY, 100_000),
        call(3, 2, 31 * DAY, 200_000, branch="fix"),
        record("git.commit", 31 * DAY, 2, 1, data={"id": "9e1c0de"}),
        score(2, "q", 1),
        span(1, "c", 31 * DAY, 31 * DAY + 20, run=3, status="error"),
        call(2, 3, 31 * DAY + 5, 2_000_000, "own-model"),
        span(1, "d", 31 * DAY + 1, 31 * DAY + 2, run=4, data={"run_labels": {"model": "mine"}}),
    )
    return {"sqlite": path, "clickhouse": url}


@pytest.fixture(params=["sqlite", "clickhouse"])
def filled(request, locations):
    if request.param == "clickhouse":
        with afterlog.Store(locations["sqlite"]) as local:
            local.push(locations["clickhouse"])
    with afterlog.Store(locations[request.param]) as store:
        yield store


def names(runs):
    return "".join(run.name for run in runs)


def dollars(cost):
    return {row.key: row.cost_usd for row in cost.rows}


def test_conditions(filled):
    expected = {
        "user=ann": "a",
        " user == o'b = \\ob ": "b",
        "user!=ann": "dcb",
        "user=": "dc",
        "user!=": "ba",
        "v=1.1": "",
        "v>2": "b",
        "q=1.0": "b",
        "q=low": "a",
        "q<0.5": "a",
        "q>=0.25": "ba",
        "name=c": "c",
        "model=gpt-4o": "ba",
        "model=mine": "d",
        "cost>$1": "a",
        "cost<=0.75": "b",
        "branch=fix": "b",
        f"commit={COMMIT[:7]}": "b",
        "commit=9e1c0de55a3ce929d0e0e473600f067aa0ba902b": "b",
        "commit=f067aa": "",
        "file=app.py": "a",
    }
    assert {text: names(filled.runs(where=[text])) for text in expected} == expected
    assert names(filled.runs(where=["branch=main", "cost>0", "cost<1"])) == "b"
    with pytest.raises(UsageError, match=r"label or score named 'usr'.* q, user"):
        filled.runs(where=["usr!=ann"])
    with pytest.raises(UsageError, match="option --status"):
        filled.runs(where=["status=error"])


def test_sorting(filled):
    assert names(filled.runs(sort="cost")) == "abdc"
    assert names(filled.runs(sort="tokens", limit=2, offset=1)) == "ab"
    assert names(filled.iter_runs(sort="duration")) == "bcad"
    assert names(filled.runs(sort="duration", status="ok", since="2027-01", limit=2)) == "bd"


def test_the_viewers_orders_counts_and_menus(filled):
    def ask(name, **values):
        return ROUTES[f"/api/viewer/{name}"].answer(filled, **values)

    def listed(**values):
        page = ask("run_list", **values)
        return "".join(run["name"] for run in page["runs"]), page["total"]

    assert listed(order="asc") == ("abcd", 4)
    assert listed(sort="cost", order="asc") == ("badc", 4)
    assert listed(sort="score", score="q") == ("badc", 4)
    assert listed(sort="score", score="q", order="asc", limit=1) == ("a", 4)
    assert listed(sort="tool_calls", limit=2) == ("ad", 4)
    assert listed(sort="tool_calls", order="asc", offset=2) == ("ba", 4)
    assert listed(status="ok", since="2027-01", limit=1) == ("d", 2)
    assert listed(until="2026-12-07") == ("a", 1)
    assert listed(until="2026-12-02", tz="Pacific/Kiritimati") == ("", 0)
    assert ask("label_values", label="branch") == ["main", "fix"]
    assert list(map(str, ask("choices")["days"])) == ["2026-12-01", "2027-01-01"]
    assert [hit["run_name"] for hit in ask("hit_list", q="chat", status="error")["hits"]] == ["c"]


def test_costs_follow_the_users_prices_at_once(filled):
    assert names(filled.runs(where=["cost>3"])) == ""
    Path("afterlog.toml").write_text("[prices.own-model]\ninput = 2.0")
    with afterlog.Store(filled.location) as repriced:
        assert names(repriced.runs(where=["cost>3"])) == "c"
        assert names(repriced.runs(sort="cost")) == "cabd"
    assert names(filled.runs(sort="cost", limit=1)) == "a"


def test_cost_by_period_and_label(filled):
    assert dollars(filled.cost("month")) == {"2026-12": 2.75, "2027-01": 0.5}
    weeks = {"2026-11-30": 2.5, "2026-12-07": 0.25, "2026-12-28": 0.5}
    assert dollars(filled.cost("week")) == weeks
    assert dollars(filled.cost("user")) == {"ann": 2.5, "o'b = \\ob": 0.75, None: None}
    assert filled.cost("user", limit=1).json_rows()[0]["user"] == "ann"
    assert dollars(filled.cost("v", since="2026-12", until="2026-12")) == {"1.10": 2.5, "9": 0.25}
    with pytest.raises(UsageError, match="a label named 'q2'"):
        filled.cost("q2")


@pytest.mark.parametrize("until", [None, "2027-01-01T12:00:03"], ids=["whole", "part of a quarter"])
def test_cost_by_branch_follows_each_call(filled, until):
    rows = dollars(filled.cost("branch", until=until))
    assert (rows["main"], rows["fix"]) == (2.75, 0.5)
    assert filled.cost(where=["branch=fix"], until=until).total.cost_usd == 0.5
    assert dollars(filled.cost("v", where=["branch!=fix", "v=9"], until=until)) == {"9": 0.25}


def test_sql_has_labels_and_scores(filled):
    text, number = ("json_extract(labels, '$.user')", "json_extract(scores, '$.q')")
    if filled.settings.remote:
        text, number = "JSONExtractString(labels, 'user')", "JSONExtractFloat(scores, 'q')"
    assert filled.sql(f"SELECT name, {number} FROM runs WHERE {text} = 'ann'").rows == [("a", 0.25)]
