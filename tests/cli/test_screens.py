"""What the screens say, and what they must never lose."""

import os
import re

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from support import record, run_id, span, write

import afterlog
from afterlog.analysis.captions import caption, first_words
from afterlog.cli.main import cli as group
from afterlog.model.records import Usage
from afterlog.model.rows import Span
from afterlog.render.text import Line, render

PLAN = [{"step": "Read", "status": "completed"}, {"step": "Fix", "status": "in_progress"}]
REASON = " ".join(f"word{n}" for n in range(25))


def screen(*words, columns=None):
    result = CliRunner().invoke(group, words, env={"COLUMNS": columns and str(columns)})
    assert result.exit_code == 0, result.exception
    return result.stdout


def call(number, model, output=None, *, parent=1, partial=False):
    usage = Usage(input=100_000, output=2000, partial=partial)
    data = {"model": model, "output": output}
    return span(
        number, "chat", number, number + 1, parent=parent, kind="model", usage=usage, data=data
    )


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"file_path": "/home/ada/app/src/a.py"}, "src/a.py"),
        ({"command": "cd /home/ada/app && ls /home/ada/app '/home/ada/app/b'"}, "ls . 'b'"),
        ({"command": "cp /home/ada/app2/a /mnt/home/ada/app/a"}, "cp ~/app2/a /mnt/home/ada/app/a"),
        ({"input": "*** Begin Patch\n*** Update File: /home/ada/app/a.py\n+x"}, "a.py"),
        ({"input": 'const r = await tools.exec_command({cmd:"echo \\"a\\""});'}, 'echo "a"'),
        ({"plan": PLAN}, "Fix (2 of 2)"),
        ({"amount": 84.2}, "amount=84.2"),
        ({"path": "[not stored]"}, ""),
    ],
)
def test_a_step_is_told_by_its_most_telling_argument(given, shown):
    root = Span("r", "a", 0, 0, data={"cwd": "/home/ada/app"})
    assert caption(Span("r", "b", 0, 0, data={"input": given}), root) == shown


@pytest.mark.parametrize(
    "reply",
    [
        "Hi",
        {"role": "assistant", "content": "Hi"},
        [{"type": "tool_use", "name": "x"}, {"type": "text", "text": "Hi"}],
        [{"role": "assistant", "parts": [{"type": "text", "content": "Hi"}]}],
    ],
)
def test_first_words_are_found_in_any_shape_of_reply(reply):
    assert first_words(reply) == "Hi"


def test_a_model_call_shows_its_words_and_its_model_only_when_that_changes(store_path):
    calls = [call(2, "gpt-5", "Let me look."), call(3, "gpt-5"), call(4, "gpt-5-mini", "Done.")]
    write(store_path, span(1, "root", 0, 9), *calls)
    rows = [re.split(r"  +", line) for line in screen("show").splitlines()[4:]]
    assert [row[1] for row in rows] == [
        *("root", "├ chat “Let me look.”", "├ chat 2.0k tokens out", "└ chat gpt-5-mini “Done.”"),
    ]
    whole, *parts = (float(row[2][1:]) for row in rows)
    assert whole == pytest.approx(sum(parts), abs=0.02)


def test_an_argument_that_is_handed_down_is_shown_once(store_path):
    chain = [
        span(n, f"link{n}", n, 9, parent=n - 1 or None, data={"input": "why?"}) for n in (1, 2)
    ]
    write(
        store_path, *chain, span(3, "search", 3, 9, parent=2, kind="tool", data={"query": "why?"})
    )
    assert re.findall(r"(\w+) why\?", screen("show")) == ["link1", "search"]


def test_a_tool_shows_its_first_field_whatever_that_is_called():
    with afterlog.span("root"):
        with afterlog.span("weather", kind="tool", agent="ada", city="Oslo") as tool:
            tool.set(output="rain")
        with pytest.raises(KeyError), afterlog.span("ping", kind="tool"):
            raise KeyError
    assert re.search(r"weather city=Oslo → rain  .*\n.*✗ ping  ", screen("show"))


