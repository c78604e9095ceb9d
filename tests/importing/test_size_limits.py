"""A file past a limit is refused without being held in memory, and real ones are not."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from importing.transcripts import Claude, busy_codex, encode

from afterlog.formats import source
from afterlog.model import limits

MB = 1024 * 1024
START = b"".join(encode(Claude().user(0, "Go").rows))
END = b"".join(encode(Claude().reply(1, "m1", "Done", "end_turn").rows))
VALUES = b"[%b{}]" % (b"{}," * 5_000_000)


def traced_import(store, path):
    """The result, and the most memory that it took."""
    tracemalloc.start()
    try:
        return store.import_files(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "filling"),
    [(START, b"x"), (START, b"{}\n"), (START, b"\n"), (b'{\n"resourceSpans": [\n', b" ")],
)
def test_a_small_file_that_unpacks_to_gigabytes_is_refused(store, start, filling):
    frame = zstandard.compress(filling * (16 * MB // len(filling)))
    Path("a.jsonl.zst").write_bytes(zstandard.compress(start) + frame * 128)
    result, peak = traced_import(store, "a.jsonl.zst")
    (problem,) = result.problems
    assert "unpacks to over 1,000 times its size" in str(problem)
    assert (store.runs(), peak < 16 * MB) == ([], True)


def test_gzip_is_not_unpacked(store):
    Path("a.jsonl.gz").write_bytes(gzip.compress(START + END))
    (problem,) = store.import_files("a.jsonl.gz").problems
    assert "not in a format that afterlog recognises" in str(problem)


def test_a_session_that_compresses_very_well_is_imported(store):
    rows = [*busy_codex().rows, {"type": "event_msg", "payload": {"message": "ab" * 4 * MB}}]
    Path("a.jsonl.zst").write_bytes(zstandard.compress(b"".join(encode(rows))))
    assert not store.import_files("a.jsonl.zst").problems
    assert store.run().tool_calls


@pytest.mark.parametrize("pack", [bytes, zstandard.compress])
def test_a_line_with_too_many_values_costs_only_itself(store, pack):
    path = Path("a.jsonl" if pack is bytes else "a.jsonl.zst")
    path.write_bytes(pack(START + b'{"type":"user","toolUseResult":%b}\n' % VALUES + END))
    result, peak = traced_import(store, path)
    assert result.skipped == {"line with too many values": 1}
    assert (store.run().model_calls, peak < 5 * len(VALUES)) == (1, True)


def test_a_document_with_too_many_values_is_refused(store):
    Path("a.json").write_bytes(b'{\n"resourceSpans": %b}' % VALUES)
    result, peak = traced_import(store, "a.json")
    assert "over 4,000,000 values" in str(result.problems)
    assert peak < 5 * len(VALUES)


def test_a_large_uncompressed_file_may_hold_more_values(store, monkeypatch):
    monkeypatch.setattr(source, "MOST_VALUES", 100)
    spans = [{"traceId": "5b" * 16, "spanId": f"{n:016x}", "name": "a"} for n in range(1, 201)]
    Path("a.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    assert not store.import_files("a.json").problems
    assert store.run().spans == 200


@pytest.mark.parametrize("end", [b"", b"\n" + END])
def test_a_huge_line_is_counted_and_not_held(store, monkeypatch, end):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 2 * MB)
    Path("a.jsonl").write_bytes(START + b"x" * 64 * MB + end)
    result, peak = traced_import(store, "a.jsonl")
    assert result.skipped == {"line over 256 MiB": 1}
    assert (store.run().model_calls, peak < 16 * MB) == (bool(end), True)


def test_a_huge_document_is_refused(store, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 2 * MB)
    Path("a.json").write_bytes(b'{\n"resourceSpans": [\n' + b" " * 64 * MB + b"]}")
    result, peak = traced_import(store, "a.json")
    assert "one document of over 256 MiB" in str(result.problems)
    assert peak < 16 * MB


TEXTS = st.text('\\",[]{} a', max_size=6)
JSON = st.recursive(
    st.none() | st.integers() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner)
)


def items_in(value):
    items = value.values() if type(value) is dict else value if type(value) is list else []
    return sum(1 + items_in(item) for item in items)


@given(JSON, st.sampled_from([None, 1]), st.integers(1, 9))
def test_values_are_counted_wherever_the_text_is_cut(value, indent, chunk):
    text = json.dumps(value, indent=indent).encode()
    assert limits.count_values(text, len(text)) == items_in(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "_CHUNK_BYTES", chunk)
        extra = limits.count_values(text, len(text)) - items_in(value)
    assert 0 <= extra <= text.count(b"[]") + text.count(b"{}")  # one that is cut in two counts
