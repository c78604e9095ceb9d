"""Failures of coding agents, grouped by what would fix them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from importing.transcripts import Claude, Codex, exited, uuid7

from afterlog.model.error_lines import failure_reason
from afterlog.render.report import report_view
from afterlog.render.show import show
from afterlog.render.text import plain_text

GO_LINT = "a.go:3:2: result is not checked (errcheck)\n\tif err != nil { // fail\n1 issues:"


def session(store, *calls, number=1):
    """Import a turn in which each call is asked for in 2 s, and runs for 1 s."""
    claude = Claude(session=uuid7(number)).user(0, "Tidy the cart")
    for index, (name, arguments, output, *is_error) in enumerate(calls):
        at, key = 3 * index + 2, f"{number}-{index}"
        claude.use(at, f"m{key}", f"t{key}", name, **arguments)
        claude.result(at + 1, f"t{key}", output, *is_error or [True])
    claude.reply(3 * len(calls) + 1, f"end{number}", "Done.", "end_turn")
    store.import_files(claude.save(f"{number}.jsonl"))


def bash(command, output, code=1):
    return "Bash", {"command": command}, f"Exit code {code}\n{output}" if code else output, code > 0


def tool(name, message):
    return name, {"file_path": "cart.go"}, f"<tool_use_error>{message}</tool_use_error>"


@pytest.mark.parametrize(
    ("call", "cause", "example"),
    [
        (
            tool("Edit", 'Found 2 matches of the string.\nString: return Errorf("invalid price")'),
            "text to replace is not unique",
            "Found 2 matches of the string.",
        ),
        (
            tool("Edit", "String to replace not found in file.\nString: // timeout error"),
            "text to replace not found",
            "String to replace not found in file.",
        ),
        (tool("Read", "File does not exist."), "file not found", "File does not exist."),
        (tool("Agent", "Agent type 'x' not found."), "no such skill or sub-agent: x", "Agent type"),
        (
            ("Bash", {"command": "npx tsc"}, "This command requires approval"),
            "command needs approval",
            "requires approval",
        ),
        (bash("deploy", "\x1b[31mError:\x1b[0m no token\n(pass) it fails"), "Error: no token", ""),
        (bash("gh pr diff --stat", "unknown flag: --stat"), "unknown option: --stat", "flag"),
        (tool("Agent", "Hook PreToolUse:Agent denied this tool"), "blocked by a hook", "Hook"),
        (tool("TaskGet", "Task not found"), "Task not found", "Task not found"),
        (
            bash("python a.py", "zsh: command not found: python", 127),
            "command not found: python",
            "",
        ),
        (bash("rg a", "bash: line 1: rg: command not found", 127), "command not found: rg", ""),
        (bash("npm run go", 'npm error Missing script: "go"'), "no such task: go", "Missing"),
        (
            bash(
                "python3 a.py", "Traceback:\n    import yaml\nImportError: No module named 'yaml'"
            ),
            "module not found: yaml",
            "No module named 'yaml'",
        ),
        (
            bash("cd a && grep b c", "cd: a: No such file or directory"),
            "wrong working directory",
            "",
        ),
        (bash("grep a b.go", "grep: b.go: No such file or directory", 2), "file not found", "b.go"),
        (
            bash(
                "go build ./...",
                "# shop\n./cart.go:9:2: undefined: price\n./b.go:1:1: too many errors",
            ),
            "compile error",
            "./cart.go:9:2: undefined: price",
        ),
        (bash("go run .", "./a.go:9:2: undefined: timeout"), "compile error", "undefined: timeout"),
        (
            bash("go test ./... | tail", "a.go:1:2: undefined: x\nFAIL\tshop [build failed]", 0),
            "compile error",
            "undefined: x",
        ),
        (
            bash("go test ./... | tail", "--- FAIL: TestCart (0.00s)\nFAIL\tshop\t0.1s", 0),
            "failed tests",
            "FAIL",
        ),
        (bash("golangci-lint run", GO_LINT), "failed lint", "result is not checked"),
        (
            bash("gh pr checks 7", "lint\tpending\ntest\tpending\ne2e\tpass", 8),
            "gh pr checks: exit code 8",
            "",
        ),
    ],
)
def test_a_failure_is_named_for_its_fix_and_shown_in_the_tools_words(store, call, cause, example):
    session(store, call)
    (row,) = store.report().failures
    assert (row.cause, row.count) == (cause, 1)
    assert example in row.example


@pytest.mark.parametrize(
    "answer",
    [
        "This command requires approval",
        "This Bash command contains multiple operations. The following part requires approval: npm",
        "Permission to use Bash has been denied.",
        "Permission for this action was denied by the auto mode classifier.",
        "Hook PreToolUse:Bash denied this tool",
        "PreToolUse:Bash hook error: [guard.sh]: use pnpm",
        "Output redirection to '/a' was blocked. For security, Claude Code may only write in /b",
    ],
)
def test_a_blocked_command_ran_no_check_but_is_something_to_fix(store, answer):
    session(store, ("Bash", {"command": "npm test"}, answer))
    (call,) = (span for span in store.trace().spans if span.kind == "tool")
    assert (call.status, call.check_kinds) == ("cancelled", ())
    (row,) = store.report().failures
    assert row.example in answer
    assert row.lost_us == 3_000_000


def test_a_command_that_prints_the_words_of_a_denial_has_run(store):
    session(store, ("Bash", {"command": "deploy"}, "Exit code 1 This release requires approval"))
    assert [span.status for span in store.trace().spans if span.kind == "tool"] == ["error"]


@pytest.mark.parametrize(
    "call",
    [
        bash("grep -rn coupon .", ""),
        bash("cd shop && rg coupon", ""),
        bash("grep -c error a.go; git grep coupon", "return error"),
        bash("ps aux | grep -v grep | grep vite", ""),
        bash("git diff --quiet", ""),
        bash("diff a b", "< error: old\n> new"),
        bash("which rg && echo yes", ""),
    ],
)
def test_no_match_is_no_failure(store, call):
    session(store, call, call, call, call, bash("grep other .", ""))
    report = store.report()
    assert (report.failures, report.failed_us) == ([], 0)
    assert not any(verb.failures for verb in report.verbs)
    assert "✗" not in plain_text(show(store.trace()))
    assert not {"thrashing", "error-streak"} & {found.symptom for found in store.why().symptoms}


def test_codex_failures_join_the_same_groups(store):
    codex = Codex().turn(1, uuid7(11), "Fix it")
    codex.call(2, "c1", cmd="rg coupon").tokens(2).output(3, "c1", exited(1, ""))
    codex.call(4, "c2", cmd="python a").tokens(4)
    codex.output(5, "c2", exited(127, "zsh:1: command not found: python"))
    codex.call(6, "c3", "apply_patch", input="*** Update File: a.go").tokens(6)
    codex.output(
        7, "c3", "apply_patch verification failed: Failed to find expected lines in a:\nerr"
    )
    store.import_files(codex.answer(8).save())
    causes = [row.cause for row in store.report().failures]
    assert causes == ["command not found: python", "text to replace not found"]


def test_a_cause_gives_its_sessions_its_time_its_rules_and_advice(store):
    lint, unread = bash("golangci-lint run", GO_LINT), tool("Edit", "File has not been read yet.")
    session(store, lint, lint, lint, unread)
    session(store, unread, number=2)
    report = store.report_scope(since="2026-01-01")
    rows = [(row.cause, row.count, row.runs, row.lost_us, row.rules) for row in report.failures]
    assert rows == [
        ("file edited before it was read", 2, 2, 6e6, {}),
        ("failed lint", 3, 1, 9e6, {"errcheck": 3}),
    ]
    assert report.failed_us == 15e6
    text = plain_text(report_view(report))
    assert "2  file edited before it was read\n     2 runs · 6.0s lost · in Edit" in text
    assert "→ Read a file before editing" in text and "rules: errcheck ×3" in text


def test_a_slow_edit_is_a_likely_wait_for_permission_unless_it_was_queued(store):
    claude = Claude().user(0, "Tidy").use(1, "m1", "t1", "Edit", file_path="a.md")
    claude.result(301, "t1", "Done").use(302, "m2", "t2", command="make docs")
    claude.use(302, "m2", "t3", "Read", file_path="a.md")
    claude.result(402, "t2", "Built").result(402, "t3", "Text")
    store.import_files(claude.reply(403, "m3", "Done.", "end_turn").save())
    report = store.report()
    assert (round(report.time.wait_us / 1e6), round(report.time.tool_us / 1e6)) == (300, 100)
    assert [step.name for step in report.slowest if step.likely_permission_wait] == ["Edit"]
    assert "Edit likely waiting for permission" in plain_text(report_view(report))
    assert plain_text(show(store.trace())).count("likely waiting for permission") == 1


@given(st.text("ab:1.\n\t error"), st.sampled_from([None, 1]))
def test_a_reason_is_one_line_of_the_output(output, code):
    reason = failure_reason(output, code).removeprefix("exit code 1").removeprefix(": ")
    assert "\n" not in reason and (reason in output or reason == "failed")
