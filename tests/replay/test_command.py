"""`afterlog replay`, and the runs and files that it reads."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from integrations.model_server import ModelServer
from replay.programs import ask, calls, client, says
from support import ROOT, python, span, write

import afterlog

AGENT = ["--", sys.executable, ROOT / "tests/replay/agent.py"]


def git(*words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


def live(server):
    return os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "real"}


@pytest.fixture
def run(cli, store, tmp_path, monkeypatch):
    """A captured run that edited `a` in a repository. The test goes on in a clean copy."""
    Path("a").write_text("first")
    for words in (["init"], ["add", "a"], ["commit", "-m", "First"]):
        git(*words)
    shutil.copytree(".", tmp_path / "copy")
    with ModelServer() as server:
        server.answers = [calls({"path": str(Path.cwd() / "a")}), says("Done")]
        cli("run", "--capture", *AGENT, "Edit it", env=live(server))
    Path("a").write_text("original")
    monkeypatch.chdir(tmp_path / "copy")
    yield store.run().id
    assert (tmp_path / "project/a").read_text() == "original"


def test_a_replay_in_a_copy_is_a_free_run_that_diff_finds_the_same(cli, store, run):
    spent = store.cost().total
    done = cli("replay", run[:8], "--strict", *AGENT, "Edit it")
    assert done.stdout == "Done\n" and Path("a").read_text() == "edited"
    assert f"Tools really run, in {Path.cwd()}" in done.stderr and "starting" not in done.stderr
    assert f"it will name {Path.cwd()}" in done.stderr
    _, *words = shlex.split(re.search(r"\$ (.*)", done.stderr)[1])
    assert words[0] == "diff" and "No divergence" in cli(*words).stdout
    total = store.cost().total
    assert (total.cost_usd, total.calls, total.duplicate_calls) == (spent.cost_usd, 2, 2)
    assert [each.id for each in store.runs(where=[f"replay_of={run}"])] == [store.runs()[0].id]

    git("commit", "-am", "Second")
    Path("b").touch()
    done = cli("replay", run, *AGENT, "Edit it")
    assert "began at commit" in done.stderr and "has uncommitted changes" in done.stderr
    assert "the result of read changed.\n  [-first-]{+edited+}" in done.stderr


def test_a_departure_exits_with_1_and_never_goes_live(cli, store, run):
    with ModelServer() as server:
        done = cli("replay", run, *AGENT, "Edit \x1b[2Jthat", env=live(server), code=1)
        other = python(
            """
            import os, urllib.request
            assert os.environ["OPENAI_API_KEY"] != "real"
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/images/generations", b"{}")
            """
        )
        unused = cli("replay", run, "--", *other, env=live(server), code=1)
    assert done.stdout.startswith("400") and "\x1b" not in done.stderr
    assert "call 1: the prompt changed.\n  Edit [-it-]{+" in done.stderr
    assert "Error 404" in unused.stderr and "2 recorded calls unused" in unused.stderr
    assert server.requests == [] and [each.status for each in store.runs()[:2]] == ["error"] * 2


def test_a_fork_from_a_file_goes_live_with_another_model(cli, store, run, tmp_path):
    cli("export", run, "-o", file := tmp_path / "run.ndjson")
    store.delete(run)
    assert re.search(r"1 .*→ read\n +2 .*“Done”", cli("replay", file, "--list").stdout)
    with ModelServer() as server:
        server.answers = [says("Better")]
        options = ["--live-from", 2, "--model", "n"]
        done = cli("replay", file, *options, *AGENT, "Edit it", env=live(server))
    ((_, headers, body),) = server.requests
    assert (json.loads(body)["model"], headers["authorization"]) == ("n", "Bearer real")
    assert "result" in {item.kind for item in store.context().items}
    assert done.stdout == "Better\n" and f"afterlog import {file}" in done.stderr
    assert (store.cost().total.calls, store.cost().total.duplicate_calls) == (1, 1)


def test_a_program_with_its_address_in_its_code_and_its_own_exit_code(cli, store):
    with ModelServer() as server:
        server.answers = [says("old"), says("new")]
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
        program = python(
            f"""
            import urllib3
            afterlog.instrument()
            reply = urllib3.request("POST", "{server.url}/chat/completions", json={body})
            print(reply.json()["choices"][0]["message"]["content"])
            raise SystemExit(3)
            """
        )
        subprocess.run(program, capture_output=True)
        run = store.run().id
        assert cli("replay", run, "--", *program, code=3).stdout == "old\n"
        assert (
            "cannot go live" in cli("replay", run, "--live-from=1", "--", *program, code=1).stderr
        )
    assert len(server.requests) == 1 == store.cost().total.calls


def test_a_captured_run_replays_in_python_and_diff_finds_it_the_same(store, run):
    with afterlog.replay(run, strict=True) as replay:
        messages = [{"role": "user", "content": "Edit it"}]
        create = partial(client("http://127.0.0.1:9").chat.completions.create, model="m")
        messages.append(create(messages=messages).choices[0].message.to_dict())
        messages.append({"role": "tool", "tool_call_id": "call_0", "content": "first"})
        assert create(messages=messages).choices[0].message.content == "Done"
    assert store.diff(run, replay.run).first_divergence is None


def test_the_command_is_never_taken_from_the_run(cli, run):
    assert "never takes it from the run" in cli("replay", run, code=2).stderr
    assert Path("a").read_text() == "first"


def hello(server):
    return ask(server, "Hi")


def refusal(source):
    with pytest.raises(afterlog.AfterlogError) as error, afterlog.replay(source):
        pytest.fail("it started")
    return str(error.value)


def test_a_run_without_requests_gets_a_clear_message(record, store, store_path, monkeypatch):
    write(store_path, span(1, "chat", 0, 1, kind="model"), span(2, "job", 0, 1, run=2))
    assert "does not hold the requests" in refusal("1a") and "no model calls" in refusal("2a")
    assert "No run starts with" in refusal("3a") and "no file a.ndjson" in refusal("a.ndjson")
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    assert "content off" in refusal(record(hello, says("ok"))[1])


@pytest.mark.parametrize("format", ["ndjson", "otlp"])
def test_a_file_as_it_is_saved_with_recording_off(record, store, monkeypatch, format):
    server, run = record(hello, says("long " * 500))
    text = b"".join(store.export(run, format=format))
    Path("run.json").write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"))
    monkeypatch.setenv("AFTERLOG", "0")
    monkeypatch.setenv("AFTERLOG_CONTENT", "0")
    with afterlog.replay(Path("run.json")) as replay:
        assert hello(server) == server.result
    assert replay.run is None and len(store.runs()) == 1


def test_a_file_that_is_damaged_or_is_no_run(record, store):
    exports = [b"".join(store.export(record(hello, says("long " * 500))[1])) for _ in range(2)]
    without_content = re.sub(rb'(?m)^\{"\$afterlog.*\n', b"", exports[0])
    for content, told in [
        (b"".join(exports), "holds 2 runs"),
        (without_content, "is damaged"),
        (b"Dear diary\n", "Cannot replay"),
    ]:
        Path("run.ndjson").write_bytes(content)
        assert told in refusal("run.ndjson")


def test_a_call_that_was_in_flight_at_a_kill_is_where_to_go_live(store_path):
    request = {"api": "chat.completions", "parameters": {"model": "m"}}
    request["input"] = [{"role": "user", "content": "Hi"}]
    write(store_path, span(1, "chat", 0, None, kind="model", data=request))
    with (
        pytest.raises(afterlog.ReplayMismatch, match="had not come when the recording ended"),
        ModelServer() as server,
        afterlog.replay("1a"),
    ):
        hello(server)


def test_a_replay_joins_the_run_of_the_pytest_fixture(record, store, request):
    server, run = record(hello, says("ok"))
    recording = request.getfixturevalue("afterlog_run")
    with afterlog.replay(run, store=store.path):
        hello(server)
    recording.assert_count({"kind": "model"}, min=1, max=1)


def test_a_replay_never_adds_to_the_run_that_it_plays(record, store, cli, monkeypatch):
    monkeypatch.setenv("AFTERLOG_RUN", "nightly")
    server, run = record(hello, says("ok"))
    with afterlog.replay("nightly") as replay:
        hello(server)
    cli("replay", "nightly", *AGENT, "Hi")
    assert replay.run != run and sorted(each.spans for each in store.runs()) == [1, 2, 2]


@pytest.mark.parametrize(
    ("call", "names"),
    [
        ({"api": "chat.completions", "server": "api.groq.com"}, "GROQ_API_KEY OPENAI_API_KEY"),
        ({"api": "converse", "provider": "aws"}, "AWS_BEARER_TOKEN_BEDROCK"),
        ({"api": "messages"}, "ANTHROPIC_API_KEY"),
        ({"api": "messages", "agent": "claude-code"}, ""),
    ],
)
def test_only_the_recorded_providers_get_a_key_and_a_login_needs_none(store_path, call, names):
    (Path.home() / ".claude.json").write_text('{"oauthAccount": {}}')
    write(store_path, span(1, "chat", 0, None, kind="model", data=call))
    before = set(os.environ) | {"AFTERLOG_RUN", "AFTERLOG_LABELS"}
    with afterlog.replay("1a"):
        assert sorted(set(os.environ) - before) == names.split()
