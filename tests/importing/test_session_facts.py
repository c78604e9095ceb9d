"""What sessions say beside their calls: names, git, limits, errors and their own totals."""

from itertools import permutations
from pathlib import Path

import pytest
from importing.transcripts import (
    SESSION,
    Claude,
    Codex,
    append,
    encode,
    everything,
    exited,
    gemini,
    gemini_call,
    gemini_header,
    outline,
    save,
    spans,
    totals,
    uuid7,
)

import afterlog
from afterlog.formats.transcript.git import git_events
from afterlog.formats.transcript.titles import session_title
from afterlog.model.api_errors import error_kind

OTHER = "22222222-2222-4222-8222-222222222222"


def events(store, type):
    return [event.data for event in store.trace().events if event.type == type]


def assert_same_line_by_line(store, rows, name="growing.jsonl"):
    with afterlog.Store(Path("growing-store").absolute()) as growing:
        for line in encode(rows):
            append(name, line)
            growing.import_files(name)
        assert everything(growing) == everything(store)


@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        ("Implement the following plan:\n\n# Add coupons\n\n1. A field.", "Add coupons"),
        ("PLEASE IMPLEMENT THIS PLAN:\r\n# Plan\r\n## Context\r\nTotals are off", "Totals are off"),
        ("A previous agent produced the plan below. Go on.\n\n## Add coupons", "Add coupons"),
        ("Implement the following plan:", "Implement the following plan:"),
        ("fix this:\n```\nTypeError: no total\n```", "fix this: TypeError: no total"),
        ("# Context from my IDE:\n\na.py\n## My request for Codex:\nRename it", "Rename it"),
        ("<rules>\nBe brief\n</rules>\n\n# Fix the cart", "Fix the cart"),
        ("#12 is broken\nFix it", "#12 is broken"),
        ('<message from="lead">\nCheck the cart\n</message>', "Check the cart"),
        ("<task>\n <thread_id>1</thread_id>\n <input>Check it</input></task>", "Check it"),
        ("???", "???"),
    ],
)
def test_a_title_is_the_line_that_says_what_is_wanted(prompt, title):
    assert session_title(prompt) == title


def test_a_run_is_named_after_its_plan_and_found_by_its_session_id(store):
    plan = "Implement the following plan:\n\n# Add coupons\n\n1. A field."
    store.import_files(Claude().user(0, plan).reply(1, "m1", "Done", "end_turn").save())
    store.import_files(Codex().turn(1, uuid7(11), "Hello").answer(2).save())
    assert store.run(SESSION).name == "Add coupons"
    assert store.run(uuid7(10).upper()).name == "Hello"


def delegating(*, copies):
    """A session with a sub-agent, and the sub-agent's own rows."""
    agent = Claude(agent="a1").user(2, "List the modules")
    agent.use(3, "s1", "st1", "Glob", pattern="*").result(4, "st1", "a.py")
    agent.use(5, "s2", "st2", "Read", file_path="a.py").result(6, "st2", "pass")
    session = Claude().user(0, "Survey").use(1, "m1", "t1", "Agent", subagent_type="Explore")
    for row in agent.rows[1:] if copies else ():
        copy = {key: row[key] for key in ("type", "uuid", "timestamp", "message")}
        data = {"type": "agent_progress", "agentId": "a1", "message": copy}
        session.row(2, "progress", data=data, parentToolUseID="t1")
    return session, agent.reply(7, "s3", "One module", "end_turn")


def finished(session):
    session.result(8, "t1", "One module", toolUseResult={"status": "completed", "agentId": "a1"})
    return session.reply(9, "m2", "Done", "end_turn")


def test_a_subagent_is_read_from_its_progress_rows(store):
    session = finished(delegating(copies=True)[0])
    store.import_files(session.save())
    assert outline(store)[2:8] == [
        ("  Agent", "ok", 1, 7),
        ("    Explore", "ok", 2, 6),
        ("      chat", "ok", 2, 1),
        ("      Glob", "ok", 3, 1),
        ("      chat", "ok", 4, 1),
        ("      Read", "ok", 5, 1),
    ]
    run = store.run()
    assert (run.model_calls, run.tokens.input) == (4, 40)
    assert run.lower_bound  # its last reply is never copied
    assert_same_line_by_line(store, session.rows)


