"""`afterlog hooks`, on settings files as people keep them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from importing.transcripts import Claude

from afterlog.formats.agents.claude.hooks import Payload
from afterlog.formats.agents.jsonc import Document
from afterlog.importing.hooks import install

THEIRS = """\
{
    // café: "not, a [value"
    "url": "https://example.com/*", /* kept */
    "hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "say done"}]}] // mine
    }
}
"""


@pytest.fixture(autouse=True)
def no_agent_on_the_path(store_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))


@pytest.fixture
def settings():
    (Path.home() / ".claude").mkdir()
    return Path.home() / ".claude" / "settings.json"


@pytest.mark.parametrize(
    "text",
    [
        THEIRS,
        "\ufeff" + THEIRS.replace("\n", "\r\n"),
        THEIRS.replace("\n", "\n\n").replace("    ", "\t").rstrip(),
        '{"model":"opus"}',
        '{\n  "model": "opus",\n}\n',
        '{\n  "model": "opus" // last\n}\n',
        "{\n  // nothing yet\n}\n",
        "{}",
    ],
)
def test_install_can_be_repeated_and_uninstall_restores_every_byte(settings, text):
    settings.write_bytes(text.encode())
    install.plan_install("claude-code").save()
    installed = settings.read_bytes().decode()
    assert Document(installed).value()["hooks"].keys() == Payload.events.keys()
    kept = iter(installed)
    assert all(character in kept for character in text)
    assert installed.count("\r") in (0, installed.count("\n"))
    assert install.plan_install("claude-code").after == installed
    assert install.plan_uninstall("claude-code").after == text


_TEXT = st.text('a/*",{]\\\n é', max_size=5)
_JSON = st.recursive(
    _TEXT | st.integers(), lambda v: st.lists(v) | st.dictionaries(_TEXT, v), max_leaves=8
)


@given(st.lists(_JSON, min_size=1, max_size=4), st.sampled_from([None, 2]), st.integers(0, 3))
def test_edits_change_only_their_own_value(items, indent, at):
    text = json.dumps({"list": items, "other": items}, indent=indent)
    document = Document(text.replace("\n", ' // ",]\n'))
    document.append(["list"], {"new": 1})
    document.remove(["list", at := at % len(items)])
    expected = [*items[:at], *items[at + 1 :], {"new": 1}]
    assert document.value() == {"list": expected, "other": items}


@pytest.mark.parametrize(
    ("config", "state"), [({"enabled": False}, "switched off"), (None, "installed")]
)
def test_status_reads_geminis_switch_whatever_stands_there(cli, config, state):
    (path := Path.home() / ".gemini/settings.json").parent.mkdir()
    path.write_text(json.dumps({"hooksConfig": config}))
    cli("hooks", "install", "gemini-cli")
    assert cli.json("hooks", "status", "gemini-cli")[0]["state"] == state


def test_the_command_shows_the_change_and_the_state(cli, settings):
    key = "sk-" + "ant-Zq81xWv27LmN4bTy90KdPe35RsUa"
    settings.write_text(json.dumps({"env": {"K": key}}))
    shown = cli("hooks", "install", "claude", "--dry-run").stdout
    assert '+    "PreToolUse": [' in shown
    assert key not in shown
    assert [row["state"] for row in cli.json("hooks", "status")] == ["not installed"] * 3
    cli("hooks", "install", env={"HOME": str(Path.home()), "PATH": ""})
    assert [row["state"] for row in cli.json("hooks", "status")][:2] == [
        "installed",
        "not installed",
    ]
    assert "/hooks" in cli("hooks", "install", "codex").stderr
    cli("hooks", "uninstall")
    assert json.loads(settings.read_text()) == {"env": {"K": key}}
    assert not (Path.home() / ".gemini").exists()
    assert "claude-code, codex" in cli("hooks", "install", "other", code=2).stderr


@pytest.mark.parametrize("text", [b'{"a": 1 "b"}', b"[]", b'{"hooks": {"Stop": 1}}', b"\xff\xfe{"])
def test_bad_settings_are_named_and_left_alone(cli, settings, text):
    settings.write_bytes(text)
    assert str(settings) in cli("hooks", "install", "claude-code", code=1).stderr
    assert settings.read_bytes() == text


def test_a_linked_file_stays_linked_and_keeps_its_mode(settings, tmp_path):
    (real := tmp_path / "dotfile").write_text("{}")
    real.chmod(0o640)
    settings.symlink_to(real)
    install.plan_install("claude-code").save()
    assert settings.is_symlink()
    assert (real.stat().st_mode & 0o777, "PreToolUse" in real.read_text()) == (0o640, True)


def test_hooks_of_a_removed_afterlog_are_harmless_and_get_replaced(settings, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/no such/pythön")
        install.plan_install("claude-code").save()
    (group,) = json.loads(settings.read_text())["hooks"]["Stop"]
    done = subprocess.run(group["hooks"][0]["command"], shell=True, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert install.status("claude-code").state == "out of date"
    install.plan_install("claude-code").save()
    assert install.status("claude-code").state == "installed"
    assert "no such" not in settings.read_text()


def test_the_installed_command_records_and_runs_none_of_the_projects_files(store, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", "elsewhere")
    Path("afterlog.py").write_text("open('ran', 'w')")
    install.plan_install("gemini-cli").save()
    (group,) = json.loads(Path("elsewhere/.gemini/settings.json").read_text())["hooks"][
        "BeforeAgent"
    ]
    payload = {"hook_event_name": "BeforeAgent", "session_id": "s", "prompt": "Fix it"}
    subprocess.run(group["hooks"][0]["command"], shell=True, input=json.dumps(payload).encode())
    assert store.run().name == "Fix it"
    assert not Path("ran").exists()


@pytest.mark.parametrize("seen_in", ["program", "transcript"])
def test_an_old_claude_code_is_given_only_events_that_it_knows(settings, seen_in):
    def become(version):
        if seen_in == "transcript":
            Claude().user(0, "Go", version=version).save(settings.parent / "projects/p/s.jsonl")
        else:
            Path("claude").write_text(f"#!/bin/sh\necho '{version} (Claude Code)'\n")
            Path("claude").chmod(0o700)

    install.plan_install("claude-code").save()
    become("2.1.77")
    install.plan_install("claude-code").save()
    events = json.loads(settings.read_text())["hooks"]
    assert "Stop" in events
    assert not {"StopFailure", "PostToolUseFailure", "PermissionRequest"} & events.keys()
    assert install.status("claude-code").state == "installed"
    become("2.1.101")
    assert install.status("claude-code").state == "out of date"
