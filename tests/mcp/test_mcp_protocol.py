import subprocess

import jsonschema
import pytest
from mcp import MCPError
from support import python, span, write

NOTES = {"annotate", "decide", "score"}
WRITERS = {*NOTES, "run_command", "run_saved", "save_command", "save_check"}


def text(message):
    return message["result"]["content"][0]["text"]


def test_the_sdk_client_speaks_the_current_revision(agent):
    assert agent.client.protocol_version == "2026-07-28"
    with pytest.raises(MCPError) as refusal:
        agent("no_such_tool")
    assert refusal.value.code == -32602


def test_annotations_and_schemas(agent):
    tools = agent.tools()

    def having(hint):
        return {name for name, tool in tools.items() if getattr(tool.annotations, hint)}

    assert set(tools) - having("read_only_hint") == WRITERS
    assert having("destructive_hint") == WRITERS - NOTES
    assert having("open_world_hint") == {"run_command", "run_saved"}
    assert having("idempotent_hint") & WRITERS == {"save_command", "save_check"}
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert tool.description
        assert all(type(one["type"]) is str for one in tool.input_schema["properties"].values())


def test_the_older_handshake_and_nothing_runs_unless_allowed(old_client, store_path, tmp_path):
    write(store_path, span(1, "fix login", 0, 5))
    client = old_client()
    assert client.hello["result"]["protocolVersion"] == "2024-11-05"
    names = {tool["name"] for tool in client.ask("tools/list")["result"]["tools"]}
    assert names & WRITERS == NOTES
    assert "fix login" in text(client.call("list_runs"))
    refused = client.call("run_command", command=f"touch {tmp_path}/ran")["error"]
    assert refused["code"] == -32602
    assert "--allow-run" in refused["message"]
    assert client.close() == (0, b"")
    assert not (tmp_path / "ran").exists()


def test_stdout_is_only_json_rpc_with_a_noisy_child_or_a_broken_store(old_client, store_path):
    client = old_client("--allow-run", version="2025-11-25", AFTERLOG_DEBUG="1")
    noisy = """cat; seq 100000; echo '{"jsonrpc":"2.0","id":2,"result":{}}'; echo the end >&2"""
    assert "the end\n" in text(client.call("run_command", command=noisy))
    (store_path / "index.db").write_bytes(b"not a database")
    assert "cat;" in text(client.call("outline"))
    (store_path / "traces").rename(store_path / "moved")
    (store_path / "traces").write_text("a file where a folder was")
    lost = client.call("run_command", command="echo noise; exit 3")
    assert lost["result"]["isError"]
    assert "exit code 3" in text(lost)
    assert client.call("why")["result"]["isError"]
    assert client.close() == (0, b"")


def test_a_mistake_in_the_arguments_says_what_they_are(agent, store_path):
    write(store_path, span(1, "job", 0, 5))
    reply = agent("list_runs", state="error", fails=True)
    assert "`state`" in reply
    assert "status" in reply
    assert "crashed" in agent("list_runs", status="broken", fails=True)
    assert "job" in agent("list_runs", scope="", since=None, limit="5", wait_for_previous=True)


def test_skip_is_refused_where_json_would_ignore_it(agent, store_path):
    write(store_path, span(1, "first", 0, 5), span(1, "second", 6, 7, run=2))
    assert "only pages through text" in agent("events", json=True, skip=1, fails=True)
    assert "second" not in agent("list_runs", json=True, skip=1)


def test_without_the_extra_it_says_how_to_install_it():
    hidden = """
        import sys
        from afterlog.cli.main import cli
        sys.modules["mcp_types"] = None
        cli(["mcp"])
    """
    done = subprocess.run(python(hidden), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "pip install '.[mcp]'" in done.stderr