@pytest.mark.parametrize("copies", [True, False])
def test_a_subagents_own_file_counts_once_in_any_order(copies):
    session, agent = delegating(copies=copies)
    for number, paths in enumerate(permutations([finished(session).save(), agent.save("a.jsonl")])):
        with afterlog.Store(Path(str(number)).absolute()) as store:
            for path in paths:
                store.import_files(path)
            counts = totals(store.runs())
            assert (counts["model_calls"], counts["tool_calls"], counts["input"]) == (5, 3, 50)
            assert not store.run().lower_bound


def test_a_subagent_with_no_rows_anywhere_makes_the_total_a_lower_bound(store):
    store.import_files(finished(delegating(copies=False)[0]).save())
    run = store.run()
    assert (run.model_calls, run.model_calls_without_usage, run.lower_bound) == (2, 1, True)


def test_a_copied_subagent_ends_when_its_call_is_interrupted(store):
    session, _ = delegating(copies=True)
    session.rows.pop()
    session.result(8, "t1", "[Request interrupted by user for tool use]", error=True)
    store.import_files(session.save())
    assert [span.status for span in spans(store, "agent")[1:]] == ["cancelled"]
    assert spans(store, "tool")[-1].status == "cancelled"


@pytest.mark.parametrize("name", [f"{SESSION}.jsonl", "renamed.jsonl"])
def test_prompts_that_carry_the_session_before_stay_in_one_run(store, name):
    session = Claude().user(0, "Add coupons", sessionId=OTHER).reply(1, "m1", "Done", "end_turn")
    session.user(5, "And tests", sessionId=OTHER).reply(6, "m2", "Done", "end_turn")
    store.import_files(session.save(name))
    assert [(run.name, run.model_calls) for run in store.runs()] == [("Add coupons", 2)]
    assert store.trace().root.data["session"] == SESSION
    with afterlog.Store(Path("growing").absolute()) as growing:
        Path(name).unlink()
        for line in encode(session.rows):
            append(name, line)
            growing.import_files(name)
        assert [(run.name, run.model_calls) for run in growing.runs()] == [("Add coupons", 2)]


def cost_state(session, since, cost, tokens):
    usage = {"opus": {"inputTokens": tokens, "webSearchRequests": 1, "costUSD": cost}}
    return session.note("cost-state", startTime=since, totalCostUSD=cost, modelUsage=usage)


@pytest.mark.parametrize("content", ["1", "0"])
def test_claude_codes_own_totals_add_up_over_restarts(store_path, monkeypatch, content):
    monkeypatch.setenv("AFTERLOG_CONTENT", content)
    session = Claude().user(0, "Search").reply(1, "m1", "Done", "end_turn")
    cost_state(cost_state(session, 1, 0.5, 100), 1, 1.0, 200)
    cost_state(session.user(9, "More").reply(10, "m2", "Done", "end_turn"), 2, 0.25, 50)
    with afterlog.Store(store_path) as store:
        store.import_files(session.save())
        stated = store.trace().root.data["stated_usage"]
        assert (stated["cost_usd"], stated["until_us"]) == (1.25, store.run().end_us)
        opus = stated["models"]["opus"]
        assert (opus["cost_usd"], opus["input"], opus["web_searches"]) == (1.25, 250, 2)


def test_branches_commits_and_pull_requests_are_kept_and_shown(store, cli):
    url = "https://example.com/example/shop/pull/7"
    session = Claude().user(0, "Ship it", gitBranch="main")
    session.use(1, "m1", "t1", command="git switch -c coupons", row={"gitBranch": "main"})
    session.result(2, "t1", "Switched").common["gitBranch"] = "coupons"
    session.use(3, "m2", "t2", command="git commit -m 'Add coupons' && gh pr create")
    operation = {"commit": {"sha": "abc1234"}, "pr": {"url": url, "action": "created"}}
    output = f"[coupons abc1234] Add coupons\n 1 file changed\n{url}"
    session.result(4, "t2", output, toolUseResult={"gitOperation": operation})
    session.note("pr-link", prUrl=url, prNumber=7).use(5, "m3", "t3", command="git commit -q")
    session.result(6, "t3", "", toolUseResult={"gitOperation": {"commit": {"sha": "def5678"}}})
    store.import_files(session.save())
    assert [call.data["branch"] for call in spans(store, "model")] == ["main", "coupons", "coupons"]
    assert events(store, "git.commit") == [
        {"id": "abc1234", "subject": "Add coupons", "branch": "coupons"},
        {"id": "def5678", "branch": "coupons"},
    ]
    assert events(store, "git.pull_request") == [
        {"url": url, "number": 7, "repository": "example/shop"}
    ]
    shown = cli("show").stdout
    assert f"branches: main, coupons\ncommits: abc1234, def5678\npull request: {url}\n" in shown


