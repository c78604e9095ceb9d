import os
import subprocess
import sys
from pathlib import Path

from support import AFTERLOG

SUITE = f"""
import os, subprocess, sys, threading
import pytest
import afterlog

def step(name):
    afterlog.span(name, kind="tool").end()

def test_before():
    step("outside")

def test_everything_joins_one_run(afterlog_run):
    step("edit-file")
    thread = threading.Thread(target=step, args=["thread"])
    thread.start()
    thread.join()
    subprocess.run([sys.executable, "-c", "import afterlog; afterlog.span('child').end()"])
    subprocess.run([{AFTERLOG!r}, "run", "--name", "verify", "--", "true"])
    afterlog_run.recorder.event("gate.approved")
    names = [span.name for span in afterlog_run.trace.spans[1:]]
    assert names == ["edit-file", "thread", "child", "verify"]
    afterlog_run.assert_follows(after="edit-file", must_follow="verify")
    afterlog_run.assert_precedes(before="gate.approved", must_precede="verify")
    afterlog_run.assert_never("outside")
    afterlog_run.assert_count({{"kind": "tool"}}, min=2, max=2)
    afterlog_run.assert_within(time="1h", wait="10%")
    afterlog_run.assert_no_symptoms()
    afterlog_run.check()

@pytest.mark.parametrize("assertion", [
    lambda run: run.assert_follows(after="edit-file", must_follow="verify"),
    lambda run: run.assert_follows(after="edit-fiel", must_follow="verify"),
    lambda run: run.assert_precedes(before="edit-file", must_precede="plan"),
    lambda run: run.assert_never("edit-*"),
    lambda run: run.assert_count("edit-file", min=2),
    lambda run: run.assert_within(time=0),
    lambda run: run.assert_no_symptoms("unverified-edits"),
    lambda run: run.check(),
])
def test_each_assertion_can_fail(afterlog_run, assertion):
    with pytest.raises(AssertionError, match="recorded nothing"):
        assertion(afterlog_run)
    with afterlog.span("task"):
        step("edit-file")
    with pytest.raises(AssertionError, match="Failed"):
        assertion(afterlog_run)

def test_that_fails(afterlog_run):
    with afterlog.span("tidy up", kind="agent"):
        step("delete-" + "everything")
    assert 1 == 2

def test_after():
    step("outside")
"""


def test_the_fixture_in_a_real_pytest_run(store):
    Path("test_agent.py").write_text(SUITE)
    Path("afterlog.toml").write_text('[[check]]\ncount = "verify"\nmin = 1')
    command = [sys.executable, "-m", "pytest", "-p", "afterlog", "--basetemp", "temp"]
    environ = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    shown = subprocess.run(command, capture_output=True, text=True, env=environ).stdout
    assert "1 failed, 11 passed" in shown, shown
    assert "└ delete-everything" in shown and "$ afterlog show --store" in shown
    assert [run.name for run in store.runs()] == ["outside", "outside"]


def test_loading_the_plugin_imports_no_more_than_recording_does():
    probe = "import sys, pytest, afterlog; had = set(sys.modules); import afterlog.testing; "
    probe += "print(*sorted(set(sys.modules) - had))"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert loaded == ["afterlog.testing"]