def test_what_afterlog_adds_to_a_tool_is_not_its_argument(monkeypatch):
    monkeypatch.setenv("AFTERLOG_RUN", "release 12")
    afterlog.span("ping", kind="tool").end()
    assert "run_name" not in screen("show")


def test_a_pipe_loses_no_reason_and_no_scope(store_path):
    scope, long = "a-scope-" * 20, " ".join([REASON] * 5)
    write(store_path, span(1, "root " * 90, 0, 1, status="error", error=long), scope=scope)
    assert scope in screen("runs") and long in screen("show") and long in screen("events")
    assert REASON in screen("report")


def test_a_screen_size_that_was_only_inherited_cuts_nothing(cli, store_path):
    write(store_path, span(1, "root", 0, 1, status="error", error=REASON))
    assert REASON in cli("show", env=os.environ | {"COLUMNS": "80", "LINES": "24"}).stdout


def test_a_terminal_wraps_a_reason(store_path):
    write(store_path, span(1, "root", 0, 1, status="error", error=REASON))
    for command in ("show", "report"):
        assert REASON in " ".join(screen(command, columns=80).split())


@given(st.text("ab 語", max_size=200), st.integers(20, 60))
def test_wrapping_fits_and_keeps_every_character(text, width):
    lines = list(render([Line(["│ ", text], lines=200)], width))
    assert all(cell_len(line) <= width and line.startswith("│ ") for line in lines)
    assert "".join(line[2:] for line in lines).replace(" ", "") == text.replace(" ", "")


def test_a_long_tree_ends_with_its_trouble(store_path):
    steps = [span(n, "read", n, n + 1, parent=1, kind="tool") for n in range(4, 60)]
    failed = span(2, "edit", 0, 1, parent=1, status="error", data={"path": "a.py"})
    write(store_path, span(1, "root", 0, None), failed, span(3, "test", 1, None, parent=1), *steps)
    last = [line.split("  ")[1] for line in screen("show").splitlines()[-2:]]
    assert last == ["✗ edit a.py", "? unfinished test"]


def test_a_long_session_keeps_its_latest_answers_and_its_pauses_short(store_path):
    records = [record("span.start", 0, span=1, name="Tidy up", kind="agent", origin="import")]
    for n in range(40):
        at, turn = n * 500, 10 + n * 3
        records += span(turn, "turn", at, at + 100, parent=1, data={"prompt": f"task {n}"})
        answer = {"output": f"Did {n}."}
        records += span(turn + 1, "chat", at, at + 100, parent=turn, kind="model", data=answer)
        records += span(turn + 2, "next prompt", at + 100, at + 500, parent=1, kind="wait")
    write(store_path, records, span(200, "Read", 1, 2, parent=10, kind="tool"))
    shown = screen("show")
    assert all(f"“Did {n}.”" in shown for n in (0, *range(28, 40))) and "Did 20." not in shown
    assert re.search(r"⋯ \d+ more: 22 turn", shown) and "drawn short" in shown


def test_another_tracers_plumbing_is_folded(store_path):
    noise = [
        record("span.end", n, 1, n, 1, name="POST", ms=1, origin="import") for n in range(3, 60)
    ]
    write(store_path, span(1, "root", 0, 60), call(2, "gpt-5", "Hello."), *noise)
    folded = screen("show")
    assert "⋯ 57 more: POST" in folded and "Hello." in folded
    assert folded.endswith(f"afterlog show {run_id(1)[:8]} --all\n")


def test_a_command_shows_its_stage_and_exit_code(cli):
    cli("run", "--name=dev", "--stage=draft", "sh", "-c", "echo oops >&2; exit 3", code=3)
    assert "✗ dev [draft] sh -c" in screen("show") and "exit code 3: oops" in screen("show")


def test_doctor_gives_many_scopes_a_row_each(store_path):
    for n in range(1, 6):
        write(store_path, span(1, "root", 0, None, run=n), scope=f"scope{n}")
    assert len(re.findall(r"scope\d +1 +0 +1 +0 +0 .*\n  1 span.start", screen("doctor"))) == 5


