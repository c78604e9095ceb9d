"""The guide in docs/services.md, with its example's real pool and worker process."""

import re
import shlex
import subprocess
import sys

from support import ROOT


def test_the_guide(store, cli):
    guide = (ROOT / "docs/services.md").read_text()
    (_, example), *commands = map(shlex.split, re.findall(r"^\$ (.*)", guide, re.MULTILINE))
    done = subprocess.run([sys.executable, ROOT / example], capture_output=True, text=True)
    assert (done.returncode, "afterlog:" in done.stderr) == (0, False), done.stderr

    for run in store.runs(limit=None):
        root, *steps = store.trace(run.id).spans
        assert (root.name, run.status) == ("POST /ask", "ok")
        assert [step.name for step in steps if step.depth == 1] == ["search", "chat", "grade"]
        assert steps[-1].writer.pid != root.writer.pid
    first, second = sorted(store.compare(by="prompt").groups, key=lambda group: group.group)
    assert (first.runs, first.scores) == (28, {"cited": 0, "helpful": 0.75})
    assert (second.runs, second.scores) == (32, {"cited": 0.75, "helpful": 0.75})

    printed = {command[1]: cli(*command[1:]).stdout for command in commands}
    assert re.search(r"score: cited .* higher", printed["compare"])
    assert re.search(r"score: helpful .* could be chance", printed["compare"])
    assert printed["runs"].count("POST /ask") == 8
