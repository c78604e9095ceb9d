"""What `afterlog hook` records, alone and together with a transcript."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import AFTERLOG, T0, stored_bytes

from afterlog.formats.agents import PACKAGES, agents_with_hooks, module_name
from afterlog.formats.transcript.ids import session_run, tool_span
from afterlog.importing.hooks.receive import receive
from afterlog.model.times import SECOND, format_timestamp, now
from afterlog.storage.lock import locked

BASH = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "call_1"}
SHELL = {"tool_name": "run_shell_command", "tool_input": {"command": "make"}}


def ts(at, since=T0):
    return format_timestamp(since + round(at * SECOND))


def payload(event, **fields):
    common = {"session_id": "s1", "cwd": str(Path.cwd())}
    common["transcript_path"] = str(Path.home() / "transcript.jsonl")
    return json.dumps(common | {"hook_event_name": event} | fields)


def hook(agent, at, event, **fields):
    receive(payload(event, **fields).encode(), agent, T0 + round(at * SECOND))


def transcribe(*rows):
    with open(Path.home() / "transcript.jsonl", "a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def claude_turn(result_at, since=T0):
    def row(kind, at, content, **message):
        place = {"uuid": f"u{at}", "parentUuid": None, "sessionId": "s1", "cwd": str(Path.cwd())}
        message |= {"role": kind, "content": content}
        return place | {"type": kind, "timestamp": ts(at, since), "message": message}

    usage = {"model": "m", "usage": {"input_tokens": 5, "output_tokens": 2}}
    use = {"type": "tool_use", "id": "call_1", "name": "Bash", "input": BASH["tool_input"]}
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "built"}
    done = [{"type": "text", "text": "Done"}]
    return [
        row("user", 0, "Build it"),
        row("assistant", 0.9, [use], id="m1", stop_reason="tool_use", **usage),
        row("user", result_at, [result]),
        row("assistant", result_at + 1, done, id="m2", stop_reason="end_turn", **usage),
    ]


def of_kind(store, kind, run=None):
    return [span for span in store.trace(run).spans if span.kind == kind]


def test_a_tools_start_is_recorded_when_it_starts(cli, store):
    done = cli("hook", input="\ufeff" + payload("PreToolUse", **BASH) + "\r\n")
    assert (done.stdout, done.stderr) == ("", "")
    trace = store.trace()
    root, tool = trace.spans
    assert (root.kind, root.agent, trace.run.scope) == ("agent", "claude-code", "project")
    assert (tool.name, tool.status, tool.data["input"]) == (
        "Bash",
        "unfinished",
        {"command": "make"},
    )


@pytest.mark.parametrize("asked", [True, False])
def test_hooks_30_seconds_apart_around_50_ms_of_work(store, asked):
    hook("claude-code", 1, "PreToolUse", **BASH)
    if asked:
        hook("claude-code", 1.1, "PermissionRequest", **BASH | {"tool_use_id": None})
    for _ in range(2):
        hook("claude-code", 31, "PostToolUse", duration_ms=50, tool_response="built", **BASH)
    time = store.report().as_json()["time_ms"]
    assert (time["tool"], time["wait"]) == (50, 29_950)
    assert of_kind(store, "wait")[0].name == ("permission" if asked else "tool start")
    assert of_kind(store, "tool")[0].data["output"] == "built"


def test_a_call_that_did_not_wait_has_only_its_own_time(store):
    hook("claude-code", 1, "PreToolUse", **BASH)
    error = "Exit code 2\nmake: no such target"
    hook("claude-code", 1.1, "PostToolUseFailure", duration_ms=7, error=error, **BASH)
    _, tool = store.trace().spans
    assert (tool.duration_ms, tool.status, tool.data["exit_code"]) == (7, "error", 2)
    assert "no such target" in tool.error


def test_the_question_goes_to_the_parallel_call_that_it_is_about(store):
    other = BASH | {"tool_input": {"command": "ls"}, "tool_use_id": "call_2"}
    hook("claude-code", 1, "PreToolUse", **BASH)
    hook("claude-code", 2, "PreToolUse", **other)
    hook("claude-code", 3, "PermissionRequest", **BASH | {"tool_use_id": None})
    assert [s.data.get("asked_permission") for s in of_kind(store, "tool")] == [True, None]


@pytest.mark.parametrize("import_first", [True, False])
def test_hook_and_transcript_give_one_span(cli, store, import_first):
    transcribe(*claude_turn(result_at=31.1))
    if import_first:
        cli("import", Path.home() / "transcript.jsonl")
    hook("claude-code", 0.1, "UserPromptSubmit", prompt="Something later")
    hook("claude-code", 1, "PreToolUse", **BASH)
    hook("claude-code", 31, "PostToolUse", duration_ms=50, tool_response={"stdout": "b"}, **BASH)
    cli("hook", "claude-code", input=payload("Stop"))
    while (trace := store.trace()).run.status != "ok":
        continue
    (tool,) = of_kind(store, "tool")
    assert (trace.run.name, trace.run.start_us, trace.run.tokens.input) == ("Build it", T0, 10)
    assert (trace.parent(tool).name, tool.data["output"]) == ("turn", "built")
    assert store.report().as_json()["time_ms"]["tool"] == 50


def test_a_slow_import_goes_on_without_the_agent_and_takes_late_lines(cli, store, store_path):
    *early, last = claude_turn(result_at=2)
    transcribe(*early)
    with locked(store_path, "import"):
        cli("hook", input=payload("Stop"))
        assert store.runs() == []
    while not store.runs():
        continue
    transcribe(last)
    while store.run().model_calls < 2:
        continue


def test_codex_takes_the_outcome_and_the_real_time_from_its_transcript(store):
    item = {"type": "CommandExecution", "id": "call_1", "status": "failed", "exit_code": 2}
    item["duration"] = {"secs": 1, "nanos": 0}
    transcribe({"payload": {"item": item}}, {"payload": {"call_id": "call_1"}})
    hook("codex", 1, "PreToolUse", **BASH)
    hook("codex", 1.1, "PermissionRequest", tool_name="Bash", tool_input={"why": "network"})
    hook("codex", 11, "PostToolUse", tool_response="", **BASH)
    _, tool, wait = store.trace().spans
    assert (tool.status, tool.duration_ms) == ("error", 10_000)
    assert (wait.name, wait.duration_ms) == ("permission", 9000)


def test_codex_never_calls_a_call_ok_that_its_transcript_has_yet_to_judge(store):
    transcribe({"type": "session_meta"})
    hook("codex", 1, "PreToolUse", **BASH)
    hook("codex", 2, "PostToolUse", tool_response="", **BASH)
    assert of_kind(store, "tool")[0].status == "unfinished"


def test_geminis_identical_calls_get_their_own_ids(store):
    planned = {"name": "run_shell_command", "args": {"command": "make"}, "status": "scheduled"}
    transcribe({"id": "m", "toolCalls": [planned | {"id": "a"}, planned | {"id": "b"}]})
    for at, told in ((1, "Output: fine"), (5, "Output: no\nExit Code: 3"), (9, "not planned")):
        hook(None, at, "BeforeTool", **SHELL)
        hook(None, at + 2, "AfterTool", tool_response={"llmContent": told}, **SHELL)
    assert [(s.id, s.status, s.duration_ms) for s in of_kind(store, "tool")] == [
        (tool_span("a"), "ok", 2000),
        (tool_span("b"), "error", 2000),
    ]


def test_the_store_and_scope_are_those_of_the_folder_that_the_session_began_in(cli, monkeypatch):
    monkeypatch.delenv("AFTERLOG_DIR")
    (project := Path.home() / "café" / ".afterlog").mkdir(parents=True)
    hook("claude-code", 0, "UserPromptSubmit", prompt="Go", cwd=str(project.parent))
    hook("claude-code", 1, "PreToolUse", cwd="/", **BASH)
    (run,) = cli.json("runs", "--store", project)
    assert (run["name"], run["scope"], run["tool_calls"]) == ("Go", "café", 1)


def test_a_folder_with_a_secret_in_its_path_is_known_again_but_not_noted(store_path):
    key = "sk-" + "ant-Zq81xWv27LmN4bTy90KdPe35RsUa"
    (inner := Path.cwd() / key / "shop" / "src").mkdir(parents=True)
    hook("claude-code", 0, "UserPromptSubmit", prompt="Go", cwd=str(inner.parent))
    hook("claude-code", 1, "PreToolUse", cwd=str(inner), **BASH)
    (link,) = filter(Path.is_symlink, Path.home().rglob("*"))
    assert key not in str(link.readlink())
    (scope,) = (store_path / "traces").iterdir()
    assert scope.name.startswith("shop@")


def test_a_key_with_two_slashes_in_a_row_names_no_scope_and_no_link(tmp_path):
    body = "Zq81xWv27LmN4bTy90KdPe35RsUa" * 3
    hook("claude-code", 0, "UserPromptSubmit", prompt="Go", cwd="/shop/1/" + "/0" + body)
    names = [path.readlink() if path.is_symlink() else path for path in tmp_path.rglob("*")]
    assert body not in repr(names) and body.encode() not in stored_bytes(tmp_path)


def test_a_payloads_secrets_are_in_no_file(store, tmp_path):
    key = "sk-" + "ant-Zq81xWv27LmN4bTy90KdPe35RsUa"
    hook("claude-code", 0, "UserPromptSubmit", prompt=f"use {key}")
    hook("claude-code", 1, "PreToolUse", **BASH | {"tool_input": {"command": f"x \ud800 {key}"}})
    assert store.run().tool_calls == 1
    assert key.encode() not in stored_bytes(tmp_path)


@pytest.mark.parametrize(
    ("words", "text", "variables"),
    [
        ([], "", {}),
        (["claude-code", "extra"], '{"hook_event_name": ', {}),
        (["--unknown"], "[" * 100_000, {}),
        ([], {"cursor_version": "2"}, {}),
        ([], {"hook_event_name": "Unheard"}, {}),
        ([], {}, {"AFTERLOG": "0"}),
        ([], {}, {"AFTERLOG_DIR": "/dev/null/store", "HOME": "/dev/null"}),
    ],
    ids=range(7),
)
def test_whatever_happens_it_is_silent_and_exits_0(
    cli, store_path, monkeypatch, words, text, variables
):
    text = text if isinstance(text, str) else payload("PreToolUse", **BASH | text)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = cli("hook", *words, input=text)
    assert (done.stdout, done.stderr, store_path.exists()) == ("", "", False)


@pytest.mark.parametrize("event", ["tool starts", "tool ends"])
@pytest.mark.parametrize("agent", agents_with_hooks(), ids=lambda agent: agent.name)
def test_a_tool_hook_loads_only_the_recording_path_and_its_own_agent(agent, event, store_path):
    name = next(name for name, kind in agent.payload_type().events.items() if kind == event)
    probe = (
        "import sys, time\n"
        "from afterlog.importing.hooks.receive import receive_from_stdin\n"
        f"receive_from_stdin({agent.name!r}, time.time_ns() // 1000, None)\n"
        "print(*sys.modules)"
    )
    text = payload(name, **BASH)
    loaded = set(
        subprocess.check_output([sys.executable, "-c", probe], input=text, text=True).split()
    )
    assert store_path.exists()
    assert not loaded & {"click", "rich", "sqlite3", "afterlog.importing.importer"}
    assert not loaded & {"afterlog.formats.source", module_name(agent.name, "rows")}
    packages = {name for name in PACKAGES.values() if f"afterlog.formats.agents.{name}" in loaded}
    assert packages == {PACKAGES[agent.name]}


def test_the_hook_command_skips_the_command_lines_imports(monkeypatch):
    monkeypatch.setenv("AFTERLOG_DEBUG", "1")
    argv = [sys.executable, "-X", "importtime", AFTERLOG, "hook"]
    text = payload("PreToolUse", **BASH)
    lines = subprocess.run(argv, input=text, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.rpartition(" ")[2] for line in lines}
    assert "afterlog.storage.writer" in loaded
    assert not loaded & {"click", "rich"}


def test_a_command_shows_under_its_tool_call_and_counts_once(cli, store, monkeypatch):
    began = now() - SECOND
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    cli("run", "--name", "build", "--", "true")
    transcribe(*claude_turn(result_at=100, since=began))
    cli("import", Path.home() / "transcript.jsonl")
    session = session_run("claude-code", "s1")
    assert [(run.name, run.session) for run in store.runs()] == [
        ("build", session),
        ("Build it", None),
    ]
    assert [s.parent for s in of_kind(store, "command", session)] == [tool_span("call_1")]
    for report in (store.report(session), store.report_scope("project")):
        assert report.as_json()["wall_ms"] == 101_000
        assert report.as_json()["time_ms"]["tool"] == 99_100


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_a_command_finds_its_own_among_parallel_calls(cli, store, monkeypatch, agent):
    for number, words in enumerate(["make", 'afterlog run echo "a b"', "afterlog run echo c"]):
        call = {"tool_input": {"command": words}, "tool_use_id": f"call_{number}"}
        hook(agent, number, "PreToolUse", **BASH | call)
    monkeypatch.setenv("CODEX_SESSION_ID" if agent == "codex" else "CLAUDE_CODE_SESSION_ID", "s1")
    monkeypatch.setenv("CODEX_TOOL_CALL_ID", "call_0")
    cli("run", "echo", "a b")
    (command,) = of_kind(store, "command", session_run(agent, "s1"))
    assert command.parent == tool_span("call_0" if agent == "codex" else "call_1")


def test_commands_that_share_a_run_each_go_under_their_own_call(cli, store, monkeypatch):
    for number, word in enumerate(["first", "second"]):
        call = {"tool_input": {"command": f"afterlog run echo {word}"}, "tool_use_id": word}
        hook("claude-code", number, "PreToolUse", **BASH | call)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s1")
    monkeypatch.setenv("AFTERLOG_RUN", "release")
    for word in ("second", "first"):
        cli("run", "echo", word)
    session = session_run("claude-code", "s1")
    placed = {one.data["args"][0]: one.parent for one in of_kind(store, "command", session)}
    assert placed == {"first": tool_span("first"), "second": tool_span("second")}
    hook("claude-code", (now() - T0) // SECOND + 1, "PostToolUse", **BASH | call)
    assert store.report(session).nested_runs == 1
