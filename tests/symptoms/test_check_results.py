"""Whether a step ran a check, and how that ended. The outputs are written in each tool's style."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterlog.analysis.roles import Roles
from afterlog.config.symptoms import SymptomSettings
from afterlog.model.rows import Span

ROLES = Roles(SymptomSettings(), lambda value: value)

# A command, the end of a run that passes, and the end of one that fails.
RUNNERS = [
    ("pytest -q", "3 passed, 1 warning in 0.1s", "1 failed, 2 passed in 0.1s"),
    ("pytest", "=== 3 passed in 0.1s ===", "=== 2 passed, 1 error in 0.1s ==="),
    ("python -m unittest", "Ran 3 tests in 0.1s\n\nOK", "FAILED (failures=1)"),
    ("mypy .", "Success: no issues found in 3 source files", "Found 1 error in 1 file (checked 3)"),
    ("pyright", "0 errors, 1 warning, 0 informations", "2 errors, 0 warnings, 0 informations"),
    ("ruff check --fix", "Found 2 errors (2 fixed, 0 remaining).", "Found 2 errors."),
    ("ruff format --check", "3 files already formatted", "1 file would be reformatted"),
    ("flake8", "", "a.py:1:1: F401 'os' imported but unused"),
    ("tox", "  congratulations :) (1.0 seconds)", "  evaluation failed :( (1.0 seconds)"),
    ("npx jest", "Tests: 1 skipped, 3 passed, 4 total", "Tests: 1 failed, 3 passed, 4 total"),
    ("pnpm vitest run", "  Tests  3 passed (3)", "  Tests  1 failed | 2 passed (3)"),
    ("npx mocha", "  3 passing (5ms)", "  2 passing (5ms)\n  1 failing"),
    ("bun run test", "error: simulated\n\n 12 pass\n 0 fail", " 11 pass\n 1 fail"),
    ("node --test", "# pass 3\n# fail 0", "# pass 2\n# fail 1"),
    ("deno test", "ok | 3 passed | 0 failed (5ms)", "FAILED | 2 passed | 1 failed (5ms)"),
    ("npx playwright test", "  3 passed (2.0s)", "  1 failed\n  2 passed (2.0s)"),
    ("npx tsc --noEmit", "", "a.ts(1,7): error TS2322: Wrong type."),
    ("npx eslint .", "✖ 1 problem (0 errors, 1 warning)", "✖ 1 problem (1 error, 0 warnings)"),
    ("npx biome check", "Checked 3 files in 5ms.", "Checked 3 files in 5ms.\nFound 1 error."),
    ("npm run build", "✓ built in 1.0s", "error during build:"),
    ("go test ./...", "ok  \tshop\t(cached)", "FAIL\tshop/a\t0.1s\nok  \tshop/b\t0.1s\nFAIL"),
    ("go vet ./...", "", "# shop\nvet: a.go:3:2: undefined: x"),
    ("go build ./...", "", "# shop\n./a.go:3:2: undefined: x"),
    ("golangci-lint run", "0 issues.", "1 issues:\n* unused: 1"),
    ("cargo test", "test result: ok. 3 passed; 0 failed", "test result: FAILED. 2 passed"),
    ("cargo clippy", "  Finished `dev` profile target(s) in 1s", "error: could not compile `a`"),
    ("bundle exec rspec", "3 examples, 0 failures", "3 examples, 1 failure"),
    ("rails test", "3 runs, 4 assertions, 0 failures, 0 errors", "3 runs, 0 failures, 1 errors"),
    ("rubocop", "3 files inspected, no offenses", "3 files inspected, 2 offenses detected"),
    ("vendor/bin/phpunit", "OK (3 tests, 4 assertions)", "FAILURES!\nTests: 3, Failures: 1."),
    ("mix test", "3 tests, 0 failures", "1 doctest, 3 tests, 2 failures"),
    ("mvn test", "[INFO] BUILD SUCCESS", "[ERROR] Tests run: 3, Failures: 1, Errors: 0"),
    ("./gradlew :app:test", "BUILD SUCCESSFUL in 3s", "BUILD FAILED in 3s"),
    ("dotnet test", "Passed!  - Failed:     0, Passed: 3", "Failed!  - Failed:     1, Passed: 2"),
    ("swift test", "Executed 3 tests, with 0 failures", "Executed 3 tests, with 1 failure (0 un"),
    ("flutter test", "00:01 +3: All tests passed!", "00:01 +2 -1: Some tests failed."),
    ("dart analyze", "No issues found!", "  error - a.dart:1:1 - Undefined. - undefined_name"),
    ("ctest", "100% tests passed, 0 tests failed", "50% tests passed, 1 tests failed out of 2"),
    ("make", "cc -c a.c", "a.c:1:1: error: expected ';'"),
    ("make check", "all is well", "make: *** [Makefile:2: check] Error 1"),
    ("mise run lint", "[lint] 0 issues.", "[lint] ERROR task failed"),
    ("just test", "all is well", "error: Recipe `test` failed on line 2 with exit code 1"),
    ("turbo run test", "web:test:  Tests  3 passed (3)", "web:test:  Tests  1 failed (3)"),
    ("fnm exec --using=22 yarn test", "Done in 1s.", "error Command failed with exit code 1."),
    ("pnpm -r typecheck", "Done", "[ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL] web typecheck"),
    ("docker compose exec -T app pytest", "3 passed in 0.1s", "FAILED a.py::test_a - assert 0"),
]


def result(command, output="", code=0, name="Bash", **fields):
    data = {"input": {"command": command}, "output": output, "exit_code": code} | fields
    span = Span("run", "span", 0, 0, kind="tool", name=name, data=data)
    span.status = "error" if code else "ok"
    check = ROLES.check(span)
    return check and check.result


@pytest.mark.parametrize(("command", "good", "bad"), RUNNERS, ids=[row[0] for row in RUNNERS])
def test_the_output_tells_when_a_pipe_hides_the_exit_code(command, good, bad):
    def coloured(text):
        return "".join(f"\x1b[31m{line}\x1b[0m\r\n" for line in text.splitlines())

    piped = f"cd app && {command} 2>&1 | tail -20"
    assert [result(piped, good), result(piped, coloured(good))] == ["passed"] * 2
    assert [result(piped, bad), result(piped, coloured(bad))] == ["failed"] * 2
    assert [result(command), result(command, code=1)] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("command", "output", "code", "expected"),
    [
        ("pytest | tail -1", "see the log", 0, "unknown"),
        ("pytest | grep -c FAILED", "0", 1, "unknown"),
        ("go test ./... | head -2", "ok  \ta\t0.1s\nok  \tb\t0.1s", 0, "unknown"),
        ("go test ./... | head", "ok  \ta\t0.1s\nok  \tb\t0.1s", 0, "passed"),
        ("tsc | grep cart.ts", "", 0, "unknown"),
        ("tsc > log; ls", "", 0, "unknown"),
        ("tsc | tail", "[not stored]", 0, "unknown"),
        ("cargo test | tail", "  Finished `test` profile target(s) in 1s", 0, "unknown"),
        ("pytest || true", "1 failed in 0.1s", 0, "failed"),
        ("pytest; echo done", "1 failed in 0.1s\ndone", 0, "failed"),
        ("pytest &", "", 0, "unknown"),
        ("pytest && git push", "3 passed in 0.1s\nerror: failed to push", 1, "passed"),
        ("git pull && pytest", "error: cannot pull", 1, "unknown"),
        ("ruff check && pytest", "All checks passed!\nno good", 1, "failed"),
        ("ruff check | tail; pytest", "Found 1 error.\n3 passed in 0.1s", 0, "failed"),
        ("(cd app && pytest) && echo fine", "", 0, "passed"),
        ("(cd app && pytest) | tail", "", 0, "unknown"),
        ("set -o pipefail; pytest | tail", "", 1, "failed"),
        ("set -e\npytest\necho done", "done", 0, "passed"),
        ('pytest > log; echo "exit: $?"', "exit: 1", 0, "failed"),
        ('pytest > log; echo "exit: $?"', "exit: 0", 0, "passed"),
        ('pytest | tail -0; echo "exit: $?"', "exit: 0", 0, "unknown"),
        ('pytest | tail -0; echo "rc=${PIPESTATUS[0]}"', "rc=2", 0, "failed"),
        ("pytest > log && echo OK || echo BAD", "OK", 0, "passed"),
        ("CACHE=$(pwd)/cache go test ./...", "", 1, "failed"),
        ("pytest -s", "FAIL on purpose\n3 passed in 0.1s", 0, "passed"),
        ("./run-tests.sh", "1 failed, 2 passed in 0.1s", 0, "failed"),
        ("pytest", "bash: pytest: command not found", 127, "unknown"),
        ("cd app && pytest", "bash: cd: app: No such file or directory", 1, "unknown"),
        ("npm test", 'npm error Missing script: "test"', 1, "unknown"),
        ("npx jest --passWithNoTests", "No tests found, exiting with code 0", 0, "unknown"),
        ("npm test", "This command requires approval", 1, "unknown"),
        ("python -m unittest", "Ran 0 tests in 0.000s\n\nOK", 0, "unknown"),
        (
            "pytest a.py",
            "warning\n" * 500 + "ERROR: file or directory not found: a.py",
            4,
            "unknown",
        ),
        ("npm run build | tail", "> shop@1.0.0 build\n> tsc", 0, "passed"),
        ("npm run build | tail", "> shop@1.0.0 build\n> pack\nError: no entry", 0, "unknown"),
        ("bin/test cart", "2 exceptions", 1, "failed"),
        ("bun test | tail", " 9 pass\n 0 fail\n 2 errors\n 12 expect() calls", 0, "failed"),
        (
            "git commit -m fix",
            "[COMPLETED] Running tasks\nhusky - pre-commit script failed",
            1,
            "failed",
        ),
        ("cd app && pytest; echo rc=$?", "rc=1", 0, "unknown"),
        ("timeout 5 pytest", "..", 124, "unknown"),
        ("pytest", "Command running in background with ID: b1", None, "unknown"),
        ("git commit -m fix", " 3 pass\n 0 fail\n[main 1a2b3c4] fix", 0, "passed"),
        ("git commit -m fix", "ruff.....................Failed", 1, "failed"),
        ("git commit -m fix", "[main 1a2b3c4] fix", 0, None),
        ("cat test.log", "1 failed in 0.1s", 0, None),
        ("mise which golangci-lint", "", 0, None),
        ("npm ci", "", 0, None),
        ("npm run test:watch", "", 0, None),
        ("./check-disk.sh", "", 1, None),
    ],
)
def test_lists_pipes_and_checks_that_never_ran(command, output, code, expected):
    assert result(command, output, code) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"exit_code": 0, "output": ""}, "passed"),
        ({"exit_code": 1, "output": ""}, "failed"),
        ({"session_id": 7, "output": "--- FAIL: TestTotal\n"}, "failed"),
        ({"session_id": 7, "output": ""}, "unknown"),
    ],
)
def test_a_codex_script_prints_its_commands_results(reply, expected):
    script = {"input": 'text(JSON.stringify(await tools.exec_command({cmd:"go test ./..."})))'}
    assert result(None, json.dumps(reply), None, "exec", input=script) == expected


def test_a_tool_can_return_its_exit_code_in_an_object():
    assert result("pytest", {"returncode": 1, "stdout": ""}, None) == "failed"
    assert result("pytest | tail", {"stdout": "1 failed in 0.1s"}, None) == "failed"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"|;&(){}\n'\"", "pytest", "echo $?", "head", "&&", "<<E", "-c"])),
    st.sampled_from([0, 1, None]),
)
def test_a_reported_failure_is_never_a_pass(words, code):
    assert result("pytest; " + " ".join(words), "1 failed in 0.1s", code) == "failed"


def test_every_view_has_the_same_verdict(script, cli):
    output = "log line\n" * 30_000 + "--- FAIL: TestTotal\nFAIL\tshop/cart\t0.1s\nFAIL"
    script.bash("go test ./... 2>&1 | tail -40000", output=output)
    script.bash("golangci-lint run | tail", output="0 issues.")
    script.bash("go vet ./... | grep cart")
    script.bash("ls")
    script.save()
    spans = cli.json("show")[1:]
    assert [span["check"] for span in spans] == ["failed", "passed", None, None]
    assert [span["check_kinds"] for span in spans] == [["test"], ["lint"], ["lint"], []]
    assert {span["status"] for span in spans} == {"ok"}
    assert spans[0]["check_line"] == "FAIL shop/cart 0.1s"
    assert [run["failed_checks"] for run in cli.json("runs")] == [1]
    assert "failed checks" in cli("runs").stdout
    assert [symptom["symptom"] for symptom in cli.json("why")] == ["failing-checks"]


def test_the_count_follows_the_users_own_commands(script, store, toml):
    script.bash("./bin/gate | tail", output="2 failed, 1 passed")
    script.save()
    assert store.runs()[0].failed_checks == 0
    toml('[symptoms]\nverify_commands = ["./bin/gate"]')
    assert store.runs()[0].failed_checks == store.trace().run.failed_checks == 1


def test_a_check_inside_a_check_counts_once(script, store):
    script.bash("mypy", error="no", parent=script.step("verify", kind="step"))
    script.save()
    assert [span.check for span in store.trace().spans] == [None, "failed", "failed"]
    assert store.runs()[0].failed_checks == 1


@pytest.mark.parametrize(
    ("output", "verdict"),
    [("3 passed in 0.1s", "passed"), ("1 failed in 0.1s", "broken"), ("", "unknown")],
)
def test_a_rule_needs_a_check_that_is_known_to_have_passed(script, store, output, verdict):
    script.edit()
    script.bash("pytest | tail", output=output)
    script.save()
    rule = {"after": {"does": "edit"}, "must_follow": {"does": "verify"}}
    assert [found.result for found in store.check(rules=[rule]).verdicts] == [verdict]


def test_a_report_names_the_one_of_several_checks_that_failed(script, cli):
    script.bash("pytest | tail; ruff check | tail", output="1 failed in 0.1s\nAll checks passed!")
    script.save()
    report = cli("report").stdout
    assert "failed tests" in report
    assert "in pytest" in report
