import os
import subprocess

import pytest
from support import AFTERLOG

START = b'{"session_id":"s1","hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"a":['


@pytest.mark.parametrize(
    ("item", "millions", "reason"),
    [(b"{},", 5, b"over 4,000,000 values"), (b" ", 300, b"over 256 MiB")],
)
def test_a_payload_past_a_limit_is_read_to_its_end_and_dropped(store, item, millions, reason):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environ = os.environ | {"AFTERLOG_DEBUG": "1"}
    with subprocess.Popen([AFTERLOG, "hook", "claude-code"], env=environ, **pipes) as hook:
        hook.stdin.writelines([START, *[item * 1_000_000] * millions])
        output, errors = hook.communicate(b'0]},"tool_use_id":"t1"}')
    assert (hook.returncode, output, reason in errors, store.runs()) == (0, b"", True, [])
