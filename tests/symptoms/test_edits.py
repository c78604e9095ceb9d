import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import record, span_id

from afterlog.analysis.roles import Roles
from afterlog.analysis.shell import commands
from afterlog.config.symptoms import SymptomSettings
from afterlog.model.rows import Span

ROLES = Roles(SymptomSettings(), lambda value: value)
SKIP = {"type": "evaluator.decision", "at": 1.15, "data": {"action": "skipped"}}
PATCH = "*** Begin Patch\n*** Update File: a.go\n@@\n-x\n+y\n*** End Patch"


def tool(name, kind="tool", **data):
    return Span("run", "span", 0, 0, kind=kind, name=name, status="ok", data=data)


@pytest.mark.parametrize(
    "span",
    [
        tool("Edit", input={"file_path": "a.go"}),
        tool("Write", input={"file_path": "a.go"}),
        tool("MultiEdit", input={"file_path": "a.go"}),
        tool("NotebookEdit", input={"notebook_path": "a.go"}),
        tool("apply_patch", input={"input": PATCH}),
        tool("apply_patch", input=PATCH),
        tool("shell", input={"command": ["apply_patch", PATCH]}),
        tool("exec_command", input={"cmd": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}),
        tool("exec", input={"input": f"await tools.apply_patch({json.dumps(PATCH)})"}),
        tool("replace", input={"file_path": "a.go"}),
        tool("write_file", input={"file_path": "a.go"}),
        tool("file-edit", input={"path": "a.go"}),
        tool("edit-file", kind="step", path="a.go"),
        tool("mcp__files__edit_file", input={"path": "a.go"}),
        tool("Bash", input={"command": "sed -i 's/a/b/' a.go"}),
        tool("Bash", input={"command": "cat > a.go <<EOF\npytest > b.go\nEOF"}),
    ],
)
def test_the_usual_edit_tools_are_known(span):
    assert ROLES.edited_files(span) == ["a.go"]
    assert not ROLES.is_check(span)


@pytest.mark.parametrize(
    "span",
    [
        tool("Write", input={"file_path": "/x/CLAUDE.md"}),
        tool("Edit", input={"file_path": "/x/.gitignore"}),
        tool("TodoWrite", input={"todos": []}),
        tool("write_stdin", input={"chars": ""}),
        tool("write", kind="step"),
        tool("write_file", input={"text": "2025"}),
        tool("str_replace_editor", input={"command": "view", "path": "a.py"}),
        tool("Bash", input={"command": "sed -n 1,9p a.go > /tmp/part.go; echo '> b.py' 2>&1"}),
    ],
)
def test_other_steps_do_not_edit_code(span):
    assert ROLES.edited_files(span) == []


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q",
        "cd core && go test ./...",
        "CI=1 timeout 60 uv run --extra dev python -m pytest",
        ".venv/bin/ruff check .",
        "npm test",
        "npm run test:unit -- --watch=false",
        "pnpm --filter web lint",
        "npx tsc --noEmit",
        "bun run verify",
        "cargo +nightly clippy",
        "make -C core -j4 check",
        "./gradlew :app:test",
        "bash scripts/test.sh",
        "python3 tests/test_cli.py",
        "afterlog run --name tests -- make test",
        ["zsh", "-lc", "gofmt -w a.go\ngo vet ./..."],
    ],
)
def test_the_usual_checks_are_known(command):
    assert ROLES.is_check(tool("Bash", input={"command": command}))


@pytest.mark.parametrize(
    "command",
    [
        "cat pytest.ini",
        "pip install pytest",
        "npm install jest",
        "pytest --version",
        "test -f a.py",
        "ruff format .",
        "git commit -m 'make test pass; pytest'",
        "echo done # && pytest",
        "git check-ignore a.py",
        "make build",
        "python - <<'PY'\npytest\nPY",
    ],
)
def test_a_mention_of_a_check_is_not_one(command):
    assert not ROLES.is_check(tool("Bash", input={"command": command}))


@given(st.text(" \n\\'\"#;&|<>()-=abc"))
def test_any_script_can_be_read(script):
    assert all(command.words for command in commands(script))


