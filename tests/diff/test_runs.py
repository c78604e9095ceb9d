from itertools import count
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run_id, span, span_id, write

import afterlog
from afterlog.analysis.diff import diff_runs
from afterlog.analysis.differences import RunValues
from afterlog.model.records import Artifact, Usage
from afterlog.model.rows import Span
from afterlog.model.totals import run_totals
from afterlog.model.trace import Trace
from afterlog.model.tree import build_tree
from afterlog.model.values import citation
from afterlog.render.diff import diff_view
from afterlog.render.text import plain_text


def step(name, *children, argument=None, **fields):
    return name, children, {"data": {"path": argument} if argument else {}} | fields


def trace_of(spans):
    ordered = build_tree(run_id(1), spans, [])
    return Trace(run_totals(ordered, [], "test")[0], ordered, [])


def made(number, parent, name, **fields):
    times = {"start_us": number, "end_us": number, "duration_ms": 1.0, "status": "ok"}
    parent = parent and span_id(parent)
    return Span(run_id(1), span_id(number), parent=parent, name=name, **times | fields)


def run(*steps, **fields):
    numbers, spans = count(1), []

    def add(parent, name, children, fields):
        spans.append(made(number := next(numbers), parent, name, **fields))
        for child in children:
            add(number, *child)

    add(None, "job", steps, fields)
    return trace_of(spans)


def changes(a, b):
    return [(one.name, *one.changes) for one in diff_runs(a, b).steps if one.changes]


def first(a, b):
    diff = diff_runs(a, b)
    return None if diff.first_divergence is None else diff.steps[diff.first_divergence].name


def test_added_missing_and_changed_steps():
    a = run(step("plan", usage=Usage(10)), step("verify", step("lint")), step("ship"))
    b = run(step("plan", usage=Usage(12)), step("ship", duration_ms=900.0), step("notify"))
    assert changes(a, b) == [
        ("job", "tokens"),
        ("plan", "tokens"),
        ("verify", "missing"),
        ("lint", "missing"),
        ("ship", "time"),
        ("notify", "added"),
    ]
    assert first(a, b) == "verify"


def test_time_and_tokens_alone_are_no_divergence():
    assert first(run(step("x")), run(step("x", duration_ms=5000.0, usage=Usage(1)))) is None


def test_the_first_divergence_is_the_step_that_failed_and_not_those_around_it():
    a = run(step("build", step("fetch"), step("compile")), step("ship"))
    failed = step("build", step("fetch"), step("compile", status="error"), status="error")
    assert first(a, run(failed, status="error")) == "compile"


def test_steps_of_one_name_pair_by_their_arguments_and_by_what_is_in_them():
    reads = [step("read", argument=name) for name in "abc"]
    diff = diff_runs(run(*reads), run(reads[0], reads[2]))
    assert [(s.a.argument, s.changes) for s in diff.steps if s.changes] == [("b", ["missing"])]
    turns = [step("turn", step(name)) for name in "abc"]
    assert changes(run(*turns), run(*turns[1:])) == [("turn", "missing"), ("a", "missing")]


def test_another_argument_or_model_is_a_change_to_the_same_step():
    def version(path, model):
        chat = step(f"chat {model}", kind="model", data={"model": model})
        return run(step("read", argument=path), chat)

    assert changes(version("a", "m1"), version("b", "m2")) == [
        ("read", "input"),
        ("chat m2", "model"),
    ]


def test_the_order_of_steps_matters_only_when_they_did_not_run_at_once():
    def reads(names, **fields):
        return run(*(step("read", argument=name, **fields) for name in names))

    assert first(reads("abc", end_us=99), reads("cba", end_us=99)) is None
    assert first(reads("abc", end_us=99), reads("cba")) is None
    assert first(reads("abc"), reads("cba")) == "read"


