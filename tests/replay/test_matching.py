"""Which recorded call a request gets, and what counts as a departure."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from functools import partial
from types import SimpleNamespace

import openai
import pytest
from integrations import model_server as mock
from integrations.apis import RESPONSES
from integrations.model_server import ModelServer
from replay.programs import ask, calls, definition, says

import afterlog
from afterlog.model.errors import UsageError
from afterlog.model.times import now, parse_timestamp
from afterlog.replaying.dates import Today

READS = calls({"path": "a"}), says("Done")
TOKEN = "ghp_" + "r8Kq2Vx7Lm4T" * 3


@contextmanager
def departs(run, *words, **options):
    with pytest.raises(afterlog.ReplayMismatch) as error, afterlog.replay(run, **options):
        yield
    assert [word for word in words if word not in str(error.value)] == [], error.value


def reading(server, prompt="Read a", result="one two", **options):
    return ask(server, prompt, tool=lambda path: result, **options)


def test_shuffled_parallel_calls_get_their_own_replies(record):
    """Jobs differ in only one of: the prompt, the system prompt, a tool's result, a random id."""
    jobs = [partial(reading, prompt=f"Read {n}") for n in range(4)]
    jobs += [partial(reading, system=f"You are judge {n}.") for n in range(4)]
    jobs += [partial(reading, result=f"value {n}") for n in range(4)]
    jobs += [partial(reading, prompt=f"Read {uuid.UUID(int=n * 7**40)}") for n in range(1, 5)]
    answers = [reply for n in range(len(jobs)) for reply in (READS[0], says(f"reply {n}"))]
    server, run = record(lambda server: [job(server) for job in jobs], *answers)
    for seed in range(5):
        order = random.Random(seed).sample(range(len(jobs)), len(jobs))
        with afterlog.replay(run, strict=True), ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(lambda n: jobs[n](server), order))
        assert replies == [f"reply {n}" for n in order]


def test_edited_instructions_still_find_their_own_calls(record):
    roles = ["a strict judge of style", "a kind judge of facts", "the final arbiter"]
    server, run = record(lambda s: [ask(s, "Rate", role) for role in roles], *map(says, "abc"))
    with afterlog.replay(run):
        assert [ask(server, "Rate", f"Be {role}!") for role in reversed(roles)] == [*"cba"]


def test_identical_requests_get_their_replies_in_order_and_no_more(record):
    server, run = record(lambda s: [ask(s, "Roll") for _ in range(2)], says("3"), says("5"))
    with departs(run, "call 3: the program repeats call 1 more often"):
        assert [ask(server, "Roll"), ask(server, "Roll")] == ["3", "5"]
        ask(server, "Roll")


def test_a_side_call_never_takes_the_main_reply(record):
    server, run = record(reading, *READS)
    with departs(run, "the system prompt and the tool list changed", "Replayed 0 of 2"):
        ask(server, "Read a", "Write a title.")


def test_a_sub_agent_and_results_that_finish_in_another_order(record):
    def job(server, order=list):
        return ask(server, "Split", tool=lambda path: ask(server, f"Do {path}"), order=order)

    server, run = record(job, calls({"path": "a"}, {"path": "b"}), *map(says, ["A", "B", "Done"]))
    with afterlog.replay(run, strict=True):
        assert job(server, reversed) == "Done"


def test_a_conversation_that_the_server_holds(record):
    def job(server, previous=None):
        create = partial(RESPONSES.resource(server).create, model="m", input="Go on")
        first = create()
        return create(previous_response_id=previous or first.id).output_text

    server, run = record(job, mock.response("first"), mock.response("second"))
    with afterlog.replay(run, strict=True):
        assert job(server) == "second"
    with departs(run, "[-resp_1-]{+resp_9+}"):
        job(server, "resp_9")


