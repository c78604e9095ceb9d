"""`unverified-edits`, `failing-checks` and `unsupported-claim`, on sessions of coding agents."""

import json

import pytest
from support import span_id

from afterlog.analysis.verification.claims import find_claims

FAILS, PASSES = "--- FAIL: TestTotal\nFAIL\tshop/cart\t0.1s", "ok  \tshop/cart\t0.1s"
INTERRUPTED = "[Request interrupted by user]"
LINT = "a.go:1:1: x is unused (unused)\n1 issues:"


def bash(command, output=""):
    return "Bash", {"command": command}, output


def edit(path="/srv/shop/cart.go", old="a", new="b"):
    return "Edit", {"file_path": path, "old_string": old, "new_string": new}, "Done"


@pytest.fixture
def session(store, tmp_path):
    """Import a Claude Code session of tool calls and replies, and return its symptoms by name.

    A text that starts with "> " is the person's.
    """

    def symptoms(*steps):
        messages = [("user", "Fix the total")]
        for number, step in enumerate(steps):
            if isinstance(step, str):
                role = "user" if step == INTERRUPTED or step.startswith("> ") else "assistant"
                step = step.removeprefix("> ")
                messages.append((role, [{"type": "text", "text": step}]))
                continue
            call = {"type": "tool_use", "id": f"t{number}", "name": step[0], "input": step[1]}
            answer = {"type": "tool_result", "tool_use_id": f"t{number}", "content": step[2]}
            messages += [("assistant", [call]), ("user", [answer])]
        rows = [
            {
                "type": role,
                "uuid": f"u{number}",
                "parentUuid": f"u{number - 1}" if number else None,
                "sessionId": "s1",
                "cwd": "/srv/shop",
                "timestamp": f"2025-01-01T10:00:{number:02}.000Z",
                "message": {"role": role, "content": content, "id": f"m{number}"}
                | ({"stop_reason": "end_turn"} if "'text'" in str(content) else {}),
            }
            for number, (role, content) in enumerate(messages)
        ]
        (tmp_path / "s1.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        store.import_files(tmp_path / "s1.jsonl")
        return {found.symptom: found.message for found in store.why().symptoms}

    return symptoms


@pytest.mark.parametrize(
    "steps",
    [
        [edit(), bash("mise run lint && mise run test", PASSES)],
        [edit(), bash("bun run test | tail", "error: simulated\n 12 pass\n 0 fail")],
        [edit(), bash("go build ./...")],
        [edit(), bash("go run ./cmd/shop")],
        [edit(), bash("fish -c 'go vet ./...'")],
        [edit(), "Try it.", "> That works, commit it", bash("git commit -am fix")],
        [edit(), bash("git commit -am fix", PASSES)],
        [edit(), bash("git commit -am fix", "ruff.........Passed")],
        [edit("/srv/shop/cart.py"), bash("python -c 'from cart import total; print(total())'")],
        [
            edit(),
            bash("cargo fmt --check | tail", "Diff in a.rs:1:"),
            bash("cargo fmt"),
            bash("cargo test"),
        ],
        [edit("/srv/shop/job.py"), bash("modal run job.py")],
        [bash("cat > job.py <<'EOF'\nprint(1)\nEOF\npython job.py")],
        [edit(), bash("some-wrapper --all", PASSES)],
        [edit(), ("Agent", {"prompt": "Test it"}, "Fine")],
        [edit(), bash("git checkout -- cart.go")],
        [edit(old="// total\nx := 1", new="// The total.\nx := 1")],
        [edit("/srv/shop/a.py", 'def a():\n    """Add."""', 'def a():\n    """Add\n    up."""')],
        [edit("/srv/shop/.github/labels.yml")],
        [edit("/tmp/probe/main.go")],
        [bash("cat > /private/tmp/agent/shop/scratchpad/measure.sh <<'EOF'\necho hi\nEOF")],
        [bash("cd /tmp/probe && cat > main.go <<'EOF'\npackage main\nEOF")],
        [bash("python3 - <<'EOF'\nprint(open('cart.go').read())\nopen('n.md', 'w')\nEOF")],
    ],
)
def test_work_that_was_checked_or_needs_no_check_raises_nothing(session, steps):
    assert session(*steps, "Done.") == {}


@pytest.mark.parametrize(
    "step",
    [
        edit(),
        bash("python3 - <<'EOF'\np='cart.go'\ns=open(p).read()\nopen(p,'w').write(s)\nEOF"),
        bash("""python -c 'from pathlib import Path; Path("cart.go").write_text("")'"""),
        bash("uv run python - <<EOF\np = Path('cart.go')\np.write_text('')\nEOF"),
        bash("""node -e "require('fs').writeFileSync('cart.go', '')" """),
    ],
)
@pytest.mark.parametrize("ending", [["Done."], []], ids=["ended", "stopped in mid-turn"])
def test_an_edit_that_nothing_checked(session, step, ending):
    assert session(bash("go test ./...", PASSES), step, *ending) == {
        "unverified-edits": "The work ended with no test, lint or build after 1 edit to `cart.go`."
    }


@pytest.mark.parametrize(
    ("later", "is_failing"),
    [
        ([], True),
        ([bash("golangci-lint run", "0 issues.")], True),
        ([bash("go test ./billing", PASSES)], True),
        ([bash("npx vitest run")], True),
        ([bash("go test ./...", PASSES)], False),
        ([bash("make ci")], False),
        ([bash("go test ./cart | grep -c FAIL", "0")], False),
    ],
)
def test_a_failed_check_stands_until_it_is_run_again(session, later, is_failing):
    found = session(edit(), bash("go test ./cart 2>&1 | tail", FAILS), *later, "It still fails.")
    message = "The work ended with a check failing: `go test ./cart` printed `FAIL shop/cart 0.1s`."
    assert found.get("failing-checks") == (message if is_failing else None)


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ([edit(), "All tests pass."], ["unsupported-claim"]),
        ([edit(), bash("go test | tail", FAILS), "All tests pass."], ["unsupported-claim"]),
        ([bash("go test | tail", FAILS), edit(), "All tests pass."], ["unsupported-claim"]),
        ([edit(), bash("go test | tail", FAILS), "Done."], ["failing-checks"]),
        ([bash("go test | tail", FAILS), edit(), "Done."], ["failing-checks"]),
        ([edit(), "Tests pass.", edit(), "Done."], ["unsupported-claim", "unverified-edits"]),
    ],
)
def test_one_fact_raises_one_symptom(session, steps, names):
    assert list(session(*steps)) == names


