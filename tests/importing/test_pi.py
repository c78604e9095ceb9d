import pytest
from importing.more_transcripts import FAILURE, Pi, busy_pi, pi_tokens
from importing.transcripts import outline, spans, totals


def test_a_session_becomes_turns_calls_and_waits(store):
    busy_pi().save()
    assert store.import_files().skipped == {}
    assert outline(store) == [
        ("turn", "ok", 1, 14),
        ("  chat", "ok", 2, 1),
        ("  bash", "error", 3, 5),
        ("  chat", "error", 8, 1),
        ("  chat", "ok", 11, 1),
        ("  edit", "ok", 12, 1),
        ("  chat", "ok", 14, 1),
        ("next prompt", "ok", 15, 5),
        ("compaction", "ok", 20, 0),
        ("next prompt", "ok", 20, 10),
        ("cache_warm", "ok", 25, None),
        ("turn", "cancelled", 30, 3),
        ("  chat", "cancelled", 32, 1),
    ]
    run, (test, edit), calls = store.run(), spans(store, "tool"), spans(store, "model")
    assert (run.name, run.model, run.model_calls) == ("Fix the tests", "gpt-5", 5)
    assert (run.tokens.input, run.tokens.cache_read, run.tokens.output) == (200, 300, 50)
    assert (test.error, test.data["exit_code"]) == (f"exit code 1: {FAILURE}", 1)
    assert (edit.data["lines_added"], edit.data["lines_removed"]) == (2, 1)
    assert (calls[0].data["stated_cost_usd"], calls[1].data["error_kind"]) == (0.25, "rate_limit")
    assert [event.type for event in store.trace().events] == ["annotation", "compaction"]


@pytest.mark.parametrize("keeps_original", [True, False])
def test_a_forks_copies_count_once(keeps_original, store):
    original = Pi().user(1, "Go").use(3, command="ls").result(4, "a").reply(6, "Done")
    path = original.save()
    for name in ("fork-1", "fork-2"):
        fork = Pi(name, at=10, parentSession=f"C:\\elsewhere\\{path.name}")
        fork.rows += original.rows[1:]
        fork.user(11, name).reply(13, name).save()
    if not keeps_original:
        path.unlink()
    store.import_files()
    counts = totals(store.runs())
    assert (counts["model_calls"], counts["tool_calls"], counts["output"]) == (4, 1, 40)


def test_names_skills_and_going_back_in_the_tree(store):
    skill = '<skill name="review" location="/a">\nLong text\n</skill>\n\nthe diff'
    session = Pi().user(1, skill).reply(3, "Done")
    store.import_files(session.save())
    assert store.run().name == "/skill:review the diff"
    session.row(4, "session_info", name="Review").user(5, "Try again").rows[-1]["parentId"] = "row1"
    store.import_files(session.save())
    assert store.run().name == "Review"
    assert [event.data for event in store.trace().events] == [{"decision": "rewind"}]


def test_the_first_format_has_no_ids(store):
    session = busy_pi()
    for row in session.rows[1:]:
        del row["id"], row["parentId"]
    store.import_files(session.save())
    before = totals(store.runs())
    store.import_files(busy_pi().save())  # pi rewrites the file when it opens it
    assert totals(store.runs()) == before
    assert before["model_calls"] == 5


def test_an_abort_that_is_written_as_an_error_is_an_interruption(store):
    session = Pi().user(1, "Go").reply(3, [], "error", 0, errorMessage="This operation was aborted")
    store.import_files(session.save())
    assert store.run().status == "cancelled"


def test_a_tools_own_model_calls_count(store):
    session = Pi().user(1, "Go").use(3, "subagent").result(9, "ok", "subagent", usage=pi_tokens(3))
    store.import_files(session.save())
    assert store.run().tokens.output == 40