@pytest.mark.parametrize(
    ("command", "output", "found"),
    [
        ("git -C a commit -m x", "[main (root-commit) abc1234] First", ["abc1234"]),
        ("git rebase --continue", "[detached HEAD abc1234] Fix", ["abc1234"]),
        ("cat notes.txt", "[main abc1234] Not mine", []),
        ("git commit -m x", "nothing to commit", []),
        ("glab mr create", "https://example.com/a/b/c/-/merge_requests/3", [3]),
        ("gh pr view", "https://example.com/a/b/pull/3", []),
    ],
)
def test_only_commands_that_make_commits_or_pull_requests_count(command, output, found):
    assert [data.get("id") or data["number"] for _, data in git_events(command, output)] == found


def test_an_edit_keeps_its_line_counts_and_any_patch_that_its_input_lacks(store):
    hunk = {"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 2, "lines": ["-a", "+b", "+c"]}
    result = {"toolUseResult": {"structuredPatch": [hunk]}}
    session = Claude().user(0, "Edit").use(1, "m1", "t1", "Edit", old_string="a", new_string="b\nc")
    session.result(2, "t1", "Updated", **result).use(3, "m2", "t2", "Write", content="b\nc")
    store.import_files(session.result(4, "t2", "Updated", **result).save())
    edit, write = (span.data for span in spans(store, "tool"))
    assert (edit["lines_added"], edit["lines_removed"], "patch" in edit) == (2, 1, False)
    assert write["patch"] == "@@ -1,1 +1,2 @@\n-a\n+b\n+c"


def test_a_reply_that_is_asked_for_again_is_marked_as_discarded(store):
    session = Claude().user(0, "Write").reply(9, "m1", "Half", "max_tokens")
    session.reply(19, "m2", "More", "max_tokens").user(19, "Resume", isMeta=True)
    error = {"model": "<synthetic>", "isApiErrorMessage": True, "error": "rate_limit"}
    session.reply(20, "m3", "You've hit your limit · resets 3pm", **error)
    store.import_files(session.save())
    first, second, failed = (span.data for span in spans(store, "model"))
    assert (first["stop_reason"], first["discarded"]) == ("max_tokens", True)
    assert "discarded" not in second
    assert (failed["error_kind"], store.run().status) == ("usage_limit", "error")
    assert_same_line_by_line(store, session.rows)


@pytest.mark.parametrize(
    ("message", "code", "kind"),
    [
        ("Stop", "usage_limit_exceeded", "usage_limit"),
        ("Credit balance is too low", None, "usage_limit"),
        ("API Error: 429", None, "rate_limit"),
        ("Prompt is too long", "invalid_request", "context_length"),
        ("Please run /login", None, "auth"),
        ("API Error: 529 Overloaded", "unknown", "server"),
        ("Something else", None, "other"),
    ],
)
def test_api_errors_have_a_kind(message, code, kind):
    assert error_kind(message, code) == kind


def running(text, process="Process running with session ID 7"):
    return f"Chunk ID: 1\nWall time: 1.0 seconds\n{process}\nOutput:\n{text}"


def yielding():
    session = Codex().turn(1, uuid7(11), "Test").call(2, "c1", cmd="go test ./...").tokens(2)
    session.output(3, "c1", running("ok a\n"))
    session.call(4, "c2", "write_stdin", session_id=7).tokens(4)
    return session.output(5, "c2", running("--- FAIL: TestTotal\n"))


def test_a_command_that_yields_has_its_whole_time_output_and_exit_code(store):
    session = yielding().call(6, "c3", "write_stdin", session_id=7).tokens(6)
    store.import_files(session.output(9, "c3", exited(1, "done")).answer(10).save())
    command, *polls = spans(store, "tool")
    assert (command.status, command.duration_ms, command.data["exit_code"]) == ("error", 7000, 1)
    assert command.data["output"] == "ok a\n--- FAIL: TestTotal\ndone"
    assert not command.data["still_running"]
    assert [(poll.status, poll.data["continues"]) for poll in polls] == [("ok", command.id)] * 2
    assert store.run().tool_errors == 1
    assert_same_line_by_line(store, session.rows)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("never", ("ok", 1000, None)),
        ("event", ("error", 4000, 2)),
        ("next turn", ("error", 20_000, 2)),
        ("control-c", ("cancelled", 20_000, 2)),
    ],
)
def test_other_ends_of_a_command_that_yields(store, ending, expected):
    session = yielding()
    if ending == "event":
        session.event(6, "exec_command_end", call_id="c1", exit_code=2, aggregated_output="all")
    session.answer(7)
    if ending != "never":
        chars = "\x03" if ending == "control-c" else ""
        session.turn(20, uuid7(12), "And?").call(21, "c3", "write_stdin", session_id=7, chars=chars)
        session.tokens(21).output(22, "c3", exited(2, "done")).answer(23)
    store.import_files(session.save())
    command, *polls = spans(store, "tool")
    assert (command.status, command.duration_ms, command.data.get("exit_code")) == expected
    assert command.data["still_running"] == (ending == "never")
    assert {poll.status for poll in polls} == {"ok"}


