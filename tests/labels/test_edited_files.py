"""`--where file=PATH`: the runs that edited a file."""

import os
from pathlib import Path

import pytest
from support import span, write

from afterlog.model.errors import UsageError


def session(run, name, folder, *tools):
    """A run whose tool calls are (name, input) or (name, input, status)."""
    records = span(1, name, run, 99, run=run, data={"cwd": folder})
    for number, (tool, given, *status) in enumerate(tools, 2):
        fields = {"kind": "tool", "data": {"input": given}, "status": [*status, "ok"][0]}
        records += span(number, tool, run, 9, run=run, parent=1, **fields)
    return records


@pytest.fixture
def here(store_path):
    folder = os.getcwd()
    patch = "*** Begin Patch\n" + "+ filler\n" * 200 + "*** Update File: src/app.py\n*** End Patch"
    write(
        store_path,
        session(1, "a", folder, ("Edit", {"file_path": f"{folder}/src/app.py"})),
        session(2, "b", folder, ("apply_patch", patch), ("Write", {"path": "docs/README.md"})),
        session(3, "c", "C:\\shop", ("Edit", {"file_path": "C:\\shop\\src\\app.py"})),
        session(4, "d", folder, ("Bash", {"command": "sed -i s/a/b/ lib/myapp.py"})),
        session(
            5,
            "e",
            folder,
            ("Read", {"file_path": f"{folder}/src/app.py"}),
            ("Edit", {"file_path": f"{folder}/src/app.py"}, "error"),
            ("Edit", {"file_path": f"{folder}/lib/myapp.py"}, "cancelled"),
        ),
        session(6, "f", f"{folder}/.claude/worktrees/fix", ("Write", {"path": "README.md"})),
        session(7, "g", None, ("edit_file", {"path": "lib/util.py"})),
    )
    return folder


def test_a_path_may_be_relative_or_absolute(store, here):
    expected = {
        "file=app.py": "cba",
        "file=src/app.py": "cba",
        "file=./src/app.py": "ba",
        f"file={here}/src/app.py": "ba",
        f"file=../{Path(here).name}/src/app.py": "ba",
        "file=C:\\shop\\src\\app.py": "c",
        "file=myapp.py": "d",
        "file=README.md": "fb",
        "file=./README.md": "f",
        "file=./lib/util.py": "g",
        "file=nothing.py": "",
        "file!=app.py": "gfed",
    }
    found = {text: "".join(run.name for run in store.runs(where=[text])) for text in expected}
    assert found == expected
    assert [run.name for run in store.runs(where=["file=app.py", "file=README.md"])] == ["b"]
    with pytest.raises(UsageError, match="file=PATH"):
        store.runs(where=["file="])