def test_usage_that_a_parent_repeats_is_not_added_twice():
    nested = run(step("agent", step("chat", usage=Usage(30)), usage=Usage(30)))
    assert [one.a.tokens for one in diff_runs(nested, nested).steps] == [30, 30, 30]


TREES = st.recursive(
    st.builds(step, st.sampled_from("ab"), argument=st.sampled_from([None, "x", "y"])),
    lambda inner: st.lists(inner, max_size=4).map(lambda children: step("a", *children)),
    max_leaves=25,
)


@given(TREES, TREES)
def test_each_side_of_a_diff_is_its_whole_run_and_the_view_accounts_for_it(x, y):
    a, b = run(x), run(y)
    diff = diff_runs(a, b)
    for side, trace in (("a", a), ("b", b)):
        spans = [(s.depth, getattr(s, side).span) for s in diff.steps if getattr(s, side)]
        assert spans == [(one.depth, one.id) for one in trace.spans]
    assert (diff.first_divergence is None) == (x == y)
    assert ("\n>" in plain_text(diff_view(diff, limit=3))) == (x != y)


@pytest.mark.parametrize("parent", [lambda n: 1, lambda n: n - 1], ids=["wide", "deep"])
def test_a_large_run_of_steps_with_one_name_folds_to_a_screen(parent):
    def version(size, failing):
        steps = (
            made(n, parent(n), "step", status="error" if n == failing else "ok")
            for n in range(2, size + 1)
        )
        return trace_of([made(1, None, "job"), *steps])

    diff = diff_runs(version(10_000, None), version(10_001, 5000))
    assert (diff.added, diff.missing, diff.changed) == (1, 0, 1)
    lines = plain_text(diff_view(diff), 80).splitlines()
    assert len(lines) < 50
    assert max(map(len, lines)) <= 80
    assert any("ok → error" in line for line in lines)
    assert any("unchanged steps" in line for line in lines)


def test_the_command(cli, store_path):
    shared = "the same long start " * 100
    for number, status in ((1, "ok"), (2, "error")):
        data = {"input": shared + status}
        write(
            store_path,
            span(1, "job", number, 9, run=number),
            span(2, "ask\x1b[2J", number, 5, run=number, parent=1, status=status, data=data),
        )
    [diff] = cli.json("diff", "1", "2")
    assert (diff["a"]["id"], diff["b"]["id"], diff["first_divergence"]) == (run_id(1), run_id(2), 1)
    assert diff["steps"][1]["changes"] == ["input", "status", "time"]
    assert r"First divergence: ask\x1b[2J differs in input and status" in cli("diff", "1").stdout
    assert "latest run" in cli("diff", "2", code=2).stderr
    assert "Give two runs" in cli("diff", code=2).stderr


def test_a_result_that_a_prompt_cites_differs_at_its_tool():
    def session(tool, output):
        told = {"role": "tool", "content": citation(span_id(tool)), "span": span_id(tool)}
        ran = made(tool, 1, "Bash", kind="tool", data={"output": output})
        call = made(9, 1, "chat", kind="model", data={"input": [told]})
        return trace_of([made(1, None, "session"), ran, call])

    assert diff_runs(session(2, "3 passed"), session(3, "3 passed")).first_divergence is None
    assert changes(session(2, "3 passed"), session(3, "1 failed")) == [("Bash", "output")]


def test_a_tool_with_another_argument_diverges_whatever_that_is_called():
    a, b = (run(step("weather", kind="tool", data={"city": city})) for city in ("Oslo", "Rome"))
    assert [step.changes for step in diff_runs(a, b).steps] == [[], ["input"]]


def marked(difference):
    return "".join(
        piece.text if piece.op == " " else f"[{piece.op}{piece.text}]" for piece in difference.words
    )


def call(output="ok", name="tool", **arguments):
    return step(name, kind="tool", data={"input": arguments, "output": output})


