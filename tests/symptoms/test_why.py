import shlex
import signal
import subprocess

import pytest
from support import python, record, run_id, span, span_id, write

from afterlog.model.records import Finding, Usage
from afterlog.render.text import plain_text
from afterlog.render.why import survey_view


def test_a_healthy_run_has_no_symptom(script, cli):
    script.step("Read", input={"file_path": "nope.py"}, error="not found")
    script.edit()
    script.bash("pytest", error="1 failed")
    script.edit()
    script.step("lock", kind="wait", took=0.2)
    script.bash("pytest")
    assert script.why() == []
    assert "No symptoms." in cli("why").stdout
    assert cli.json("why") == []


def test_crashed_names_what_was_in_flight(cli):
    code = """
        import os, signal
        with afterlog.span("task", kind="agent"):
            afterlog.span("read-file", kind="tool").end()
            with afterlog.span("edit-file", kind="tool", path="a.py") as tool:
                print(tool.id, flush=True)
                os.kill(os.getpid(), signal.SIGKILL)
    """
    done = subprocess.run(python(code), capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL
    [found] = cli.json("why")
    assert (found["symptom"], found["spans"]) == ("crashed", [done.stdout.strip()])
    assert "`edit-file a.py` in flight" in found["message"]
    assert "a.py" in cli(*shlex.split(found["command"])[1:]).stdout


def test_failed_gives_the_deepest_error_that_was_not_overcome(script):
    script.bash("make", error="flaky")
    script.bash("make")
    build = script.step("build", kind="step", error="the build failed")
    link = script.step("link", parent=build, error="undefined symbol: main")
    script.step("clean up", kind="step")
    [found] = script.why(status="error", error="gave up")
    assert found.spans == [span_id(link)]
    assert found.message == "The run failed: gave up. That began in `link`: undefined symbol: main."


def test_an_interrupted_run_has_not_failed(script):
    script.edit()
    assert script.why(status="cancelled") == []


def test_a_live_run_is_stalled_only_once_it_is_silent(store, toml):
    code = """
        with afterlog.span("task"), afterlog.span("fetch", kind="tool"):
            print(flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(python(code), **pipes) as child:
        child.stdout.readline()
        assert store.why().symptoms == []
        toml("[symptoms]\nstalled_after = 0")
        [found] = store.why().symptoms
        child.communicate(b"\n")
    assert found.symptom == "stalled"
    assert "still running" in found.message and "`fetch` open" in found.message
    assert store.why().symptoms == []


def test_a_run_that_never_ended_is_stalled_unless_nothing_is_in_flight(store, toml):
    toml("[symptoms]\nstalled_after = 0")
    write(store.path, span(1, "task", -9e6, None), span(2, "deploy", -9e6, None, parent=1))
    write(store.path, span(2, "child", -9e6, -8e6, parent=1, run=2))
    write(store.path, span(1, "session", -9e6, None, run=3, kind="agent", origin="hook"))
    [found] = store.why(run_id(1)).symptoms
    assert (found.symptom, found.spans) == ("stalled", [span_id(2)])
    assert store.why(run_id(2)).symptoms == store.why(run_id(3)).symptoms == []


def test_four_failed_tries_and_a_success_are_no_symptom(script):
    for number in range(5):
        error = "refused" if number < 4 else None
        attempt = script.step("connect", kind="attempt", error=error)
        script.step("dial", parent=attempt, input={"url": "db"}, error=error)
    for number in range(5):
        script.step("fetch", input={"url": "a"}, error="refused" if number < 4 else None)
    assert script.why() == []


@pytest.mark.parametrize("pending", [{"output": "pending"}, {"error": "not ready"}])
def test_the_same_poll_minutes_apart_is_polling_and_not_a_loop(script, pending):
    script.bash("git push")
    for _ in range(4):
        script.bash("gh run view 7", gap=120, **pending)
    script.bash("gh run view 7", gap=120, output="done")
    [found] = script.why()
    assert (found.symptom, len(found.spans)) == ("polling", 5)
    assert "5 times over 8m00s, 83% of its 6 tool calls" in found.message


def test_sleeping_between_calls_is_polling(script):
    for _ in range(6):
        script.bash("curl localhost/health", output="starting")
        script.bash("sleep 2", took=2)
    assert script.names() == ["polling"]


def test_a_few_polls_in_a_busy_run_are_no_symptom(script):
    for number in range(60):
        script.bash(f"cat {number}.py")
    for _ in range(4):
        script.bash("gh run view 7", gap=120, output="pending")
    assert script.why() == []


def test_identical_calls_back_to_back_are_one_loop_with_its_count_and_cost(script, toml):
    toml("[prices.tiny]\ninput = 10\noutput = 10")
    for _ in range(50):
        script.step("chat", kind="model", took=20, model="tiny", usage=Usage(900, 100))
        script.step("check_status", input={"id": 7}, output="pending")
    [found] = script.why()
    assert (found.symptom, len(found.spans)) == ("loop", 50)
    assert "called 50 times back to back" in found.message
    assert found.message.endswith("and $0.50.")


def test_a_loop_of_errors_is_not_also_a_streak(script):
    for number in range(8):
        given = {"command": "pytest", "description": f"Try {number}"}
        script.step("Bash", input=given, error=f"1 failed in 0.{number}s")
    assert script.names() == ["failing-checks", "loop"]


def test_two_calls_that_take_turns_are_a_loop(script):
    for _ in range(5):
        script.bash("git stash", output="saved")
        script.bash("git stash pop", output="dropped")
    [found] = script.why()
    assert (found.symptom, len(found.spans)) == ("loop", 10)


def test_a_model_asked_the_same_thing_again_and_again_is_a_loop(script):
    for _ in range(6):
        script.step("chat", kind="model", input=[{"role": "user", "content": "go"}], output="no")
    assert script.names() == ["loop"]


@pytest.mark.parametrize(
    "call",
    [
        lambda script, n: script.step("next_page", input={"list": 1}, output=f"page {n}"),
        lambda script, n: script.step("add_task", input={"description": f"{n}"}, output="ok"),
        lambda script, n: script.step("fetch"),
        lambda script, n: script.step("chat", kind="model", model="tiny"),
        lambda script, n: script.step("Read", input="[not stored]", output="[not stored]"),
        lambda script, n: script.step("edit-file", path="notes.md"),
        lambda script, n: script.step(
            "sample", input={"n": 1}, output="a", took=5, gap=-5 * bool(n)
        ),
        lambda script, n: script.bash("ls", parent=script.step("turn", kind="step", prompt="ls")),
        lambda script, n: script.bash("ls", parent=script.step("helper", kind="agent")),
    ],
    ids=[
        "progress",
        "tasks",
        "unknown",
        "model",
        "unstored",
        "edits",
        "parallel",
        "turns",
        "sub-agents",
    ],
)
def test_calls_that_only_look_alike_are_no_loop(script, call):
    for number in range(8):
        call(script, number)
    assert script.why() == []


def test_an_error_streak_goes_on_past_a_denial(script):
    for number in range(5):
        script.bash(f"pip install lib{number}", error=f"no lib{number}")
        script.bash("sudo true", status="cancelled")
    script.bash("ls")
    [found] = script.why()
    assert (found.symptom, len(found.spans)) == ("error-streak", 5)
    assert found.message.endswith("`Bash pip install lib4`: no lib4.")


@pytest.mark.parametrize(("last", "names"), [(["a"], ["not-converging"]), ([], [])])
def test_attempts_that_fix_nothing_are_not_converging_unless_they_end_clean(script, last, names):
    for rules in (["a"], ["a"], ["a"], ["a"], last):
        script.step("draft", kind="attempt", findings=[Finding(rule) for rule in rules])
    assert script.names() == names


def test_mostly_waiting_names_the_wait(script):
    script.step("render slot", kind="wait", took=60)
    script.step("lock", kind="wait", took=10)
    script.step("render", took=28.9)
    [found] = script.why()
    assert found.message == (
        "The run spent 70% of its time waiting (1m10s of 1m40s), 1m00s of it on `render slot`."
    )


@pytest.mark.parametrize(("asked", "names"), [(1, []), (3, ["mostly-waiting"])])
def test_waiting_for_a_person_counts_only_when_they_are_often_asked(script, asked, names):
    script.step("turn", kind="step", took=5, origin="import")
    script.step("next prompt", kind="wait", took=3600, on="person")
    turn = script.step("turn", kind="step", took=100, origin="import")
    script.at -= 100
    for _ in range(asked):
        script.step("permission", kind="wait", took=90 / asked, on="person", parent=turn)
    assert script.names(origin="import") == names


def test_back_off_is_waiting_and_retries_that_never_work_are_a_streak(script):
    call = script.step("chat", kind="model", took=42, error="HTTP 429")
    script.at -= 52
    for _ in range(5):
        script.step("request", kind="attempt", gap=10, parent=call, error="HTTP 429")
    streak, waiting = script.why()
    assert streak.message == "5 attempts in a row failed, the last being `request`: HTTP 429."
    assert waiting.message.endswith("all of it on retries of `chat`.")


def test_the_worst_comes_first_and_a_symptom_can_be_ignored(script, store, toml):
    script.step("queue", kind="wait", took=60)
    for _ in range(5):
        script.bash("ls", output="a")
    script.edit()
    names = ["failed", "unverified-edits", "loop", "mostly-waiting"]
    assert script.names(status="error") == names
    toml('[symptoms]\nignore = ["loop"]')
    assert "loop" not in [one.symptom for one in store.why().symptoms]


def test_a_scope_shows_the_pattern_across_its_runs(scripts, store, cli, toml):
    for number in (1, 2, 3, 4):
        script = scripts(number)
        script.edit()
        script.bash("just prove" if number > 1 else "pytest")
        script.save(scope="other" if number == 4 else "shop")
    assert "unverified-edits  in 2 of 3 runs" in cli("why", "--scope", "shop").stdout
    assert len(cli.json("why", "--since", "2026-01-01")) == 3
    assert str(store.path) in cli("why", "--scope", "nope").stderr
    cli("why", "1", "--scope", "shop", code=2)
    toml('[symptoms]\nverify_commands = ["just prove"]')
    assert store.why(scope="shop").symptoms == []


def test_commands_of_one_name_can_fail_to_converge_across_a_scope(store):
    for number in range(1, 6):
        fields = {"kind": "command", "run": number, "findings": [Finding("low-contrast")]}
        write(store.path, span(1, "dev", number * 10, number * 10 + 1, **fields), scope="film")
    [found] = store.why(scope="film").symptoms
    assert (found.symptom, found.run) == ("not-converging", run_id(5))
    assert found.command == "afterlog report --scope film"


def test_recorded_text_stays_text(script, cli):
    script.step("\x1b[2J[bold]", error="\x1b]0;title\x07 <script>")
    script.save(status="error")
    shown = cli("why").stdout
    assert "\x1b" not in shown and "[bold]" in shown and "<script>" in shown


def test_a_deep_run_needs_no_recursion(store):
    depth = 3000
    levels = [
        span(n, "level", n, 2 * depth - n, parent=n - 1 or None, status="error", error=f"at {n}")
        for n in range(1, depth)
    ]
    write(store.path, *levels, record("log", 1, span=1))
    [found] = store.why().symptoms
    assert found.spans == [span_id(depth - 1)]


def test_a_span_that_was_left_open_is_not_called_a_death(store):
    code = """
        with afterlog.span("task", kind="agent"):
            afterlog.span("heartbeat")
    """
    subprocess.run(python(code), check=True)
    (found,) = store.why().symptoms
    assert found.message == "The run ended, but its process exited without ending `heartbeat`."


def test_many_runs_lead_with_those_that_most_deserve_a_look(store):
    def run(number, name, tools, status="ok"):
        calls = (span(n + 2, "read", 0, 0, parent=1, run=number, kind="tool") for n in range(tools))
        wait = span(999, "queue", 0, 9, parent=1, run=number, kind="wait")
        write(store.path, span(1, name, 0, 10, run=number, status=status), wait, *calls)

    for number in range(1, 9):
        run(number, f"job {number}", tools=number)
    for number in (0x10, 0x20):
        run(number, "nightly", tools=number // 16, status="error")
    survey = store.iter_why(scope="test")
    assert [worst.run.id for worst in survey.worst] == [*map(run_id, (0x20, 8, 7, 6, 5))]
    assert store.why(scope="test").worst == survey.worst
    lines = plain_text(survey_view(survey)).splitlines()
    assert lines[2] == "Look at these first" and "nightly" in lines[3]
    assert lines[4] == "    failed, mostly-waiting"
