import json

import pytest
from mcp import MCPError


def test_the_sdk_client_gets_a_refusal_of_a_huge_request(agent):
    with pytest.raises(MCPError, match="4 MiB"):
        agent("search", text="x" * 10_000_000)
    assert "list_runs" in agent.tools()


@pytest.mark.parametrize("order", ["jsonrpc id method params", "method params jsonrpc id"])
def test_a_huge_request_is_answered_by_its_id_and_the_server_goes_on(old_client, order):
    client = old_client()
    params = {"name": "search", "arguments": {"id": 5, "text": [{}] * 5_000_000}}
    fields = {"jsonrpc": "2.0", "id": "big", "method": "tools/call", "params": params}
    client.process.stdin.write(json.dumps({key: fields[key] for key in order.split()}).encode())
    client.process.stdin.write(b"\n")
    client.process.stdin.flush()
    answer = json.loads(client.process.stdout.readline())
    assert (answer["id"], answer["error"]["message"]) == ("big", "A request may be 4 MiB at most.")
    assert client.ask("tools/list")["result"]["tools"]
    assert client.close() == (0, b"")
