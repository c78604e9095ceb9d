"""The time of sessions in which a sub-agent is idle, or no model call is timed."""

from importing.transcripts import Codex, save, stamp, uuid7

from afterlog.model.times import SECOND

HOURS = 10 * 3600


def test_a_subagent_that_is_used_again_is_idle_between_its_turns(store):
    session = Codex().turn(1, uuid7(11), "Review").call(2, "c1", "spawn_agent").tokens(2)
    session.output(3, "c1", f'{{"agent_id": "{uuid7(20)}"}}').answer(60)
    session.turn(HOURS, uuid7(12), "Again").answer(HOURS + 1)
    agent = Codex(uuid7(20), parent_thread_id=uuid7(10), agent_nickname="Ada", timestamp=stamp(3))
    agent.turn(3, uuid7(21), "One").answer(5).turn(HOURS + 1, uuid7(22), "Two").answer(HOURS + 4)
    store.import_files(session.save(), agent.save())
    report = store.report(store.run().id)
    (row,) = (verb for verb in report.verbs if verb.name == "Ada")
    assert round(row.total_us / SECOND) == round(row.median_us / SECOND) == 5
    assert (row.wait_us, report.slowest[0].kind) == (0, "model")
    assert round(report.time.model_us / SECOND) == 62  # it takes no share while it is idle
    assert round(report.idle_us / SECOND) == HOURS - 60


def test_the_time_of_a_session_with_no_model_times_is_unknown(store, cli):
    output = '{"output": "ok", "metadata": {"exit_code": 0, "duration_seconds": 2}}'
    rows = [
        {"id": uuid7(10), "timestamp": stamp(0), "instructions": None},
        {"type": "message", "role": "user", "content": [{"text": "Test"}]},
        {"type": "function_call", "name": "shell", "call_id": "c1", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": output},
        {"type": "message", "role": "assistant", "content": [{"text": "Done"}]},
    ]
    store.import_files(save("rollout.jsonl", rows))
    run = store.run().id
    time_ms = store.report(run).as_json()["time_ms"]
    assert (time_ms["model"], round(time_ms["tool"])) == (None, 2000)
    shown = cli("report", run).stdout
    assert "the model's time is unknown" in shown
    assert "100%" not in shown
    store.import_files(Codex(uuid7(30)).turn(1, uuid7(31), "Hello").answer(2).save())
    assert "The model's time is unknown in 1 run." in cli("report", "--since", "2000-01-01").stdout
