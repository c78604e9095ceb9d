"""Writers, readers, imports, prunes, deletions and redactions, all killed at random moments.

The long campaign: CAMPAIGN_KILLS=1000 CAMPAIGN_SEED=2 pytest tests/faults/test_kills.py -s
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from faults import campaign
from faults.answers import answers, rebuilt
from support import ROOT, stored_bytes

import afterlog

KILLS = int(os.environ.get("CAMPAIGN_KILLS", 100))
SEED = int(os.environ.get("CAMPAIGN_SEED", 1))


@pytest.mark.timeout(180 + KILLS)
def test_every_record_whose_call_returned_is_there_exactly_once(store, store_path, tmp_path):
    environ = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run(
        [sys.executable, campaign.__file__, str(SEED), str(KILLS)], env=environ, check=True
    )
    assert [path.read_text() for path in Path("failed").iterdir()] == []
    lines = (line for path in Path("done").iterdir() for line in path.read_text().split("\n")[:-1])
    done = Counter(tuple(line.split(" ")) for line in lines)

    left = stored_bytes(store_path)
    removed = [tag for step, *tag in done if step in ("deleted", "redacted")]
    assert removed and [tag for (tag,) in removed if campaign.secret_of(tag).encode() in left] == []
    leaks = {run.name: run.id for run in store.runs() if run.name.startswith("leak")}
    for (tag,) in removed:
        assert (f"leak {tag}" in leaks) == tag.startswith("redactor")

    records = [one for one in store.events() if "origin" not in one and "run" in one]
    names = {one["span"]: one["name"] for one in records if one["type"] == "span.start"}
    stored = Counter((one["type"], names[one["span"]]) for one in records)
    returned = [key for key in done if key[-1].startswith("writer")]
    assert returned and [key for key in returned if stored[key] != 1] == []
    assert [key for key, times in stored.items() if times > 1 and key[1] != "old"] == []
    latest = {}
    for one in records:
        if "value" in one.get("data", ()):
            tag = names[one["span"]] + "!" * (one["type"] == "tick")
            assert store.resolve(one["data"]["value"]) == campaign.value_of(tag)
            latest.setdefault(one["run"], []).append(int(tag.rstrip("!").split(".")[1]))
    assert all(order == sorted(order) for order in latest.values())
    assert {run.status for run in store.runs() if run.name.startswith("writer")} == {"crashed"}

    store.import_files("transcripts")
    with afterlog.Store(tmp_path / "undisturbed") as calm:
        calm.import_files("transcripts")
        for run in calm.runs():
            assert store.trace(run.id, content=True).spans == calm.trace(run.id, content=True).spans
    assert answers(store) == rebuilt(store_path)
    files = len(list(store_path.glob("traces/*/*.ndjson")))
    print(f"{KILLS} kills, {files} pairs, returned:", Counter(key[0] for key in done.elements()))
