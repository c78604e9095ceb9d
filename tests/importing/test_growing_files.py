"""A file that is imported again each time that it grows is stored once."""

import json
import shutil
from pathlib import Path

import pytest
import zstandard
from importing.transcripts import everything, gemini, gemini_header, stamp
from support import run_id, span_id

import afterlog
from afterlog.formats.otlp import write_request
from afterlog.formats.otlp.wire import SpanGroup, WireSpan

T = 1_790_000_000 * 10**9
SENDER = SpanGroup({"service.name": "shop"}, {"name": "lib"}, [])


def spans(batch, library=0):
    """Three spans of one trace, which all end in the same long attribute."""
    trace, parents = run_id(0x1000 + batch), ["", span_id(1), span_id(1)]
    return [
        WireSpan(
            trace, span_id(3 * library + n), parent, "step", 1, T, T + 10**9, 0, "", {}, [], {}
        )
        for n, parent in enumerate(parents, 1)
    ]


def request(batch, encoding):
    found = spans(batch)
    found[-1].attributes = {"note": "the same end " * 30}
    return write_request(SENDER, found, encoding)


def framed(batches):
    bodies = (request(batch, "protobuf") for batch in batches)
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


def one_request(batches, encoding, library=0):
    sender = SpanGroup(SENDER.resource, {"name": f"lib {library}"}, [])
    return write_request(sender, [one for n in batches for one in spans(n, library)], encoding)


def kyro(batches):
    kinds = ("route_selected", "validation_result", "close_snapshot")
    return [
        {"v": 1, "ts": stamp(600 * batch + n), "scope": "shop", "type": kind}
        for batch in batches
        for n, kind in enumerate(kinds)
    ]


def gemini_session(batches):
    messages = [
        gemini(2 * batch + n, f"{role}{batch}", role, f"text {batch}")
        for batch in batches
        for n, role in enumerate(["user", "gemini"])
    ]
    return gemini_header(messages=messages)


def pretty(value):
    return json.dumps(value, indent=1).encode()


FILES = {
    "frames.pb": framed,
    "frames.pb.zst": lambda n: zstandard.compress(framed(n)),
    "joined.pb": lambda n: b"".join(request(batch, "protobuf") for batch in n),
    "one.pb": lambda n: one_request(n, "protobuf"),
    "libraries.pb": lambda n: one_request(n, "protobuf") + one_request(n, "protobuf", 1),
    "lines.json": lambda n: b"".join(request(batch, "json") for batch in n),
    "one-line.json": lambda n: one_request(n, "json"),
    "one.json": lambda n: pretty(json.loads(one_request(n, "json"))),
    "list.json": lambda n: pretty([json.loads(request(batch, "json")) for batch in n]),
    "kyro-list.json": lambda n: pretty(kyro(n)),
    "kyro-one-line.json": lambda n: json.dumps({"events": kyro(n)}).encode(),
    "gemini.json": lambda n: pretty(gemini_session(n)),
}


def load(store, name, content):
    Path(name).write_bytes(content)
    result = store.import_files(name)
    assert not result.problems
    return result


def size(store):
    return sum(path.stat().st_size for path in (store.path / "traces").glob("*/*"))


@pytest.mark.parametrize("name", FILES)
def test_importing_after_each_batch_stores_what_one_import_does(store, tmp_path, name):
    batches = 100 if name == "frames.pb" else 20
    for count in range(1, batches + 1):
        load(store, name, FILES[name](range(count)))
    with afterlog.Store(tmp_path / "at once") as at_once:
        at_once.import_files(name)
        assert everything(store) == everything(at_once) != {}
        if name == "gemini.json":  # a session's last turn may change, so it is read again
            assert size(store) < 3 * size(at_once)
        else:
            assert size(store) == size(at_once)


@pytest.mark.parametrize("name", ["frames.pb", "joined.pb", "one.json", "list.json"])
def test_a_file_that_is_replaced_by_one_of_the_same_shape_is_read_again(store, name):
    load(store, name, FILES[name](range(3)))
    load(store, name, FILES[name](range(3, 7)))
    assert len(store.runs()) == 7


def test_a_frame_that_is_cut_short_waits_and_a_damaged_one_costs_only_itself(store):
    whole = framed(range(2)) + (3).to_bytes(4) + b"\n\x7f!" + framed([2])
    for cut in (len(framed([0])) + 2, len(framed([0])) + 50):
        assert load(store, "a.pb", whole[:cut]).skipped == {"request that is cut short": 1}
        assert len(store.runs()) == 1
    assert list(load(store, "a.pb", whole).skipped.values()) == [1]
    assert [run.spans for run in store.runs()] == [3, 3, 3]


@pytest.mark.parametrize("name", FILES)
def test_what_is_noted_of_a_file_does_not_keep_it_from_being_restored(store, name):
    load(store, name, FILES[name](range(3)))
    before = everything(store)
    shutil.rmtree(store.path / "traces")
    store.import_files(name)
    assert everything(store) == before
