"""Hooks and commands follow the agent's environment and project, whatever the agent passes on."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hooks.test_hook import BASH, claude_turn, payload, transcribe
from support import AFTERLOG, stored_bytes

import afterlog
from afterlog.formats.agents.gemini.environment import withheld_from_hook

SECRET = "plain" + "WordsOnly42"
AGENT = """
import os, subprocess, sys
line, *given = sys.argv[1:]
kept = {name: os.environ[name] for name in ("HOME", "PATH")}
kept |= dict.fromkeys(given, "1")
subprocess.run(["sh", "-c", line + "; true"], env=kept, check=True)
"""
"""Stands in for an agent that strips the environment of what it starts."""


def under_agent(line, given, variables, text=""):
    argv = [sys.executable, "-c", AGENT, line, *given]
    return subprocess.check_output(argv, env=os.environ | variables, input=text, text=True)


def prompt_hook(variables, given=("GEMINI_SESSION_ID",), agent="gemini-cli"):
    event = "BeforeAgent" if agent == "gemini-cli" else "UserPromptSubmit"
    text = payload(event, prompt=f"Log in with {SECRET} now")
    under_agent(f"{shlex.quote(AFTERLOG)} hook {agent}", given, variables, text)


def files(tmp_path):
    return [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("strict", [{"GITHUB_SHA": "abc"}, {"SURFACE": "Github"}])
@pytest.mark.parametrize("given", [["GEMINI_SESSION_ID"], []])
def test_recording_stays_off(strict, given, tmp_path):
    prompt_hook(strict | {"AFTERLOG": "0"}, given)
    assert files(tmp_path) == []


def test_the_store_the_scope_and_the_secrets_are_the_agents(store):
    prompt_hook({"GITHUB_SHA": "abc", "AFTERLOG_SCOPE": "ci", "DEPLOY_TOKEN": SECRET})
    run = store.run()
    assert run.scope == "ci"
    assert run.name.startswith("Log in with [masked: ")
    assert SECRET.encode() not in stored_bytes(store.path)


def test_the_users_own_masks_are_found(store, tmp_path):
    (folder := tmp_path / "config" / "afterlog").mkdir(parents=True)
    (folder / "afterlog.toml").write_text('[mask.patterns]\nmine = "plainWords\\\\w+"')
    prompt_hook({"GITHUB_SHA": "abc", "XDG_CONFIG_HOME": str(folder.parent)})
    assert store.run().name == "Log in with [masked: mine] now"


@pytest.mark.parametrize("place", [".env", "../.gemini/.env", "~/.gemini/.env"])
@pytest.mark.parametrize("form", ["{}={} # mine", 'export {}="{}"', "  {} = '{}'"])
def test_geminis_dotenv_file_counts_too(place, form, store):
    (path := Path(place).expanduser()).parent.mkdir(exist_ok=True)
    pairs = [("AFTERLOG_SCOPE", "ci"), ("DEPLOY_TOKEN", SECRET), ("AFTERLOG_DIR", "loses")]
    lines = ["\ufeff" + form.format(*pairs[0]), "", "# AFTERLOG=0", "EMPTY="]
    path.write_text("\r\n".join(lines + [form.format(*pair) for pair in pairs[1:]]))
    prompt_hook({"GITHUB_SHA": "abc"})
    assert store.run().scope == "ci"
    assert SECRET.encode() not in stored_bytes(store.path)


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_a_secret_that_another_agent_withholds_is_masked(agent, monkeypatch):
    monkeypatch.delenv("AFTERLOG_DIR")
    prompt_hook({"DEPLOY_TOKEN": SECRET}, [], agent)
    with afterlog.Store() as store:
        assert store.run().name.startswith("Log in with [masked: ")
    assert SECRET.encode() not in stored_bytes(Path.home())


def test_a_stripped_hook_that_cannot_see_its_agent_records_nothing(monkeypatch):
    for name in ("GEMINI_SESSION_ID", "GITHUB_ENV", "AFTERLOG"):
        monkeypatch.setenv(name, "1")
    assert withheld_from_hook({}) == {"AFTERLOG": "0"}


@pytest.mark.parametrize(("switch", "runs"), [("0", 0), ("1", 1)])
def test_a_command_follows_the_agents_settings_and_gets_none_of_its_secrets(
    switch, runs, store, tmp_path
):
    variables = {"GITHUB_SHA": "abc", "AFTERLOG": switch, "DEPLOY_TOKEN": SECRET}
    shown = under_agent(f"{shlex.quote(AFTERLOG)} run -- env", ["GEMINI_CLI"], variables)
    assert "GEMINI_CLI=1" in shown and SECRET not in shown
    assert len(store.runs()) == runs
    assert files(tmp_path / "home") == []


@pytest.mark.parametrize("mask", ['patterns.mine = "Build|make|built"', "content = false"])
def test_a_hook_uses_the_masks_of_its_sessions_project(mask, cli, store, tmp_path):
    """The hook runs in another folder, and the agent leaves the project half-way."""
    Path("afterlog.toml").write_text(f"[mask]\n{mask}\n")
    transcribe(*claude_turn(2))
    away = {"cwd": str(tmp_path)}
    for text in (
        payload("UserPromptSubmit", prompt="Build it"),
        payload("PreToolUse", **BASH, **away),
        payload("Stop", **away),
    ):
        cli("hook", "claude-code", input=text, cwd=Path.home())
    while store.run().model_calls < 2:
        continue
    assert not any(word in stored_bytes(store.path) for word in (b"Build", b'"make"', b"built"))
