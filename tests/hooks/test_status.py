"""`hooks status` says why hooks that are installed would not run."""

import json
from pathlib import Path

import pytest

from afterlog.formats.agents import agents_with_hooks, module_name
from afterlog.importing.hooks import install

CLAUDE, GEMINI, CODEX = "~/.claude/settings.json", "~/.gemini/settings.json", "~/.codex/config.toml"
RULES = "~/.gemini/trustedFolders.json"
TRUSTS_PROJECT = '[projects."{cwd}"]\ntrust_level = "trusted"'
NO_HOOKS = "[features]\nhooks = false"


@pytest.fixture(autouse=True)
def system_folder(monkeypatch):
    for agent in agents_with_hooks():
        name = module_name(agent.name, "settings.SYSTEM_FOLDER")
        monkeypatch.setattr(name, Path("etc").absolute())


def status(agent, files):
    for name, content in files.items():
        (path := Path(name).expanduser()).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text.replace("{cwd}", str(Path.cwd())), newline="\r\n")
    install.plan_install(agent).save()
    return install.status(agent)


@pytest.mark.parametrize(
    ("agent", "files", "named"),
    [
        ("claude-code", {CLAUDE: {"disableAllHooks": True}}, "disableAllHooks is true"),
        ("claude-code", {".claude/settings.local.json": {"disableAllHooks": True}}, "local.json"),
        ("claude-code", {"etc/managed-settings.json": {"allowManagedHooksOnly": True}}, "Managed"),
        ("claude-code", {"etc/managed-settings.d/a.json": {"disableAllHooks": True}}, "a.json"),
        ("claude-code", {CLAUDE: {"env": {"AFTERLOG": "0"}}}, "env.AFTERLOG"),
        ("codex", {CODEX: "\ufeff" + NO_HOOKS}, "features.hooks is false"),
        ("codex", {CODEX: "features.codex_hooks = false"}, "features.codex_hooks"),
        ("codex", {CODEX: TRUSTS_PROJECT, ".codex/config.toml": NO_HOOKS}, "project/.codex"),
        ("codex", {"etc/requirements.toml": "allow_managed_hooks_only = true"}, "requirements"),
        ("gemini-cli", {GEMINI: {"hooksConfig": {"disabled": ["afterlog"]}}}, "/hooks enable"),
        ("gemini-cli", {"etc/settings.json": {"hooksConfig": {"enabled": False}}}, "etc/settings"),
        (
            "gemini-cli",
            {".gemini/settings.json": '// mine\n{"hooksConfig": {"disabled": ["afterlog"]}}'},
            "project/.gemini",
        ),
    ],
)
def test_a_switch_is_named(agent, files, named):
    found = status(agent, files)
    assert found.state == "switched off"
    assert named in found.reason


@pytest.mark.parametrize(
    ("agent", "files", "state"),
    [
        (
            "claude-code",
            {
                CLAUDE: {"disableAllHooks": True},
                ".claude/settings.json": {"disableAllHooks": False},
            },
            "installed",
        ),
        ("claude-code", {CLAUDE: {"allowManagedHooksOnly": True}}, "installed"),
        ("claude-code", {".claude/settings.json": "{broken"}, "installed"),
        ("codex", {".codex/config.toml": NO_HOOKS}, "not trusted"),
        ("codex", {CODEX: "hooks = 3\nfeatures = []"}, "not trusted"),
        ("gemini-cli", {GEMINI: {"hooksConfig": {"disabled": ["other"]}}}, "installed"),
        ("gemini-cli", {RULES: {"/": "TRUST_FOLDER", "{cwd}": "DO_NOT_TRUST"}}, "not trusted"),
        ("gemini-cli", {RULES: {"/": "DO_NOT_TRUST", "{cwd}/a": "TRUST_PARENT"}}, "installed"),
    ],
)
def test_only_the_setting_that_wins_counts(agent, files, state):
    assert status(agent, files).state == state


def test_gemini_says_when_it_has_yet_to_ask_about_the_folder():
    assert "once you trust it" in status("gemini-cli", {}).reason
    assert status("gemini-cli", {RULES: {"{cwd}": "TRUST_FOLDER"}}).reason is None


def test_codex_trusts_each_hook_by_its_place_and_hash(monkeypatch):
    monkeypatch.setattr(install, "_events", lambda *_: ["PreToolUse"])
    monkeypatch.setattr("sys.executable", "/opt/caf\xe9/python")
    table = f'[hooks.state."{Path.home()}/.codex/hooks.json:pre_tool_use:0:0"]\n'
    # As Codex 0.177.4 works it out.
    digest = "sha256:0e141e968d586cc0b4e0e5d3fae4166bd70f3e9e3dbd2f3830de331f880c601e"
    trusted = f'{table}trusted_hash = "{digest}"\n'
    configs = ["", trusted, trusted.replace("sha256:", "sha256:0"), trusted + "enabled = false"]
    states = [status("codex", {CODEX: config}).state for config in configs]
    assert states == ["not trusted", "installed", "not trusted", "switched off"]


def test_the_command_prints_the_reason(cli, monkeypatch):
    cli("hooks", "install", "codex")
    assert "codex: You have not yet trusted them. Start Codex" in cli("hooks", "status").stdout
    monkeypatch.setenv("AFTERLOG", "0")
    (row,) = cli.json("hooks", "status", "codex")
    assert (row["state"], row["reason"]) == ("switched off", "AFTERLOG is off in this environment.")
