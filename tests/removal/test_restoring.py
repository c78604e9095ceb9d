"""What an import brings back, and what it does not."""

import json
import re
import shutil
from pathlib import Path

import pytest
from importing.transcripts import (
    Claude,
    Codex,
    busy_claude,
    busy_codex,
    busy_gemini,
    everything,
    gemini,
    gemini_call,
    gemini_header,
    save,
)
from removal.leaks import FILLER, SECRET, holders, snapshot, whole_runs
from support import span, write

import afterlog
from afterlog.model.times import format_timestamp, now


def in_home(name="session"):
    return Path.home() / f".claude/projects/shop/{name}.jsonl"


def claude_rows():
    session = Claude().user(0, "word1").reply(1, "m1", "word2").use(2, "m1", "t1", command="word3")
    session.result(3, "t1", "word4").reply(4, "m2", "word5", "end_turn").done(5)
    return session.user(9, "word6").user(10, "word7").reply(11, "m3", "word8", "end_turn").rows


def codex_rows():
    thread = Codex()
    thread.turn(0, "t1", "word1").say(1, "word2").call(2, "c1", cmd="word3").tokens(2.5)
    thread.output(3, "c1", "word4").answer(4, "word5").turn(9, "t2", "word6").answer(11, "word8")
    return thread.rows


def gemini_rows():
    return [
        gemini_header(),
        gemini(0, "u1", "user", "word1"),
        gemini(1, "g1", "gemini", "word2", toolCalls=[gemini_call(2, "c1", "word4")]),
        gemini(4, "g2", "gemini", "word5"),
        gemini(9, "u2", "user", "word6"),
        gemini(11, "g3", "gemini", "word8"),
    ]


def words(store):
    return set(re.findall(r"word\d", repr(whole_runs(store))))


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("session", [claude_rows, codex_rows, gemini_rows])
def test_wherever_a_session_was_deleted_none_of_its_text_comes_back(tmp_path, session, moved):
    rows, tried = session(), 0
    for cut in range(1, len(rows)):
        with afterlog.Store(tmp_path / f"store{cut}") as store:
            store.import_files(path := save(f"{cut}.jsonl", rows[:cut]))
            if not (deleted := words(store)):
                continue
            store.delete("latest")
            path = save(f"moved{cut}.jsonl" if moved else path, rows)
            store.import_files(path)
            assert [word for word in deleted if holders(word, store.path)] == [], cut
            assert "word8" in words(store) | deleted
            tried += 1
    assert tried > 3


def test_a_cleared_prompt_stays_gone_when_the_agent_replies(cli, store):
    session = Claude().user(0, SECRET)
    session.save(in_home())
    cli("import")
    cli("clear", "shop", "--yes")
    session.reply(1, "m1", "The reply").save(in_home())
    cli("import")
    assert holders(SECRET, store.path) == [] and store.search("The reply")


@pytest.mark.parametrize("format", ["ndjson", "otlp"])
@pytest.mark.parametrize("command", ["prune --older-than 1d", "clear test -y", "delete 1aaa -y"])
def test_a_named_export_is_restored(cli, store, store_path, format, command):
    write(store_path, span(1, "root", 0, 5, data={"big": FILLER}), span(2, "in", 1, 2, parent=1))
    Path("export").write_bytes(b"".join(store.export(format=format)))
    for _ in range(2 if format == "ndjson" or "prune" in command else 1):
        cli(*command.split())
        assert store.runs() == []
        assert "Imported 1 run" in cli("import", "export").stdout
        assert [one.name for one in store.trace().spans] == ["root", "in"]
        assert store.trace(content=True).root.data["big"] == FILLER
    assert "Nothing new" in cli("import", "export").stdout


