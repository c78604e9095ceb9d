"""The real agents, with hooks installed by our command, against a scripted model and no network.

npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex @google/gemini-cli
PATH=FOLDER/node_modules/.bin:$PATH pytest -m external tests/hooks
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from support import AFTERLOG, stored_bytes

pytestmark = pytest.mark.external

OFFLINE = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]
PROVIDER = 'model_providers.mock={name="mock",base_url="{url}/v1",env_key="MOCK_KEY"}'
AGENTS = {
    "claude-code": (
        {"ANTHROPIC_BASE_URL": "{url}", "ANTHROPIC_API_KEY": "dummy"},
        ["claude", "--allowedTools", "Bash", "-p"],
    ),
    "codex": (
        {"MOCK_KEY": "dummy"},
        [
            *("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"),
            "--dangerously-bypass-hook-trust",  # stands in for the person's /hooks
            *("-m", "gpt-5.1", "-c", "model_provider=mock", "-c", PROVIDER),
        ],
    ),
    "gemini-cli": (
        {"GOOGLE_GEMINI_BASE_URL": "{url}", "GEMINI_API_KEY": "dummy"},
        ["gemini", "--skip-trust", "--yolo", "-m", "gemini-2.5-flash", "-p"],
    ),
}


def install(agent, cli):
    argv = AGENTS[agent][1]
    if not shutil.which(argv[0]):
        pytest.skip(f"{argv[0]} is not on the PATH")
    (Path.home() / ".gemini").mkdir()
    (Path.home() / ".gemini" / "settings.json").write_text(
        '{\n  // mine\n  "security": {"auth": {"selectedType": "gemini-api-key"}}\n}\n'
    )
    cli("hooks", "install", agent)


def play(agent, tmp_path, *words, without=None):
    variables, argv = AGENTS[agent]
    argv = [word for word in argv if word != without]
    job = f"{AFTERLOG} run --name job -- sh -c 'sleep 0.2; echo no font >&2; exit 3'"
    mock = [sys.executable, Path(__file__).with_name("mock_model.py"), tmp_path / "usage", job]
    subprocess.run([*OFFLINE, *mock, *argv, *words], env=os.environ | variables, check=True)


def run(agent, prompt, cli, store, tmp_path, *options):
    """The session and the job's span, once the tokens have been checked against the model's."""
    install(agent, cli)
    play(agent, tmp_path, *options, prompt)
    (session,) = store.runs(agent=agent)
    reported = json.loads((tmp_path / "usage").read_text())
    for _ in range(100):  # the last lines come after the hook
        session = store.run(session.id)
        if session.status == "ok" and session.model_calls == len(reported):
            break
        time.sleep(0.1)
    assert (session.name, session.scope) == (prompt, "project")
    assert (session.model_calls, session.open_spans) == (len(reported), 0)
    for count in ("input", "cache_read", "output"):
        assert getattr(session.tokens, count) == sum(reply[count] for reply in reported)
    trace = store.trace(session.id)
    (job,) = (span for span in trace.spans if span.kind == "command")
    assert job.error == "no font"
    return trace, job


@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_agent_is_recorded_once_with_the_models_own_tokens(agent, cli, store, tmp_path):
    trace, job = run(agent, "Run the job", cli, store, tmp_path)
    (tool,) = (span for span in trace.spans if span.kind == "tool")
    assert (tool.origin, tool.data["exit_code"], trace.parent(tool).name) == ("hook", 3, "turn")
    assert (job.parent, tool.status) == (tool.id, "error")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_real_sub_agent_sits_under_its_call(agent, cli, store, tmp_path):
    """Codex's has a copy of its parent's history, and runs the job from a script."""
    options = ["--enable", "code_mode"] if agent == "codex" else []
    trace, span = run(agent, "Delegate the job", cli, store, tmp_path, *options)
    above = []
    while span := trace.parent(span):
        above.append(span.kind)
    assert above == ["step"] * bool(options) + ["tool", "agent", "tool", "step", "agent"]


@pytest.mark.parametrize("given_in", ["environment", ".gemini/.env"])
@pytest.mark.parametrize("switch", ["0", "1"])
def test_gemini_in_github_actions(switch, given_in, cli, store, tmp_path, monkeypatch):
    secret = "plain" + "WordsOnly42"
    install("gemini-cli", cli)
    monkeypatch.setenv("GITHUB_SHA", "abc")
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    for name, value in {"AFTERLOG": switch, "DEPLOY_TOKEN": secret}.items():
        if given_in == "environment":
            monkeypatch.setenv(name, value)
        else:
            with open(Path.home() / given_in, "a") as file:
                print(f"{name}={value}", file=file)
    play("gemini-cli", tmp_path, f"Run the job with {secret}")
    assert len(store.runs()) == (2 if switch == "1" else 0)
    assert secret.encode() not in stored_bytes(store.path)
    assert not list(Path.home().glob(".local/share/afterlog/*"))


def trust_codex_hooks():
    """Does what the person's /hooks does, with the keys and hashes that Codex itself gives."""
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "t", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [os.getcwd()]}},
    ]
    argv = [*OFFLINE, "codex", "app-server"]
    with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, text=True) as server:
        for request in requests:
            print(json.dumps(request), file=server.stdin, flush=True)
            replies = map(json.loads, server.stdout)
            reply = next(one for one in replies if one.get("id") == request["id"])
    with open(Path.home() / ".codex/config.toml", "a") as file:
        for hook in reply["result"]["data"][0]["hooks"]:
            file.write(f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


OFF = '{"disableAllHooks": true}'
NO_HOOKS = "[features]\nhooks = false\n"


@pytest.mark.parametrize(
    ("agent", "files", "state"),
    [
        ("claude-code", {".claude/settings.json": OFF}, "switched off"),
        ("claude-code", {".claude/settings.json": '{"env": {"AFTERLOG": "0"}}'}, "switched off"),
        (
            "claude-code",
            {
                ".claude/settings.json": OFF,
                ".claude/settings.local.json": OFF.replace("true", "false"),
            },
            "installed",
        ),
        ("codex", {}, "not trusted"),
        ("codex", {}, "installed"),
        ("codex", {"~/.codex/config.toml": NO_HOOKS}, "switched off"),
        ("codex", {"~/.codex/config.toml": "[features]\ncodex_hooks = false\n"}, "switched off"),
        (
            "codex",
            {
                "~/.codex/config.toml": '[projects."{cwd}"]\ntrust_level = "trusted"\n',
                ".codex/config.toml": NO_HOOKS,
            },
            "switched off",
        ),
        *[
            ("gemini-cli", {".gemini/settings.json": json.dumps({"hooksConfig": config})}, state)
            for config, state in [
                ({"disabled": ["afterlog"]}, "switched off"),
                ({"enabled": False}, "switched off"),
                ({"disabled": ["other"]}, "installed"),
            ]
        ],
    ],
)
def test_status_says_what_the_real_agent_does(
    agent, files, state, cli, store, tmp_path, monkeypatch
):
    install(agent, cli)
    monkeypatch.setenv("GEMINI_CLI_TRUST_WORKSPACE", "true")
    if agent == "codex" and state != "not trusted":
        trust_codex_hooks()
    for name, text in files.items():
        (path := Path(name).expanduser()).parent.mkdir(exist_ok=True)
        with open(path, "a") as file:
            file.write(text.replace("{cwd}", os.getcwd()))
    assert cli.json("hooks", "status", agent)[0]["state"] == state
    play(agent, tmp_path, "Run the job", without="--dangerously-bypass-hook-trust")
    assert len(store.runs(agent=agent)) == (state == "installed")