def test_a_changed_prompt_stops_that_call_and_all_later_ones(record):
    server, run = record(lambda s: [ask(s, "Fix the old bug"), ask(s, "Next")], says("ok"))
    with departs(run, "call 1: the prompt changed", "Fix the [-old-]{+new+} bug", "live_from=1"):
        for prompt in ("Fix the new bug", "Next"):
            with pytest.raises(openai.BadRequestError, match="old-"):
                ask(server, prompt)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"system": "Be kind."}, "call 1, the system prompt changed.\n  Be [-brief-]{+kind+}."),
        ({"tools": [definition("read"), definition("grep")]}, "call 1, the tool list changed"),
        ({"tools": openai.omit}, "call 1, the tool list changed"),
        ({"temperature": 0}, 'call 1, the parameters changed.\n  {+{"temperature":0}+}'),
        ({"result": "one 2"}, "call 2, the result of read changed.\n  one [-two-]{+2+}"),
        ({"prompt": "<system-reminder>x</system-reminder>Read a"}, "the system prompt changed"),
    ],
)
def test_a_change_is_reported_once_and_is_a_departure_if_strict(record, capsys, change, told):
    server, run = record(reading, *READS)
    with afterlog.replay(run) as replay:
        assert reading(server, **change) == "Done"
    assert told in capsys.readouterr().err and len(replay.changes) == 1
    with departs(run, told.replace(",", ":", 1), strict=True):
        reading(server, **change)


def test_a_tool_that_now_fails_departs_but_one_that_failed_before_does_not(record):
    server, run = record(reading, *READS)
    with departs(run, "call 2: read now fails", "{+Error: no such file+}"):
        reading(server, result="Error: no such file")
    server, run = record(partial(reading, result="Error: no such file"), *READS)
    with afterlog.replay(run):
        assert reading(server, result="Error: not found") == "Done"


def test_unused_and_extra_calls_are_departures(record):
    server, run = record(lambda s: [ask(s, "One"), ask(s, "Two")], says("ok"))
    with departs(run, "call 2: the program ended with 1 recorded call unused"):
        ask(server, "One")
    with departs(run, "call 1: the program ended with 2 recorded calls unused"):
        pass
    with departs(run, "call 3: the recording has no more calls", "{+Three+}"):
        [ask(server, prompt) for prompt in ("One", "Two", "Three")]


def test_the_programs_own_error_passes_through_a_faithful_replay(record):
    server, run = record(lambda server: ask(server, "Hi"), says("ok"))
    with pytest.raises(ZeroDivisionError), afterlog.replay(run):
        _ = len(ask(server, "Hi")) / 0


def test_a_month_later(record, monkeypatch):
    def job(server, day, due="2031-03-01"):
        took = f"{day}T09:41:07Z passed in 0.{day.day}1s"
        return reading(server, f"[{day:%d %B %Y}] Due {due}", took, system=f"As of {day}")

    server, run = record(partial(job, day=date.today()), *READS)
    later = now() + 31 * 86400 * 10**6
    monkeypatch.setattr("afterlog.replaying.player.now", lambda: later)
    with afterlog.replay(run, strict=True):
        assert job(server, date.today() + timedelta(31)) == "Done"
    with departs(run, "[-01-]{+02+}"):
        job(server, date.today() + timedelta(31), due="2031-03-02")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Today's date is 2020-02-29.", "Today's date is <today>."),
        ("Today's date is Saturday, February 29, 2020 (f", "Today's date is <today> (f"),
        ("Today's date: Sat Feb 29 2020", "Today's date: <today>"),
        ("<current_date>2020-02-29</current_date>", "<current_date><today></current_date>"),
        ("The current month is February 2020.", "The current month is <today>."),
        ("Current time: 2020-02-29 10:30", "Current time: <today>"),
        ("a\nDate: 29.2.2020", "a\nDate: <today>"),
        ("Today is Saturday.", "Today is <today>."),
        ("Log for Thursday, 5/15/2025 and May 15th, 2025", "Log for <today> and <today>"),
        ("Due date: 2020-02-29", None),
        ("Fly on May 25, 2025, with v2025.5.15.1", None),
    ],
)
def test_only_todays_date_is_left_out(text, kept):
    assert Today([parse_timestamp("2025-05-15T12:00:00Z")]).remove(text) == (kept or text)


def test_a_reply_gets_the_id_that_a_tool_hands_out_now(record):
    def job(server, order):
        seen = []
        ask(server, "Order", tool=lambda id=None: seen.append(id) or f"order {order} is open")
        return seen

    old, new = (str(uuid.UUID(int=n**45)) for n in (6, 7))
    server, run = record(partial(job, order=old), calls({}), calls({"id": old}), says("Done"))
    with afterlog.replay(run, strict=True):
        assert job(server, new) == [None, new]


def test_ids_that_only_change_places_are_not_swapped(record):
    a, b = (str(uuid.UUID(int=n**45)) for n in (6, 7))
    server, run = record(partial(reading, result=f"{a} {b}"), READS[0], says(a))
    with afterlog.replay(run):
        assert reading(server, result=f"{b} {a}") == a


