import json
import os
from contextlib import closing
from pathlib import Path

import pytest
from importing.more_transcripts import (
    FAILURE,
    OpenCode,
    busy_opencode,
    ms,
    opencode_database,
    opencode_tool,
)
from importing.transcripts import everything, outline, spans, totals

import afterlog


def as_old_files(session):
    storage, name = Path.home() / ".local/share/opencode/storage", session.info["id"]
    files = {f"session/project/{name}": session.info}
    for message in session.messages:
        files[f"message/{name}/{(id := message['info']['id'])}"] = message["info"]
        files |= {f"part/{id}/prt_{n}": part for n, part in enumerate(message["parts"])}
    for path, value in files.items():
        (storage / path).parent.mkdir(parents=True, exist_ok=True)
        (storage / f"{path}.json").write_text(json.dumps(value))
    return storage


@pytest.mark.parametrize("write", [OpenCode.save, OpenCode.export, as_old_files])
def test_a_session_becomes_turns_calls_and_waits(write, store):
    result = store.import_files(write(busy_opencode()))
    assert (result.skipped, result.problems) == ({}, [])
    assert outline(store) == [
        ("turn", "ok", 1, 9),
        ("  chat", "ok", 2, 2),
        ("  bash", "error", 3, 5),
        ("  read", "ok", 4, 1),
        ("  chat", "ok", 9, 1),
        ("next prompt", "ok", 10, 5),
        ("compaction", "ok", 15, 5),
        ("next prompt", "ok", 20, 10),
        ("turn", "error", 30, 3),
        ("  chat", "error", 31, 2),
    ]
    run, calls = store.run(), spans(store, "model")
    assert (run.name, run.error, run.model_calls) == ("Fix the tests", "Slow down", 3)
    assert (run.tokens.input, run.tokens.cache_read, run.tokens.output) == (120, 180, 30)
    assert spans(store, "tool")[0].error == f"exit code 1: {FAILURE}"
    assert (calls[0].data["stated_cost_usd"], calls[-1].data["error_kind"]) == (0.25, "rate_limit")


def test_the_database_an_export_and_the_old_files_are_one_run(store):
    session = busy_opencode()
    store.import_files(session.export())
    before = everything(store)
    session.save(), as_old_files(session)
    assert store.import_files().files == {"OpenCode": 2}
    assert everything(store) == before


def test_a_live_database_is_followed_and_not_disturbed(store, store_path):
    with closing(opencode_database()) as db:
        session = OpenCode().user(1, "Go").reply(2, None, opencode_tool(3, None))
        path = session.save(db)
        db.execute("UPDATE session SET title = 'Never committed'")  # it holds the write lock
        changes = store.watch_files()
        assert len(next(changes).runs) == 1
        assert outline(store)[1:] == [("  chat", "ok", 2, 1), ("  bash", "unfinished", 3, None)]
        db.rollback()
        del session.messages[1]
        session.info["title"] = "Testing"
        session.reply(2, 8, opencode_tool(3, 8, output="ok")).reply(9, 10, "Done").save(db)
        assert len(next(changes).runs) == 1
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0  # no reader is left
    content = path.read_bytes()
    with afterlog.Store(store_path.with_name("clean")) as clean:
        clean.import_files()
        assert everything(store) == everything(clean)
    assert (store.run().name, store.run().status) == ("Testing", "ok")
    assert (os.listdir(path.parent), path.read_bytes()) == ([path.name], content)


def test_only_the_sessions_that_changed_are_read(store):
    busy_opencode().save()
    store.import_files()
    OpenCode("ses_2").user(1, "Go").save()
    result = store.import_files()
    assert (len(result.runs), result.unchanged) == (1, 1)


def test_sub_agents_and_forks(store):
    task = opencode_tool(
        3, 8, "task", {"subagent_type": "explore"}, metadata={"sessionId": "ses_2"}
    )
    session = OpenCode().user(1, "Go").reply(2, 8, task).reply(9, 10, "Done")
    store.import_files(session.export())
    assert store.run().model_calls_without_usage  # an export lacks its sub-agents
    session.save()
    OpenCode("ses_2", "/elsewhere", 3, "ses_1").user(4, "Look").reply(5, 7, "Seen").save()
    fork = OpenCode("ses_3", at=20).user(1, "Go").reply(2, 8, task).reply(9, 10, "Done")
    fork.user(21, "More").reply(22, 23, "Done").save()
    store.import_files()
    runs = {run.name: run for run in store.runs()}
    assert {name: run.model_calls for name, run in runs.items()} == {"Go": 3, "More": 1}
    assert not runs["Go"].model_calls_without_usage
    assert outline(store, runs["Go"].id)[2:5] == [
        ("  task", "ok", 3, 5),
        ("    explore", "ok", 4, 4),
        ("      chat", "ok", 5, 2),
    ]


