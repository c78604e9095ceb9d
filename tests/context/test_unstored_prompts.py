"""`context` on calls whose prompts were not stored, so that only their sizes can link them."""

import pytest
from support import span, write

from afterlog.model.records import Usage


@pytest.mark.parametrize(("growth", "calls"), [(0, [1, 1, 1]), (50, [3])])
def test_a_call_continues_the_last_only_if_it_grew(store, store_path, growth, calls):
    fields = {"parent": 1, "kind": "model", "data": {"model": "gpt-4o", "output": "word " * 40}}
    chats = (
        span(n + 2, "chat", n, n + 1, usage=Usage(9000 + n * growth, 50), **fields)
        for n in range(3)
    )
    write(store_path, span(1, "job", 0, 9, kind="agent"), *chats)
    assert [item.calls for item in store.context().items if item.kind == "start"] == calls
