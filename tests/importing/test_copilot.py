import pytest
from importing.more_transcripts import FAILURE, Copilot, busy_copilot
from importing.transcripts import outline, spans


def tokens(run):
    return run.model_calls, run.tokens.input, run.tokens.cache_read, run.tokens.output


def test_a_session_becomes_turns_calls_and_waits(store):
    busy_copilot(exact=True).save()
    assert store.import_files().skipped == {}
    assert outline(store) == [
        ("turn", "ok", 1, 11),
        ("  chat", "ok", 2, 1),
        ("  task", "ok", 3, 7),
        ("    explore", "ok", 3, 6),
        ("      chat", "ok", 4, 1),
        ("      bash", "error", 5, 3),
        ("        permission", "ok", 5, 2),
        ("      chat", "ok", 8, 1),
        ("  chat", "ok", 11, 1),
        ("next prompt", "ok", 12, 8),
        ("compaction", "ok", 20, 0),
        ("next prompt", "ok", 20, 10),
        ("turn", "error", 30, 3),
        ("  chat", "error", 30, 3),
    ]
    run, root, calls = store.run(), store.trace().root, spans(store, "model")
    assert (run.name, run.error, tokens(run)) == ("Fix the tests", "Slow down", (5, 200, 300, 50))
    assert spans(store, "tool")[1].error == f"exit code 1: {FAILURE}"
    assert (root.data["commit"], root.data["stated_usage"]["cost_usd"]) == ("abc1234", 0.04)
    assert (calls[0].data["branch"], calls[-1].data["branch"]) == ("main", "fix")
    assert (calls[0].data["stop_reason"], calls[-1].data["error_kind"]) == ("stop", "rate_limit")


def test_older_versions_have_input_tokens_only_once_they_exit(store):
    session = Copilot().user(1, "Go").reply(2, "One").user(3, "On").reply(4, "Two")
    store.import_files(session.save())
    assert (tokens(store.run()), store.run().lower_bound) == ((2, 0, 0, 20), True)
    store.import_files(session.exit(5, 2, size=2000).save())
    run = store.run()
    assert (tokens(run), run.lower_bound) == ((2, 160_000, 240_000, 20), False)
    # Together the calls are above the size at which the model's rates rise, but neither is alone.
    assert run.cost_usd == pytest.approx((160_000 * 2.5 + 240_000 * 0.25 + 20 * 15) / 1e6)
    assert sum(span.cost_usd or 0 for span in store.trace().spans) == pytest.approx(run.cost_usd)
    context = store.context(run.id)
    assert (context.peak_tokens, context.items[0].kind) == (None, "unexplained")
    assert (context.calls, context.windows) == (2, [])
    assert context.cost_usd == pytest.approx(run.cost_usd)


@pytest.mark.parametrize("second_total", [2, 3], ids=["starts again", "goes on"])
def test_a_resumed_sessions_totals_count_once(second_total, store):
    session = Copilot().user(1, "Go").reply(2, "One").exit(3, 1).event(4, "session.resume")
    session.user(5, "On").reply(6, "Two").user(7, "On").reply(8, "Three").exit(9, second_total)
    store.import_files(session.save())
    assert tokens(store.run()) == (3, 120, 180, 30)
    assert store.trace().root.data["stated_usage"]["cost_usd"] == 0.03


def test_a_session_that_never_exits_has_its_charge_so_far(store):
    session = Copilot().user(1, "Go").reply(2, "One")
    store.import_files(session.event(2, "session.usage_checkpoint", totalNanoAiu=5e10).save())
    assert store.trace().root.data["stated_usage"]["cost_usd"] == 0.5


@pytest.mark.parametrize("exited_first", [True, False])
def test_a_forks_copies_count_in_the_original(exited_first, store):
    original, fork = Copilot().user(1, "Go").reply(2, "One").exit(3, 1), Copilot("fork", at=10)
    fork.rows += original.rows[1 : None if exited_first else -1]
    original.save(), fork.user(11, "More").reply(12, "Two").exit(13, 2).save()
    store.import_files()
    assert {run.name: (tokens(run), run.partial_calls) for run in store.runs()} == {
        "Go": ((1, 40, 60, 10), 0),
        "More": ((1, 40, 60, 10), 0) if exited_first else ((1, 0, 0, 10), 1),
    }


def test_totals_of_zero_are_unknown(store):
    store.import_files(Copilot().user(1, "Go").reply(2, "One").exit(3, 1, size=0).save())
    assert store.run().lower_bound


@pytest.mark.parametrize("told_by", ["read_bash", "notification"])
def test_a_long_command_has_its_whole_time_and_exit_code(told_by, store):
    session = Copilot().user(1, "Go").use(2, "c1", command="pytest")
    session.result(32, "c1", "<command with shellId: 7 is still running after 30 seconds.>")
    store.import_files(session.save())
    assert spans(store, "tool")[0].data["still_running"]
    if told_by == "read_bash":
        session.use(33, "c2", "read_bash", shellId="7")
        session.result(50, "c2", f"{FAILURE}\n<shellId: 7 completed with exit code 1>")
    else:
        session.event(50, "system.notification", kind={"shellId": "7", "exitCode": 1})
    store.import_files(session.save())
    command, *others = spans(store, "tool")
    assert (command.status, command.data["exit_code"]) == ("error", 1)
    assert round(command.duration_ms) == 48_000
    assert store.run().tool_errors == 1
    assert all(other.data["continues"] == command.id for other in others)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("name: 'It''s: fixed'", "It's: fixed"),
        ("summary: Mend the suite", "Mend the suite"),
        ("name: Fix the te...", "Fix the tests"),
        ("name: |-\n  Fix", "Fix the tests"),
    ],
)
def test_the_title_is_beside_the_events(line, name, store):
    busy_copilot().save().with_name("workspace.yaml").write_text(f"id: 1\n{line}\nfork_count: 0\n")
    store.import_files()
    assert store.run().name == name
