"""The guide in docs/services.md, with its example's real pool and worker process."""

import subprocess
import sys

from support import ROOT


def test_each_request_is_one_run_with_its_labels_and_scores(store):
    example = ROOT / "examples/support_service.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    runs = store.runs(limit=None)
    assert len(runs) == 60 and "afterlog:" not in done.stderr
    for run in runs:
        root, *steps = store.trace(run.id).spans
        assert (root.name, run.status) == ("POST /ask", "ok")
        assert [(step.depth, step.name) for step in steps] == [
            (1, "search"),
            (1, "chat"),
            (1, "grade"),
        ]
        assert steps[-1].writer.pid != root.writer.pid
        assert run.scores["cited"] == (run.labels["prompt"] == "v2" and run.scores["helpful"])
