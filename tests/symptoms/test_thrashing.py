"""`thrashing`, and the streaks of errors that are not it."""

import pytest
from importing.transcripts import Claude


def fix_and_test(script, outputs, **fields):
    for output in outputs:
        script.edit("notes.md")
        script.bash("pytest -q | tail", output=output, **fields)


def failing(test, line=7, took=0.1):
    return f"cart.py:{line}: AssertionError\nFAILED test_cart.py::{test}\n1 failed in {took}s"


def test_the_same_failure_after_each_edit_is_thrashing(script, toml):
    fix_and_test(script, [*(failing("test_tax", 7 + n, n / 3) for n in range(3)), "1 passed in 1s"])
    (found,) = script.why()
    assert (found.symptom, len(found.spans)) == ("thrashing", 3)
    assert found.message.startswith("`Bash pytest -q | tail` failed in the same way 3 times in")
    toml("[symptoms]\nsame_failures = 4")
    assert script.store.why().symptoms == []


@pytest.mark.parametrize(
    "outputs",
    [
        [failing("test_tax"), failing("test_total"), failing("test_coupon")],
        [failing("test_tax"), failing("test_tax"), "1 passed in 1s", failing("test_tax")],
    ],
    ids=["each is fixed", "it passed between"],
)
def test_failures_that_are_being_fixed_are_not_thrashing(script, outputs):
    fix_and_test(script, [*outputs, "1 passed in 1s"])
    assert script.why() == []


@pytest.mark.parametrize(("turns", "names"), [(1, ["thrashing"]), (3, [])])
def test_an_edit_that_keeps_failing_is_thrashing_only_within_a_turn(store, turns, names):
    claude, error = (
        Claude(),
        "<tool_use_error>String to replace not found.\nString: {}</tool_use_error>",
    )
    for n in range(3):
        if n < turns:
            claude.user(10 * n, "Fix it")
        claude.use(10 * n + 1, f"e{n}", f"edit{n}", "Edit", file_path="a.go", old_string=" " * n)
        claude.result(10 * n + 2, f"edit{n}", error.format(f"error {n}"), error=True)
        claude.use(10 * n + 3, f"r{n}", f"read{n}", "Read", file_path="a.go", offset=n)
        claude.result(10 * n + 4, f"read{n}", "package a")
    store.import_files(claude.reply(40, "end", "I can't.", "end_turn").save())
    assert [found.symptom for found in store.why().symptoms] == names


def test_one_failed_check_after_another_is_no_streak(script):
    for command in ("pytest", "ruff check", "mypy", "go test"):
        script.bash(command, error="exit code 1", exit_code=1)
    assert "error-streak" not in script.names()


@pytest.mark.parametrize(("replies", "names"), [("aaaa", []), ("abcd", ["error-streak"])])
def test_calls_that_one_reply_asked_for_are_one_try(store, replies, names):
    claude = Claude().user(0, "Fix it")
    for n, reply in enumerate(replies):
        claude.use(n + 1, reply, f"t{n}", "Read", file_path=f"{n}.go")
        claude.result(n + 1.5, f"t{n}", "File does not exist.", error=True)
    store.import_files(claude.reply(9, "end", "I can't.", "end_turn").save())
    assert [found.symptom for found in store.why().symptoms] == names
