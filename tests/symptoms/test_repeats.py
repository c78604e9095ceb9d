"""Loops and polls, in the forms that real agents give them."""

from uuid import uuid4

import pytest

from afterlog.model.records import Finding

SESSION = {"origin": "import", "data": {"session": "s"}}


def repeats(script, **root):
    return [one for one in script.why(**root) if one.symptom in ("loop", "polling")]


@pytest.mark.parametrize("padding", ["", "x " * 1000], ids=["inline", "stored apart"])
def test_results_that_differ_only_by_chance_are_a_loop(script, padding):
    for number in range(6):
        output = f"{padding}request {uuid4()} is pending at 2027-01-02T10:00:0{number}.5Z"
        script.step("status", input={"job": 7}, output=output)
    assert script.names() == ["loop"]


def test_thinking_between_the_same_calls_does_not_hide_a_loop(script):
    for number in range(4):
        script.step("book", input={"seat": "4A"}, output="Error: the payment does not add up")
        script.step("think", input={"thought": f"Try {number}"}, output="")
    assert script.names() == ["loop"]


def test_the_same_answer_about_different_things_is_no_loop(script):
    for _ in range(6):
        script.step("archive", input={"order": str(uuid4())}, output="done")
    assert script.why() == []


def test_a_frameworks_turns_and_routing_steps_do_not_hide_a_loop(script):
    traced = {"origin": "http", "openinference.span.kind": "CHAIN"}
    for number in range(6):
        turn = script.step("turn", kind="step", **traced)
        script.step("route", kind="step", parent=turn, input=[number], output="tools", **traced)
        script.step("weather", parent=turn, input="Oslo", output="sunny")
    assert script.names() == ["loop"]


def test_polls_count_whatever_their_timeouts_and_the_calls_between(script):
    for command in (1, 2):
        for number in range(5):
            arguments = {"session_id": command, "chars": "", "yield_time_ms": 1000 * number}
            script.step("write_stdin", input=arguments, output=f"line {number}", took=30)
            script.bash(f"cat {command}{number}.py")
    [found] = repeats(script, **SESSION)
    assert (found.symptom, len(found.spans)) == ("polling", 10)


def test_a_longer_sleep_before_the_same_command_is_the_same_poll(script):
    for seconds in (10, 20, 40, 60):
        script.bash(f"sleep {seconds} && gh pr checks", output="pending", took=seconds)
    assert [one.symptom for one in repeats(script, **SESSION)] == ["polling"]


def test_a_session_can_poll_without_a_pause(script):
    for number in range(12):
        script.bash("kubectl get pods", output=f"{number} ready", gap=3)
        script.bash("kubectl get events", output="none", gap=3)
    assert [one.symptom for one in repeats(script, **SESSION)] == ["polling"]


def test_a_slow_model_or_person_does_not_turn_a_loop_into_polling(script):
    for _ in range(5):
        script.step("permission", kind="wait", on="person", took=30)
        script.bash("ls", output="a", gap=60)
    assert [one.symptom for one in repeats(script, **SESSION)] == ["loop"]


@pytest.mark.parametrize(
    "work",
    [
        lambda script, n: (script.edit(), script.bash("sleep 1; curl localhost", output="ok")),
        lambda script, n: (script.bash(f"ui click {n}"), script.bash("sleep 1; ui screenshot")),
        lambda script, n: script.bash("pytest", output=f"seed {n}: 3 passed"),
        lambda script, n: script.step("write_stdin", input={"chars": "n"}, output=n, took=2),
        lambda script, n: script.step("helper", kind="agent", background=True, output="done"),
    ],
    ids=["edits", "clicks", "test runs", "typing", "background agents"],
)
def test_work_that_repeats_a_call_is_no_polling(script, work):
    for number in range(12):
        work(script, number)
    assert repeats(script, **SESSION) == []


@pytest.mark.parametrize(
    ("counts", "names"), [((10, 5, 5, 2), []), ((10, 9, 10, 9, 10), ["not-converging"])]
)
def test_attempts_whose_findings_mostly_fall_are_converging(script, counts, names):
    for count in counts:
        script.step("fix", kind="attempt", findings=[Finding("test")] * count)
    assert script.names() == names
