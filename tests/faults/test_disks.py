"""A disk that is full or read-only, files that are cut, and a clock that is set back."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

import pytest
from faults.answers import answers, rebuilt
from faults.campaign import value_of
from support import AFTERLOG, python

import afterlog
from afterlog.storage import clock

FILL = """
    import itertools, os, random, sys
    def record(tag):
        before = recorder.dropped
        span.event("tick", tag=tag, value=f"{tag} " * random.choice([1, 1, 700]))
        if recorder.dropped == before: print(tag)
    random.seed(1)
    recorder = afterlog.Recorder()
    with recorder.span("run") as span:
        for round in range(4):
            while recorder.dropped < 20 * (round + 1): record(os.urandom(4).hex())
            os.unlink(f"disk/ballast{round}")
        record("last")
    print(recorder.dropped)"""


def on_own_disk(script, *arguments):
    """Run a shell script with a file system of one megabyte at `disk`, which holds the store."""
    Path("disk").mkdir()
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = "mount -t tmpfs -o size=1m none disk; export AFTERLOG_DIR=disk/store"
    if subprocess.run(["env", *unshare, mount], capture_output=True).returncode:
        pytest.skip("this system allows no mount namespace")
    command = [*unshare, f"{mount}\n{script}", AFTERLOG, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_on_a_disk_that_fills_again_and_again_each_record_is_whole_or_counted():
    ballast = "for n in 0 1 2 3; do head -c 200000 /dev/zero > disk/ballast$n; done"
    done = on_own_disk(f'{ballast}; "$@"; cp -r disk/store copy', *python(FILL))
    *kept, dropped = done.stdout.split()
    assert done.stderr.count("afterlog:") == 1
    with afterlog.Store("copy") as store:
        trace = store.trace(content=True)
        assert store.doctor().scopes[0].dropped_writes == int(dropped) == 80
    ticks = [event.data for event in trace.events if event.type == "tick"]
    assert [tick["tag"] for tick in ticks] == kept
    assert all(set(tick["value"].split()) == {tick["tag"]} for tick in ticks)


@pytest.mark.parametrize("indexed", ["true", '"$0" runs >/dev/null'])
@pytest.mark.parametrize(
    "fault", ["mount -o remount,ro,bind disk", "cat /dev/zero > disk/all 2>/dev/null || true"]
)
def test_a_store_that_cannot_be_written_is_still_read_and_commands_still_run(fault, indexed):
    script = f"""
        "$0" run -- echo first >/dev/null; {indexed}
        "$0" run --name second -- seq 2000 >/dev/null
        {fault}
        "$0" run --scope new -- echo went on
        "$0" search 1999 --json
        "$0" runs --json
        "$0" verify --seal --store disk/store >/dev/null || true"""
    done = on_own_disk(script)
    said, found, *runs = done.stdout.splitlines()
    assert (said, "1999" in json.loads(found)["snippet"]) == ("went on", True)
    assert [json.loads(run)["name"] for run in runs] == ["second", "echo"]
    assert "cannot record" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("suffix", [".ndjson", ".content"])
def test_a_file_cut_at_any_byte_keeps_what_is_before_the_cut_and_all_that_follows(
    store, store_path, suffix, monkeypatch
):
    rng, readable = random.Random(suffix), {}

    def values():
        return {e["data"]["tag"]: store.resolve(e["data"]["value"]) for e in store.events()}

    for round in range(15):
        monkeypatch.setenv("AFTERLOG_RUN", f"run {round}")
        recorder = afterlog.Recorder()
        new = {f"w{round}.{n}": value_of(f"w{round}.{n}") for n in range(6)}
        new[f"last{round}"] = f"shared by {round // 2} " * 200
        for tag, value in new.items():
            recorder.event("tick", tag=tag, value=value)
        readable |= new
        assert values().items() >= readable.items()
        assert answers(store) == rebuilt(store_path)

        (path,) = store_path.glob(f"traces/*/*{suffix}")
        whole = path.read_bytes()
        cut = len(whole) - rng.randrange(2, 700)
        os.truncate(path, cut)
        time.sleep(0.011)
        found = values()
        lost = [tag for tag, value in readable.items() if found.get(tag) != value]
        assert lost == list(new)[-len(lost) :] and len(lost) <= whole[cut:].count(b"\n")
        readable = {tag: value for tag, value in readable.items() if tag not in lost}


def test_a_clock_that_is_set_back_changes_no_order_and_no_duration(store, monkeypatch):
    hour = 3600 * 10**9
    with afterlog.span("during") as root:
        root.set(state="first")
        monkeypatch.setattr(clock, "time_ns", lambda: time.time_ns() - hour)
        time.sleep(0.011)
        root.set(state="second")
        afterlog.span("step").end()
    time.sleep(0.011)
    afterlog.event("between")
    with afterlog.span("after"):
        afterlog.span("step").end()
    traces = {run.name: store.trace(run.id) for run in store.runs()}
    assert traces["during"].root.data == {"state": "second"}
    for root, step in (trace.spans for trace in traces.values()):
        assert root.start_us <= step.start_us <= root.end_us < root.start_us + hour // 2000
    assert traces["after"].root.start_us < traces["during"].root.start_us - hour // 2000