def test_every_screen_of_the_samples_fits_80_columns(store, corpus):
    store.import_files(corpus)
    ids, ever = [run.id for run in store.runs()], ("--since", "1970-01-01")
    commands = [("runs",), ("doctor",), ("cost", "--by", "run"), ("why", *ever)]
    commands += [("report", *ever), ("report", "--scopes", *ever), ("diff", *ids[:2])]
    for words in commands + [(name, run) for run in ids for name in ("show", "report")]:
        lines = screen(*words, columns=80).replace(str(store.path), "").splitlines()
        assert max(map(cell_len, lines)) <= 80, words


@pytest.mark.parametrize(
    ("extra", "mark"),
    [
        ([], ""),
        (call(3, "gpt-5", partial=True), "+"),
        (call(3, "home-made"), "+"),
        (span(3, "chat", 3, 4, parent=1, kind="model"), "+"),
    ],
)
def test_every_screen_marks_an_incomplete_cost_alike(store_path, extra, mark):
    write(store_path, span(1, "root", 0, 9), call(2, "gpt-5"), extra)
    for words in (["runs"], ["show"], ["cost", "--by", "run"]):
        assert re.search(r"\$[\d.]+(\+?)", screen(*words))[1] == mark


def test_a_run_has_one_agent_which_is_its_outermost(cli, store_path):
    inner = span(2, "inner", 0, 1, parent=1, data={"agent": "bob"})
    write(store_path, span(1, "a", 0, 1, data={"agent": "ada"}), inner, span(1, "b", 5, 6, run=2))
    assert [run["agent"] for run in cli.json("runs")] == [None, "ada"]


def test_a_long_step_in_a_pipe_wraps_and_leaves_the_columns_in_line(store_path):
    long = span(2, "Bash", 0, 1, parent=1, kind="tool", data={"command": REASON})
    write(store_path, span(1, "root", 0, 2), long, span(3, "Read", 1, 2, parent=1))
    lines = screen("show").splitlines()[4:]
    assert len({line.index(".0s") for line in lines if ".0s" in line}) == 1
    assert re.findall(r"word\d+", "\n".join(lines)) == REASON.split()
    assert lines[2].split()[0] == "│"


def test_a_night_spent_waiting_inside_a_turn_is_drawn_short(store_path):
    write(
        store_path,
        record("span.start", 0, span=1, name="Tidy up", kind="agent", origin="import"),
        span(2, "turn", 0, 40_000, parent=1),
        span(3, "make", 0, 100, parent=2, kind="tool"),
        span(4, "permission", 100, 40_000, parent=2, kind="wait"),
    )
    assert re.search("make .* ━{20}", screen("show"))


def test_a_span_in_full_loses_no_fact_on_a_narrow_screen(store_path):
    usage = Usage(1_000_000, 2_000_000, 3_000_000, 4_000_000, 3_500_000)
    write(store_path, span(1, "chat", 0, 1, kind="model", usage=usage))
    assert "3,500,000 cache_write_1h" in " ".join(screen("show", "--span=0", columns=80).split())


def test_an_error_that_repeats_takes_one_line_of_a_screen(store_path):
    tries = (span(n, "get", n, n + 1, parent=1, status="error", error=REASON) for n in (2, 3, 4))
    write(store_path, span(1, "root", 0, 9), *tries)
    shown = screen("show", columns=80)
    assert (shown.count("word0"), shown.count("word24")) == (3, 1)


def test_a_symptom_names_a_step_as_the_tree_does(store_path):
    script = {"input": 'const r = await tools.exec_command({cmd:"make all"});'}
    failed = {"status": "error", "error": "no rule"}
    step = span(2, "exec", 0, 1, parent=1, kind="tool", data={"input": script}, **failed)
    write(store_path, span(1, "root", 0, 1, **failed), step)
    assert "exec make all" in screen("show") and "`exec make all`" in screen("why")
