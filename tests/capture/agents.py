"""Running the four real coding agents under afterlog, against a scripted model and no network.

npm install --prefix FOLDER @anthropic-ai/claude-code @openai/codex @google/gemini-cli opencode-ai
PATH=FOLDER/node_modules/.bin:$PATH pytest -m external tests/capture
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hooks.test_agents import OFFLINE
from support import AFTERLOG, ROOT

KEY = "plain" + "WordsOfAKey0042"
"""The API key. No masking rule knows its shape."""

JOB = "echo fixed > notes.txt"
_COMMANDS = {
    "claude-code": ["claude", "--model", "claude-sonnet-4-5", "--allowedTools", "Bash", "-p"],
    "codex": [
        *("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"),
        *("--dangerously-bypass-hook-trust", "-m", "gpt-5.1", "-c", 'openai_base_url="{url}/v1"'),
    ],
    "gemini-cli": ["gemini", "--skip-trust", "--yolo", "-m", "gemini-2.5-flash", "-p"],
    "opencode": ["opencode", "run", "-m", "anthropic/claude-sonnet-4-5"],
}
_VARIABLES = {
    "claude-code": {"ANTHROPIC_BASE_URL": "{url}", "ANTHROPIC_API_KEY": KEY},
    "codex": {"CODEX_API_KEY": KEY},
    "gemini-cli": {"GOOGLE_GEMINI_BASE_URL": "{url}", "GEMINI_API_KEY": KEY},
    "opencode": {"ANTHROPIC_BASE_URL": "{url}/v1", "ANTHROPIC_API_KEY": KEY}
    | {"OPENCODE_DISABLE_MODELS_FETCH": "1"},
}
AGENTS = list(_COMMANDS)


def agent_command(agent, prompt):
    """The agent's words, once it is set up in the home folder. `{url}` stands for the model's."""
    if not shutil.which(program := _COMMANDS[agent][0]):
        pytest.skip(f"{program} is not on the PATH")
    if agent == "gemini-cli" and not (settings := Path.home() / ".gemini/settings.json").exists():
        settings.parent.mkdir(exist_ok=True)
        settings.write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    return [*_COMMANDS[agent], prompt]


def with_mock(argv, variables, job=JOB):
    """Run a command beside the model. Returns the process, and the usage of each reply."""
    with tempfile.NamedTemporaryFile() as usage:
        mock = [sys.executable, ROOT / "tests/hooks/mock_model.py", usage.name, job]
        environ = {name: value for name, value in (os.environ | variables).items() if value}
        done = subprocess.run([*OFFLINE, *mock, *argv], env=environ, capture_output=True, text=True)
        return done, json.loads(usage.read() or "[]")


def play(agent, *afterlog_words, prompt="Run the job", job=JOB, variables=None):
    """Run `afterlog WORDS -- AGENT` with `with_mock`. A variable that is None is not set."""
    argv = [AFTERLOG, *afterlog_words, "--", *agent_command(agent, prompt)]
    return with_mock(argv, _VARIABLES[agent] | (variables or {}), job)
