"""`context` on coding agents' sessions, whose transcripts hold only each call's new messages."""

import copy
import random
import re
from pathlib import Path

import pytest
from context.made_up import Session, checkout_session
from support import ROOT

from afterlog.render.context import context_view
from afterlog.render.text import plain_text

SUMMARY = "summary of the conversation so far"


def by_name(report):
    return {"start" if item.kind == "start" else item.name: item for item in report.items}


def symptoms(store, run):
    return {symptom.symptom: symptom.message for symptom in store.why(run).symptoms}


def add_steps(session, rng, steps):
    """Add turns in which one thing arrives at a time, so that every share is measured."""
    for _ in range(steps):
        key = f"{session.name}{len(session.rows)}"
        session.use(rng.choice(["Read", "Bash"]), key, rng.randrange(50, 30_000))
        chance = rng.random()
        if chance < 0.1:
            session.switch_model()
        elif chance < 0.2 and SUMMARY not in session.bills:
            session.compact(SUMMARY, rng.randrange(500, 4000))
        elif chance < 0.5:
            session.reply(f"done {key}", rng.randrange(10, 3000))
            if chance < 0.35:
                session.pause(rng.randrange(6, 500))
            session.prompt(f"next {key}")
    session.reply(f"last {session.name}", 50)


def assert_billed_as_simulated(store, run, session):
    report = store.context(run)
    items = by_name(report)
    assert items.keys() == session.bills.keys()
    assert {name: item.cost_usd for name, item in items.items()} == pytest.approx(session.bills)
    assert {name: item.calls for name, item in items.items() if item.calls} == session.calls
    assert [(miss.cause, miss.tokens) for miss in report.cache_misses] == session.misses
    assert report.cost_usd == pytest.approx(store.run(run).cost_usd)
    assert sum(source.cost_usd for source in report.sources) == pytest.approx(report.cost_usd)
    assert all(sum(window.by_kind.values()) == window.tokens for window in report.windows)


@pytest.mark.parametrize("seed", range(12))
def test_each_item_costs_what_a_simulated_bill_says(seed, store):
    rng, session = random.Random(seed), Session()
    session.prompt("go")
    add_steps(session, rng, rng.randrange(1, 25))
    assert_billed_as_simulated(store, session.save(store), session)

    fork = copy.deepcopy(session)
    fork.name, fork.bills, fork.misses = "fork", {}, []
    fork.rows = [row | {"sessionId": "fork"} for row in fork.rows]
    fork.prompt("another way")
    fork.calls, had_summary = {}, SUMMARY in session.bills
    fork.compact = (lambda *_: None) if had_summary else fork.compact
    add_steps(fork, rng, rng.randrange(1, 10))
    assert_billed_as_simulated(store, fork.save(store), fork)


def test_results_that_arrive_together_share_the_growth_by_size(store):
    session = Session()
    session.prompt("go")
    session.use("Read", "small.py", 1000)
    session.row("attachment", attachment={"type": "note", "content": "x" * 10_430})
    session.window.append(["note", 3000])
    session.reply("done", 10)
    items = by_name(store.context(session.save(store)))
    small, note = items["small.py"], items["added by the agent: note"]
    assert small.tokens + note.tokens == 4000 and small.tokens == pytest.approx(1000, rel=0.02)
    assert small.estimated and note.estimated and not items["using small.py"].estimated


def test_growth_that_nothing_recorded_could_hold_is_unexplained(store):
    session = Session()
    session.prompt("go")
    session.use("Bash", "true", 30, hidden=9000)
    session.reply("done", 10)
    items = store.context(session.save(store)).items
    assert {item.kind: item.tokens for item in items if item.kind in ("result", "unexplained")} == {
        "result": 30,
        "unexplained": 9000,
    }


def test_a_failed_calls_messages_are_paid_for_by_the_next_call(store):
    session = Session()
    session.prompt("go")
    session.use("Read", "a.py", 7000)
    error = {"id": "e", "model": "<synthetic>", "content": [{"type": "text", "text": "Overloaded"}]}
    session.row("assistant", message=error, isApiErrorMessage=True)
    session.prompt("again")
    session.reply("done", 10)
    items = by_name(store.context(session.save(store)))
    assert items["a.py"].tokens == pytest.approx(7000, rel=0.01)


def test_a_rewind_drops_the_latest_items(store):
    session = Session()
    session.prompt("go")
    session.use("Read", "kept.py", 5000)
    session.use("Read", "undone.py", 30_000)
    session.reply("done", 10)
    del session.window[3:]
    session.cached = 25_100
    session.prompt("no, go back")
    session.reply("again", 10)
    report = store.context(session.save(store))
    assert (by_name(report)["kept.py"].calls, by_name(report)["undone.py"].calls) == (3, 1)
    assert report.cache_misses == []


