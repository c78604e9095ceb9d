"""Each real coding agent, captured. See `agents.py` for how to install them."""

import base64
import json
import sys
import time
from pathlib import Path

import pytest
from capture.agents import AGENTS, KEY, agent_command, play, with_mock
from capture.in_process import model_calls
from hooks.test_agents_without_hooks import VARIABLES
from support import AFTERLOG, stored_bytes

pytestmark = pytest.mark.external


def assert_counted_once(agent, store, done, reported, prompt):
    """The command's run and its session each show the model's own tokens, and the store has one."""
    assert (done.returncode, Path("notes.txt").read_text()) == (0, "fixed\n"), done.stderr
    assert "afterlog: s" not in done.stderr  # "saw no model call", "some calls may be missing"
    (command,) = (run for run in store.runs() if run.session and run.model_calls)
    calls = model_calls(store, command.session)
    conversation = [call for call in calls if "aside" not in call.data]
    assert all(call.origin and call.data["tools"] and not call.duplicate for call in conversation)
    for count in ("input", "cache_read", "output"):
        expected = sorted(reply[count] for reply in reported)
        assert sorted(getattr(call.usage, count) for call in conversation) == expected
    session, total = store.trace(command.session).run, store.cost().total
    assert (session.agent, session.tokens) == (agent, command.tokens)
    assert total.calls == session.model_calls == len(calls)
    for cost in (total, session, store.context(session.id), store.context(command.id)):
        assert cost.cost_usd == pytest.approx(command.cost_usd)
    for run in (session, command):
        said = [message for message in store.transcript(run.id).messages if not message.depth]
        assert prompt in said[0].text and said[-1].text == "Done."
    assert [message.kind for message in store.transcript(session.id).messages].count("prompt") == 1
    assert KEY.encode() not in stored_bytes(store.path)


@pytest.mark.parametrize("prompt", ["Run the job", "Delegate the job"])
@pytest.mark.parametrize("agent", AGENTS)
def test_captured_and_then_imported(agent, prompt, store):
    done, reported = play(agent, "run", "--capture", prompt=prompt)
    store.import_files()
    assert_counted_once(agent, store, done, reported, prompt)


@pytest.mark.parametrize("agent", AGENTS[:3])
def test_captured_while_its_hooks_record_it(agent, cli, store):
    agent_command(agent, "")
    cli("hooks", "install", agent)
    done, reported = play(agent, "run", "--capture")
    while any(run.status != "ok" for run in store.runs()):  # the last lines come after the hook
        time.sleep(0.1)
    assert_counted_once(agent, store, done, reported, "Run the job")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_refused_call_is_one_span(agent, store):
    done, _ = play(agent, "run", "--capture", prompt="Be refused")
    store.import_files()
    (session,) = (run.session for run in store.runs() if run.session)
    (call,) = (call for call in model_calls(store, session) if "aside" not in call.data)
    assert (done.returncode, store.trace(session).run.status) == (1, "error")
    assert call.error.endswith("Your credit balance is too low")


def test_claude_codes_settings_beat_its_variable_and_a_login_works(store):
    """The variable names a port where nothing listens."""
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": "{url}"}})
    save = f"mkdir ~/.claude; echo '{settings}' >~/.claude/settings.json"
    capture = [AFTERLOG, "run", "--capture", "--", *agent_command("claude-code", "Run the job")]
    variables = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "CLAUDE_CODE_OAUTH_TOKEN": KEY}
    done, reported = with_mock(["sh", "-c", f'{save}; exec "$@"', "sh", *capture], variables)
    store.import_files()
    assert_counted_once("claude-code", store, done, reported, "Run the job")


def test_opencode_with_a_provider_of_its_own_and_reasoning_tokens(store):
    argv = [*agent_command("opencode", "")[:2], "Run the job"]
    variables = {name: value for name, value in VARIABLES.items() if name.startswith("OPENCODE")}
    done, reported = with_mock([AFTERLOG, "run", "--capture", "--", *argv], variables)
    store.import_files()
    assert_counted_once("opencode", store, done, reported, "Run the job")


TO_THE_MOCK = """
import sys
from afterlog.capture.command import Capture
from afterlog.cli.wrapping import run

def to_the_mock(request):
    with open("sent", "a") as file:
        print(request.method, request.url, request.headers.get("content-encoding"), file=file)
    return request._replace(url=sys.argv[1] + "/" + request.url.split("/", 3)[3])

run(sys.argv[2:], interposer=Capture(to_the_mock))
"""


def test_codex_with_a_chatgpt_login_and_no_address_of_its_own(store):
    claims = {
        "https://api.openai.com/auth": {"chatgpt_account_id": "a", "chatgpt_plan_type": "pro"}
    }
    payload = base64.urlsafe_b64encode(json.dumps(claims | {"exp": 2**32}).encode()).rstrip(b"=")
    jwt = f"e30.{payload.decode()}.{KEY}"
    tokens = {"id_token": jwt, "access_token": jwt, "refresh_token": KEY, "account_id": "a"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2999-01-01T00:00:00Z"}
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex/auth.json").write_text(json.dumps(login))
    argv = [*agent_command("codex", "")[:-3], "Run the job"]
    done, reported = with_mock([sys.executable, "-c", TO_THE_MOCK, "{url}", *argv], {})
    store.import_files()
    assert_counted_once("codex", store, done, reported, "Run the job")
    posts = [line for line in Path("sent").read_text().splitlines() if line.startswith("POST")]
    assert posts == ["POST https://chatgpt.com/backend-api/codex/responses zstd"] * 2
