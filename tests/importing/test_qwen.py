import json

import pytest
from importing.more_transcripts import FAILURE, QWEN_FAILURE, Qwen, busy_qwen
from importing.transcripts import outline, save, spans, totals

import afterlog
from afterlog.importing.progress import Progress, file_stamp, progress_key
from afterlog.storage import state


def test_a_session_becomes_turns_calls_and_waits(store):
    busy_qwen().save()
    assert store.import_files().skipped == {}
    assert outline(store) == [
        ("turn", "ok", 1, 13),
        ("  chat", "ok", 2, 1),
        ("  agent", "ok", 3, 6),
        ("    explore", "ok", 4, 4),
        ("      chat", "ok", 4, 1),
        ("      run_shell_command", "error", 6, 1),
        ("      chat", "ok", 7, 1),
        ("  chat", "error", 9, 1),
        ("  chat", "ok", 11, 1),
        ("  chat", "ok", 13, 1),
        ("next prompt", "ok", 14, 6),
        ("compaction", "ok", 20, 0),
        ("next prompt", "ok", 20, 10),
        ("turn", "unfinished", 30, None),
        ("  chat", "ok", 31, 1),
        ("  run_shell_command", "cancelled", 32, 4),
        ("    permission", "ok", 32, 4),
    ]
    run, calls = store.run(), spans(store, "model")
    assert (run.name, run.model, run.model_calls) == ("Fix the tests", "qwen3-coder", 6)
    assert (run.tokens.input, run.tokens.cache_read, run.tokens.output) == (310, 360, 60)
    assert spans(store, "tool")[1].error == f"exit code 1: {FAILURE}"
    assert (calls[0].data["branch"], calls[3].data["error_kind"]) == ("main", "rate_limit")


@pytest.mark.parametrize("own_file_first", [True, False])
def test_a_sub_agent_counts_once_with_its_own_file(own_file_first, store):
    session = busy_qwen().save()
    if not own_file_first:
        store.import_files()
    agent = Qwen(agent="explore-c1").user(4, "Run them").reply(5.01, {"text": "", "thought": True})
    call = {"id": "s1", "name": "run_shell_command", "args": {"command": "pytest"}}
    agent.row(6, "assistant", [{"functionCall": call}]).result(7.01, "s1", error=QWEN_FAILURE)
    path = agent.reply(8.01, "It fails", prompt=200).save()
    path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": "c1"}))
    store.import_files(*([path, session] if own_file_first else []))
    counts = totals(store.runs())
    assert (counts["model_calls"], counts["tool_calls"], counts["input"]) == (6, 3, 310)
    last = spans(store, "model")[2]
    assert (last.depth, last.model, last.data["output"]) == (4, "qwen3-coder", "It fails")


@pytest.mark.parametrize("step", [1, 100], ids=["row by row", "at once"])
def test_telemetry_in_a_file_of_its_own_gives_the_same_run(step, store, tmp_path):
    session = busy_qwen().telemetry(40, "api_error", error_message="Quota", status_code=429)
    session.user(50, "Go on").reply(52, "Done")
    with afterlog.Store(tmp_path / "in one file") as expected:
        expected.import_files(path := session.save())
        whole = session.rows
        for count in range(step, len(whole) + step, step):
            telemetry = [row for row in whole[:count] if row.get("subtype") == "ui_telemetry"]
            save(path.with_suffix(".telemetry.json"), telemetry)
            save(path, [row for row in whole[:count] if row not in telemetry])
            assert store.import_files(path.parent).problems == []
        assert outline(store) == outline(expected)
        assert store.cost().total == expected.cost().total


def test_a_commands_exit_code_is_read_in_the_newer_wording(store):
    said = f"Directory: (root)\nOutput (stdout and stderr combined): {FAILURE}\n"
    said += "Execution Error: (none)\nExit Code: 3\nSignal: (none)"
    Qwen().user(1, "Go").use(3, "c1", command="pytest").result(4, "c1", error=said).save()
    store.import_files()
    assert spans(store, "tool")[0].error == f"exit code 3: {FAILURE}"


def test_a_deferred_tool_has_its_own_name(store):
    call = {"id": "c1", "name": "tool_call", "args": {"name": "agent", "arguments": {"a": 1}}}
    Qwen().user(1, "Go").reply(3, {"functionCall": call}).save()
    store.import_files()
    assert [(span.name, span.data["input"]) for span in spans(store, "tool")] == [
        ("agent", {"a": 1})
    ]


def test_a_transcript_is_not_taken_for_claude_codes(store):
    session = Qwen().system(0, "slash_command", rawCommand="/model")
    assert store.import_files(session.save()).files == {"Qwen Code": 1}
    tokens = {"promptTokenCount": 900, "candidatesTokenCount": 20, "thoughtsTokenCount": 7}
    tokens["totalTokenCount"] = 927  # as Gemini's API counts
    session.user(1, "Count").row(
        3, "assistant", [{"text": "Four"}], usageMetadata=tokens, model="q"
    )
    store.import_files(session.system(4, "custom_title", customTitle="Counting").save())
    run = store.run()
    assert (run.agent, run.name, run.status, run.model) == ("qwen-code", "Counting", "ok", "q")
    assert (run.tokens.input, run.tokens.output) == (900, 27)


def test_one_that_was_imported_as_claude_codes_is_read_again(store):
    path = busy_qwen().save().resolve()
    before = Progress(progress_key(str(path)), file_stamp(str(path)), "claude")
    state.append(store.path, [before])
    assert store.import_files().files == {"Qwen Code": 1}


def test_a_forks_copies_count_in_the_original(store):
    (original := Qwen().user(1, "Go").reply(3, "Done")).save()
    fork = Qwen("fork")
    fork.rows = [row | {"sessionId": "fork", "forkedFrom": {"a": 1}} for row in original.rows]
    fork.user(10, "More").reply(12, "Done").save()
    store.import_files()
    assert {run.name: run.model_calls for run in store.runs()} == {"Go": 1, "More": 1}
