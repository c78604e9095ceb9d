"""`why` and `check` read a session as `show` does, with the commands that ran inside it."""

import pytest
from support import run_id, span, span_id, write

from afterlog.model.records import Finding, Usage

VERIFIED = {"after": {"does": "edit"}, "must_follow": {"does": "verify"}}


def command(store, line, start, *, run=2, session=1, scope="test", **fields):
    data = {"command": line, "session_run": run_id(session)}
    made = span(100 + run, line, start, start + 1, run=run, kind="command", data=data, **fields)
    write(store.path, made, scope=scope)


@pytest.fixture
def session(script):
    """It edits, and then runs a script whose name says nothing of tests."""
    script.edit()
    script.bash("./go.sh", took=10)
    script.save(data={"agent": "coder"})
    return script


@pytest.mark.parametrize("scope", ["test", "another"])
@pytest.mark.parametrize("pick", [{"run": "1"}, {"scope": "test"}, {"agent": "coder"}])
def test_tests_that_ran_inside_a_session_verify_its_edits(session, store, scope, pick):
    assert [one.symptom for one in store.why(**pick).symptoms] == ["unverified-edits"]
    assert not store.check(**pick, rules=[VERIFIED]).passed
    command(store, "pytest -q", 2, scope=scope)
    assert store.why(**pick).symptoms == []
    checked = store.check(**pick, rules=[VERIFIED])
    assert checked.passed
    assert [run.id for run in checked.runs] == [run_id(1)]


def test_a_symptom_inside_a_command_is_the_sessions_and_is_told_once(session, store, cli):
    command(store, "pytest -q", 2, status="error", error="exit code 1")
    (found,) = store.why(scope="test").symptoms
    assert (found.symptom, found.run) == ("failing-checks", run_id(1))
    assert "`pytest -q` failed" in found.message
    assert found.command == f"afterlog show {run_id(1)[:12]} --span {span_id(102)}"
    assert "exit code 1" in cli(*found.command.split()[1:]).stdout
    assert [one.symptom for one in store.why("2").symptoms] == ["failed"]


def broken(store, **pick):
    checked = store.check(**pick, rules=[{"never": "deploy"}])
    return [one.run for one in checked.verdicts if one.result == "broken"]


def test_a_command_in_another_scope_is_examined_once(session, store):
    command(store, "deploy", 2, scope="another")
    assert broken(store, since="2026-01-01") == [run_id(1)]
    assert broken(store, scope="another") == [run_id(2)]


def test_a_command_belongs_to_a_session_that_is_waiting_for_it(store):
    write(store.path, span(1, "session", 0, None, kind="agent"))
    command(store, "deploy", 2)
    assert broken(store, scope="test") == [run_id(1)]


def test_a_command_that_began_after_its_session_stands_alone(session, store):
    """No agent was there to deal with its failure."""
    command(store, "deploy", 9000, status="error")
    command(store, "make", 9000.5, run=3, session=2)
    assert broken(store, scope="test") == [run_id(2)]
    failed = [one.run for one in store.why(scope="test").symptoms if one.symptom == "failed"]
    assert failed == [run_id(2)]


def test_rules_see_what_a_command_did_and_cost(session, store):
    command(store, "deploy", 2)
    call = {"kind": "model", "data": {"model": "gpt-5-mini"}, "usage": Usage(input=8_000_000)}
    write(store.path, span(7, "chat", 2, 3, run=2, parent=102, **call))
    checked = store.check("1", rules=[{"never": "deploy"}, {"max_cost": 1}, {"never": "nothing"}])
    assert [one.result for one in checked.verdicts] == ["broken", "broken", "passed"]
    assert "among 5 spans" in checked.verdicts[2].message


def test_a_series_inside_one_session_is_told_once(session, store):
    for run in (2, 3, 4):
        command(store, "lint", run, run=run, findings=[Finding("E501")])
    stuck = [one for one in store.why(scope="test").symptoms if one.symptom == "not-converging"]
    assert [one.run for one in stuck] == [run_id(1)]


def test_runs_that_name_each_other_are_each_examined(store):
    command(store, "a", 0, run=1, session=2, status="error")
    command(store, "b", 0, run=2, session=1, status="error")
    assert {one.run for one in store.why(scope="test").symptoms} == {run_id(1), run_id(2)}


def test_a_long_series_across_runs_is_judged_whole_and_names_its_latest(store):
    lint = {"kind": "command", "findings": [Finding("E501")]}
    runs = (span(n, "lint", n, n + 0.5, run=0x1000 + n, **lint) for n in range(1, 2101))
    write(store.path, *runs)
    (found,) = store.why(scope="test").symptoms
    assert "2099 of 2099 later attempts fixed nothing" in found.message
    assert found.spans == [span_id(n) for n in range(2100, 1100, -1)]