def test_edits_after_the_last_pass_are_unverified(script):
    script.edit("a.py")
    script.bash("pytest")
    late = script.edit("src/b.py")
    script.edit("denied.py", status="cancelled")
    script.edit("README.md")
    [found] = script.why()
    assert (found.symptom, found.spans) == ("unverified-edits", [span_id(late)])
    assert "`b.py`" in found.message and "a.py" not in found.message


@pytest.mark.parametrize(
    ("check", "passes"),
    [
        (lambda s: s.bash("pytest", error="1 failed"), False),
        (lambda s: s.bash("pytest", status="cancelled"), False),
        (lambda s: s.bash("pytest | tail -3", output="." * 2000 + "\n2 failed, 9 passed"), False),
        (lambda s: s.bash("pytest | tail -3", output="11 passed, 0 failed"), True),
        (lambda s: s.bash("echo " + "x" * 2000 + " && pytest"), True),
        (lambda s: s.step("verify", kind="step"), True),
        (lambda s: s.step("run_tests"), True),
        (lambda s: s.step("verify", kind="step", skipped=True), False),
        (lambda s: s.bash("mypy", error="no", parent=s.step("verify", kind="step")), False),
        (lambda s: s.records.append(record(**SKIP, span=s.step("verify", kind="step"))), False),
        (lambda s: s.step("job", background=True, error="no", parent=s.bash("pytest")), False),
        (lambda s: s.step("write tests", kind="step"), False),
        (lambda s: s.step("draft", kind="attempt", findings=[]), True),
        (lambda s: s.step("draft", kind="attempt", findings=[], origin="import"), False),
        (lambda s: s.step("exec", input={"input": 'tools.exec_command({cmd:"go vet"})'}), True),
        (lambda s: s.step("Bash", input="[not stored]"), True),
        (lambda s: s.records.append(record("validation.result", 2, data={"passed": True})), True),
        (lambda s: s.records.append(record("validation.result", 2, data={"passed": False})), False),
    ],
)
def test_only_a_check_that_passed_verifies(script, toml, check, passes):
    toml('[symptoms]\nignore = ["failing-checks"]')
    script.edit()
    check(script)
    assert script.names() == ([] if passes else ["unverified-edits"])


def test_one_command_can_edit_after_it_checks(script):
    script.bash("pytest && sed -i s/a/b/ a.py")
    assert script.names() == ["unverified-edits"]


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        ("", ["unverified-edits"]),
        ('verify_steps = ["prove-*"]', []),
        ('verify_commands = ["./bin/gate --all"]', []),
        ('not_code = ["fixtures/*"]', []),
    ],
)
def test_users_add_their_own(script, toml, setting, names):
    toml(f'[symptoms]\nedit_tools = ["save_scene"]\n{setting}')
    script.step("save-scene", path="/repo/fixtures/a.json")
    script.step("prove_scene")
    script.bash("bin/gate --all --fast")
    assert script.names() == names


@pytest.mark.parametrize(
    ("event", "names"),
    [
        ("eval.verify_cycle used_write_tools=true verified=false", ["unverified-edits"]),
        ("eval.verify_cycle used_write_tools=true verified=true", []),
        ("effect.lint files=1 has_errors=true", ["unverified-edits"]),
        ("effect.lint files=1 has_errors=false", []),
    ],
)
def test_an_acolyte_task_that_skips_its_checks(cli, tmp_path, event, names):
    events = [
        "generate.start model=tiny",
        "tool.call tool=edit-file path=src/a.ts",
        "tool.result tool=edit-file duration_ms=5 is_error=false",
        "generate.done model=tiny",
        event,
        "eval.decision evaluator=verify-cycle action=done",
        "summary has_error=false",
    ]
    line = (
        '2026-03-20T10:00:0{}.000Z level=info msg="agent debug" task_id=task_1 event=lifecycle.{}\n'
    )
    (tmp_path / "server.log").write_text("".join(line.format(*pair) for pair in enumerate(events)))
    cli("import", tmp_path / "server.log")
    assert [found["symptom"] for found in cli.json("why")] == names
