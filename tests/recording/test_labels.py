"""Labels and scores, as a Python program sets them."""

import contextvars
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import python, stored_bytes

import afterlog
from afterlog.recording.git import checkout


def labels(store):
    return {run.name: run.labels for run in store.runs()}


def test_a_block_labels_each_run_that_starts_inside_it(store):
    with afterlog.labels(prompt=2, user="u1", beta=True, team=None):
        afterlog.span("first").end()
        with afterlog.labels(user="u2"), ThreadPoolExecutor() as pool:
            pool.submit(afterlog.carry(lambda: afterlog.span("second").end())).result()
    afterlog.span("after").end()
    first = {"prompt": "2", "user": "u1", "beta": "true"}
    assert labels(store) == {"first": first, "second": first | {"user": "u2"}, "after": {}}


def test_inside_a_run_it_labels_that_run_with_or_without_a_block(store, monkeypatch):
    monkeypatch.setenv("AFTERLOG_LABELS", "env=prod, user=nobody")
    with afterlog.span("run"), afterlog.span("step"):
        afterlog.labels(user="u1")
        with afterlog.labels(plan="pro"):
            pass
    assert labels(store) == {"run": {"env": "prod", "user": "u1", "plan": "pro"}}


def test_a_worker_adds_its_labels_and_replaces_none(store, monkeypatch):
    monkeypatch.setenv("AFTERLOG_LABELS", "prompt=v1")
    with afterlog.span("run"), afterlog.labels(prompt="v2"):
        sent = afterlog.traceparent()
    monkeypatch.setenv("AFTERLOG_LABELS", "prompt=v1,queue=slow")
    with afterlog.resume(sent):
        afterlog.span("job").end()
    assert labels(store) == {"run": {"prompt": "v2", "queue": "slow"}}


def test_a_subprocess_gets_the_labels_of_the_block(store):
    with afterlog.labels(models="a,b", user="u1"):
        subprocess.run(python("afterlog.span('child').end()"), env=afterlog.environ(), check=True)
    assert labels(store) == {"child": {"models": "a,b", "user": "u1"}}


def test_odd_labels_never_raise_and_secrets_are_masked(store, store_path, capfd):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    secret = "sk-" + "A1b2C3d4" * 4
    block = afterlog.labels(**{"a=b": 1, "odd": Unprintable(), "key": secret, "self": "me"})
    contextvars.copy_context().run(block.__enter__)
    block.__exit__(None, None, None)
    with block, afterlog.span("run") as run:
        afterlog.labels(password="plum" + "Orchard41")
        afterlog.score(run, "good", 1, comment=secret)
    assert set(labels(store)["run"]) == {"odd", "key", "self", "password"}
    assert secret.encode() not in stored_bytes(store_path)
    assert b"Orchard41" not in stored_bytes(store_path)
    assert "'a=b' is not one" in capfd.readouterr().err


def test_a_score_comes_at_any_time_and_the_latest_counts(store):
    with afterlog.span("run") as run:
        afterlog.score(None, "valid", True)
        afterlog.score(run, "helpful", 0)
    before = store.run()
    with afterlog.span("another run"):
        afterlog.score(run.run, "helpful", 0.5, comment="Better on a second look")
    afterlog.score(before, "short", False)
    after = store.run(run.run)
    assert after.scores == {"helpful": 0.5, "short": 0, "valid": 1}
    assert after.end_us == before.end_us
    assert store.run().scores == {}


@pytest.mark.parametrize(
    ("run", "value", "reason"),
    [
        ("a" * 8, 1, "whole id"),
        (None, 1, "whole id"),
        ("a" * 32, "good", "finite number"),
        ("a" * 32, float("nan"), "finite number"),
    ],
)
def test_a_score_that_is_not_valid_says_why(store, capfd, run, value, reason):
    afterlog.score(run, "helpful", value)
    assert reason in capfd.readouterr().err and store.runs() == []


def test_with_recording_off_nothing_is_written_or_said(store_path, monkeypatch, capfd):
    monkeypatch.setenv("AFTERLOG", "0")
    with afterlog.labels(user="u1"), afterlog.resume(f"00-{'a' * 32}-{'b' * 16}-01"):
        afterlog.score(afterlog.span("run").run, "helpful", 1)
        assert afterlog.traceparent() == ""
    assert not store_path.exists() and capfd.readouterr().err == ""


def git(*words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *words], text=True).strip()


def test_the_branch_and_commit_are_those_that_git_gives(store):
    here, other = Path.cwd(), Path.cwd().parent / "other"
    assert checkout(here) == {}
    git("init", "-q", "-b", "fix/login")
    assert checkout(here) == {"branch": "fix/login"}
    git("commit", "-q", "--allow-empty", "-m", "first")
    git("worktree", "add", "-q", "-b", "fix/log", other)
    git("-C", other, "commit", "-q", "--allow-empty", "-m", "second")
    first = {"branch": "fix/login", "commit": git("rev-parse", "HEAD")}
    second = {"branch": "fix/log", "commit": git("rev-parse", "fix/log")}
    assert (checkout(here / "src"), checkout(other)) == (first, second)
    git("pack-refs", "--all")
    assert (checkout(here), checkout(other)) == (first, second)

    afterlog.span("plain").end()
    with afterlog.labels(branch="mine"):
        afterlog.span("labelled").end()
    assert labels(store) == {"plain": first, "labelled": first | {"branch": "mine"}}
    git("checkout", "-q", "--detach")
    assert checkout(here) == {"commit": first["commit"]}


@pytest.mark.parametrize("damage", ["mkfifo .git", "mkdir .git; mkfifo .git/HEAD", "echo x >.git"])
def test_a_damaged_repository_gives_no_labels(damage):
    subprocess.run(["sh", "-c", damage], check=True)
    assert checkout(Path.cwd()) == {}
