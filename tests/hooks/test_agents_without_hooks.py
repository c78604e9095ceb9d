"""The real agents that afterlog only imports, against a scripted model and no network.

npm install --prefix FOLDER opencode-ai @github/copilot @earendil-works/pi-coding-agent \
    @qwen-code/qwen-code
PATH=FOLDER/node_modules/.bin:$PATH pytest -m external tests/hooks

They need Node.js 22, for the install too: under an older one, npm picks old versions.
OpenCode 2, the command `opencode2`, is the package @opencode/cli.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hooks.test_agents import OFFLINE
from support import AFTERLOG

pytestmark = pytest.mark.external

OPENCODE_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "options": {"baseURL": "{url}/v1", "apiKey": "dummy"},
    "models": {"gpt-4.1": {}},
}
PI_PROVIDER = {"baseUrl": "{url}/v1", "api": "openai-completions", "apiKey": "dummy"}
VARIABLES = {
    "OPENCODE_CONFIG_CONTENT": json.dumps(
        {"model": "mock/gpt-4.1", "provider": {"mock": OPENCODE_PROVIDER}}
    ),
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "COPILOT_PROVIDER_BASE_URL": "{url}/v1",
    "COPILOT_MODEL": "gpt-4.1",
    "COPILOT_OFFLINE": "true",
    "PI_MODELS": json.dumps({"providers": {"mock": PI_PROVIDER | {"models": [{"id": "gpt-4.1"}]}}}),
    "OPENAI_BASE_URL": "{url}/v1",
    "OPENAI_API_KEY": "dummy",
    "OPENAI_MODEL": "gpt-4.1",
}
PI_SETUP = 'mkdir -p ~/.pi/agent && echo "$PI_MODELS" > ~/.pi/agent/models.json && exec "$@"'
PROGRAMS = {
    "opencode": ("opencode", ["opencode", "run"]),
    "opencode2": ("opencode", ["opencode2", "run", "--standalone"]),
    "copilot": ("copilot-cli", ["copilot", "--allow-all", "-p"]),
    "pi": ("pi", ["sh", "-c", PI_SETUP, "sh", "pi", "--model", "mock/gpt-4.1", "-p"]),
    "qwen": ("qwen-code", ["qwen", "--yolo", "--auth-type", "openai", "-p"]),
}


def run(program, prompt, store, tmp_path):
    """The session and its shell call, once the tokens have been checked against the model's."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the PATH")
    agent, argv = PROGRAMS[program]
    job = f"{AFTERLOG} run --name job -- sh -c 'sleep 0.2; echo no font >&2; exit 3'"
    mock = [sys.executable, Path(__file__).with_name("mock_model.py"), tmp_path / "usage", job]
    subprocess.run([*OFFLINE, *mock, *argv, prompt], env=os.environ | VARIABLES, check=True)
    result = store.import_files()
    assert (result.problems, result.skipped) == ([], {})
    (session,) = store.runs(agent=agent)
    reported = json.loads((tmp_path / "usage").read_text())
    assert (session.status, session.scope, session.model) == ("ok", "project", "gpt-4.1")
    assert (session.model_calls, session.open_spans) == (len(reported), 0)
    for count in ("input", "cache_read", "output"):
        assert getattr(session.tokens, count) == sum(reply[count] for reply in reported)
    trace = store.trace(session.id)
    (shell,) = (span for span in trace.spans if span.kind == "tool" and span.status == "error")
    assert shell.data["exit_code"] == 3
    return trace, shell


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_real_agent_is_imported_with_the_models_own_tokens(program, store, tmp_path):
    trace, shell = run(program, "Run the job", store, tmp_path)
    assert (trace.parent(shell).name, trace.parent(shell).depth) == ("turn", 1)
    if program != "opencode":  # version 1 does not tell a command its session
        assert [span.name for span in trace.children(shell)] == ["job"]


@pytest.mark.parametrize("program", [program for program in PROGRAMS if program != "pi"])
def test_a_real_sub_agent_sits_under_its_call(program, store, tmp_path):
    trace, span = run(program, "Delegate the job", store, tmp_path)
    above = []
    while span := trace.parent(span):
        above.append(span.kind)
    assert above == ["agent", "tool", "step", "agent"]