def test_a_masked_prompt_matches_and_no_secret_is_shown(record, monkeypatch):
    secret = "hunter2" + "Hunter3hunter4"
    monkeypatch.setenv("DB_PASSWORD", secret)
    server, run = record(lambda server: ask(server, f"Use {TOKEN} and {secret} now"), says("ok"))
    with afterlog.replay(run, strict=True):
        assert ask(server, f"Use {TOKEN} and another now") == "ok"
    with pytest.raises(afterlog.ReplayMismatch) as error, afterlog.replay(run):
        ask(server, f"Use {TOKEN} and {secret} never, {TOKEN}")
    assert "never" in str(error.value) and TOKEN[4:] not in str(error.value)


@pytest.mark.parametrize("reply", [says(f"Use {TOKEN}"), calls({"path": TOKEN})])
def test_a_masked_reply_is_not_served(record, reply):
    server, run = record(reading, reply, says("Done"))
    with departs(run, "call 1: its reply was stored with [masked: github", "Replayed 0 of"):
        ask(server, "Read a", tool=pytest.fail)


def test_a_reply_that_was_cut_or_too_large_is_not_served(record, monkeypatch):
    monkeypatch.setattr("afterlog.storage.content.MAX_VALUE_BYTES", 5000)
    server, run = record(lambda server: ask(server, "Hi"), says("word " * 2000))
    with departs(run, "its reply was stored with [cut: 10,000 bytes"):
        ask(server, "Hi")
    monkeypatch.setattr("afterlog.formats.model_apis.embeddings.MAX_KEPT_BYTES", 10)
    embed = partial(RESPONSES.client, max_retries=0)
    vectors = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1}}
    server, run = record(lambda s: embed(s).embeddings.create(model="e", input="a"), vectors)
    with departs(run, "too large"):
        embed(server).embeddings.create(model="e", input="a")


@pytest.fixture
def three(record):
    """A run of three calls, and a model to go live with."""
    _, run = record(lambda s: [ask(s, p) for p in ("One a", "Two b", "Three c")], says("old"))
    with ModelServer() as server:
        server.answers = [says("new")]
        yield SimpleNamespace(run=run, server=server, ask=lambda *ps: [ask(server, p) for p in ps])


@pytest.mark.parametrize("first_live", [1, 2, 3, 4])
def test_the_nth_call_is_the_first_live_one_and_only_live_ones_cost(three, store, first_live):
    before = store.cost().total
    with afterlog.replay(three.run, live_from=first_live):
        replies = three.ask("One a", "Two b", "Three c", "Four d")
    live = 5 - first_live
    assert replies == ["old"] * (4 - live) + ["new"] * live and len(three.server.requests) == live
    assert store.run().cost_usd == pytest.approx(before.cost_usd / 3 * live)
    assert store.cost().total.calls == 3 + live


def test_calls_are_numbered_as_recorded_whatever_their_order_now(three):
    with afterlog.replay(three.run, live_from=3):
        assert three.ask("Three fixed c", "Two b", "One a") == ["new", "old", "old"]


def test_a_departure_before_the_nth_call_does_not_go_live(three):
    with departs(three.run, "call 2: the prompt changed", live_from=3):
        three.ask("One a", "Two fixed b")
    with departs(three.run, "call 1: the prompt changed"), suppress(openai.APIError):
        three.ask("Other")
    assert three.server.requests == []


@pytest.mark.parametrize("options", [{"live_from": 0}, {"live_from": 5}, {"model": "m"}])
def test_options_that_do_not_fit(three, options):
    with pytest.raises(UsageError, match="live from 1"), afterlog.replay(three.run, **options):
        pytest.fail("it started")


def test_a_replay_costs_nothing_even_once_its_original_is_gone_and_can_be_replayed(three, store):
    for _ in range(2):
        run = store.run().id
        with afterlog.replay(run) as replay, afterlog.span("job", kind="agent"):
            assert three.ask("One a", "Two b", "Three c") == ["old"] * 3
        assert store.diff(run, replay.run).first_divergence is None
        assert store.run(replay.run).labels["replay_of"] == run
    store.delete(three.run)
    total = store.cost().total
    assert (total.calls, total.duplicate_calls, total.cost_usd or 0) == (0, 6, 0)
    assert len(store.transcript(replay.run).messages) == 6