def test_a_script_that_yields_ends_with_the_wait_for_it(store):
    session = Codex().turn(1, uuid7(11), "Test").call(2, "c1", "exec", input="test()").tokens(2)
    session.output(3, "c1", "Script running with cell ID 4\nWall time 1 seconds\nOutput:\n")
    session.call(4, "c2", "wait", cell_id="4").tokens(4)
    session.output(8, "c2", "Script failed\nWall time 4 seconds\nOutput:\nError: no").answer(9)
    store.import_files(session.save())
    assert [row[:2] + row[3:] for row in outline(store) if "chat" not in row[0]][1:] == [
        ("  exec", "error", 6),
        ("  wait", "ok", 4),
    ]


def test_codex_keeps_its_branch_and_plan_limits(store, cli):
    session = Codex(git={"branch": "main", "commit_hash": "abc1234"}).turn(1, uuid7(11), "Go")
    session.call(2, "c1", cmd="git switch -c coupons").tokens(2)
    session.output(3, "c1", exited(0, "Switched to a new branch 'coupons'")).answer(4)
    session.turn(5, uuid7(12), "More").call(6, "c2", cmd="ls").tokens(6)
    window = {"used_percent": 100.0, "window_minutes": 300, "resets_at": 1}
    session.rows[-1]["payload"]["rate_limits"] = {"primary": window, "secondary": None}
    store.import_files(session.output(7, "c2", exited(0, "")).event(8, "task_complete").save())
    calls, root = spans(store, "model"), store.trace().root
    assert [call.data["branch"] for call in calls] == ["main", *["coupons"] * 3]
    assert (root.data["commit"], root.data["rate_limits"]) == ("abc1234", [window])
    assert (calls[-1].data["error_kind"], store.run().status) == ("usage_limit", "error")
    assert "plan limit used: 100% of 5h\n" in cli("show").stdout
    assert_same_line_by_line(store, session.rows)


def test_a_codex_error_that_is_written_twice_is_one_failed_call(store):
    error = {"message": "Out of room", "codex_error_info": "context_window_exceeded"}
    session = Codex().turn(1, uuid7(11), "Go").event(2, "error", **error)
    store.import_files(session.event(2, "task_complete", error=error).save())
    assert [call.data["error_kind"] for call in spans(store, "model")] == ["context_length"]
    assert (store.run().status, store.run().error) == ("error", "Out of room")


def test_gemini_sessions_in_the_macos_sandbox_are_found(store):
    shown = {"fileDiff": "--- a\n+++ a\n@@ -1 +1 @@\n-a\n+b"}
    edit = gemini_call(3, "g1", "Done", name="write_file", resultDisplay=shown)
    rows = [gemini_header(), gemini(1, "u1", "user", "Write")]
    rows += [gemini(2, "a1", "gemini", toolCalls=[edit]), gemini(4, "a2", "gemini", "Half")]
    rows += [gemini(4, "i1", "info", "⚠️  Response truncated due to token limits.")]
    save(Path.home() / ".cache/.gemini/tmp/shop/chats/session-1.jsonl", rows)
    store.import_files()
    assert spans(store, "model")[-1].data["stop_reason"] == "MAX_TOKENS"
    assert spans(store, "tool")[0].data["patch"] == "@@ -1 +1 @@\n-a\n+b"
