from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("item", "count", "reason"),
    [(b"{},", 5_000_000, "it has over 4,000,000 values"), (b" ", 2**26, "it is over 64 MiB")],
)
def test_a_note_past_a_limit_costs_only_itself(cli, store, item, count, reason):
    Path("lines").write_bytes(b'{"big":[%b0]}\n{"small":1}\n' % (item * count))
    cli("run", "--", "sh", "-c", 'cat lines >> "$AFTERLOG_NOTES"')
    trace = store.trace(store.run().id)
    assert ("big" in trace.root.data, trace.root.data["small"]) == (False, 1)
    assert [event.data["message"] for event in trace.events] == [f"line 1 was skipped: {reason}"]
