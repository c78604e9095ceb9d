"""Work on a chat follows its stored bytes, although each call holds the whole history."""

import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_id, span, stored_bytes, write

import afterlog
from afterlog.analysis.matches import Matcher
from afterlog.config.settings import Privacy
from afterlog.model.phrase import Phrase
from afterlog.storage.content import ContentWriter, Resolver, content_in
from afterlog.storage.masking.masker import Masker
from afterlog.storage.shared_lists import SharingContentWriter, SharingResolver

SHAPES = {
    "messages": lambda history: history,
    "nested": lambda history: {"args": [{"messages": history}]},
    "texts": lambda history: [message["content"] for message in history],
}


def message(number):
    text = f"turn {number}. " + "word " * (300 if number % 4 else 60)
    return {"role": "user", "content": text}


def chat(store_path, turns, run=1, shape="messages"):
    history = [message(number) for number in range(turns)]
    calls = [
        span(n + 2, "call", n, n + 1, run=run, parent=1, kind="model", data={"input": given})
        for n in range(turns)
        for given in [SHAPES[shape](history[: n + 1])]
    ]
    write(store_path, span(1, "chat", 0, turns, run=run), *calls)


def inputs(store):
    return [one.data.get("input") for one in store.trace(content=True).spans]


def calls_made(job):
    count = 0

    def on_event(*_):
        nonlocal count
        count += 1

    job()  # builds the index
    sys.setprofile(on_event)
    try:
        job()
    finally:
        sys.setprofile(None)
    return count


def import_export(store):
    folder = Path(tempfile.mkdtemp(dir="."))
    (folder / "run.ndjson").write_bytes(b"".join(store.export(run_id(1))))
    with afterlog.Store(folder / "store") as copy:
        assert copy.import_files(folder / "run.ndjson").runs


JOBS = {
    "import": import_export,
    "export": lambda store: list(store.export(run_id(1))),
    "search --run": lambda store: store.search("turn 19.", run=run_id(1)),
    "search": lambda store: store.search("word word"),
    "diff": lambda store: store.diff(run_id(1), run_id(2)),
    "why": lambda store: store.why(run_id(1)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_five_times_the_turns_is_about_five_times_the_work(tmp_path, shape):
    work = {}
    for turns in (40, 200):
        for run in (2, 1):  # so the lists of run 1 continue those of another run
            chat(tmp_path / str(turns), turns, run, shape)
        with afterlog.Store(tmp_path / str(turns)) as store:
            work[turns] = {name: calls_made(lambda: job(store)) for name, job in JOBS.items()}  # noqa: B023
    assert [name for name in JOBS if work[200][name] > 8 * work[40][name]] == []


def test_an_export_has_todays_masks_and_nothing_of_a_run_that_it_continues(store, tmp_path):
    history = [message(number) for number in range(30)]
    write(
        store.path,
        span(1, "other", 0, 1, run=2, data={"input": [*history[:20], "only the other run's"]}),
        span(1, "chat", 2, 9, data={"input": history[:20]}),
        span(2, "call", 3, 4, parent=1, data={"input": history}),
    )
    Path("afterlog.toml").write_text("[mask.patterns]\nturn = 'turn (3|4|25)\\.'\n")
    with afterlog.Store() as masking:
        Path("run.ndjson").write_bytes(exported := b"".join(masking.export(run_id(1))))
    assert [
        text for text in (b"other run", b"turn 3.", b"turn 4.", b"turn 25.") if text in exported
    ] == []
    with afterlog.Store(tmp_path / "copy") as copy:
        assert not copy.import_files("run.ndjson").skipped
        for number in (3, 4, 25):
            text = history[number]["content"]
            history[number]["content"] = text.replace(f"turn {number}.", "[masked: turn]")
        assert inputs(copy) == [history[:20], history]


@pytest.mark.parametrize(
    ("settings", "again"),
    [
        ("", False),
        ("", True),
        ("mask.content = false", False),
        ("mask.patterns.a = 'turn 9'", False),
    ],
)
def test_an_imported_chat_is_stored_as_a_recorded_one_is(store, tmp_path, settings, again):
    chat(store.path, 30)
    Path("run.ndjson").write_bytes(b"".join(store.export()))
    Path("afterlog.toml").write_text(settings)
    with afterlog.Store(tmp_path / "copy") as copy:
        copy.import_files("run.ndjson", again=again)
        assert (b"turn 9" in stored_bytes(copy.path)) == (not settings)
        if not settings:
            assert inputs(copy) == inputs(store)


def test_a_redacted_text_stays_out_of_an_imported_chat(store):
    chat(store.path, 30)
    Path("run.ndjson").write_bytes(b"".join(store.export()))
    store.clear("test")
    store.redact(["turn 19"])
    store.import_files("run.ndjson")
    assert b"turn 18" in stored_bytes(store.path) and b"turn 19" not in stored_bytes(store.path)


def test_an_imported_chat_is_whole_across_several_files(store, tmp_path, monkeypatch):
    chat(store.path, 30)
    Path("run.ndjson").write_bytes(b"".join(store.export()))
    monkeypatch.setattr("afterlog.storage.writer._BATCH_BYTES", 1)
    monkeypatch.setattr("afterlog.storage.open_pair.OpenPair.has_room", lambda segment: False)
    with afterlog.Store(tmp_path / "copy") as copy:
        copy.import_files("run.ndjson")
        assert inputs(copy) == inputs(store)


@given(st.lists(st.tuples(st.integers(0, 30), st.lists(st.integers(0, 9), max_size=15))))
def test_shared_lists_are_searched_and_copied_as_whole_ones_are(edits):
    """Each edit keeps the start of the last list, and adds some messages."""
    history, known, lines, stored = [], {}, [], []
    for keep, numbers in edits:
        history = [*history[:keep], *map(message, numbers)]
        stored.append((spill := ContentWriter(known)).shrink({"input": history}))
        spill.save(lines.append)
    fetch = {content_in(line)[0]: line for line in b"".join(lines).splitlines()}.get
    whole, share = Resolver(fetch).resolve, SharingResolver(fetch).resolve
    plain_known, sharing_known = {}, {}
    for data in stored[::2]:
        plain, sharing = (
            ContentWriter(plain_known),
            SharingContentWriter(sharing_known, Masker(Privacy()), None),
        )
        assert sharing.shrink(share(data)) == plain.shrink(whole(data)) == data
        assert sharing.lines == plain.lines
        plain.save(len), sharing.save(len)
    phrase = Phrase("turn 7.")
    sharing, plain = (Matcher(phrase, r, whole) for r in (SharingResolver(fetch).resolve, whole))
    for data in reversed(stored):
        assert list(sharing._in_fields({}, data)) == list(plain._in_fields({}, data))
