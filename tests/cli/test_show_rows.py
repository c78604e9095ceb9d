"""What a row of `show` says about its step."""

import pytest
from support import span, write

from afterlog.analysis.outcomes import requested_tools, result_start
from afterlog.model.records import Usage
from afterlog.model.rows import Span
from afterlog.render.show import show
from afterlog.render.text import plain_text
from afterlog.web.waterfall import build_waterfall

READ = {"name": "read", "input": {"name": "not a tool"}}


def made(kind, **data):
    return Span("run", "1", 0, 0, kind=kind, status="ok", origin="import", data=data)


def shown(store, *spans, width=80):
    write(store.path, span(1, "task", 0, 9), *spans)
    return plain_text(show(store.trace(), width=width), width)


@pytest.mark.parametrize(
    ("data", "names"),
    [
        ({"tool_calls": [{"name": "Read"}, {"name": "Bash"}, {"name": "Read"}]}, "Read ×2, Bash"),
        ({"output": [{"role": "assistant", "tool_calls": [{"function": READ}]}]}, "read"),
        ({"output": [{"role": "assistant", "content": [READ | {"type": "tool_use"}]}]}, "read"),
        ({"output": [{"parts": [{"functionCall": READ}]}]}, "read"),
        ({"output": [{"type": "tool-call", "toolName": "read"}]}, "read"),
        ({"output": {"name": "Ada", "content": "a person"}}, ""),
        ({"tool_calls": [{"name": name} for name in "abcdef"]}, "a, b, c, d, …"),
    ],
)
def test_the_tools_that_a_model_asked_for(data, names):
    assert requested_tools(made("model", **data)) == names


@pytest.mark.parametrize(
    ("output", "start"),
    [
        ("     1→package cart\n     2→\n", "package cart"),
        ("Chunk ID: 5f3ac1\nWall time: 0.1 seconds\nOutput:\n\x1b[32mmain\x1b[0m", "main"),
        ([{"type": "text", "text": "3 rows"}], "3 rows"),
        ({"total": 3}, '{"total":3}'),
        (0, "0"),
        ("[not stored]", ""),
    ],
)
def test_the_start_of_a_result(output, start):
    assert result_start(made("tool", output=output)) == start


def test_a_long_command_leaves_room_for_its_result(store):
    data = {"input": {"command": "grep " + "word " * 30 + "end"}, "output": "no match"}
    text = shown(store, span(2, "Bash", 1, 2, parent=1, kind="tool", data=data))
    assert "… → no match" in text
    assert max(map(len, text.splitlines())) <= 80
    assert "end → no match" in " ".join(plain_text(show(store.trace())).split())


def test_a_failed_check_looks_failed_whatever_its_exit_code(store):
    data = {"input": {"command": "go test ./... | tail"}, "output": "FAIL\tshop/cart\t0.01s"}
    text = shown(store, span(2, "Bash", 1, 2, parent=1, kind="tool", data=data))
    assert "✗ Bash go test" in text
    assert "check failed: FAIL shop/cart" in text
    assert "1 failed check" in text
    _, row = build_waterfall(store.trace(), store.catalog).rows
    assert row.status == "error"
    assert "FAIL shop/cart" in row.failure


def test_a_frameworks_span_that_failed_after_the_call_keeps_its_row(store):
    outer = span(2, "parse", 1, 4, parent=1, kind="model", status="error", error="not JSON")
    text = shown(store, outer, span(3, "chat", 2, 3, parent=2, kind="model", usage=Usage(1, 1)))
    assert "✗ parse" in text
    assert "└ chat" in text
