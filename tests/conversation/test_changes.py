"""`changes`: edited files, commits and pull requests, and the way back from them to the run."""

import json
import random
import subprocess
from pathlib import Path

import pytest
from importing.transcripts import Claude, Codex, append, encode, exited, uuid7

import afterlog
from afterlog.render.changes import changes_view
from afterlog.render.text import plain_text

PATCH = """*** Begin Patch
*** Add File: new.py
+one
+two
*** Update File: /code/shop/src/a.py
@@ def f():
-same
-old
+same
+new
*** Delete File: gone.py
*** End Patch"""
PATCHED = {"new.py": (2, 0), "src/a.py": (1, 1), "gone.py": (0, None)}
UNKNOWN = (None, None)


def files(store, run=None):
    return {file.path: (file.added, file.removed) for file in store.changes(run).files}


def after(store, name, result="Done", error=False, **arguments):
    session = Claude().user(0, "Go").use(1, "m1", "t1", name, **arguments)
    store.import_files(session.result(2, "t1", result, error).save())
    return files(store)


@pytest.mark.parametrize(
    ("name", "arguments", "lines"),
    [
        ("Write", {"content": "a\r\nb\x0cc\n"}, (2, 0)),
        ("Edit", {"old_string": "a\nb\nc", "new_string": "a\nB\nB\nc"}, (2, 1)),
        ("Edit", {"old_string": "a\n", "new_string": ""}, (0, 1)),
        ("edit", {"oldString": "a", "newString": "b"}, (1, 1)),
        ("MultiEdit", {"edits": [{"old_string": "a", "new_string": "--a\n++b"}] * 2}, (4, 2)),
        ("edit", {"edits": [{"oldText": "a\nb", "newText": "b"}]}, (0, 1)),
        ("NotebookEdit", {"new_source": "x"}, UNKNOWN),
    ],
)
def test_edit_tools(store, name, arguments, lines):
    assert after(store, name, file_path="/code/shop/src/a.py", **arguments) == {"src/a.py": lines}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat > docs/a.md <<'EOF'\none\ntwo\nEOF", {"docs/a.md": (2, 0)}),
        ("cd src && cat <<EOF >> ../a.py\none\nEOF", {"a.py": (1, 0)}),
        ("sed -i '' -e 's/a/b.py/' a.py b.toml", {"a.py": UNKNOWN, "b.toml": UNKNOWN}),
        ("perl -pi -e 's/a/b/' a.go", {"a.go": UNKNOWN}),
        ("python3 - <<'EOF'\np='a.json'\nopen(p,'w').write('')\nEOF", {"a.json": UNKNOWN}),
        ("git rm -q a.txt; rm -f b.py out.log", {"a.txt": (0, None), "b.py": (0, None)}),
        (f"apply_patch <<'EOF'\n{PATCH}\nEOF", PATCHED),
        ("git apply <<EOF\n--- a/a.c\n+++ b/a.c\n@@ -1 +1,2 @@\n-a\n+b\n+c\nEOF", {"a.c": (2, 1)}),
        ("sed -n 1p a.py; make > build.log 2>/dev/null; echo a > /tmp/a.py; echo b >&2", {}),
        ('cd "$DIR" && sed -i s/a/b/ a.py; sed -i s/a/b/ /code/shop/*.py', {}),
    ],
)
def test_shell_commands(store, command, expected):
    assert after(store, "Bash", command=command) == expected


@pytest.mark.parametrize(
    ("name", "result", "expected"),
    [
        ("Write", "<tool_use_error>File has not been read yet</tool_use_error>", {}),
        ("Write", "The user doesn't want to proceed with this tool use.", {}),
        ("Bash", "The user doesn't want to proceed with this tool use.", {}),
        ("Bash", "Exit code 1\nFAILED a.py::test_a\n1 failed in 0.1s", {"a.py": UNKNOWN}),
    ],
)
def test_failed_and_denied_edits_do_not_count(store, name, result, expected):
    command = "sed -i s/a/b/ a.py && pytest && sed -i s/a/b/ b.py"
    assert after(store, name, result, True, file_path="a.py", command=command) == expected
    assert len(store.runs(where=["file=a.py"])) == len(expected)


@pytest.mark.parametrize(
    ("tool", "given"),
    [("apply_patch", PATCH), ("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}));")],
)
def test_codexs_patches(store, tool, given):
    session = Codex().turn(1, uuid7(11), "Go")
    session.item(2, "custom_tool_call", call_id="c1", name=tool, input=given)
    store.import_files(session.output(3, "c1", exited(0, "Success.")).answer(4).save())
    assert files(store) == PATCHED


