"""Scores and labels that are added through the shell, `Store` and HTTP."""

import json

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient
from support import record, run_id, span, span_id, stored_bytes, write

import afterlog
from afterlog.cli.main import cli as command
from afterlog.model.errors import NotFoundError, UsageError
from afterlog.web.app import create_app

SECRET = "ghp_" + "Zq8vN3xK7mT2wL9bR4yH6cJ1dF5gS0aE8uP3"


@pytest.fixture
def client(store):
    app = create_app(store, token="t", open_writes=True)
    with TestClient(app, "http://localhost", headers={"authorization": "Bearer t"}) as opened:
        yield opened


def test_the_latest_score_counts_and_the_run_gets_no_longer(store, store_path):
    write(store_path, span(1, "ended", 0, 5), span(1, "open", 0, None, run=2))
    before = [(run.status, run.wall_ms) for run in store.runs()]
    for run in "12":
        store.score(run, "quality", 0.9, "good")
        store.score(run, "helpful", True)
        done = CliRunner().invoke(command, ["score", run, "quality", "-0.5", "--comment", "no"])
        assert done.output == f"Run {run_id(int(run))[:8]}: quality = -0.5\n"
    store.score("1", "helpful", 0)
    assert store.run("1").scores == {"helpful": 0, "quality": -0.5}
    assert [(run.status, run.wall_ms) for run in store.runs()] == before
    assert [e["data"].get("comment") for e in store.events(run="2", types="score")] == [
        *("good", None, "no")
    ]


def test_a_score_counts_by_its_time_not_by_its_place(store, store_path):
    def score(at, value):
        return record("score", at, data={"name": "q", "value": value})

    write(store_path, span(1, "job", 0, 5), score(9, 2), score(8, 1), score(10, "high"))
    assert store.run("1").scores == {"q": 2}


@pytest.mark.parametrize(("name", "value"), [("q", "high"), ("q", 1e999), ("", 1), ("a<b", 1)])
def test_a_bad_score_is_refused(store, store_path, name, value):
    write(store_path, span(1, "job", 0, 5))
    with pytest.raises(UsageError, match="A score"):
        store.score("1", name, value)
    with pytest.raises(NotFoundError):
        store.score("2", "q", 1)
    assert [run.scores for run in store.runs()] == [{}]


def test_scores_over_http(client, store, store_path):
    write(store_path, span(1, "job", 0, 5))
    score = {"run": "1", "name": "q", "value": 0.5, "comment": "fair"}
    assert client.post("/api/score", json=score).json()["run"] == run_id(1)
    for change, status in (({"run": "2"}, 404), ({"value": "x"}, 400), ({"coment": "x"}, 400)):
        assert client.post("/api/score", json=score | change).status_code == status
    assert client.post("/api/score", json=score, headers={"authorization": ""}).status_code == 401
    client.post("/api/events", json={"type": "score", "run": run_id(1), "name": "up", "value": 1})
    assert client.get("/api/runs").json()["runs"][0]["scores"] == {"q": 0.5, "up": 1}


def test_labels_over_http(client, store):
    start = {"type": "span.start", "run": "job", "span": span_id(1)}
    client.post("/api/events", json=start | {"labels": {"user": 7, "beta": True, "tier": "a"}})
    client.post("/api/events", json={"type": "labels", "run": "job", "labels": {"tier": "b"}})
    assert store.run("job").labels == {"beta": "true", "tier": "b", "user": "7"}
    for labels in ({"a=b": "c"}, {"a": ["b"]}):
        assert client.post("/api/events", json=start | {"labels": labels}).status_code == 400


def test_the_wrapper_labels_its_run(cli, store, monkeypatch):
    monkeypatch.setenv("AFTERLOG_LABELS", "team=core,prompt=v1")
    cli("run", "--label", "prompt=v2", "--label", "note=a, b", "--", "true")
    assert store.run().labels == {"note": "a, b", "prompt": "v2", "team": "core"}
    done = CliRunner().invoke(command, ["run", "--label", "prompt", "--", "true"])
    assert (done.exit_code, "KEY=VALUE" in done.output) == (2, True)


def test_labels_are_masked_and_redact_and_delete_reach_them(store, store_path):
    for run, user in ((1, "ann-7731"), (2, "bob-9912")):
        labels = {"user": user, "key": SECRET, "password": "hunter2" + "hunter2"}
        write(store_path, span(1, "job", 0, 5, run=run, data={"run_labels": labels}))
        store.score(str(run), "q", 1, f"from {user}, with {SECRET}")
    assert len(store.compare("user").groups) == 2
    assert SECRET.encode() not in stored_bytes(store_path)
    assert b"hunter2" not in stored_bytes(store_path)
    store.redact(["ann-7731"])
    store.delete("2")
    (run,) = store.runs()
    assert run.scores == {"q": 1}
    assert b"ann-7731" not in stored_bytes(store_path)
    assert b"bob-9912" not in stored_bytes(store_path)


def test_labels_and_scores_are_kept_with_content_off(store, monkeypatch, store_path):
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    with afterlog.Store(store_path) as private:
        start = {"type": "span.start", "run": "job", "span": span_id(1), "labels": {"a": "b"}}
        private.receive(json.dumps(start | {"user": "a prompt", "session.id": "s1"}).encode())
        private.score("job", "q", 1, "private words")
    assert (store.run("job").labels, store.run("job").scores) == (
        {"a": "b", "session": "s1"},
        {"q": 1},
    )
    assert b"private words" not in stored_bytes(store_path)