@pytest.mark.parametrize("grown", [False, True])
@pytest.mark.parametrize("old_progress", [False, True])
def test_lost_runs_come_back_by_name_or_with_again(cli, store, store_path, grown, old_progress):
    first = Claude("one").user(0, "First").reply(1, "m1", "Ok", "end_turn")
    first.save(in_home("one"))
    Claude("one", agent="a1").user(0.5, "Help").save(in_home("one/subagents/agent-a1"))
    Claude("two").user(0, "Second").save(in_home("two"))
    cli("import")
    shutil.rmtree(store_path / "traces")
    if old_progress:
        file = store_path / "state.ndjson"
        file.write_bytes(re.sub(rb',"runs":\[.*?\]', b"", file.read_bytes()))
    assert "Nothing new" in cli("import").stdout
    if grown:
        first.user(9, "More").reply(10, "m2", "Ok", "end_turn").save(in_home("one"))
    cli("import", in_home("one"))
    assert [run.name for run in store.runs()] == ["First"] and store.search("Help")
    assert "Nothing new" in cli("import", in_home("one")).stdout
    cli("import", "--again")
    with afterlog.Store("fresh") as fresh:
        fresh.import_files()
        assert whole_runs(store) == whole_runs(fresh)


def test_a_named_session_comes_back_after_prune_but_not_after_delete(cli, store):
    store.import_files(path := busy_claude().save())
    before = everything(store)
    store.prune("1d")
    assert not store.import_files(".").runs
    assert store.import_files(path).runs and everything(store) == before
    store.delete("latest")
    assert "--again" in cli("import", path).stdout and store.runs() == []
    cli("import", "--again", path)
    assert whole_runs(store) == {run.id: before_spans(store, run) for run in store.runs()}
    assert store.run().spans > 5


def before_spans(store, run):
    with afterlog.Store("fresh") as fresh:
        fresh.import_files("session.jsonl")
        return fresh.trace(run.id, content=True).spans


@pytest.mark.parametrize(("old", "new"), [("zzzzz", "aaaaa"), ("aaaaa", "zzzzz"), ("zzzzz", "aa")])
@pytest.mark.parametrize("row_by_row", [False, True])
def test_again_takes_an_edited_transcripts_new_text(store, old, new, row_by_row):
    def rows(word):
        session = Claude().user(0, word).use(1, "m1", "t1", command=word)
        return session.result(2, "t1", f"{word} {FILLER}").reply(3, "m2", word, "end_turn").rows

    for cut in range(1 if row_by_row else 4, 5):
        store.import_files(save("session.jsonl", rows(old)[:cut]))
    note = store.annotate(None, "my note")
    store.import_files(save("session.jsonl", rows(new)), again=True)
    assert holders(old) == []
    assert [event.id for event in store.trace().events] == [note.id]
    assert store.trace(content=True).spans == before_spans(store, store.run())


def test_again_changes_no_file_if_nothing_differs(store, store_path):
    busy_claude().save()
    busy_codex().save()
    Claude("long").user(0, "a long title " * 42).save("long.jsonl")
    save("gemini.jsonl", busy_gemini())
    store.import_files(".")
    digest, before = store.verify(seal=True).digest, snapshot(store_path)
    assert not store.import_files(".", again=True).runs
    assert snapshot(store_path) == before and store.verify(digest=digest).ok


def test_again_keeps_what_the_source_has_lost_and_restores_lost_content(store, store_path):
    session = Claude().user(0, FILLER).reply(1, "m1", "Ok", "end_turn")
    first = list(session.rows)
    store.import_files(session.user(5, "More").reply(6, "m2", "Ok", "end_turn").save())
    before = whole_runs(store)
    next(store_path.glob("traces/*/*.content")).unlink()
    store.import_files(save("session.jsonl", first), again=True)
    assert whole_runs(store) == before


def test_a_prompt_that_a_hook_recorded_does_not_come_back_from_the_transcript(cli, store):
    path = Path("session.jsonl").absolute()
    payload = {"session_id": "s1", "transcript_path": str(path), "cwd": str(path.parent)}
    prompt = payload | {"hook_event_name": "UserPromptSubmit", "prompt": SECRET}
    cli("hook", input=json.dumps(prompt))
    session = Claude("s1")
    session.user(0, SECRET, timestamp=format_timestamp(now())).save(path)
    store.delete("latest")
    session.reply(1, "m1", "The reply", timestamp=format_timestamp(now())).save(path)
    store.import_files(path)
    assert holders(SECRET) == [] and store.search("The reply")