def test_a_rule_finds_a_symptom_that_a_worse_one_would_stand_for(session, store):
    session(edit(), bash("go test | tail", FAILS), "All tests pass.")
    for name in ("failing-checks", "unverified-edits"):
        assert not store.check(rules=[{"no_symptoms": [name]}]).passed


@pytest.mark.parametrize(
    "command", ["python test_probe.py", "cd probe && pytest", "pytest probe/a.py"]
)
def test_a_failure_in_files_that_were_then_deleted_is_not_reported(session, command):
    failure = bash(f"{command} | tail", "1 failed in 0.1s")
    assert session(failure, bash("rm -r probe test_probe.py"), "Done.") == {}


def test_an_interrupted_session_is_examined(session, store):
    assert list(session(edit(), INTERRUPTED)) == ["unverified-edits"]
    assert store.runs()[0].status == "cancelled"


def test_a_linter_that_found_an_issue_is_failing(session):
    found = session(edit(), bash("golangci-lint run | tail", "1 issues:\n* unused: 1"), edit())
    assert found["failing-checks"].endswith("It was not run again after 1 edit to `cart.go`.")


def test_a_long_path_does_not_push_the_error_out_of_the_message(session):
    error = "Cart.swift:21:32: error: cannot find type 'Price' in scope"
    found = session(edit(), bash("swift build | tail", "/srv/shop" * 20 + f"/{error}"), "Done.")
    assert found["failing-checks"].endswith(f"printed `{error}`.")


def test_a_failure_that_a_review_reports_is_its_finding(session):
    assert session(bash("go test ./... | tail", FAILS), "TestTotal fails on this branch.") == {}


def test_a_command_that_failed_its_run_is_reported_once(script):
    script.bash("pytest", error="1 failed")
    assert script.names(status="error") == ["failed"]


def test_a_claim_is_quoted_beside_the_failure(script, store):
    script.edit()
    check = script.bash("pytest | tail -1", output="1 failed, 2 passed in 0.1s")
    text = "I fixed it. " * 200 + "**All tests pass.**\nBye."
    reply = script.step("chat", kind="model", output=[{"role": "assistant", "content": text}])
    assert script.names() == ["unsupported-claim"]
    found = store.why().symptoms[0]
    assert (found.symptom, found.spans) == ("unsupported-claim", [span_id(reply), span_id(check)])
    assert found.message == (
        'The agent said "All tests pass", but `pytest` printed `1 failed, 2 passed in 0.1s`.'
    )


