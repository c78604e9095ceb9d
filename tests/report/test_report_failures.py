import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from support import python, span, write

import afterlog
from afterlog.analysis.causes import Causes
from afterlog.analysis.failures import Failure
from afterlog.model.rows import Span


def cause(message):
    return Causes().of(Failure(Span("", "", 0, 0, status="error"), "", message)).name


def counts(report):
    return {row.cause: row.count for row in report.failures}


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ("timeout", "Command timed out after 2m 0s"),
        ("timeout", "ReadTimeout: no reply"),
        ("timeout", "Timeout 30000ms exceeded."),
        ("timeout", "Exit code 124"),
        ("killed", "killed by SIGKILL"),
        ("killed", "exit 137"),
        ("rate limit", "RateLimitError: Error code: 429"),
        ("rate limit", "HTTP/1.1 429"),
        ("rate limit", "API Error: 529 Overloaded"),
        ("authentication", "401 Unauthorized"),
        ("authentication", "Invalid API key · Please run /login"),
        ("file not found", "FileNotFoundError: [Errno 2] No such file or directory: 'timeout.py'"),
        ("command not found: rg", "sh: 1: rg: command not found"),
        ("file not found", "File does not exist."),
        ("denied", "PermissionError: [Errno 13] Permission denied: '/etc/rate-limit'"),
        ("bad arguments", "TypeError: get() got an unexpected keyword argument 'timeout'"),
        ("bad arguments", "error: unrecognized arguments: --timeout"),
        ("context overflow", "400 prompt is too long: 210000 tokens > 200000 maximum"),
        ("syntax error on line <n>", "syntax error on line 429"),
        ("<n> tests failed in <path>", "404 tests failed in tests/test_timeout.py"),
    ],
)
def test_built_in_causes(expected, message):
    assert cause(message) == expected


def test_forty_messages_that_differ_only_in_details_are_one_row(store):
    with afterlog.span("job"):
        for n in range(40):
            path = (f"/tmp/take {n}".replace(" ", "-"), f"out/{'ab'[n % 2]}.png", "C:\\x\\y")[n % 3]
            took = (f"{n}.5s", f"{n}m {n}s", f"{n} ms", f"1h{n}m")[n % 4]
            with afterlog.span(("dev", "ship")[n % 4 == 0], kind="tool") as tool:
                tool.fail(f"frame {n * 997:,} of {path} broke in {took} (req_{n}x, {7**n:032x})")
        with afterlog.span("dev", kind="tool") as tool:
            tool.fail("the audio is silent")
    many, one = store.report().failures
    assert (many.count, many.verbs) == (40, {"dev": 30, "ship": 10})
    assert many.example.startswith("frame 38,883 of /tmp/take-39")
    assert (one.cause, one.count) == ("the audio is silent", 1)


def test_an_exception_through_five_spans_is_one_failure(store):
    def descend(depth):
        with afterlog.span(f"level {depth}", kind="tool" if depth == 3 else "step"):
            if depth == 5:
                raise TimeoutError("slow")
            descend(depth + 1)

    with suppress(TimeoutError):
        descend(1)
    (row,) = store.report().failures
    assert (row.cause, row.count, row.verbs) == ("timeout", 1, {"level 3": 1})
    assert store.span(row.span).name == "level 5"


def test_a_wrapped_exception_is_one_failure_and_a_later_one_is_another(store):
    with suppress(RuntimeError), afterlog.span("wrapped"):
        try:
            with afterlog.span("fetch"):
                raise TimeoutError("slow")
        except TimeoutError as error:
            raise RuntimeError("no page") from error
    assert counts(store.report()) == {"timeout": 1}
    with suppress(RuntimeError), afterlog.span("separate"):
        with suppress(TimeoutError), afterlog.span("fetch"):
            raise TimeoutError("slow")
        raise RuntimeError("no page")
    assert counts(store.report()) == {"timeout": 1, "RuntimeError: no page": 1}


def test_a_crash_is_one_failure(store):
    code = f"""
        import os
        with afterlog.span("job"), afterlog.span("render", kind="tool"):
            os.kill(os.getpid(), {signal.SIGKILL})
    """
    subprocess.run(python(code), env=os.environ)
    (row,) = store.report().failures
    assert (row.cause, row.verbs) == ("crashed", {"render": 1})


def test_a_cancelled_call_is_not_a_failure(store, store_path):
    write(store_path, span(1, "rm", 0, 1, kind="tool", status="cancelled", error="denied"))
    report = store.report()
    assert (report.failures, report.verbs[0].cancelled) == ([], 1)


def test_the_users_causes_come_first_and_apply_at_once(cli, store_path):
    write(store_path, span(1, "dev", 0, 1, status="error", error="Chrome timed out"))
    assert cli.json("report", "--scope", "test")[0]["failures"][0]["cause"] == "timeout"
    Path("afterlog.toml").write_text("[causes]\nbrowser = ['firefox', '^chrome']\n")
    assert cli.json("report", "--scope", "test")[0]["failures"][0]["cause"] == "browser"


@pytest.mark.parametrize("value", ["'('", "''", "3"])
def test_a_bad_cause_is_named(cli, store_path, value):
    write(store_path, span(1, "dev", 0, 1))
    Path("afterlog.toml").write_text(f"[causes]\nbrowser = {value}\n")
    assert "afterlog.toml: `causes." in cli("report", code=2).stderr