@pytest.mark.parametrize(
    ("fields", "change", "path"),
    [
        (lambda word: {"data": {"input": {"to": "a", "body": word}}}, "input", "input.body"),
        (
            lambda word: {"data": {"parameters": {"stop": [word]}}},
            "parameters",
            "parameters.stop[0]",
        ),
        (
            lambda word: {"data": {"tools": [{"description": word}]}},
            "tools",
            "tools[0].description",
        ),
        (lambda word: {"data": {"output": word}}, "output", "output"),
        (lambda word: {"data": {"version": word}}, "data", "version"),
        (lambda word: {"data": {"branch": word}}, "data", "branch"),
        (lambda word: {"data": {"db.statement": word}}, "data", "db.statement"),
        (lambda word: {"status": "error", "error": word}, "error", "error"),
        (lambda word: {"artifacts": (Artifact("a.md", "text", word),)}, "artifacts", "a.md"),
    ],
)
def test_every_recorded_value_is_compared_word_by_word(fields, change, path):
    a, b = (run(step("x", **fields(f"It is {word} now"))) for word in ("approved", "DENIED"))
    diff = diff_runs(a, b)
    (difference,) = diff.steps[diff.first_divergence].differences
    assert diff.steps[1].changes == [change]
    assert (difference.field, marked(difference)) == (path, "It is [-approved][+DENIED] now")
    assert f"{path}: It is [-approved-]{{+DENIED+}} now" in plain_text(diff_view(diff))


@pytest.mark.parametrize(("a", "b"), [(1, "1"), (None, ""), (b"\0", b"\1")])
def test_values_that_look_alike_differ(a, b):
    diff = diff_runs(run(call([a])), run(call([b])))
    assert diff.steps[1].changes == ["output"]
    assert any(piece.op != " " for piece in diff.steps[1].differences[0].words)


def test_an_id_in_an_argument_counts_unless_a_tool_handed_it_out():
    one, two, three, four = (str(UUID(int=number * 7**44)) for number in range(1, 5))

    def pick(ids, chosen):
        return run(call({"orders": ids}, "list"), call(f"paid {chosen}", "pay", order=chosen))

    assert first(pick([one, two], one), pick([three, four], three)) is None
    assert first(pick([one, two], one), pick([three, four], four)) == "pay"
    assert first(pick([], one), pick([], two)) == "pay"


def test_the_folder_that_a_run_worked_in_is_no_difference():
    def work(folder, branch):
        read = call(f"{folder}/a.py: ok", path=f"{folder}/a.py")
        return run(read, data={"cwd": folder, "branch": branch, "run_labels": {"try": branch}})

    assert changes(work("/work/one", "x"), work("/work/two", "y")) == []


def test_parallel_calls_that_differ_in_a_later_argument_pair_in_any_order():
    def sends(people):
        calls = (call(f"sent to {who}", subject="Hi", to=who) for who in people)
        return run(*((name, inside, fields | {"end_us": 99}) for name, inside, fields in calls))

    assert changes(sends("abc"), sends("cab")) == []


def test_each_message_of_a_long_chat_is_compared_once(store, monkeypatch):
    turns, cleaned = 60, []
    for word in ("sunny", "rainy"):
        messages = []
        with afterlog.span("chat"):
            for turn in range(turns):
                text = f"{word if turn == 30 else 'cloudy'} {turn} " + "and so on " * 20
                messages.append({"role": "tool", "tool_call_id": f"{word}{turn}", "content": text})
                afterlog.span("ask", kind="model", input=messages).end()
    clean = RunValues.clean
    monkeypatch.setattr(RunValues, "clean", lambda *a, **k: cleaned.append(1) or clean(*a, **k))
    diff = store.diff(*(one.id for one in reversed(store.runs())))
    assert [bool(one.differences) for one in diff.steps[1:]] == [n >= 30 for n in range(turns)]
    assert {d.field for one in diff.steps for d in one.differences} == {"input[30].content"}
    assert len(cleaned) < 5 * turns
    assert plain_text(diff_view(diff)).count("[-sunny-]{+rainy+}") == 1