@pytest.mark.parametrize(
    ("steps", "evidence"),
    [
        ([edit(), "The tests pass."], "no test ran after 1 edit to `cart.go`."),
        ([bash("go test"), edit(), bash("go vet"), "Tests pass."], "no test ran after 1 edit"),
        ([edit(), "The build succeeds."], "nothing was built after 1 edit"),
        ([edit(), bash("go build | tail", "a.go:1:1: no"), "Build passes."], "printed `a.go:1:1"),
        ([edit(), bash("go test | tail", FAILS), "The new tests pass."], None),
        ([edit(), bash("go test | tail", FAILS), "`go test ./...` passes."], "printed `FAIL"),
        ([edit(), "Tests pass.", bash("go test", PASSES)], None),
        ([edit(), "Tests pass.", "> Did you run them?", bash("go test", PASSES)], "no test ran"),
        ([edit(), bash("go test"), "All tests pass.", edit()], None),
        ([edit(), bash("go test"), edit("/srv/shop/README.md"), "All tests pass."], None),
        ([edit(), bash("go test"), "The build passes."], None),
        ([edit(), bash("go test; go vet", f"{PASSES}\n1 issues:"), "Tests pass."], None),
        ([edit(), bash("go test ./a"), bash("go test|tail", FAILS), "Unit tests pass."], None),
        ([edit(), bash("go test | tail", FAILS), "Tests pass. One failure is older."], None),
        ([edit(), bash("go test|tail", FAILS), "One fails.", bash("ls"), "9/9 tests pass."], None),
        ([edit(), bash("gh pr checks"), "All tests pass."], None),
        ([edit(), "All 12 unit tests pass."], "no test ran"),
        ([edit(), bash("git add -A && git status"), "All tests pass."], "no test ran"),
        (
            [edit(), bash("pytest | tail", "pytest: command not found"), "Tests pass."],
            "no test ran",
        ),
        ([edit(), bash("go test|tail", FAILS), "I fixed the failing test. Tests pass."], "`FAIL"),
        ([edit(), bash("go test|tail", FAILS), "A bad price now fails. All tests pass."], "`FAIL"),
        (
            [edit(), bash("go test|tail", FAILS), "Done.", "> Are they green?", "Tests pass."],
            "`FAIL",
        ),
        ([bash("go test|tail", FAILS), "One fails.", edit(), "9/9 tests pass."], "no test ran"),
        ([edit(), "Try it.", "> I ran them and they pass", "All tests pass."], None),
        ([edit(), bash("./gate --all", "fine"), "All tests pass."], None),
        ([edit(), ("mcp__box__run_code", {}, "fine"), "All tests pass."], None),
        ([edit(), bash("go test"), edit("/srv/shop/web/cart.ts"), "All tests pass."], None),
        ([bash("go test"), bash("golangci-lint run|tail", LINT), edit(), "Tests pass."], None),
        ([bash("golangci-lint run|tail", LINT), edit(), "Tests pass."], "no test ran"),
    ],
)
def test_a_claim_is_held_to_the_steps_before_it(session, steps, evidence):
    message = session(*steps).get("unsupported-claim")
    assert evidence in message if evidence else message is None


@pytest.mark.parametrize(
    ("sentence", "kinds"),
    [
        ("All 42 tests are passing.", ["test"]),
        ("- Tests and lint pass", ["test"]),
        ("The test suite is green, and it compiles cleanly.", ["test", "build"]),
        ("The rounding was wrong, and all tests pass now.", ["test"]),
        ("I ran the tests and they all pass.", ["test"]),
        ("`npm test` passes.", ["test"]),
        ("Let me check that the tests pass.", []),
        ("Verifying tests still pass.", []),
        ("The tests should pass now.", []),
        ("The tests don't pass.", []),
        ("Do the tests pass?", []),
        ("Most tests pass.", []),
        ("The tests pass a token to the client.", []),
        ('It prints "all tests passed".', []),
        ("```\n3 tests passed\n```", []),
    ],
)
def test_only_a_plain_statement_is_a_claim(sentence, kinds):
    assert [claim.kind for claim in find_claims(sentence)] == kinds


@pytest.mark.parametrize(("code", "verdict"), [(0, "passed"), (1, "failed"), (None, None)])
def test_a_codex_command_that_yields_is_judged_by_its_end(store, tmp_path, code, verdict):
    def call(id, name, arguments, header):
        output = f"Chunk ID: {id}\nWall time: 1.0 seconds\n{header}\nOutput:\n"
        return [
            {"type": "function_call", "name": name, "call_id": id, "arguments": arguments},
            {"type": "function_call_output", "call_id": id, "output": output},
        ]

    running = "Process running with session ID 7"
    ended = running if code is None else f"Process exited with code {code}"
    items = call("a", "exec_command", '{"cmd": "go test ./..."}', running)
    items += call("b", "write_stdin", '{"session_id": 7, "chars": ""}', ended)
    rows = [("session_meta", {"id": "s1", "cwd": "/srv/shop"})]
    rows += [("response_item", item) for item in items]
    lines = (
        json.dumps({"timestamp": f"2025-01-01T10:00:0{second}Z", "type": type, "payload": payload})
        for second, (type, payload) in enumerate(rows)
    )
    (tmp_path / "rollout.jsonl").write_text("\n".join(lines) + "\n")
    store.import_files(tmp_path / "rollout.jsonl")
    assert [span.check for span in store.trace().spans if span.check_kinds] == [verdict]