def test_a_sub_agent_has_a_window_of_its_own(store):
    session, helper = Session(), Session("helper", start=7000)
    session.prompt("go")
    call = session.reply("delegating", 100, "Task", prompt="look")
    helper.at = session.at
    helper.prompt("look")
    helper.use("Read", "big.py", 50_000)
    helper.reply("found", 40)
    session.rows += [row | {"sessionId": "session", "isSidechain": True} for row in helper.rows]
    session.at = helper.at
    block = {"type": "tool_result", "tool_use_id": call, "content": "found"}
    session.row("user", message={"role": "user", "content": [block]})
    session.window.append(["look", 25])
    session.reply("done", 10)
    report = store.context(session.save(store))
    assert [window.tokens for window in report.windows] == [20_000, 7000, 57_100, 20_125]
    assert sorted(item.tokens for item in report.items if item.kind == "start") == [7000, 20_000]
    assert by_name(report)["big.py"].calls == 1 and report.cache_misses == []


def test_request_rows_split_the_start_and_name_a_changed_tool(store):
    def shape(*names):
        tools = [{"name": name, "description": "does it " * 500} for name in names]
        system = [{"type": "text", "text": "Be brief. " * 400}]
        return {"type": "api-request-shape", "shape": {"system": system, "tools": tools}}

    session = Session()
    session.prompt("go")
    session.rows.append(shape("Read", "mcp__db__query"))
    session.use("Read", "a.py", 500)
    session.rows.append(shape("Read", "mcp__db__query", "Extra"))
    session.window.append(["Extra", 1200])
    session.cached = 0
    session.reply("done", 10)
    report = store.context(session.save(store))
    start = {item.name: item for item in report.items if item.kind == "start"}
    assert {"instructions", "definition of Read", "definition of Extra"} < start.keys()
    assert [total.name for total in report.unused_tools] == ["mcp__db__query", "Extra"]
    assert [total.name for total in report.servers] == ["db"]
    assert [(m.cause, m.changed) for m in report.cache_misses] == [
        ("prefix", "tool Extra was added")
    ]


def test_many_runs_add_up(store):
    first, second = checkout_session(), Session()
    second.prompt("go")
    second.use("Read", "src/cart.py", 2000)
    second.reply("done", 10)
    reports = [store.context(session.save(store)) for session in (first, second)]
    both = store.context(since="2020-01-01")
    assert both == store.context(since="2020-01-01")  # now from the cache
    cost = sum(report.cost_usd for report in reports)
    for rows in (both.items, both.sources, both.dearest_runs):
        assert sum(row.cost_usd for row in rows) == pytest.approx(cost)
    assert (both.runs, len(both.cache_misses), both.windows) == (2, 1, [])
    assert {total.name: total.items for total in both.files}["src/cart.py"] == 16
    assert "pauses that let the cache expire" in plain_text(context_view(both))


def test_symptoms_are_raised_only_where_the_sum_is_worth_it(store):
    def session_with(name, result_tokens, calls, pauses):
        session = Session(name)
        session.prompt("go")
        for number, tokens in enumerate(result_tokens):
            session.use("Read", f"dump{number}.json", tokens)
        for number in range(calls):
            session.reply(f"reply {number}", 10)
            if number < pauses:
                session.pause(30)
            session.prompt(f"more {number}")
        session.reply("done", 10)
        return symptoms(store, session.save(store))

    assert session_with("cheap", [15_000], calls=5, pauses=2) == {}
    paused = session_with("paused", [9000] * 15, calls=5, pauses=3)
    assert list(paused) == ["cache-misses"]
    assert re.match(r"3 cache misses cost \$1.62 extra.*pause of 30m", paused["cache-misses"])
    large = session_with("large", [60_000], calls=60, pauses=0)
    assert list(large) == ["context-bloat"] and "dump0.json` gave 60.0k" in large["context-bloat"]
    long = session_with("long", [9000] * 45, calls=80, pauses=0)
    assert "The conversation grew to 432" in long["context-bloat"]


def test_the_readme_shows_the_real_screen(store):
    report = store.context(checkout_session().save(store))
    screen = plain_text(context_view(report, 3), 100)
    assert f"$ afterlog context --limit 3\n{screen}\n" in (ROOT / "README.md").read_text()


def test_a_long_public_session(store, corpus):
    Path("afterlog.toml").write_text("")
    store.import_files(corpus / "claude-code" / "long-2.1.92")
    report = store.context()
    assert (report.windows[0].tokens, report.windows[-1].tokens) == (29_158, 119_637)
    result = next(item for item in report.items if item.kind == "result")
    assert result.name.endswith("session_detector.go") and report.cache_misses == []
    assert (round(result.tokens, -2), result.calls, round(result.cost_usd, 2)) == (13_700, 31, 0.34)
    assert sum(item.cost_usd for item in report.items) == pytest.approx(store.run().cost_usd)