def test_the_agents_own_counts_win_and_edits_add_up(store):
    hunk = {"oldStart": 1, "oldLines": 2, "newStart": 1, "newLines": 1, "lines": ["-a", "-b", "+c"]}
    session = (
        Claude()
        .user(0, "Go")
        .use(1, "m1", "t1", "Write", file_path="/code/shop/a.py", content="c")
        .result(2, "t1", "Done", toolUseResult={"structuredPatch": [hunk]})
        .use(3, "m2", "t2", "Edit", file_path="a.py", old_string="c", new_string="c\nd")
        .result(4, "t2", "Done")
        .use(5, "m3", "t3", command="sed -i s/c/e/ a.py ../b.py; rm old.py")
        .result(6, "t3", "")
    )
    store.import_files(session.save())
    assert plain_text(changes_view(store.changes())).split("\n")[:4] == [
        "3 files edited  +2 -2",
        "  +2?  -2?  a.py        3 edits",
        "   +0    ?  old.py      deleted",
        "    ?    ?  /code/b.py  1 edit",
    ]


def test_a_python_tool_counts_once_inside_a_frameworks_span(store):
    @afterlog.traced(kind="tool")
    def write_file(path, content):
        Path(path).write_text(content)

    with afterlog.span("agent", kind="agent"):
        with afterlog.span("write_file", kind="tool", input={"path": "a.md", "content": "a\nb"}):
            write_file("a.md", "a\nb")
        with afterlog.span("edit_file", kind="tool", path="b.py", old="a", new="b"):
            pass
        with pytest.raises(OSError):
            write_file("no/such/c.py", "")
    assert files(store) == {"a.md": (2, 0), "b.py": (1, 1)}


def git(*words):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.run(
        ["git", *identity, *words], capture_output=True, text=True, check=True
    ).stdout


def test_line_counts_are_gits_and_blame_leads_to_the_run(store):
    rng, session = random.Random(1), Claude(cwd=Path.cwd()).user(0, "Go")
    texts = {
        f"f{n}.txt": ["".join(rng.choices(["a\n", "b\n", "c\n", "\n"], k=12)) for _ in "ab"]
        for n in range(30)
    }
    git("init", "-q")
    for version in (0, 1):
        for name, pair in texts.items():
            Path(name).write_text(pair[version])
        git("add", ".")
        git("commit", "-qm", f"Version {version}")
    for at, (name, (old, new)) in enumerate(texts.items(), 1):
        session.use(at, f"m{at}", name, "Edit", file_path=name, old_string=old, new_string=new)
        session.result(at, name, "Done")
    session.use(50, "m50", "t50", command="git commit -q -F - <<'EOF'\nVersion 1\n\nWhy.\nEOF")
    session.result(51, "t50", "").use(52, "m52", "t52", command="git log --oneline; gh pr create")
    session.result(53, "t52", git("log", "--oneline") + "https://github.com/a/b/pull/7")
    for line in encode(session.rows)[:-2], encode(session.rows)[-2:]:
        append("session.jsonl", b"".join(line))
        store.import_files("session.jsonl")

    rows = map(str.split, git("show", "--numstat", "--minimal", "--format=").splitlines())
    assert files(store) == {path: (int(added), int(removed)) for added, removed, path in rows}
    changes, run = store.changes(), store.run()
    assert [commit.subject for commit in changes.commits] == ["Version 1"]
    assert [(pr.repository, pr.number) for pr in changes.pull_requests] == [("a/b", 7)]
    blamed = {line.split()[0].lstrip("^") for line in git("blame", "f0.txt").splitlines()}
    assert sorted(len(store.runs(where=[f"commit={commit}"])) for commit in blamed) == [0, 1]
    assert [found.id for found in store.runs(where=["file=./f0.txt"])] == [run.id]


def test_a_fork_did_not_make_its_parents_changes(store):
    for at, name in ((0, "parent"), (100, "fork")):
        session = Claude(name).user(0, "Go").use(1, "m1", "t1", "Write", file_path="a", content="a")
        session.result(2, "t1", "Done").user(at + 3, "More")
        session.use(at + 4, name, f"t-{name}", "Write", file_path=name, content="a")
        store.import_files(session.result(at + 5, f"t-{name}", "Done").save(f"{name}.jsonl"))
    assert sorted(path for run in store.runs() for path in files(store, run.id)) == [
        "a",
        "fork",
        "parent",
    ]
