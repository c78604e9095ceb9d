import itertools
import os
import tomllib

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from support import stored_bytes

import afterlog
from afterlog.mcp import process
from afterlog.mcp.command_tools import RunCommand

# The reader of the pipe sees its end only when every process that holds it has gone.
HOLD = "echo begun; exec 3>held; (trap '' TERM; echo >&3; sleep 300) & sleep 300"


def hold(folder):
    os.mkfifo(folder / "held")
    return folder / "held"


def test_a_command_is_recorded_and_its_reply_is_masked(agent, store):
    line = "echo ghp_$(printf 'a1B2c3%.0s' 1 2 3 4 5 6); echo 'Error: no table' >&2; exit 3"
    reply = agent("run_command", command=line)
    assert "\nIt ended with exit code 3." in reply
    assert "[masked" in reply
    assert "ghp_a1" not in reply
    root = store.trace().root
    assert (root.name, root.kind, root.status) == ("echo", "command", "error")
    assert root.error == "Error: no table"


@pytest.mark.parametrize(("trap", "ended_by"), [("", "SIGTERM"), ("trap '' TERM; ", "SIGKILL")])
def test_a_timeout_ends_the_group_and_keeps_the_output(
    store, tmp_path, monkeypatch, trap, ended_by
):
    held, tool = hold(tmp_path / "project"), RunCommand(command=trap + HOLD, timeout=3)
    clock = itertools.repeat(0)
    monkeypatch.setattr(process, "monotonic", lambda: next(clock))
    monkeypatch.setattr(process, "_GRACE_SECONDS", 300)
    with start_blocking_portal() as portal:
        reply = portal.start_task_soon(anyio.to_thread.run_sync, tool.reply, store)
        with open(held) as pipe:
            assert pipe.readline() == "\n"
            clock = itertools.repeat(3)
            assert pipe.read() == ""
        assert "timed out after 3 s" in reply.result()
    trace = store.trace()
    assert (trace.run.status, trace.root.data["signal"]) == ("error", ended_by)
    assert trace.root.data["output"] == "begun"
    assert "timed out" in trace.events[0].data["note"]


@pytest.mark.parametrize("how", ["cancelled", "stdin closed", "killed"])
def test_a_command_does_not_outlive_its_request(old_client, tmp_path, how):
    held, client = hold(tmp_path / "project"), old_client("--allow-run")
    arguments = {"command": HOLD, "timeout": 3000}
    request = client.begin("tools/call", name="run_command", arguments=arguments)
    with open(held) as pipe:
        assert pipe.readline() == "\n"
        assert "running" in client.call("list_runs")["result"]["content"][0]["text"]
        if how == "cancelled":
            client.send("notifications/cancelled", params={"requestId": request})
        elif how == "killed":
            client.process.kill()
        else:
            client.close()
        assert pipe.read() == ""
    if how == "cancelled":
        assert client.close() == (0, b"")


def test_a_saved_command_runs_again_by_name(agent, store, store_path):
    saved = agent("save_command", name="greet", command="echo hello", intent="see that it works")
    assert tomllib.loads(agent.toml.read_text()) == {
        "commands": {"greet": {"run": "echo hello", "intent": "see that it works"}}
    }
    assert store.runs() == []
    assert "intent: see that it works" in agent("list_commands")
    assert "output: hello" in agent.follow(saved, "run_saved")
    agent.toml.write_text(agent.toml.read_text().replace("hello", "again"))
    assert "output: again" in agent("run_saved", name="greet")
    assert [run.name for run in store.runs()] == ["greet", "greet"]
    assert "greet" in agent("run_saved", name="great", fails=True)
    assert store.trace().root.data["command"] == "echo again"
    assert b"see that it works" not in stored_bytes(store_path)


def test_under_a_recorded_agent_a_command_joins_its_run(old_client, store):
    with afterlog.span("agent") as outer:
        client = old_client("--allow-run", **afterlog.environ())
        for word in ("one", "two"):
            reply = client.call("run_command", command=f"echo {word}")["result"]["content"][0]
            assert f"output: {word}" in reply["text"]
        listed = client.call("list_runs")["result"]["content"][0]["text"]
    assert f'started in a run: why {{"run":"{outer.run[:12]}"}}' in listed
    assert [span.parent for span in store.trace().spans] == [None, outer.id, outer.id]
