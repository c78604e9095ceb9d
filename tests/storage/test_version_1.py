"""A store that the first release wrote opens whole in every later one.

`version-1/` is that store, and the transcript that was imported into it. Never make it again.
"""

import json
import shutil
from pathlib import Path

import pytest
from importing.transcripts import Claude, append, encode

from afterlog.importing.progress import progress_key

SAVED = Path(__file__).with_name("version-1")
LIVE, IMPORTED, OPEN = "8ff21509", "c43954fa", "f3e8f9e2"
SEAL = "6936333cd7de1d3d57ecfb78c8dc8983a132b36c993a27b738658a47e4faf58d"


@pytest.fixture(autouse=True)
def saved(store_path):
    shutil.copytree(SAVED / "store", store_path)


def test_its_runs_are_all_there_but_the_pruned_one(store):
    assert [(run.id[:8], run.name, run.scope, run.status, run.spans) for run in store.runs()] == [
        (OPEN, "make", "a/b é", "unfinished", 1),
        (LIVE, "fix login", "shop", "ok", 7),
        (IMPORTED, "Fix the tests", "shop", "ok", 5),
    ]
    run, tokens = store.run(LIVE), store.run(LIVE).tokens
    assert (run.host, run.agents, run.model) == ("box", ("coder",), "gpt-5-mini")
    assert (tokens.input, tokens.output, tokens.cache_read) == (240, 80, 2000)
    assert (tokens.cache_write, tokens.cache_write_1h, run.duration_ms) == (60, 20, 13.736)


def test_every_line_is_read_as_it_is_stored(store, store_path):
    files = store_path.glob("traces/*/*.ndjson")
    stored = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    shown = [one for one in stored if one.get("data") != {"message": "left over"}]
    read = list(store.events())
    assert len(read) == len(shown) == len(stored) - 1
    assert all(
        any(one == found or one | {"id": found["id"]} == found for found in read) for one in shown
    )
    assert {scope.skipped_lines for scope in store.doctor().scopes} == {0}


def test_every_form_of_content_comes_back(store):
    trace = store.trace(LIVE, content=True)
    _, first, second, edit, wide, wait, draft = trace.spans
    history = [{"role": "user", "content": f"question {n} " + "?" * 700} for n in range(4)]
    assert (first.data["input"], second.data["input"]) == (history[:3], history)
    assert edit.data == {
        "text": "é" * 1100,
        "raw": b"\0\xff",
        "password": "[masked: secret]",
        "$afterlog": "mine",
        "full_error": "no match " * 120,
    }
    assert wide.data == {f"f{n}": "z" * 1000 for n in range(16)}
    assert (edit.status, wait.kind, wait.status) == ("error", "wait", "cancelled")
    assert [(one.rule, one.message) for one in draft.findings] == [
        ("rule-a", None),
        ("rule-b", "too long"),
    ]
    assert {one.name: store.artifact(LIVE, one.name) for one in store.artifacts(LIVE)} == {
        "brief.md": "short",
        "plan.json": {"steps": list(range(400))},
        "frame.png": b"\x89PNG",
    }
    assert [(event.type, event.span) for event in trace.events] == [("guard.decision", edit.id)]


def test_a_hook_and_an_import_still_merge_and_cited_output_is_filled_in(store):
    _, _, _, tool, reply = store.trace(IMPORTED, content=True).spans
    assert (tool.name, tool.origin, tool.duration_ms) == ("Bash", "hook", 3000)
    assert reply.data["input"][0]["content"] == tool.data["output"] == "1 passed"


def test_its_seals_hold(store):
    checked = store.verify(digest=SEAL)
    assert checked.ok
    assert [(len(pair.seals), pair.unsealed_bytes) for pair in checked.pairs] == [(1, 0)] * 3


def test_an_import_goes_on_from_where_it_was(store, store_path):
    transcript, state = Path("session.jsonl").resolve(), store_path / "state.ndjson"
    shutil.copy(SAVED / transcript.name, transcript)
    state.write_text(
        state.read_text().replace("1792f3a02414d167b04cfb03", progress_key(str(transcript)))
    )
    later = Claude()
    for _ in range(5):  # the rows that the transcript has
        later.done(0)
    later.user(20, "Again").reply(21, "m3", "Done.", "end_turn").done(21)
    append(transcript, b"".join(encode(later.rows[-3:])))
    assert store.import_files(transcript, scope="shop@0a1b2c3d").problems == []
    names = [span.name for span in store.trace(IMPORTED).spans[1:]]
    assert names == ["turn", "chat", "Bash", "chat", "next prompt", "turn", "chat"]
    assert [one.get("call") for one in store.events(run=IMPORTED)].count("m1") == 1