def test_version_2_adds_to_the_sessions_that_it_migrated(store):
    OpenCode().user(1, "Go").reply(2, 3, "Done").save()
    tokens = {"input": 40, "output": 6, "reasoning": 4}
    reply = {"model": {"id": "gpt-5", "providerID": "openai"}, "tokens": tokens}
    state = {"status": "completed", "content": [{"text": FAILURE}], "metadata": {"exit": 1}}
    shell = {"type": "tool", "name": "shell", "state": state}
    shell["time"] = {"created": ms(11.5), "ran": ms(12), "completed": ms(15)}
    times = {"created": ms(11), "streamed": ms(12), "completed": ms(15)}
    messages = {
        "msg_ses_1_01": ("assistant", reply | {"time": {"created": ms(2), "completed": ms(3)}}),
        "msg_a": ("user", {"text": "Test", "time": {"created": ms(10)}}),
        "msg_b": ("assistant", reply | {"content": [shell], "finish": "tool-calls", "time": times}),
        "msg_c": ("idle", {"outcome": "interrupted", "time": {"created": ms(15)}}),
    }
    with closing(opencode_database()) as db, db:
        db.execute("CREATE TABLE session_v2 AS SELECT * FROM session")
        db.execute(
            "CREATE TABLE session_message (id, session_id, type, seq, time_updated, data)",
        )
        for seq, (id, (type, data)) in enumerate(messages.items()):
            row = [id, "ses_1", type, seq, 1, json.dumps(data)]
            db.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?)", row)
    store.import_files()
    assert outline(store)[3:] == [
        ("turn", "cancelled", 10, 5),
        ("  chat", "ok", 11, 1),
        ("  shell", "error", 12, 3),
    ]
    assert (store.run().model_calls, store.run().tokens.output) == (2, 20)


@pytest.mark.parametrize(
    ("version", "provider", "total", "output"),
    [
        ("1.2.16", "openai", 50, 10),
        ("1.2.16", "openai", 54, 14),
        ("1.0.1", "openai", None, 10),
        ("1.0.1", "google", None, 14),
        ("1.19.5", "openai", None, 14),
    ],
)
def test_reasoning_counts_once(version, provider, total, output, store):
    tokens = {"input": 40, "output": 10, "reasoning": 4, "total": total}
    session = OpenCode(version=version).user(1, "Go")
    store.import_files(session.reply(2, 3, "Done", tokens=tokens, providerID=provider).export())
    assert store.run().tokens.output == output


def test_an_export_whose_ids_were_masked_keeps_every_call(store):
    session = busy_opencode()
    for message in session.messages:
        message["info"]["id"] = "REDACTED"
    store.import_files(session.export())
    counts = totals(store.runs())
    assert (counts["model_calls"], counts["tool_calls"]) == (3, 2)


def test_an_export_may_begin_with_the_commands_message(store):
    path = busy_opencode().export()
    path.write_text(f"Exporting session: ses_1\n{path.read_text()}")
    assert len(store.import_files(path).runs) == 1


def test_an_exports_keys_may_come_in_any_order(store):
    session = busy_opencode()
    Path("a.json").write_text(json.dumps({"messages": session.messages, "info": session.info}))
    assert len(store.import_files("a.json").runs) == 1


def test_a_refused_call_ends_the_turn(store):
    refused = opencode_tool(3, 8, error="The user rejected permission to use this tool call.")
    store.import_files(OpenCode().user(1, "Go").reply(2, 8, refused).export())
    assert (store.run().status, store.run().tool_cancelled) == ("cancelled", 1)


def test_a_bad_message_costs_only_itself_and_a_cut_export_is_named(store):
    busy_opencode().save()
    with closing(opencode_database()) as db, db:
        db.execute("UPDATE message SET data = '{' WHERE id = 'msg_ses_1_02'")
    assert store.import_files().skipped == {"unreadable message": 1}
    assert store.run().model_calls == 2
    other = busy_opencode(session="ses_2")
    other.messages[2]["info"]["cost"] = "n/a"
    assert store.import_files(other.export()).skipped == {"unreadable message": 1}
    (path := busy_opencode().export()).write_text(path.read_text()[:-40])
    (problem,) = store.import_files(path).problems
    assert problem.cause.startswith("not a whole OpenCode session")
