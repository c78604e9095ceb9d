"""The four real coding agents, captured against a scripted model and then replayed in a copy.

`tests/capture/agents.py` says how to install them.
"""

import os
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
from capture.agents import AGENTS, agent_command, play
from hooks.test_agents import OFFLINE
from support import AFTERLOG

pytestmark = [pytest.mark.external, pytest.mark.parametrize("agent", AGENTS)]


@pytest.fixture
def capture(agent, store, tmp_path, monkeypatch):
    """Captures a job that names the folder, restores that, and moves into a copy of it."""

    def run(prompt="Run the job"):
        original = Path.cwd()
        Path("notes.txt").write_text("broken\n")
        shutil.copytree(original, tmp_path / "copy")
        job = f"cat {original}/notes.txt && echo fixed > {original}/notes.txt"
        done, _ = play(agent, "run", "--capture", prompt=prompt, job=job)
        assert Path("notes.txt").read_text() == "fixed\n", done.stderr
        Path("notes.txt").write_text("broken\n")
        monkeypatch.chdir(tmp_path / "copy")
        return store.run()

    yield run
    assert (tmp_path / "project/notes.txt").read_text() == "broken\n"


def replay(agent, run, *options, prompt="Run the job"):
    """With no model, no network and no key."""
    words = [word for word in agent_command(agent, prompt) if "{url}" not in word]
    if agent == "codex":
        words.remove("-c")
    argv = [*OFFLINE, AFTERLOG, "replay", getattr(run, "id", run), *options, "--", *words]
    environ = os.environ | {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
    done = subprocess.run(
        argv, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    print(done.stdout, done.stderr)
    return done


@pytest.mark.parametrize("prompt", ["Run the job", "Delegate the job"], ids=["alone", "sub-agent"])
def test_a_replay_in_a_copy_makes_the_same_edit_for_nothing(agent, capture, store, prompt):
    run = capture(prompt)
    spent = store.cost().total
    done = replay(agent, run, prompt=prompt)
    assert done.returncode == 0
    assert Path("notes.txt").read_text() == "fixed\n"
    store.import_files()  # the agent's own transcripts of both
    total = store.cost().total
    assert (total.tokens, total.cost_usd) == (spent.tokens, spent.cost_usd)


def test_a_fork_replays_the_edit_and_goes_live(agent, capture, store):
    run = capture()
    calls = [span for span in store.trace(run.id).spans if span.kind == "model"]
    done, live = play(agent, "replay", run.id, "--live-from", str(len(calls)), job="false")
    assert done.returncode == 0, done.stderr
    assert Path("notes.txt").read_text() == "fixed\n"
    assert len(live) == 1 and store.runs()[0].tokens.output == live[0]["output"]


def test_another_prompt_stops_the_agent_at_once(agent, capture, store):
    done = replay(agent, capture(), prompt="Run the task")
    assert done.returncode == 1 and "[-job-]{+task+}" in done.stderr
    assert Path("notes.txt").read_text() == "broken\n"
    requests = [s for s in store.trace(store.runs()[0].id).spans if s.kind in ("model", "attempt")]
    assert len(requests) == (2 if agent == "opencode" else 1)  # which also asks for a title


def test_a_tool_that_now_fails_is_a_departure(agent, capture):
    run = capture()
    Path("notes.txt").unlink()
    done = replay(agent, run)
    assert done.returncode == 1 and "now fails" in done.stderr


def test_a_file_from_another_month_replays_strictly_and_for_nothing(
    agent, capture, store, tmp_path
):
    run = capture()
    text = b"".join(store.export(run.id)).decode()
    today, then = run.start.astimezone(), run.start - timedelta(days=45)
    for form in ("%Y-%m-%d", "%A, %B %-d, %Y", "%a %b %d %Y", "%B %Y"):
        text = text.replace(today.strftime(form), then.strftime(form))
    assert then.strftime("%Y-%m-%d") in text
    (file := tmp_path / "run.ndjson").write_text(text)
    store.delete(run.id)
    shutil.rmtree(Path.home())
    Path.home().mkdir()
    assert replay(agent, file, "--strict").returncode == 0
    assert store.import_files().runs and store.cost().total.calls == 0
